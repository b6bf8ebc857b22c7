import io
import json
import shlex
import sys

import pytest

from repair.assess import assessment
from repair.cli.main import main
from repair.machine import snapshot
from repair.model.errors import StackfixError
from tests import paper
from tests.bed.hardware import T4
from tests.standins.system import NOBLE
from tests.unit.explain.sample_reports import bug_report, collect_env
from tests.unit.proof.making import fatbin, link, machine_with

BAD_PARAM = "Check failed: status == CUDNN_STATUS_SUCCESS (3 vs. 0) CUDNN_STATUS_BAD_PARAM\n"


@pytest.fixture
def explain(monkeypatch, capsys):
    def run(text, *arguments):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
        code = main(["explain", *map(str, arguments)])
        return code, *capsys.readouterr()

    return run


def test_a_cause_with_its_evidence_and_fix(explain):
    code, out, _ = explain("2 x GTX 960, driver 352.93\n" + BAD_PARAM, "--no-machine")
    assert code == 0
    assert out.startswith("GeForce GTX 960 · driver 352.93\n\n  likely     The driver is too old")
    assert "> Check failed: status == CUDNN_STATUS_SUCCESS" in out
    assert "stackfix plan --driver 361" in out


def test_json_has_the_promised_keys(explain, tmp_path):
    (tmp_path / "train.log").write_text(BAD_PARAM)
    code, out, _ = explain("", tmp_path / "train.log", "--no-machine", "--json")
    answer = json.loads(out)
    assert (code, answer["format"]) == (0, 1)
    assert answer["causes"][0].keys() >= {"code", "confidence", "evidence", "fix", "next"}
    assert answer["causes"][0]["evidence"] == [BAD_PARAM.strip()]


def test_nothing_recognised_exits_1(explain):
    code, out, _ = explain("epoch 3 done", "-", "--no-machine")
    assert code == 1
    assert "No known error" in out


@pytest.mark.parametrize("gap", [0, 70, 90, 100, 130])
@pytest.mark.parametrize(
    "address",
    [
        "https://me:hunter2@mirror.example/hunter2/cuda?key=hunter2",
        "https://mirror.example/t/ab-hunter2-1234/linux-64",
        "https://me:123/hunter2@mirror.example/a",
        "postgres://me:hunter2@db:5432/x",
    ],
)
def test_a_quotation_shows_no_credentials_wherever_it_is_cut(explain, address, gap):
    words = "a " * (gap // 2)
    log = f"{address} {words}{BAD_PARAM} {words}{address}"
    status, out, _ = explain(log, "--no-machine", "--json")
    assert status == 0 and "CUDNN_STATUS_BAD_PARAM" in out and "hunt" not in out and "ter2" not in out


def test_an_address_hides_no_error_and_an_images_name_stays(explain):
    log = "docker://ubuntu:22.04@sha256:12 job,http://svc/v1?x=1,CUDA_ERROR_SYSTEM_DRIVER_MISMATCH"
    status, out, _ = explain(log, "--no-machine", "--json")
    assert status == 0 and "driver-library-mismatch" in out and "docker://ubuntu:22.04@sha256:12" in out


def test_no_plan_is_suggested_for_a_driver_that_others_manage(explain, tmp_path):
    guest = paper.ubuntu(NOBLE, [T4]).install("nvidia-driver-570").rebooted().write("/usr/bin/nvidia-gridd", "x")
    saved = snapshot.save(guest.snapshot(), tmp_path)
    log = "CUDA 13.0: CUDA driver version is insufficient for CUDA runtime version"
    _, out, _ = explain(log, "--snapshot", saved, "--json")
    assert "driver 580 or a later one. The driver belongs to NVIDIA's vGPU software" in out and "--driver" not in out


def test_a_log_cannot_steer_the_terminal(explain):
    _, out, _ = explain("CUDA out of memory \x1b]0;owned\x07 \x9b2J \u202e", "--no-machine")
    assert "owned" in out
    assert not set(out) & set("\x1b\x07\x9b\u202e")


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [(["absent.log"], "No such file"), (["."], "Is a directory"), (["CUDA error 35"], "paste it"), ([], "is empty")],
)
def test_bad_input_exits_3(explain, arguments, problem):
    code, _, error = explain("", *arguments, "--no-machine")
    assert code == 3
    assert problem in error


def test_a_machine_that_cannot_be_read_is_only_a_note(explain, monkeypatch):
    def unreadable():
        raise StackfixError("unsupported-system", "Not Linux.")

    monkeypatch.setattr("repair.cli.explain._has_nvidia_gpu", lambda: True)
    monkeypatch.setattr("repair.facts.local.local_snapshot", unreadable)
    code, out, _ = explain("could not select device driver")
    assert code == 0
    assert "left out. Not Linux." in out


def test_a_snapshot_supplies_the_facts(explain, monkeypatch):
    lab = machine_with("352.93", 0x1401)
    monkeypatch.setattr(snapshot, "load", str)
    monkeypatch.setattr(assessment, "assess", {"lab.json": assessment.Assessment(lab, (), (), lab)}.get)
    cause = json.loads(explain(BAD_PARAM, "--snapshot", "lab.json", "--json")[1])["causes"][0]
    assert cause["code"] == "driver-too-old"
    assert "lab has driver 352.93" in cause["evidence"]


@pytest.mark.parametrize(
    ("targets", "expected"),
    [("sm_35 sm_52", ("gpu-too-new", "confirmed")), ("sm_60", ("application-bug", "possible"))],
)
def test_a_binary_settles_what_the_log_leaves_open(explain, tmp_path, targets, expected):
    link(tmp_path / "libnet.so", code=fatbin(targets))
    log = "Tesla P100: CUBLAS_STATUS_EXECUTION_FAILED"
    answer = json.loads(explain(log, "-", "--binary", tmp_path / "libnet.so", "--no-machine", "--json")[1])
    assert (answer["causes"][0]["code"], answer["causes"][0]["confidence"]) == expected
    assert answer["binary"]["gpus"][0]["name"] == "Tesla P100"


def test_a_binary_alone_reads_no_log(explain, tmp_path):
    link(tmp_path / "libnet.so", code=fatbin("sm_60"))
    code, out, _ = explain("", "--binary", tmp_path / "libnet.so", "--no-machine")
    assert code == 0
    assert "sm_60" in out


def test_a_healthy_report_exits_1_and_says_so(explain):
    code, out, _ = explain(bug_report())
    assert code == 1
    assert "The bug report looks healthy" in out
    answer = json.loads(explain(bug_report(), "--json")[1])
    assert (answer["causes"], answer["healthy"], answer["reports"], answer["notes"]) == ([], True, ["bug-report"], [])


def test_a_machine_without_a_gpu_is_not_probed(explain, monkeypatch):
    monkeypatch.setattr("repair.cli.explain._has_nvidia_gpu", lambda: False)
    monkeypatch.setattr("repair.facts.local.local_snapshot", lambda: pytest.fail("the machine was read"))
    code, out, _ = explain("could not select device driver")
    assert code == 0
    assert "it has no NVIDIA GPU" in out


@pytest.mark.parametrize(
    ("text", "is_loaded", "expected"),
    [
        ("epoch 3 done", True, []),
        ("CUDA out of memory", True, []),
        ("ModuleNotFoundError: No module named 'yaml'", True, []),
        (BAD_PARAM, True, ["quick"]),
        (BAD_PARAM, False, ["quick", "whole"]),
        ("libnvidia-gl-580 : Depends: libnvidia-common-580 but it is not installable", True, ["whole"]),
    ],
)
def test_only_the_parts_that_can_change_the_answer_are_read(explain, monkeypatch, text, is_loaded, expected):
    installed = paper.ubuntu(NOBLE, [T4]).install("nvidia-driver-580")
    taken, read = (installed.rebooted() if is_loaded else installed).snapshot(), []
    as_json = json.loads(json.dumps(taken.to_json()))
    monkeypatch.setattr("repair.cli.explain._has_nvidia_gpu", lambda: True)
    monkeypatch.setattr("repair.host.probe.take_quick_snapshot", lambda: read.append("quick") or as_json)
    monkeypatch.setattr("repair.facts.local.local_snapshot", lambda: read.append("whole") or taken)
    answer = json.loads(explain(text, "--json")[1])
    assert read == expected
    assert ("Tesla T4" in answer["facts"]) == bool(expected)


def test_a_long_command_is_continued_as_in_a_shell(explain, monkeypatch):
    monkeypatch.setenv("COLUMNS", "60")
    text = collect_env(available="False", driver="470.82.01")
    fix = json.loads(explain(text, "--json")[1])["causes"][0]["fix"]
    out = explain(text)[1]
    assert " \\\n" in out
    assert shlex.split(out[out.index("pip install") :].replace("\\\n", "")) == shlex.split(
        fix[fix.index("pip install") :]
    )
