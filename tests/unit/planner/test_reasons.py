"""A plan says why it makes the choices that a user would question."""

from dataclasses import replace

from tests import paper
from tests.bed.hardware import RTX_3090
from tests.paper.systems import archive
from tests.standins.system import JAMMY, NOBLE, Kernel

NEXT_KERNEL = replace(NOBLE, kernels=(Kernel("6.8.0-60", 63, "13"),))
BECAUSE = "Kernel 6.8.0-60-generic is installed because"


def note(plan):
    (step,) = [step for step in plan.steps if step.kind == "change-packages"]
    return step.note


def test_secure_boot_is_why_prebuilt_modules_replace_dkms():
    machine = paper.ubuntu(NOBLE, secure_boot=True).install("nvidia-driver-580")
    assert note(machine.plan()).startswith("Prebuilt modules replace DKMS: they are signed, so Secure Boot")


def test_a_first_driver_that_is_not_the_newest_says_why():
    assert "Driver 615.71.09 is newer, but its branch is short-lived." in note(paper.ubuntu(with_nvidia=True).plan())


def test_a_toolkit_is_why_a_working_driver_moves_and_a_driver_why_a_toolkit_goes():
    machine = paper.ubuntu(JAMMY, [RTX_3090], with_nvidia=True).install("cuda-drivers-570").rebooted()
    plan = machine.plan(cuda=("13.0",))
    assert f"Driver {plan.target.driver} replaces 570.124.06: CUDA 13.0 needs driver 580" in note(plan)
    back = machine.execute(plan).rebooted().plan(driver="570", cuda=("12.8",))
    assert "CUDA 13.0 goes: CUDA 13.0 needs driver 580" in note(back)


def test_what_was_asked_for_needs_no_reason():
    machine = paper.ubuntu(NOBLE).install("nvidia-driver-580").rebooted()
    assert note(machine.plan(driver="595", module="open")) == ""


def test_a_new_kernel_comes_for_its_headers_or_its_prebuilt_module():
    later = archive(NEXT_KERNEL, ("580.178.04",))
    without_prebuilt = later.without(lambda package: package.name.startswith("linux-modules-nvidia"))
    built = note(paper.ubuntu(headers=False).but(repositories=(without_prebuilt,)).plan())
    assert f"{BECAUSE} the module is built with a kernel's headers, and those of 6.8.0-51-generic are no" in built
    signed = note(paper.ubuntu(headers=False, secure_boot=True).but(repositories=(later,)).plan())
    assert f"{BECAUSE} driver 580.178.04 has no prebuilt module for 6.8.0-51-generic." in signed


def test_a_new_kernel_comes_with_an_update():
    machine = paper.ubuntu().install("nvidia-driver-580").rebooted()
    machine = machine.execute(machine.plan(driver="580")).updated(archive(NEXT_KERNEL, ("580.178.04",)))
    assert f"{BECAUSE} --update takes" in note(machine.plan(update=True))
