"""Validates a simulated transaction and the machine that it leaves. Each function raises ResolutionError to reject.

The package manager may satisfy a request with something else than was meant, so its answer is never taken on trust.
"""

from __future__ import annotations

from repair.backends.base import DriverCandidate, Request, Simulation
from repair.checks import shadowing
from repair.checks.driver_set import has_driver
from repair.checks.suite import fixable_faults
from repair.knowledge.components import KERNEL_MODULES, LIBRARIES, PackageKind
from repair.machine.loader import USER_PATH
from repair.machine.model import Machine
from repair.model.codes import Code
from repair.model.desired_state import DesiredState
from repair.model.errors import FaultRemains, ResolutionError
from repair.model.findings import Finding
from repair.model.remedy import Remedy
from repair.planner.resolver.goals import Goal
from repair.versions import Version

_UNMANAGED = "which stackfix does not manage"


class StrayRemains(FaultRemains):
    """No further candidate is tried: the driver would be chosen to fit a stray file."""


def require_no_unmanaged_change(now: Machine, simulation: Simulation) -> None:
    """Reject a downgrade of an unmanaged package, and any change to one that is held."""
    for change in (*simulation.install, *simulation.remove):
        package = now.packages.by_name.get(change.name)
        if package is None or package.classification:
            continue
        if change.name in simulation.downgraded:
            raise _conflict(f"That would downgrade {change.name}, {_UNMANAGED}.")
        if package.held:
            message = f"That would change {change.name}, which is on hold and {_UNMANAGED}."
            raise _conflict(message, Remedy("Unhold it if you can, and plan again."))


def require_no_unmanaged_removal(now: Machine, simulation: Simulation, desired: DesiredState) -> None:
    """Reject the removal of an unmanaged package that --allow-remove does not name."""
    names = []
    for change in simulation.remove:
        is_unmanaged = now.packages.by_name[change.name].classification is None
        if is_unmanaged and change.name not in desired.allow_remove:
            names.append(change.name)
    if names:
        flags = " ".join(f"--allow-remove {name}" for name in names)
        message = f"That would remove {', '.join(names)}, {_UNMANAGED}."
        raise ResolutionError(Code.WOULD_REMOVE, message, Remedy(f"If you can do without, add: {flags}"))


def require_no_losses(now: Machine, after: Machine, request: Request, goal: Goal) -> None:
    """Reject the loss of a toolkit, a library or a driver that the request does not remove."""
    expected = set(goal.toolkits) | _complete_toolkits(now).difference(request.remove_toolkits)
    if missing := expected - _complete_toolkits(after):
        if request.driverless and min(missing) in _complete_toolkits(now):
            message = f"CUDA {min(missing)}'s packages depend on the driver, and would go with it."
            raise ResolutionError(Code.WOULD_REMOVE, message, Remedy("If you can do without, add: --cuda none"))
        message = f"CUDA {min(missing)}'s packages cannot be installed"
        if after.driver_version:
            raise _conflict(f"{message} with driver {after.driver_version}.")
        raise _conflict(f"{message} without a Linux driver.")

    for package, library in now.packages.of_kind(*LIBRARIES):
        if package.name not in after.packages.by_name and package.name not in request.remove_libraries:
            raise _conflict(f"That would remove {library.component.name} {library.version}, which works.")

    driver_was_to_stay = request.driver is None and not request.remove_driver
    driver_changes = after.packages.versions(PackageKind.LIBCUDA) != now.packages.versions(PackageKind.LIBCUDA)
    if driver_was_to_stay and driver_changes:
        raise _conflict("The broken packages cannot be fixed without changing the driver.")


def require_as_requested(now: Machine, after: Machine, request: Request) -> None:
    """Reject another driver, kernel or display driver than was requested. A dependency `a | b` can bring one."""
    if not now.owns_driver:
        return
    if request.driverless:
        if has_driver(after):
            raise _conflict("A part of the driver would stay: another package holds it or needs it.")
        return
    driver = request.driver
    if driver and not _has_only(driver, after):
        raise _conflict(f"Other packages pull in another driver than {driver.version} with {driver.module} modules.")

    boots_new_kernel = after.next_kernel and after.next_kernel.release == request.new_kernel
    if request.new_kernel and not boots_new_kernel:
        message = f"Kernel {request.new_kernel} would not be the one that boots."
        raise FaultRemains(Finding(Code.MODULE_NOT_BUILT, "fault", message))

    had_display = now.packages.of_kind(PackageKind.DISPLAY)
    has_display = after.packages.of_kind(PackageKind.DISPLAY)
    if request.headless and has_display and driver and not driver.needs_display:
        raise _conflict("Other packages need the display driver.")
    if had_display and not has_display and not request.headless:
        raise _conflict("That would remove the display driver.")


def require_no_stray(after: Machine) -> None:
    """End the search at a stray libcuda that no plan removes."""
    for library in shadowing.shadows(after):
        if library.is_stray and library.found_by != USER_PATH:
            raise StrayRemains(shadowing.not_to_be_touched(after, library))


def require_no_fault(after: Machine) -> None:
    """Reject a predicted machine on which the checks of `verify` still find a fault."""
    if faults := fixable_faults(after):
        raise FaultRemains(faults[0])


def _has_only(driver: DriverCandidate, machine: Machine) -> bool:
    """Say whether the machine has that version of libcuda and no other, and no module of the other flavour."""
    for _, module_package in machine.packages.of_kind(*KERNEL_MODULES):
        if module_package.module not in (None, driver.module):
            return False
    return machine.packages.versions(PackageKind.LIBCUDA) == [driver.version]


def _complete_toolkits(machine: Machine) -> set[Version]:
    return {toolkit.version for toolkit in machine.toolkits if toolkit.has_nvcc}


def _conflict(message: str, *remedies: Remedy) -> ResolutionError:
    return ResolutionError(Code.PACKAGE_CONFLICT, message, *remedies)
