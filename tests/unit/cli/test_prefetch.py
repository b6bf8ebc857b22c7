import os
import select
import signal
import subprocess
import sys
import threading
from contextlib import suppress

import pytest

from repair.facts.prefetch import prefetch, reap
from repair.host import probe
from repair.host.probe import caching


@pytest.fixture
def alone(monkeypatch):
    monkeypatch.setattr(threading, "active_count", lambda: 1)  # pytest's workers have a thread of their own


def test_the_work_is_done_in_a_child_that_is_gone_afterwards(alone):
    child, text = prefetch(lambda: (os.getpid(), "é" * 1_000_000))()
    assert child != os.getpid() and text == "é" * 1_000_000
    reap()
    assert not os.path.exists(f"/proc/{child}")


def test_the_work_of_a_killed_child_is_done_again(alone):
    parent = os.getpid()
    assert prefetch(lambda: "done" if os.getpid() == parent else os.kill(os.getpid(), signal.SIGKILL))() == "done"


def test_an_error_is_raised_where_the_result_is_wanted(alone):
    result = prefetch(lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        result()


HUNG_PROBE = """
import os, signal, sys, repair.cli.main
from repair.host import probe
from repair.host.probe.reader import execute

def hang(*arguments):
    if sys.argv[1] == "deaf":  # as in a driver that does not answer
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    # It prints more than a pipe holds, so the ids come only once the probe is waiting for it.
    execute(["sh", "-c", 'seq 100000; echo $PPID $$ >"$0"; exec sleep 600', sys.argv[2]], 600)

probe._all_but_apt = hang
signal.signal(signal.SIGTERM, signal.SIG_DFL)
sys.exit(repair.cli.main.main(["verify"]))
"""


@pytest.mark.parametrize("child", ["listening", "deaf"])
def test_a_stopped_command_ends_its_probe_and_leaves_no_one_holding_its_output(tmp_path, child):
    os.mkfifo(pids := tmp_path / "pids")
    command = subprocess.Popen([sys.executable, "-c", HUNG_PROBE, child, pids], stdout=-1, stderr=-1)
    processes = [os.pidfd_open(int(pid)) for pid in pids.read_text().split()]
    try:
        command.terminate()
        assert command.communicate(timeout=30) == (b"", b"") and command.returncode == 143
        assert child == "deaf" or all(select.select([process], [], [], 30)[0] for process in processes)
    finally:
        for process in processes:
            with suppress(ProcessLookupError):
                signal.pidfd_send_signal(process, signal.SIGKILL)
            os.close(process)


def test_with_no_room_for_a_child_the_work_is_done_here(alone, monkeypatch):
    def full():
        raise BlockingIOError

    monkeypatch.setattr(os, "fork", full)
    assert prefetch(os.getpid)() == os.getpid()


def test_no_child_is_started_beside_a_thread(monkeypatch):
    monkeypatch.setattr(threading, "active_count", lambda: 2)
    assert prefetch(os.getpid)() == os.getpid()


def test_the_snapshot_is_the_same_either_way(alone):
    shared, plain = probe.begin_snapshot(lambda: caching.no_cache, prefetch)(), probe.take_snapshot()
    assert shared["indexes"] == plain["indexes"]
    for part in ("files", "commands", "unreadable"):
        assert shared[part].keys() == plain[part].keys()


def test_the_modules_are_read_before_nvml_could_use_them(monkeypatch):
    users = ["0"]
    monkeypatch.setattr(probe.running, "read", lambda reader: reader.files.update(refcnt=users[0]))
    finish = probe.begin_snapshot(lambda: caching.no_cache, lambda work, is_short: work)
    users[0] = "1"
    assert finish()["files"]["refcnt"] == "0"


@pytest.mark.parametrize(("cores", "load", "step"), [(2, 0.5, 10), (2, 2.0, 0), (4, 0.0, 0), (64, 64.0, 0)])
def test_only_a_child_gives_way_and_only_on_a_small_idle_machine(alone, monkeypatch, cores, load, step):
    monkeypatch.setattr(os, "cpu_count", lambda: cores)
    monkeypatch.setattr(os, "getloadavg", lambda: (load, 0, 0))
    before = os.nice(0)
    assert prefetch(lambda: os.nice(0), gives_way=True)() == min(19, before + step)
    assert prefetch(lambda: os.nice(0))() == os.nice(0) == before
