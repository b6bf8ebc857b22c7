"""`verify --prometheus`. Debian's promtool and node_exporter judge it in tests/system/monitoring."""

import os
import subprocess
import sys
import time
from dataclasses import replace

import pytest
from prometheus_client.parser import text_string_to_metric_families

from repair.cli.hosts import EXAMPLES
from repair.machine.snapshot import load, save
from repair.model.codes import Code
from repair.model.findings import Finding
from repair.model.remedy import Remedy
from repair.views.prometheus import metrics
from repair.workflows.report import Report

HEALTHY = '# HELP stackfix_state 0 healthy\nstackfix_state{host="a"} 0\n'


def series(text, name):
    """The values of one metric, by its labels' values in the order of the labels' names."""
    families = {family.name: family.samples for family in text_string_to_metric_families(text)}
    samples = families.get(f"stackfix_{name}", [])
    found = {tuple(value for _, value in sorted(sample.labels.items())): sample.value for sample in samples}
    assert len(found) == len(samples)
    return found


@pytest.fixture
def file(tmp_path):
    path = tmp_path / "collector" / "stackfix.prom"
    path.parent.mkdir()
    path.write_text(HEALTHY)
    return path


def test_each_host_is_recorded_once_under_its_name_as_text(stackfix, tmp_path, file):
    name = 'a"} 0\nstackfix_state{host="b\\\x1b'
    desk = replace(load(EXAMPLES / "upgrade-dropped-gpu.json"), name=name)
    (tmp_path / "torn.json").write_text("{")
    files = [save(desk, tmp_path / "1.json"), save(desk, tmp_path / "2.json"), tmp_path / "torn.json"]
    umask, before = os.umask(0o077), file.stat()
    try:
        assert stackfix("verify", "--json", "--prometheus", file, "--snapshot", *files).exit_code == 3
    finally:
        os.umask(umask)

    text, shown = file.read_text(), 'a"} 0 stackfix_state{host="b\\\\x1b'
    assert series(text, "state") == {(shown,): 2, (f"{shown} (2)",): 2, (str(files[2]),): 3}
    assert series(text, "findings")["gpu-dropped-by-driver", shown, "fault"] == 1
    assert series(text, "jobs_can_run") == {(shown,): 0, (f"{shown} (2)",): 0}
    assert ("", "", "595.58.03", shown, "6.8.0-51-generic") in {labels[:5] for labels in series(text, "versions_info")}
    assert all(
        before.st_mtime - 1 <= ended <= time.time() for ended in series(text, "last_run_timestamp_seconds").values()
    )
    assert (file.stat().st_mode & 0o777, os.listdir(file.parent)) == (0o644, [file.name])
    assert file.stat().st_ino != before.st_ino


def test_only_an_update_that_can_be_taken_is_waiting():
    findings = (Finding(Code.KERNEL_HELD, "warning", "", remedy=Remedy("")), Finding(Code.SECURITY_UPDATE, "note", ""))
    waiting = series(metrics([Report("a", findings=findings)], 1), "update_waiting")
    assert {kind for (_, kind), value in waiting.items() if value} == {"kernel"}


def test_a_run_that_fails_as_a_whole_replaces_the_last_result(stackfix, file):
    assert stackfix("verify", "--prometheus", file, "-i", file.with_name("absent.ini")).exit_code == 3
    assert series(file.read_text(), "state") == {("",): 3}
    assert series(file.read_text(), "read_error") == {("bad-inventory", ""): 1}


@pytest.mark.parametrize(("is_stopped", "exit_code", "code"), [(False, 3, "timed-out"), (True, 143, "interrupted")])
def test_a_run_that_never_ends_replaces_the_last_result(file, is_stopped, exit_code, code):
    # In a process of its own: a thread of pytest's would take the signal that the fork has blocked.
    script = (
        "import os, signal, repair.cli.main, repair.facts.local\n"
        f"stop = lambda command=os.getpid(): {is_stopped} and os.kill(command, signal.SIGTERM)\n"
        "repair.facts.local.begin_snapshot = lambda: stop() or signal.pause()\n"
        "signal.signal(signal.SIGTERM, signal.SIG_DFL)\n"
        "repair.cli.main.run_as_program()"
    )
    flags = ["--prometheus", file, "--timeout", "60" if is_stopped else "1"]
    assert subprocess.run([sys.executable, "-c", script, "verify", *flags], capture_output=True).returncode == exit_code
    assert list(series(file.read_text(), "read_error")) == [(code, os.uname().nodename.split(".")[0])]


def test_a_file_of_another_kind_is_not_replaced(stackfix, tmp_path):
    (tmp_path / "hosts.ini").write_text("gpu01\n")
    result = stackfix("verify", "--example", "--json", "--prometheus", tmp_path / "hosts.ini")
    assert (result.json["error"]["code"], (tmp_path / "hosts.ini").read_text()) == ("unwritable", "gpu01\n")
