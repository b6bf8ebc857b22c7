"""Standard streams, working directories and settings that no command expects."""

import fcntl
import json
import os
import signal
import subprocess
import sys

import pytest

from repair.deploy import settings

STACKFIX = f"{sys.executable} -m repair"


def shell(line, folder):
    return subprocess.run(["bash", "-c", line], cwd=folder, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("line", "status"),
    [
        ("plan --example >&-", 0),
        ("verify --example --json <&- >&- 2>&-", 2),
        ("plan --example -v 2>&-", 0),
        ("plan --example -v 2>/dev/full", 0),
        ("plan --bogus 2>/dev/full", 3),
        ("plan --example >/dev/full 2>&1", 3),
        ("--help >&-", 0),
        ("--help >/dev/full", 3),
        ("explain <&-", 3),
        ("verify -i a, -k <&-", 3),
    ],
)
def test_a_closed_or_full_stream_gives_a_status_and_no_traceback(tmp_path, line, status):
    result = shell(f"setsid -w {STACKFIX} {line}", tmp_path)
    assert (result.returncode, "Traceback" in result.stderr) == (status, False), result.stderr


def test_nothing_is_lost_on_a_pipe_that_does_not_block():
    reading, writing = os.pipe()
    fcntl.fcntl(writing, fcntl.F_SETPIPE_SZ, 4096)
    os.set_blocking(writing, False)
    with subprocess.Popen([*STACKFIX.split(), "plan", "--example", "--json"], stdout=writing):
        os.close(writing)
        printed = b"".join(iter(lambda: os.read(reading, 1), b""))
    os.close(reading)
    assert json.loads(printed)["hosts"][0]["steps"]


def test_a_deleted_working_directory_matters_only_to_a_relative_path(tmp_path):
    gone = f"mkdir gone; cd gone; rmdir ../gone; {STACKFIX}"
    assert shell(f"{gone} plan --example -o {tmp_path}/saved", tmp_path).returncode == 0
    for line in ("plan --example -o saved", "verify -i hosts.ini", "explain train.log", "apply --plan saved"):
        result = shell(f"{gone} {line}", tmp_path)
        assert (result.returncode, "Cannot use the working directory" in result.stderr) == (3, True), result.stderr


def test_apt_can_simulate_whatever_tmpdir_is_called(tmp_path):
    (tmp_path / 'my "tmp";').mkdir()
    result = shell(f"TMPDIR='{tmp_path}/my \"tmp\";' {STACKFIX} plan --example", tmp_path)
    assert result.returncode == 0, result.stderr


def test_only_the_config_file_that_ansible_reads_counts(tmp_path, monkeypatch):
    asks = ("ANSIBLE_BECOME_ASK_PASS", "privilege_escalation", "become_ask_pass")
    (tmp_path / ".ansible.cfg").write_text("[privilege_escalation]\nbecome_ask_pass = yes ; always\n")
    (tmp_path / "site").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("ANSIBLE_CONFIG", raising=False)
    monkeypatch.chdir(tmp_path / "site")
    assert settings.is_on(*asks)
    (tmp_path / "site/ansible.cfg").write_text("[defaults]\n")
    assert not settings.is_on(*asks)
    (tmp_path / "site").chmod(0o777)
    assert settings.is_on(*asks)
    monkeypatch.setenv(asks[0], "False")
    assert not settings.is_on(*asks)


@pytest.mark.parametrize(("prefix", "name", "status"), [("", "TERM", 143), ("", "HUP", 129), ("nohup", "HUP", 0)])
def test_a_plan_that_a_signal_ends_leaves_no_files(tmp_path, prefix, name, status):
    (tmp_path / "bin").mkdir()
    (tmp_path / "tmp").mkdir()
    # Twice, as `timeout` does it, and while a simulation's directory is there. Not $PPID: an orphan's is init.
    script = f'#!/bin/sh\nread id <{tmp_path}/id\nkill -{name} $id; kill -{name} $id\nexec /usr/bin/apt-get "$@"\n'
    (tmp_path / "bin/apt-get").write_text(script)
    (tmp_path / "bin/apt-get").chmod(0o755)
    settings = f"TMPDIR={tmp_path}/tmp XDG_CACHE_HOME={tmp_path} PATH={tmp_path}/bin:$PATH"
    result = shell(f"echo $$ >id; {settings} exec env --default-signal {prefix} {STACKFIX} plan --example", tmp_path)
    assert (result.returncode, result.stderr, os.listdir(tmp_path / "tmp")) == (status, "", [])


def test_a_signal_while_a_class_is_being_made_ends_it_as_any_other(stackfix, monkeypatch):
    class Field:
        def __set_name__(self, owner, name):
            signal.raise_signal(signal.SIGTERM)

    monkeypatch.setattr("repair.cli.verify.run", lambda args: type("Record", (), {"field": Field()}))
    assert stackfix("verify").exit_code == 143
