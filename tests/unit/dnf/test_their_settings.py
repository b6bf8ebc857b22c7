"""The administrator's locks on the stack, and repositories that are turned off."""

import pytest

from repair.host.locations import DNF4_LOCK_FILE, DNF5_LOCK_FILE
from repair.model.desired_state import DesiredState
from tests.bed.hardware import T4
from tests.standins import rpm_nvidia, rpm_system
from tests.standins.rpm_package import Rpm
from tests.standins.rpm_system import FEDORA, ROCKY_9
from tests.unit.dnf.test_plans import BASE, EPEL, NVIDIA, ON_580, PLUGIN, ROCKY, headless, names, plan, written


def locked(line, **desired):
    files = ON_580 | {DNF4_LOCK_FILE: f"# theirs\n{line}\n"}
    return plan(ROCKY_9, ROCKY, [T4], [*headless("580.95.05"), PLUGIN], files, desired=DesiredState(**desired))


@pytest.mark.parametrize(
    ("line", "desired"),
    [
        ("!cuda-toolkit-12-9-0:12.9.1-1.*", {"cuda": ("12.9",)}),
        ("!*nvidia*", {"driver": "570"}),
        ("!kmod-nvidia-open-dkms", {"module": "open"}),
        ("!cuda-toolkit-12-9", {"cuda": ("12.9",)}),
        ("!cuda-toolkit-12-9-12.9.*", {"cuda": ("12.9",)}),
        ("libcublas-12-9-0:12.9.0-1.*", {"cuda": ("12.9",)}),
        ("!nvidia-driver-cuda-libs-3:580.178.04-1.el9.*", {"driver": "580.178.04"}),
        ("!libcudnn9-cuda-12-0:9.10.*", {"cuda": ("12.9",), "cudnn": "9.10"}),
    ],
)
def test_a_lock_that_the_pins_do_not_replace_blocks_the_plan_and_is_named(line, desired):
    message = locked(line, **desired).blocked.message
    assert f"the lock `{line}` keeps out" in message
    assert f"line 2 of {DNF4_LOCK_FILE}" in message


def test_an_open_request_avoids_an_exclusion_and_leaves_it_standing():
    line = "!nvidia-driver-cuda-libs-3:580.178.04-1.el9.*"
    made = plan(ROCKY_9, ROCKY, [T4], [PLUGIN], {DNF4_LOCK_FILE: f"{line}\n"}, desired=DesiredState(driver="580"))
    assert made.target.driver == "580.95.05"
    assert written(made)[DNF4_LOCK_FILE].startswith(line)
    assert locked("!cuda-toolkit-12-9-0:12.9.1-1.*", cuda=("12",)).target.cuda == ("12.8",)


def test_a_part_comes_at_the_version_that_its_lock_allows():
    made = locked("cuda-toolkit-config-common-0:12.9.86-1.*", cuda=("12.9",))
    assert {c.name: c.version for c in made.install}["cuda-toolkit-config-common"] == "12.9.86-1"


def test_the_plan_names_the_locks_that_it_comments_out():
    made = locked("nvidia-driver-cuda-3:580.95.05-1.el9.*\nkmod-nvidia-*-3:580.*", module="open")
    assert "kmod-nvidia-open-dkms" in names(made.install)
    assert "commented out: kmod-nvidia-*, nvidia-driver-cuda." in " ".join(step.note for step in made.steps)


def test_a_lock_that_also_holds_other_packages_stands():
    line, firmware = "nvidia-*-3:580.*", Rpm("nvidia-gpu-firmware", "20250101-1")
    machine = (ROCKY_9, ROCKY, [T4], [*headless("580.95.05"), PLUGIN, firmware], ON_580 | {DNF4_LOCK_FILE: f"{line}\n"})
    assert written(plan(*machine, desired=DesiredState(driver="580.178.04")))[DNF4_LOCK_FILE].startswith(line)
    assert f"the lock `{line}` keeps out" in plan(*machine, desired=DesiredState(driver="570")).blocked.message


def test_stackfixs_own_exclusions_give_way_after_dnf_has_dropped_the_marks():
    pins = written(locked("", driver="keep"))[DNF4_LOCK_FILE]
    bare = "\n".join(line for line in pins.splitlines() if not line.startswith("#"))
    made = locked(bare, module="open")
    assert "kmod-nvidia-open-dkms" in names(made.install)
    assert not written(made)[DNF4_LOCK_FILE].partition("# stackfix begins")[0].count("\n!")
    assert "the lock `!*-open-*` keeps out" in locked(f"{bare}\n!*-open-*", module="open").blocked.message


@pytest.mark.parametrize(
    ("excluded", "desired"),
    [("kmod-nvidia-latest-dkms", DesiredState(module="open")), ("nvidia-persistenced", DesiredState(driver="570"))],
)
def test_a_package_that_dnf_is_to_leave_alone_blocks_the_plan_and_is_named(excluded, desired):
    installed = [*headless("580.95.05"), PLUGIN]
    message = plan(
        ROCKY_9, ROCKY, [T4], installed, ON_580, settings=f"exclude={excluded}", desired=desired
    ).blocked.message
    assert excluded in message
    assert "setting of dnf hides it" in message


def test_an_exclusion_of_dnf_5_is_obeyed():
    lock = 'version = "1.0"\n[[packages]]\nname = "nvidia-driver-cuda"\n'
    lock += 'conditions = [{key = "evr", comparator = "!=", value = "3:580.178.04-1.fc42"}]\n'
    fedora = (FEDORA, (rpm_system.base(FEDORA), rpm_nvidia.repository(FEDORA)), [T4], [], {DNF5_LOCK_FILE: lock})
    assert "the lock on nvidia-driver-cuda" in plan(*fedora, desired=DesiredState(driver="580.178.04")).blocked.message


@pytest.mark.parametrize(
    ("repositories", "name", "is_named"),
    [
        ((BASE, NVIDIA), "epel", True),
        ((BASE, NVIDIA), "epel-testing", False),
        ((BASE, EPEL), "cuda-rhel9-x86_64", True),
        ((BASE, EPEL), "cuda-rhel8-x86_64", False),
    ],
)
def test_a_repository_that_is_turned_off_is_named_and_not_suggested_again(repositories, name, is_named):
    commands = {"dnf-turned-off": f"{name}\t/etc/yum.repos.d/site.repo\t"}
    message = plan(ROCKY_9, repositories, [T4], commands=commands).blocked.message
    assert ("site.repo" in message, f"--set-enabled {name}" in message) == (is_named, is_named)
    assert ("--add-repo" in message) != is_named


def test_a_setting_that_hides_dkms_is_named():
    assert "setting of dnf hides it" in plan(ROCKY_9, ROCKY, [T4], settings="exclude=dkms").blocked.message
