"""Updates that are kept back: a kernel, a security fix, a newer release. Each finding names the command for it."""

from __future__ import annotations

from collections.abc import Iterator

from repair.assess import container_toolkits, driver_fit, updates
from repair.backends.base import Backend, DriverCandidate
from repair.checks import container_toolkit, modules
from repair.checks.driver_set import is_left_over, main_libcuda
from repair.checks.package_state import pins_are_outdated
from repair.host.locations import UNATTENDED_KERNEL_FILE
from repair.knowledge import lifecycle
from repair.machine.kernels import newest, release_order
from repair.machine.model import Machine
from repair.machine.packages import Package
from repair.model.codes import Code
from repair.model.findings import Finding, Subject
from repair.model.remedy import Remedy, stackfix
from repair.versions import Version

_UPDATE = stackfix("apply", "--update")
_TAKE_IT = Remedy("To take it", _UPDATE)


def findings(machine: Machine, upgraded: Machine | None, backend: Backend) -> Iterator[Finding]:
    """Yield what an ordinary upgrade would not bring. `upgraded` is the machine after one, if that is known."""
    if pins_are_outdated(machine):
        yield _outdated_pins(machine)
    if machine.wants_containers and machine.packages.pinned:
        yield from _container_toolkit_kept_back(machine, upgraded or machine, backend)
    followed = followed_driver(machine)
    if followed is None:
        return
    package, version = followed

    available = backend.driver_candidates(machine)
    suitable = [candidate for candidate in available if not driver_fit.why_unsuitable(machine, candidate)]
    targets = updates.targets(machine, suitable)
    if machine.packages.pinned and upgraded:
        yield from _kernel_kept_back(machine, upgraded, backend, targets)
    yield from _driver_updates(machine, version, targets)
    if is_left_over(machine) and targets:
        message = f"Driver {package.version} is left from an earlier release of the distribution, and gets no updates. "
        message += f"{machine.system.name} has {targets[0].version}."
        yield Finding(Code.DRIVER_LEFT_OVER, "warning", message, remedy=_TAKE_IT, live=True)


def followed_driver(machine: Machine) -> tuple[Package, Version] | None:
    """Return the libcuda whose updates are stackfix's to report, and its release."""
    main = main_libcuda(machine)
    if main is None or not machine.owns_driver or machine.system.dgx:
        return None
    package, classification = main
    return None if classification.version is None else (package, classification.version)


def _outdated_pins(machine: Machine) -> Finding:
    if machine.packages.pinned_for:
        message = f"The pins are for {machine.packages.pinned_for}, so they keep this release's driver updates out."
    else:
        message = "The pins are of an earlier stackfix. They keep fixes out, and let in kernels without a module."
    return Finding(Code.PINS_OUTDATED, "warning", message, remedy=Remedy("To renew them", stackfix("apply")))


def _container_toolkit_kept_back(machine: Machine, upgraded: Machine, backend: Backend) -> Iterator[Finding]:
    newer = container_toolkits.newer_release(upgraded, backend)
    if newer:
        message = f"The pins keep container toolkit {newer.version} back; {container_toolkit.version(machine)} is "
        message += "installed. Security fixes seldom reach an earlier series."
        yield Finding(
            Code.NEWER_RELEASE, "note", message, remedy=_TAKE_IT, live=True, subject=Subject.CONTAINER_TOOLKIT
        )


def _kernel_kept_back(
    machine: Machine, upgraded: Machine, backend: Backend, targets: list[DriverCandidate]
) -> Iterator[Finding]:
    """Report the newest available kernel, if the pins or unattended upgrades leave it out."""
    available = newest(backend.newer_kernels())
    after_upgrade = newest(modules.installed_kernels(upgraded))
    if release_order(available) > release_order(after_upgrade):
        if machine.dkms_sources:
            why = f"driver {machine.driver_version} is not known to build for it"
        else:
            why = "no prebuilt module of the pinned driver is available for it"
        message = f"The pins keep kernel {available} back, because {why}."
        remedy = _how_to_take_kernel(machine, available, targets)
        yield Finding(Code.KERNEL_HELD, "warning", message, remedy=remedy, live=True)
    elif available and UNATTENDED_KERNEL_FILE in machine.files:
        message = f"Unattended upgrades leave kernel {available} out, because its module needs a newer driver."
        yield Finding(Code.KERNEL_HELD, "warning", message, remedy=_TAKE_IT, live=True)


def _how_to_take_kernel(machine: Machine, release: str, targets: list[DriverCandidate]) -> Remedy:
    if not machine.dkms_sources:
        return Remedy("To take it, as soon as a release of the driver has a module for it", _UPDATE)
    packages = [candidate.package for candidate in targets] or [machine.dkms_package]
    if all(modules.has_failed(machine, package, release) for package in packages):
        return Remedy("A trial build has failed. Once the sources have a newer driver", _UPDATE)
    return Remedy("To take it with a driver that has a module for it", _UPDATE)


def _driver_updates(machine: Machine, installed: Version, targets: list[DriverCandidate]) -> Iterator[Finding]:
    """Report missing security fixes, the end of the branch, and a newer release of it."""
    newer = _first_newer(installed, targets)
    missing = lifecycle.missing_fixes(installed)
    available = [fix for fix in missing if newer and lifecycle.has_fix(newer, fix.bulletin)]
    if available:
        fix = available[-1]
        message = f"Driver {newer} is available, and has the fixes of NVIDIA's security bulletin {fix.bulletin} "
        message += f"({fix.date}), which {installed} lacks."
        yield Finding(Code.SECURITY_UPDATE, "warning", message, remedy=_TAKE_IT, live=True)
    elif missing:
        fix = missing[-1]
        message = f"Driver {installed} lacks the fixes of NVIDIA's security bulletin {fix.bulletin} ({fix.date}). "
        message += f"They are in {fix.release}, which its source does not have."
        yield Finding(Code.SECURITY_UPDATE, "note", message, live=True)

    if updates.has_ended(machine):
        yield _branch_ended(installed, newer)
    is_same_branch = newer and newer.major == installed.major
    if is_same_branch and machine.packages.pinned and not available:
        message = f"Driver {newer} is a newer release than the installed {installed}."
        yield Finding(Code.NEWER_RELEASE, "note", message, remedy=_TAKE_IT, live=True)


def _first_newer(installed: Version, targets: list[DriverCandidate]) -> Version | None:
    for candidate in targets:
        if candidate.version > installed:
            return candidate.version
    return None


def _branch_ended(installed: Version, newer: Version | None) -> Finding:
    ended = f"Branch {installed.major} gets no more releases."
    if newer and newer.major != installed.major:
        return Finding(Code.BRANCH_ENDED, "note", f"{ended} Driver {newer} is maintained.", remedy=_TAKE_IT, live=True)
    return Finding(Code.BRANCH_ENDED, "note", f"{ended} Its source has no later one for this machine.", live=True)
