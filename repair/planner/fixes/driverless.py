"""For --driver none: removes what the driver's packages leave behind, and lets nouveau load at the next boot."""

from __future__ import annotations

from dataclasses import replace

from repair.assess.prediction import touches
from repair.backends.base import Simulation
from repair.checks import driverless, modules
from repair.checks.driver_set import has_driver
from repair.host.locations import MODESET_FILE, NOUVEAU_FILE, NVLINK_MODULES_FILE
from repair.host.system.grub_defaults import without_blacklist
from repair.knowledge.components import WHOLE_DRIVER
from repair.machine.model import Machine
from repair.model.steps import RefreshBootMenu, RefreshInitramfs, RemoveBootArguments, SetAside, Step
from repair.planner import fallback_kernels
from repair.planner.fixes import edits
from repair.planner.wording import listed

_OWN_FILES = (NOUVEAU_FILE, MODESET_FILE, NVLINK_MODULES_FILE)


def fix(now: Machine, after: Machine, simulation: Simulation) -> tuple[Machine, list[Step]]:
    """Return the machine as its next boot finds it, and the steps that follow the removal of the packages."""
    after, steps = _remove_stray_modules(after)
    for path in _OWN_FILES:
        steps += edits.remove_file(after, path)
    blacklist = tuple(line for line in after.display.nouveau.blacklist if line.path not in _OWN_FILES)
    argument_steps: list[Step] = []
    if not driverless.blacklist_has_other_use(after):
        steps += edits.comment_out(after, blacklist, "the blacklist of nouveau")
        blacklist = ()
        after, argument_steps = _remove_boot_arguments(now, after, simulation)

    if steps or has_driver(now):  # the initramfs holds a copy of modprobe's settings, and may hold the module
        releases = (
            *(kernel.release for kernel in modules.kernels_in_use(after)),
            *fallback_kernels.to_keep_working(now),
        )
        if releases:
            steps.append(RefreshInitramfs(title=f"Rebuild the initramfs of {listed(releases)}", kernels=releases))
    after = replace(
        after,
        kernels=tuple(kernel._replace(stale_initramfs="", passed_over=False) for kernel in after.kernels),
        driver=after.driver._replace(loaded=None, max_cuda=None),
        display=after.display._replace(nouveau=after.display.nouveau._replace(blacklist=blacklist)),
    )
    return after, [*steps, *argument_steps]


def _remove_stray_modules(machine: Machine) -> tuple[Machine, list[Step]]:
    """Remove the modules that no package owns and none takes with it, such as those of a DKMS source that is gone."""
    kernels, paths = [], []
    for kernel in machine.kernels:
        if kernel.module and kernel.module.path and not kernel.module.package:
            paths.append(kernel.module.path)
            kernel = kernel._replace(module=None)
        kernels.append(kernel)
    if not paths:
        return machine, []
    step = SetAside(title="Back up and remove the NVIDIA modules that no package owns", paths=tuple(paths))
    return replace(machine, kernels=tuple(kernels)), [step]


def _remove_boot_arguments(now: Machine, after: Machine, simulation: Simulation) -> tuple[Machine, list[Step]]:
    """Take the blacklists of nouveau off the kernel's command line, with grubby or with update-grub."""
    display, lines = after.display, driverless.blacklisting_settings(after)
    steps: list[Step]
    if simulation.has_boot_arguments and (lines or touches(now, simulation, *WHOLE_DRIVER) or now.driver.unpackaged):
        steps = [RemoveBootArguments(title="Take any blacklist of nouveau off every kernel's command line")]
    elif lines and display.has_update_grub:
        paths = tuple(dict.fromkeys(line.path for line in lines))
        title = f"Take the blacklist of nouveau off the kernel's command line in {listed(paths)}"
        steps = [RemoveBootArguments(title=title, paths=paths), RefreshBootMenu(title="Run update-grub")]
    else:
        return after, []
    display = display._replace(
        boot_settings=tuple(line for line in display.boot_settings if line not in lines),
        boot_arguments=tuple(filter(None, map(without_blacklist, display.boot_arguments))),
    )
    return replace(after, display=display), steps
