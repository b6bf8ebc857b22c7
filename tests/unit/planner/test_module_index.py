"""A kernel that has lost depmod's index, and so can load no module."""

import pytest

from repair.assess.assessment import assess
from repair.workflows.verdict import next_boot_lacks_module
from tests import paper
from tests.standins.system import NOBLE

FIRST, NEWER = "6.8.0-51-generic", "6.17.0-14-generic"
PREBUILT = "linux-modules-nvidia-580-open-generic nvidia-headless-no-dkms-580-open nvidia-utils-580"


def faults(machine):
    return [finding for finding in assess(machine.snapshot()).findings if finding.severity == "fault"]


@pytest.mark.parametrize(
    ("driver", "name", "content"),
    [
        ("nvidia-driver-580", "modules.dep", None),
        ("nvidia-driver-580", "modules.dep.bin", ""),
        (PREBUILT, "modules.dep", None),
        (PREBUILT, "modules.dep.bin", None),
    ],
)
def test_it_is_a_fault_that_depmod_alone_repairs(driver, name, content):
    machine = paper.ubuntu(NOBLE).install(driver).rebooted().write(f"/lib/modules/{FIRST}/{name}", content)
    (fault,) = faults(machine)
    assert "depmod" in fault.message and next_boot_lacks_module([fault])
    plan = machine.plan()
    assert [step.title for step in plan.steps if step.kind == "ensure-module"] == [f"Run depmod for {FIRST}"]
    assert (plan.install, plan.remove, plan.reboot) == ((), (), False)
    assert faults(machine.execute(plan)) == []


def test_the_next_boots_kernel_counts_although_the_running_one_is_whole():
    machine = paper.ubuntu(NOBLE).install("nvidia-driver-580").rebooted().install("linux-generic-hwe-24.04")
    (fault,) = faults(machine.write(f"/lib/modules/{NEWER}/modules.dep", None))
    assert f"the next boot's kernel, {NEWER}" in fault.message


@pytest.mark.parametrize("left", [f"/boot/vmlinuz-{NEWER}", f"/lib/modules/{NEWER}/modules.order"])
def test_what_a_removed_kernel_has_left_does_not(left):
    assert faults(paper.ubuntu(NOBLE).install("nvidia-driver-580").rebooted().write(left, "x")) == []
