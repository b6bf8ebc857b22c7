"""Planning and verifying many hosts, from their snapshots."""

import json
import subprocess
from dataclasses import replace

import pytest

from repair.cli.hosts import EXAMPLES
from repair.cli.main import main
from repair.facts.host_facts import HostError, HostFacts, for_each_host
from repair.host.locations import DESIRED_STATE_FILE
from repair.lab.names import folded
from repair.machine.snapshot import CommandResult, load, save
from repair.model.desired_state import DesiredState
from repair.model.errors import StackfixError
from repair.model.stack import Stack
from repair.views.lab_overview import rows_of
from repair.workflows.plan_cache import PlanCache
from repair.workflows.report import Report

FOUNDING, DESK = (load(EXAMPLES / f"{name}.json") for name in ("cuda-swaps-driver", "upgrade-dropped-gpu"))
XID = "[ 9.1] NVRM: Xid (PCI:0000:01:00): 79, GPU has fallen off the bus."


def with_log(snapshot, name, text):
    return replace(snapshot, name=name, commands={**snapshot.commands, "dmesg": CommandResult(0, text)})


@pytest.fixture
def files(tmp_path):
    hosts = [with_log(FOUNDING, f"gpu{n:02}", XID * (n == 10)) for n in range(8, 12)] + [
        replace(DESK, name="desk\x1b[2J")
    ]
    (tmp_path / "torn.json").write_text("{")
    return [*(str(save(host, tmp_path)) for host in hosts), str(tmp_path / "torn.json")]


def test_hosts_with_the_same_plan_are_shown_together(files, capsys):
    assert main(["plan", "--snapshot", *files]) == 3
    shown = capsys.readouterr().out
    assert shown.startswith("gpu[08:11] (4 hosts)\n")
    assert shown.count("+ nvidia-361 ") == 1
    assert "4 hosts: driver 352.93 → 361.45.11; needs a reboot (gpu[08:11])" in shown
    assert "Xid" in shown.partition("\ngpu10\n")[2]
    assert "1 host: could not be read" in shown
    assert "\x1b" not in shown


def test_blocked_hosts_are_counted_with_their_reason(files, capsys):
    assert main(["plan", "--cuda", "13.0", "--snapshot", *files[:2]]) == 1
    assert "2 hosts: blocked. CUDA 13.0" in capsys.readouterr().out


def test_the_same_question_is_put_to_apt_once(monkeypatch):
    runs, real = [], subprocess.Popen
    monkeypatch.setattr(subprocess, "Popen", lambda words, **options: runs.append(words) or real(words, **options))
    cache = PlanCache()
    first = cache.plan(HostFacts(FOUNDING), DesiredState())
    needed = len(runs)
    twin = cache.plan(HostFacts(replace(FOUNDING, name="twin", taken="later")), DesiredState())
    noisy = cache.plan(HostFacts(with_log(FOUNDING, "noisy", XID)), DesiredState())
    assert len(runs) == needed > 0
    assert twin == replace(first, name="twin")
    assert (noisy.steps, len(noisy.findings)) == (first.steps, len(first.findings) + 1)


def test_a_flag_beats_the_inventory_which_beats_what_is_remembered():
    remembered = json.dumps({"format": 1, "wish": {"driver": "352", "cuda": ["none"], "cudnn": "5"}})
    snapshot = replace(FOUNDING, files={**FOUNDING.files, DESIRED_STATE_FILE: remembered})
    plan = PlanCache().plan(
        HostFacts(snapshot, DesiredState(driver="352.93", cuda=("7.5",))), DesiredState(driver="361")
    )
    assert plan.remember == {"driver": "361", "cuda": ["7.5"], "cudnn": "5"}


@pytest.mark.parametrize(
    "results", [{}, [], {"start": {"outcome": "skipped", "detail": 5}}, {"start": {"outcome": "x"}}]
)
def test_a_garbled_gpu_test_is_that_hosts_trouble(results):
    (result,) = for_each_host([HostFacts(FOUNDING, gpu_test=lambda: results)], PlanCache().verify)
    assert isinstance(result, HostError)
    assert result.error.code == "bad-answer"


def test_the_table_is_worst_first_and_marks_the_odd_ones_out():
    def host(name, gpus, driver):
        return Report(name, gpus=gpus, stack=Stack(driver))

    usual = [host(f"a{n}", ("A100",) * 2, "535") for n in (10, 9, 8)]
    legacy = [host(f"k{n}", ("K80",), "470") for n in (1, 2, 3)]
    odd = [host("lost", ("A100",), "535"), host("new", ("A100",) * 2, "550"), Report("z", error=StackfixError("", ""))]
    rows = {row.report.name: "".join(row.usual) for row in rows_of([*usual, *legacy, *odd])}
    assert list(rows) == ["z", "lost", "new", "a8", "a9", "a10", "k1", "k2", "k3"]
    assert {name: usual for name, usual in rows.items() if usual} == {"lost": "2 × A100", "new": "535"}


def test_verify_opens_with_a_line_for_a_monitor_and_writes_a_page(files, tmp_path, capsys):
    page = tmp_path / "lab.html"
    assert main(["verify", "--html", str(page), "--snapshot", *files]) == 3
    shown = capsys.readouterr().out
    assert shown.startswith("6 hosts: 1 not read, 5 with faults.\n")
    assert shown.count("[driver-too-old]") == 1
    assert "GPU has fallen off the bus" in page.read_text()
    assert "stackfix plan" in page.read_text()
    assert "\x1b" not in shown + page.read_text()

    assert main(["verify", "--html", files[0], "--snapshot", *files[:2]]) == 3
    assert load(tmp_path / "gpu08.json").name == "gpu08"


def test_names_are_folded_only_where_nothing_is_missing():
    names = ["n9", "n10", "n11", "n12", "n14", "a01.lab", "a02.lab", "a03.lab", "b04.lab", "head"]
    assert folded(names) == "a[01:03].lab, b04.lab, head, n9, n[10:12], n14"
