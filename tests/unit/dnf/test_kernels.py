"""Which kernels a pinned driver lets in, which one boots next, and what a plan's own kernel leaves behind."""

from dataclasses import replace
from fnmatch import fnmatchcase

import pytest

from repair.assess.assessment import assess
from repair.backends.dnf.kernel_hold import _later_than
from repair.backends.dnf.locks import TOML_START
from repair.backends.dnf.streams import state_file
from repair.backends.registry import is_part_of_kernel
from repair.host.locations import DNF4_LOCK_FILE, DNF5_LOCK_FILE, DRIVER_STREAM_FILE
from repair.machine.kernels import series_of
from repair.model.desired_state import DesiredState
from repair.planner.planning import make_plan
from tests.bed.hardware import T4, V100
from tests.standins import rpm_nvidia, rpm_system
from tests.standins.rpm_snapshot import snapshot
from tests.standins.rpm_system import FEDORA, RHEL_9, ROCKY_9, ROCKY_9_7
from tests.unit.dnf.test_plans import BASE, EPEL, NVIDIA, PLUGIN, ROCKY, headless, names, plan, written

LATER = (rpm_system.base(ROCKY_9_7), EPEL, NVIDIA)
RUNNING, NEWEST = (f"{ROCKY_9.kernels[place]}.x86_64" for place in (0, -1))
NO_HEADERS = (BASE.without("devel.*570.12.1"), EPEL, NVIDIA)
RED_HAT = rpm_nvidia.red_hats_repository(RHEL_9)


def machine(version, repositories, files=None):
    stream = {DRIVER_STREAM_FILE: state_file(f"{version[:3]}-dkms")}
    return ROCKY_9, repositories, [V100], [*headless(version), PLUGIN], stream | (files or {})


def said(*arguments):
    return {(f.code, f.severity): f for f in assess(snapshot(*arguments)).findings}


def pins(*arguments):
    return written(plan(*arguments, desired=DesiredState(driver="keep")))


@pytest.mark.parametrize(
    ("release", "series"),
    [
        ("5.14.0-570.12.1.el9_6.x86_64", (5, 14, 0, 570)),
        ("4.18.0-553.el8_10.x86_64", (4, 18, 0, 553)),
        ("6.15.9-201.fc42.x86_64", (6, 15)),
        ("6.15.3-1.el9.elrepo.x86_64", (6, 15)),
        ("5.15.0-300.163.18.el9uek.x86_64", (5, 15)),
        ("6.8.0-51-generic", (6, 8)),
    ],
)
def test_a_kernels_series(release, series):
    assert series_of(release) == series


@pytest.mark.parametrize("last", [55, 70, 99, 570, 599, 999])
def test_the_patterns_catch_every_later_build_and_no_other(last):
    patterns = list(_later_than((5, 14, 0, last)))
    caught = [n for n in range(1, 999) if any(fnmatchcase(f"5.14.0-{n}.9.1.el9_6.x86_64", p) for p in patterns)]
    assert caught == list(range(last + 1, 999))


def test_the_patterns_catch_every_later_series_and_no_other():
    patterns, every = list(_later_than((6, 9))), [(major, minor) for major in range(5, 12) for minor in range(22)]
    caught = [v for v in every if any(fnmatchcase("{}.{}.10-200.fc42.x86_64".format(*v), p) for p in patterns)]
    assert caught == [version for version in every if version > (6, 9)]


@pytest.mark.parametrize("pinned_beside", [ROCKY, LATER], ids=["before", "after"])
@pytest.mark.parametrize("version", ["580.95.05", "580.178.04", "570.124.06"])
def test_a_later_minor_release_waits_and_verify_names_the_way_to_it(version, pinned_beside):
    held = said(*machine(version, LATER, pins(*machine(version, pinned_beside))))["kernel-held", "warning"]
    assert "5.14.0-611.5.1" in held.message
    assert str(held.remedy).endswith("stackfix apply --update")


@pytest.mark.parametrize("spelling", ["![k]ernel", "!kernel"])
def test_the_hold_is_still_lifted_after_dnf_has_dropped_the_comments(spelling):
    lines = pins(*machine("580.178.04", ROCKY))[DNF4_LOCK_FILE].replace("![k]ernel", spelling).splitlines(keepends=True)
    bare = {DNF4_LOCK_FILE: "".join(line for line in lines if not line.startswith("#"))}
    assert ("kernel-held", "warning") in said(*machine("580.178.04", LATER, bare))
    again = written(plan(*machine("580.178.04", LATER, bare), desired=DesiredState(update=True)))
    assert ("kernel-held", "warning") not in said(*machine("580.178.04", LATER, again))


def test_a_lock_on_the_driver_alone_is_a_warning_once_a_new_series_is_out():
    theirs = {DNF4_LOCK_FILE: "".join(f"{p.name}-{p.evr}.*\n" for p in headless("580.95.05") if "nvidia" in p.name)}
    assert ("module-not-built", "warning") not in said(*machine("580.95.05", ROCKY, theirs))
    assert "580.178.04 is out" in said(*machine("580.95.05", LATER, theirs))["module-not-built", "warning"].message


def test_dnf_5_gets_no_hold_that_would_widen_the_administrators():
    fedora = (FEDORA, (rpm_system.base(FEDORA), rpm_nvidia.repository(FEDORA)), [T4], [])
    assert 'comparator = "<", value = "7.4"' in written(plan(*fedora))[DNF5_LOCK_FILE]
    theirs = '[[packages]]\nname = "kernel"\nconditions = [{key = "evr", comparator = "=", value = "6.14.0-63.fc42"}]\n'
    assert '"7.4"' not in written(plan(*fedora, {DNF5_LOCK_FILE: TOML_START + theirs}))[DNF5_LOCK_FILE]


@pytest.mark.parametrize(
    ("line", "repositories", "outcome"),
    [
        ("extra/lustre/lustre.ko loaded", NO_HEADERS, "blocked"),
        ("extra/lustre/lustre.ko", NO_HEADERS, "warned"),
        ("extra/lustre.ko.xz loaded dkms", NO_HEADERS, "warned"),
        ("extra/lustre.ko.xz loaded dkms", (LATER[0].without("devel.*570"), EPEL, NVIDIA), "blocked"),
        ("extra/lustre/lustre.ko loaded", ROCKY, "silent"),
    ],
)
def test_a_plans_own_kernel_does_not_silently_leave_other_modules_behind(line, repositories, outcome):
    made = plan(ROCKY_9, repositories, [T4], commands={f"other-modules {RUNNING}": line})
    blocked = made.blocked and made.blocked.code == "other-modules" and "lustre" in made.blocked.message
    assert ("blocked" if blocked else "warned" if "lustre" in " ".join(map(str, made.advice)) else "silent") == outcome
    assert bool(made.steps) == (outcome != "blocked")


def test_headers_that_have_gone_are_replaced_within_the_series():
    made = plan(ROCKY_9, (LATER[0].without("devel.*570.12.1"), EPEL, NVIDIA), [T4])
    assert f"kernel-core-{ROCKY_9.kernels[-1]}" in names(made.install)


def with_two_kernels(saved, policy="yes", repositories=ROCKY):
    files = {"/etc/default/grub": "GRUB_DEFAULT=saved", "/etc/sysconfig/kernel": f"UPDATEDEFAULT={policy}"}
    files |= {"/boot/grub2/grubenv": f"saved_entry={saved}"} if saved else {}
    taken = snapshot(ROCKY_9, repositories, [T4], [BASE.find("kernel-core")], files)
    paths = {path.replace(RUNNING, NEWEST): info for path, info in taken.paths.items()} | taken.paths
    return replace(taken, paths=paths, unreadable={} if saved else {"/boot/grub2/grubenv": "Permission denied"})


def served(made):
    return {step.kernel for step in made.steps if step.kind == "ensure-module"}


@pytest.mark.parametrize(
    ("saved", "kernels"),
    [
        (f"{'5a' * 16}-{RUNNING}", {RUNNING}),
        (f"Rocky Linux ({RUNNING}) 9.6 (Blue Onyx)", {RUNNING}),
        (f"{'5a' * 16}-{NEWEST}", {RUNNING, NEWEST}),
        ("0", {RUNNING, NEWEST}),
    ],
)
def test_grubs_saved_entry_names_the_next_kernel(saved, kernels):
    made = make_plan(with_two_kernels(saved), DesiredState())
    assert (served(made), made.guessed_kernel) == (kernels, "")
    assert "next boot's kernel" not in [skipped.check for skipped in made.not_run]


def test_an_unreadable_saved_entry_is_said_to_be_unknown():
    made = make_plan(with_two_kernels(None), DesiredState())
    assert made.guessed_kernel == NEWEST
    assert NEWEST in {skipped.check: skipped.reason for skipped in made.not_run}["next boot's kernel"]


def test_a_new_kernel_is_no_cure_where_it_would_not_boot():
    settings = {"/etc/default/grub": "GRUB_DEFAULT=saved", "/etc/sysconfig/kernel": "UPDATEDEFAULT=no"}
    blocked = plan(ROCKY_9, NO_HEADERS, [T4], [], settings).blocked
    assert blocked.code == "module-not-built"
    assert "Install a newer kernel with its headers and boot it" in blocked.message


@pytest.mark.parametrize(
    ("name", "is_part"),
    [("kernel", True), ("kernel-core", True), ("kernel-modules-core", True), ("kernel-devel", False), ("kmod", False)],
)
def test_what_a_rollback_leaves_of_the_running_kernel(name, is_part):
    assert is_part_of_kernel(f"{name}-{ROCKY_9.kernels[0]}", RUNNING) == is_part
    assert not is_part_of_kernel(f"{name}-{ROCKY_9.kernels[1]}", RUNNING)


def test_secure_boot_on_rhel_takes_red_hats_open_modules_with_red_hats_libraries():
    secure = {"/sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c": "1"}
    made = plan(RHEL_9, (*ROCKY, RED_HAT), [T4], [], secure)
    assert "kmod-nvidia-open-580.178.04-5.14.0-570.12.1" in names(made.install)
    assert {c.version.partition(".el")[0] for c in made.install if "nvidia" in c.name} == {"3:580.178.04-3"}
    assert written(made)[DRIVER_STREAM_FILE] == state_file("")
    assert "prepare-key-enrolment" not in [step.kind for step in made.steps]
    assert "kmod-nvidia-open-dkms" in names(plan(ROCKY_9, (*ROCKY, RED_HAT), [T4]).install)
