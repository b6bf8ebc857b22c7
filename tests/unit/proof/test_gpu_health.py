"""The GPUs' health against standin.c, from the child process to the findings."""

from dataclasses import replace

import pytest

from repair.assess.result import Assessment
from repair.checks.gpu_health import judge
from repair.facts.host_facts import HostFacts
from repair.machine.model import System
from repair.machine.snapshot import Snapshot
from repair.model.codes import Code
from repair.model.errors import StackfixError
from repair.model.findings import Finding
from repair.workflows.gpu_results import with_gpu_results
from tests.unit.proof.making import T4, V100, bound, build_standin, machine_with, read_health, run_gpu_test

TWINS, UNLIKE = bound(machine_with("535.309.01", T4, T4)), bound(machine_with("535.309.01", V100, T4))
SECOND = "0000:0b:00.0"
HANDLE = "nvmlDeviceGetHandleByPciBusId_v2"


@pytest.fixture(scope="module")
def standin(tmp_path_factory):
    return build_standin(tmp_path_factory.mktemp("standin"), "libcuda.so.1", "libnvidia-ml.so.1")


@pytest.fixture
def read(standin, tmp_path):
    def run(machine=TWINS, timeout=30, **settings):
        named = {f"STANDIN_{name}": str(value) for name, value in {"ON": 1, **settings}.items()}
        return read_health(standin, tmp_path, machine.gpus, timeout, **named)

    return run


def summary(findings):
    return [(finding.code, finding.severity) for finding in findings]


def verified(machine, health, gpu_test=None):
    facts = HostFacts(Snapshot("a"), gpu_health=lambda: health, gpu_test=gpu_test)
    return with_gpu_results(Assessment(machine, (), (), machine), facts)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"ECC": 0, "LIFETIME_ECC": 7, "REMAP_PENDING": 0, "RETIREMENT_PENDING": 0, "RETIRED": 59},
        {"REASONS": 0x01 | 0x04 | 0x20},  # idle, the power cap, and the driver's own thermal limit
        {"REASONS": 0, "PASSING": 0x08},
    ],
)
def test_what_is_over_or_ordinary_is_no_finding(read, settings):
    health = judge(read(**settings), TWINS, [])
    assert (health.findings, health.not_run) == ([], [])


@pytest.mark.parametrize(
    ("settings", "severity", "words"),
    [
        ({"ECC": 2**32}, "fault", "ECC could not correct"),
        ({"REMAP_PENDING": 1}, "fault", "waits for a reset to remap"),
        ({"RETIREMENT_PENDING": 1}, "fault", "waits for a reset to retire"),
        ({"RETIRED": 60}, "warning", "can retire few more"),
        ({"REASONS": 0x48}, "warning", "too hot"),
        ({"REASONS": 0x8C}, "warning", "power supply"),
        ({"REASONS": 0x08}, "warning", "heat or power"),
        ({"FAULT": f"{HANDLE}:15"}, "fault", "is lost"),
        ({"FAULT": "nvmlDeviceGetTotalEccErrors:16"}, "fault", "needs a reset"),
        ({"FAULT": f"{HANDLE}:6"}, "fault", "lists only others"),
        ({"FAULT": f"{HANDLE}:999"}, "fault", "lists only others"),
    ],
)
def test_a_fault_of_the_hardware_names_its_gpu(read, settings, severity, words):
    (finding,) = judge(read(**settings), TWINS, []).findings
    assert (finding.code, finding.severity, finding.live) == ("hardware-fault", severity, True)
    assert SECOND in finding.message and words in finding.message


def test_a_failed_remapping_asks_for_another_card(read):
    finding, _ = judge(read(REMAP_PENDING=0, REMAP_FAILED=1), TWINS, []).findings
    assert (finding.severity, "replaced" in finding.remedy.text) == ("fault", True)


def test_a_missing_gpu_is_hardware_only_where_the_stack_is_ruled_out(read):
    results = read(UNLIKE, FAULT=f"{HANDLE}:6")
    assert summary(judge(results, UNLIKE, []).findings) == [("gpu-not-answering", "fault")]
    wrong_module = Finding(Code.OPEN_MODULE_REQUIRED, "fault", "")
    contained = replace(UNLIKE, system=System(platform="container"))
    for health in (judge(results, UNLIKE, [wrong_module]), judge(results, contained, [])):
        assert not health.findings
        assert SECOND in health.not_run[0].check


def test_a_gpu_that_is_excluded_or_closed_to_this_user_is_not_missing(read, tmp_path):
    (tmp_path / SECOND).mkdir()
    (tmp_path / SECOND / "information").write_text("Device Minor: \t 1\nGPU Excluded:\t Yes\n")
    health = judge(read(FAULT=f"{HANDLE}:6"), TWINS, [])
    assert (health.findings, health.not_run[0].reason) == ([], "the driver's settings exclude it")


def test_a_gpu_that_the_driver_did_not_take_is_missing_beside_its_twin(read):
    machine = replace(TWINS, gpus=(TWINS.gpus[0], TWINS.gpus[1]._replace(bound_to="")))
    assert summary(judge(read(machine), machine, []).findings) == [("hardware-fault", "fault")]


def test_a_gpu_off_the_bus_is_found_though_nvml_does_not_start_and_the_test_blames_nothing_else(
    read, tmp_path, standin
):
    (tmp_path / SECOND).mkdir()
    (tmp_path / SECOND / "config").write_bytes(b"\xff" * 64)
    health = read(ON=-1, FAULT="nvmlInit_v2:999")
    (finding,) = verified(TWINS, health, lambda: run_gpu_test(standin, STANDIN_FAULT="cuInit:999")).findings
    assert (finding.code, finding.message) == ("hardware-fault", f"The Tesla T4 at {SECOND} has fallen off the bus.")


def test_a_test_that_fails_on_a_broken_gpu_is_no_fault_of_the_stack(read, standin):
    settings = {"STANDIN_GPUS": "2", "STANDIN_ON": "1", "STANDIN_FAULT": "cuLaunchKernel:idle"}
    findings = verified(TWINS, read(ECC=1), lambda: run_gpu_test(standin, **settings)).findings
    assert {finding.code for finding in findings if finding.severity == "fault"} == {"hardware-fault"}


@pytest.mark.parametrize("fault", ["nvmlInit_v2:9", "nvmlInit_v2:18", "nvmlDeviceGetTotalEccErrors:999"])
def test_what_nvml_does_not_tell_is_listed_as_not_run(read, fault):
    health = judge(read(FAULT=fault, ON=1 if "Ecc" in fault else -1), TWINS, [])
    assert (health.findings, len(health.not_run)) == ([], 1)


def test_a_driver_that_hangs_is_a_fault_and_is_not_asked_again(read):
    assessment = verified(TWINS, read(timeout=1, FAULT=f"{HANDLE}:hang"), lambda: pytest.fail("The test ran."))
    assert summary(assessment.findings) == [("gpu-not-answering", "fault")]


@pytest.mark.parametrize("results", [[], {"addresses": [SECOND], "steps": [{"step": "bus"}]}, {"addresses": 1}])
def test_readings_of_a_wrong_shape_are_the_hosts_error(results):
    with pytest.raises(StackfixError, match="damaged"):
        verified(TWINS, results)
