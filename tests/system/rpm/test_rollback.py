"""What a change and its rollback leave of the administrator's own choices, and of what came later."""

import json

import pytest

from repair.host.locations import DNF4_LOCK_FILE, DNF5_LOCK_FILE
from tests.bed.hardware import T4, V100
from tests.bed.promises import plan
from tests.bed.rpm import rpm_machine, standard_repositories
from tests.bed.rpm_promises import apply, assert_whole
from tests.standins import rpm_fusion, rpm_nvidia, rpm_system
from tests.standins.rpm_system import FEDORA, RHEL_9, ROCKY_9

slow = pytest.mark.slow
PLUGIN = "python3-dnf-plugin-versionlock"
FIRST, SECOND, THIRD = (f"{kernel}.x86_64" for kernel in ROCKY_9.kernels)
WITH_550 = ("module enable nvidia-driver:550-dkms", "install cuda-12-4 kernel-devel-matched-5.14.0-570.12.1.el9_6")


def change(machine, *words, user="admin"):
    result = machine.stackfix(*words, "--yes", "--json", user=user)
    assert result.returncode in (0, 2), result
    return json.loads(result.stdout)["hosts"][0]


def rollback(machine):
    """All that its plan said."""
    before, host = machine.packages(), change(machine, "rollback")
    assert before.keys() - machine.packages().keys() == {package["name"] for package in host["remove"]}
    assert_whole(machine)
    return words_of(host)


def words_of(host):
    return " ".join(f"{step['title']} {step['note']}" for step in host["steps"])


def locks(machine, path=DNF4_LOCK_FILE):
    return {line for line in machine.read(path).splitlines() if line and not line.startswith("#")}


def bans(machine):
    lines = [*machine.boot_arguments.values(), machine.read("/etc/default/grub").replace('"', " ")]
    return [{word for word in line.split() if "blacklist" in word} for line in lines]


def test_a_first_driver_is_rolled_back_after_an_upgrade_and_later_locks_still_bind(boot):
    machine = boot(rpm_machine(ROCKY_9), [T4])
    change(machine, "apply")
    machine.dnf("versionlock", "add", "glibc", "glibc-devel")
    machine.dnf("upgrade")
    said = rollback(machine)
    assert f"Kept for kernel-devel-{ROCKY_9.kernels[-1]}: gcc, glibc-devel and make." in said
    assert f"Kept for your locks: {PLUGIN}." in said
    assert "Your later locks stay: glibc and glibc-devel." in said
    assert not [name for name in machine.packages() if "nvidia" in name or name == "dkms"]
    assert locks(machine) == {"glibc-0:2.34-1.el9.*", "glibc-devel-0:2.34-1.el9.*"}
    assert "gcc" not in machine.dnf("repoquery", "--userinstalled").stdout
    machine.dnf("upgrade")
    assert machine.packages()["glibc"] == "2.34-1.el9"


@slow
def test_each_rollback_brings_the_older_locks_back_beside_the_later_ones(boot):
    machine = boot(rpm_machine(ROCKY_9, *WITH_550, f"install {PLUGIN}", "versionlock add nvidia-driver make"), [T4])
    theirs = locks(machine)
    change(machine, "apply", "--driver", "keep")
    first = locks(machine)
    change(machine, "apply", "--driver", "570")
    machine.dnf("versionlock", "add", "glibc")
    machine.dnf("versionlock", "delete", "make")
    since = {"glibc-0:2.34-1.el9.*", "make-0:1.0-1.el9.*"}
    rollback(machine)
    assert locks(machine) == first ^ since
    rollback(machine)
    assert locks(machine) == theirs ^ since
    assert "stackfix" not in machine.read(DNF4_LOCK_FILE)


@slow
def test_dnf_5_keeps_later_locks_through_the_rollback_of_an_unpin_and_of_a_driver(boot):
    machine = boot(rpm_machine(FEDORA), [T4])
    change(machine, "apply")
    assert change(machine, "unpin")["removal"] == "remove"
    machine.dnf("versionlock", "add", "glibc")
    assert "Your later locks stay: glibc." in rollback(machine)
    assert plan(machine)["now"]["pinned"]
    machine.dnf("versionlock", "add", "grubby")
    assert "Your later locks stay: glibc and grubby." in rollback(machine)
    assert {line for line in locks(machine, DNF5_LOCK_FILE) if "name" in line} == {'name = "glibc"', 'name = "grubby"'}
    machine.dnf("upgrade")
    assert machine.packages()["glibc"] == "2.34-1.fc42"


@slow
def test_a_driver_change_keeps_the_blacklists_of_other_modules(boot):
    machine = boot(rpm_machine(ROCKY_9, *WITH_550), [T4])
    machine.run("grubby", "--update-kernel=ALL", "--args=rd.driver.blacklist=nouveau,ast,lpfc")
    before, shown = bans(machine), plan(machine, "--driver", "580")
    assert "Restore any module blacklist" in words_of(shown)
    apply(machine, shown, "--driver", "580")
    assert bans(machine) == before


@slow
def test_leaving_rpm_fusion_keeps_nouveau_blacklisted(boot):
    repositories = (*standard_repositories(ROCKY_9), rpm_fusion.repository(ROCKY_9))
    machine = boot(rpm_machine(ROCKY_9, repositories=repositories), [T4])
    change(machine, "apply", "--driver", "595")
    machine.reboot()
    before = bans(machine)
    change(machine, "apply", "--driver", "580")
    assert bans(machine) == before


@slow
def test_a_plans_kernel_takes_the_default_openly_and_gives_it_back(boot):
    machine = boot(rpm_machine(ROCKY_9, f"install kernel-{ROCKY_9.kernels[1]}"), [T4])
    machine.run("grubby", f"--set-default=/boot/vmlinuz-{FIRST}")
    machine.reboot()
    machine.publish(rpm_system.base(ROCKY_9).without("570.1[27].1"))
    said = words_of(change(machine, "apply", user="root"))
    assert f"Kernel {THIRD} becomes the default at boot, in place of {FIRST}." in said
    assert machine.default_kernel == THIRD
    with machine.copy() as twin:
        twin.run("grubby", f"--set-default=/boot/vmlinuz-{SECOND}")
        rollback(twin)
        assert twin.default_kernel == SECOND
    with machine.copy() as twin:
        twin.reboot()
        assert f"Kernel {THIRD} stays, as it is running." in rollback(twin)
        assert twin.default_kernel == FIRST
    assert f"Make kernel {FIRST} the default at boot again" in rollback(machine)
    assert machine.default_kernel == FIRST


@slow
def test_a_precompiled_module_that_came_later_goes_with_its_driver(boot):
    machine = boot(rpm_machine(RHEL_9, repositories=(rpm_system.base(RHEL_9), rpm_nvidia.repository(RHEL_9))), [V100])
    change(machine, "apply")
    machine.dnf("upgrade")
    machine.reboot()
    assert "later modules of this driver: kmod-nvidia-580.178.04-5.14.0-570.17.1." in rollback(machine)
    machine.reboot()
    assert not machine.loaded_driver
    assert not [name for name in machine.packages() if "nvidia" in name]
