"""Removes what no package owns and would conflict with the transaction. These steps run before it."""

from __future__ import annotations

from dataclasses import replace

from repair.backends.base import Request
from repair.checks.toolkits import is_overwritten
from repair.machine.model import Cudnn, Machine
from repair.model.steps import RemoveStaleDkms, RunUninstaller, SetAside, Step

_IRREVERSIBLE = "Only NVIDIA's .run file can install it again."


def remove(machine: Machine, request: Request, cudnns: list[Cudnn]) -> tuple[Machine, list[Step]]:
    """Remove stale DKMS entries, the .run installs that the request replaces, and these unpackaged copies of cuDNN."""
    machine, dkms_steps = _remove_stale_dkms(machine)
    machine, driver_steps = _remove_runfile_driver(machine, request)
    machine, toolkit_steps = _remove_runfile_toolkits(machine, request)
    machine, cudnn_steps = _remove_cudnns(machine, cudnns)
    return machine, [*dkms_steps, *driver_steps, *toolkit_steps, *cudnn_steps]


def _remove_stale_dkms(machine: Machine) -> tuple[Machine, list[Step]]:
    """Remove the DKMS entries whose source is gone, since they make later builds fail."""
    if not machine.owns_driver:
        return machine, []
    kept = []
    steps: list[Step] = []
    for entry in machine.driver.dkms:
        if entry.has_source:
            kept.append(entry)
        else:
            title = f"Remove the stale DKMS directory of {entry.module} {entry.version}"
            steps.append(RemoveStaleDkms(title=title, module=entry.module, version=entry.version))
    return replace(machine, driver=machine.driver._replace(dkms=tuple(kept))), steps


def _remove_runfile_driver(machine: Machine, request: Request) -> tuple[Machine, list[Step]]:
    """Remove a driver from NVIDIA's .run installer, if the request installs a packaged one or wants none."""
    driver = machine.driver
    if not ((request.driver or request.driverless) and (driver.unpackaged or driver.uninstaller)):
        return machine, []
    step: Step
    if driver.uninstaller:
        title = "Uninstall the driver that NVIDIA's .run installer left"
        step = RunUninstaller(title=title, note=_IRREVERSIBLE, path=driver.uninstaller)
    else:
        step = SetAside(title="Back up and remove the driver files that no package owns", paths=driver.unpackaged)

    kernels = []
    for kernel in machine.kernels:
        if kernel.module and not kernel.module.package:
            kernel = kernel._replace(module=None)
        kernels.append(kernel)
    takes_strays = driver.uninstaller and driver.strays_are_its_own
    libraries = tuple(
        library
        for library in driver.libraries
        if library.path not in driver.unpackaged and not (takes_strays and library.is_stray)
    )
    driver = driver._replace(unpackaged=(), uninstaller="", libraries=libraries, strays_are_its_own=False)
    display = machine.display.without_driver_files()
    return replace(machine, kernels=tuple(kernels), driver=driver, display=display), [step]


def _remove_runfile_toolkits(machine: Machine, request: Request) -> tuple[Machine, list[Step]]:
    """Uninstall each toolkit from a .run installer that the request removes, or that lies over a packaged one."""
    kept = []
    steps: list[Step] = []
    for toolkit in machine.toolkits:
        is_unwanted = toolkit.version in request.remove_toolkits and toolkit.uninstaller
        if is_unwanted or is_overwritten(toolkit):
            title = f"Uninstall the CUDA {toolkit.version} that NVIDIA's .run installer left"
            steps.append(RunUninstaller(title=title, note=_IRREVERSIBLE, path=toolkit.uninstaller))
        if toolkit.packaged:
            kept.append(toolkit._replace(uninstaller=""))
        elif not is_unwanted:
            kept.append(toolkit)
    return replace(machine, toolkits=tuple(kept)), steps


def _remove_cudnns(machine: Machine, cudnns: list[Cudnn]) -> tuple[Machine, list[Step]]:
    steps: list[Step] = []
    for cudnn in cudnns:
        title = f"Back up and remove cuDNN {cudnn.version}, which was unpacked by hand at {cudnn.path}"
        steps.append(SetAside(title=title, paths=cudnn.files))
    kept = tuple(cudnn for cudnn in machine.cudnns if cudnn not in cudnns)
    return replace(machine, cudnns=kept), steps
