"""Makes the kernel load the driver: builds its modules, fixes modprobe's settings, and rebuilds the initramfs."""

from __future__ import annotations

from dataclasses import replace

from repair.assess.prediction import touches
from repair.backends.base import Simulation
from repair.checks import driver_set, loading, modules
from repair.host.locations import NOUVEAU_FILE, NVLINK_MODULES_FILE
from repair.knowledge.components import KERNEL_MODULES, WHOLE_DRIVER
from repair.machine.model import Machine
from repair.model.steps import AddBootArguments, EnsureModule, RefreshInitramfs, Step
from repair.planner.fixes import display, edits

_NOUVEAU_BLACKLIST = """\
# Written by stackfix: nouveau and NVIDIA's driver cannot share a GPU.
blacklist nouveau
options nouveau modeset=0
"""
_NVLINK_MODULES = """\
# Written by stackfix: Fabric Manager does not start on this board without it.
ib_umad
"""
_NOUVEAU_ARGUMENTS = ("rd.driver.blacklist=nouveau", "modprobe.blacklist=nouveau")


def fix(now: Machine, after: Machine, simulation: Simulation) -> tuple[Machine, list[Step]]:
    """Make sure that the kernels in use have a module, and that nothing keeps it from loading at boot."""
    steps: list[Step] = []
    if after.owns_driver and driver_set.has_driver(after):
        build_steps = _ensure_modules(now, after, simulation)
        after = _with_index(after, [step.kernel for step in build_steps])
        after, boot_steps = _fix_boot(after, simulation)
        after, nvlink_steps = _load_ib_umad(after)
        steps = [*build_steps, *boot_steps, *nvlink_steps]
    may_lose_blacklist = simulation.has_boot_arguments and touches(now, simulation, *WHOLE_DRIVER)
    if may_lose_blacklist and not any(isinstance(step, AddBootArguments) for step in steps):
        title = "Restore any module blacklist that the driver's packages remove from the kernel command line"
        steps.insert(0, AddBootArguments(title=title, arguments=()))
    return after, steps


def compiler(now: Machine, after: Machine) -> str:
    """Name the gcc that module builds need in place of the default. Empty if the default will do."""
    if not after.dkms_sources:
        return ""
    for kernel in modules.kernels_in_use(after):
        major = modules.compiler_needed(now, kernel)
        if major in after.system.other_gccs:
            return f"gcc-{major}"
    return ""


def _ensure_modules(now: Machine, after: Machine, simulation: Simulation) -> list[EnsureModule]:
    """Return a step for each kernel in use whose module changes or is not indexed. It builds only what is missing."""
    modules_now = {kernel.release: kernel.module for kernel in now.kernels}
    packages_change = touches(now, simulation, *KERNEL_MODULES)
    uses_dkms = bool(after.dkms_sources)
    verb = "Build" if uses_dkms and not packages_change else "Check"
    steps = []
    for kernel in reversed(modules.kernels_in_use(after)):
        old, new = modules_now.get(kernel.release), kernel.module
        if new is None or new.version is None:
            continue
        changes = packages_change or old is None or old.version != new.version
        if changes or kernel.unindexed:
            step = EnsureModule(
                title=f"{verb} the kernel module for {kernel.release}"
                if changes
                else f"Run depmod for {kernel.release}",
                kernel=kernel.release,
                version=str(new.version),
                dkms=uses_dkms,
                compiler=compiler(now, after),
            )
            steps.append(step)
    return steps


def _with_index(machine: Machine, releases: list[str]) -> Machine:
    kernels = [kernel._replace(unindexed=False) if kernel.release in releases else kernel for kernel in machine.kernels]
    return replace(machine, kernels=tuple(kernels))


def _fix_boot(machine: Machine, simulation: Simulation) -> tuple[Machine, list[Step]]:
    """Turn modesetting on, blacklist nouveau in place of nvidia, then rebuild each initramfs that is outdated."""
    if loading.switched_off_by_prime(machine):
        return machine, []
    machine, steps = display.fix_modeset(machine)
    driver = machine.driver
    steps += edits.comment_out(machine, driver.blocked_by, "the blacklist of the nvidia module")
    if driver.nouveau_loaded and not (driver.nouveau_blocked or driver.loaded):
        steps += _blacklist_nouveau(machine, simulation)
        driver = driver._replace(nouveau_blocked=True)

    settings_change = bool(steps)  # the initramfs holds a copy of modprobe's settings
    outdated = []
    for kernel in modules.kernels_in_use(machine):
        if settings_change or kernel.stale_initramfs:
            outdated.append(kernel.release)
    if outdated:
        title = f"Rebuild the initramfs of {' and '.join(outdated)}"
        steps.append(RefreshInitramfs(title=title, kernels=tuple(outdated)))
    kernels = tuple(kernel._replace(stale_initramfs="") for kernel in machine.kernels)
    return replace(machine, kernels=kernels, driver=driver._replace(blocked_by=())), steps


def _blacklist_nouveau(machine: Machine, simulation: Simulation) -> list[Step]:
    steps = edits.set_file(machine, NOUVEAU_FILE, _NOUVEAU_BLACKLIST, f"Blacklist nouveau in {NOUVEAU_FILE}")
    if simulation.has_boot_arguments:  # these also reach the kernels whose initramfs is not rebuilt
        title = f"Add {' and '.join(_NOUVEAU_ARGUMENTS)} to every kernel's command line"
        steps.append(AddBootArguments(title=title, arguments=_NOUVEAU_ARGUMENTS))
    return steps


def _load_ib_umad(machine: Machine) -> tuple[Machine, list[Step]]:
    if not machine.lacks_ib_umad:
        return machine, []
    title = f"Load ib_umad at boot with {NVLINK_MODULES_FILE}"
    steps = edits.set_file(machine, NVLINK_MODULES_FILE, _NVLINK_MODULES, title)
    return replace(machine, files={**machine.files, NVLINK_MODULES_FILE: _NVLINK_MODULES}), steps
