"""A machine in, its findings out: the cases that need no repair, and that the system tests therefore lack."""

from dataclasses import replace

import pytest

from repair.assess.assessment import assess
from repair.checks.suite import not_run, run_checks
from repair.machine.model import Cudnn, Toolkit
from repair.model.findings import exit_code
from repair.versions import Version
from tests import paper
from tests.bed.hardware import GT_630, RTX_5090, T4
from tests.standins.system import NOBLE

V = Version.parse


@pytest.fixture(scope="module")
def healthy():
    return assess(paper.ubuntu(NOBLE, [T4]).install("nvidia-driver-535").rebooted().snapshot()).machine


def said(machine):
    return {(finding.code, finding.severity) for finding in run_checks(machine) if finding.code != "not-pinned"}


def with_driver(machine, **changes):
    return replace(machine, driver=machine.driver._replace(**changes))


def toolkit(version, **changes):
    return Toolkit(V(version), f"/usr/local/cuda-{version}", max_gcc=V("99"), **changes)


def test_a_healthy_machine_has_only_notes(healthy):
    assert (said(healthy), exit_code(run_checks(healthy))) == (set(), 0)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("NVRM: Xid (PCI:0000:01:00): 79, pid=0, GPU has fallen off the bus.", {("hardware-fault", "fault")}),
        ("NVRM: Xid (PCI:0000:01:00): 48, pid=12, An uncorrectable double bit error", {("hardware-fault", "fault")}),
        ("NVRM: Xid (PCI:0000:01:00): 31, pid=12, MMU Fault", set()),
        ("nvidia: module verification failed: signature and/or required key missing - tainting kernel", set()),
    ],
)
def test_the_kernel_log_counts_only_for_the_hardware(healthy, line, expected):
    assert said(with_driver(healthy, kernel_log=(line,))) == expected


def test_a_check_that_cannot_run_is_listed(healthy):
    blind = replace(
        with_driver(healthy, kernel_log=None), unreadable={"/etc/apt/preferences.d/site": "Permission denied"}
    )
    assert [skipped.check for skipped in not_run(blind)] == ["kernel log", "/etc/apt/preferences.d/site"]


def test_a_toolkit_newer_than_the_tables_is_unknown_and_neither_healthy_nor_incompatible(healthy):
    assert said(replace(healthy, toolkits=(toolkit("19.0"),))) == {("version-unknown", "warning")}


def test_a_newer_toolkit_of_the_drivers_major_runs_but_for_ptx(healthy):
    assert said(replace(healthy, toolkits=(toolkit("12.8"),))) == {("ptx-too-new", "note")}


def test_a_toolkit_that_cannot_run_is_a_fault_only_while_it_is_the_one_in_use(healthy):
    spare = toolkit("13.0", on_path=False)
    assert said(replace(healthy, toolkits=(toolkit("12.2", default=True), spare))) == {("driver-too-old", "note")}
    in_use = (toolkit("12.2"), spare._replace(default=True))
    assert said(replace(healthy, toolkits=in_use)) == {("driver-too-old", "fault")}


def test_what_libcuda_says_of_itself_outranks_the_table(healthy):
    with_compat = with_driver(healthy, max_cuda=V("13.0"))
    assert said(replace(with_compat, toolkits=(toolkit("13.0"),))) == set()


def test_under_wsl_libcuda_alone_says_what_the_driver_runs(healthy):
    wsl = replace(with_driver(healthy, max_cuda=V("12.9")), system=healthy.system._replace(platform="wsl"), gpus=())
    assert ("driver-too-old", "fault") in said(replace(wsl, toolkits=(toolkit("13.0"),)))
    assert ("driver-too-old", "fault") not in said(replace(wsl, toolkits=(toolkit("12.9"),)))


def test_a_toolkit_from_before_the_gpu_is_a_warning_that_changes_nothing():
    machine = paper.ubuntu(NOBLE, [RTX_5090], with_nvidia=True).install("nvidia-open cuda-toolkit-12-4").rebooted()
    plan = machine.plan()
    assert ("gpu-too-new", "warning") in {(finding.code, finding.severity) for finding in plan.findings}
    assert (plan.install, plan.remove) == ((), ())


def test_no_package_cures_cudnn_on_a_fermi_card():
    machine = paper.founding([GT_630]).install("cuda digits").rebooted()
    plan = machine.plan()
    assert plan.blocked.code == "gpu-too-old"
    assert "change the card" in next(str(finding.remedy) for finding in plan.findings if finding.code == "gpu-too-old")


def test_a_cudnn_on_a_users_own_path_is_no_fault_of_the_machines(healthy):
    own = Cudnn(V("7.6.5"), path="/home/u/cudnn/libcudnn.so.7.6.5", found_by="LD_LIBRARY_PATH")
    findings = run_checks(replace(healthy, toolkits=(toolkit("12.2"),), cudnns=(own,)))
    assert [finding.live for finding in findings if finding.code == "cudnn-mismatch"] == [True]


def test_a_busy_package_manager_is_not_an_interrupted_one(healthy):
    half_way = replace(healthy.packages, interrupted=True)
    assert said(replace(healthy, packages=half_way)) == {("dpkg-interrupted", "fault")}
    busy = replace(half_way, locked_by="unattended-upgr (pid 7)")
    assert said(replace(healthy, packages=busy)) == {("package-lock", "warning")}


def test_a_security_fix_that_the_pin_keeps_out_is_a_warning_with_its_command():
    bare = paper.debian([T4])
    pinned = bare.execute(bare.plan(driver="535.261.03")).rebooted()
    warning = pinned.plan().findings[0]
    assert (warning.code, warning.severity) == ("security-update", "warning")
    assert warning.message.startswith("Driver 535.309.01 is available")
    assert str(warning.remedy).endswith("stackfix apply --update")


@pytest.mark.parametrize(
    ("installed", "may_have_lost_a_card"),
    [("gcc", False), ("libnvidia-compute-535", False), ("nvidia-driver-535", True)],
)
def test_a_login_node_is_pointed_to_the_compute_nodes(installed, may_have_lost_a_card):
    findings = assess(paper.ubuntu(NOBLE, []).install(installed).snapshot()).findings
    (remedy,) = [finding.remedy.text for finding in findings if finding.code == "no-gpu"]
    assert ("seating" in remedy, "--snapshot" in remedy) == (may_have_lost_a_card, True)
