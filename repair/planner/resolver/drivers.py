"""Lists the drivers to try, least change first. None stands for the installed driver, left as it is."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from repair.assess import driver_fit, updates
from repair.backends.base import Backend, DriverCandidate
from repair.checks import display, driver_set, loading
from repair.checks.gpus import claimed_ids, driver_incompatibilities
from repair.checks.incompatibilities import first_confirmed
from repair.knowledge.components import KERNEL_MODULES, REMOVED_WITH_DRIVER, PackageKind
from repair.machine.model import Driver, Library, Machine
from repair.machine.packages import Package
from repair.model.codes import Code
from repair.model.desired_state import DesiredState
from repair.planner.resolver.decision_log import DecisionLog, describe_driver
from repair.planner.resolver.no_driver import no_driver_error
from repair.planner.resolver.ranking import ranked
from repair.versions import Version


def candidates(
    machine: Machine, backend: Backend, desired: DesiredState, log: DecisionLog
) -> list[DriverCandidate | None]:
    """List the drivers that meet the desired state and support the GPUs, best first. Raise if there is none."""
    if not machine.owns_driver:
        log.note("The driver is not managed on this machine.")
        return [None]
    if desired.driver == "none":
        return [None]
    requested = _requested(machine, backend, desired, log)
    compatible = _compatible(machine, requested, log)
    in_order = ranked(compatible, machine, desired, log)
    if desired.driver == "latest" and not machine.has_nvswitch:  # there, the latest that has a Fabric Manager
        in_order = [candidate for candidate in in_order if candidate.version == in_order[0].version]

    to_try: list[DriverCandidate | None]
    if reason := _why_installed_must_change(machine, desired, in_order):
        log.rejected_driver(None, "the rules", reason)
        if not in_order:
            raise no_driver_error(machine, backend, desired, requested)
        to_try = list(in_order)
    else:
        to_try = _around_installed(machine, desired, in_order, log)

    if desired.update and not machine.system.dgx and desired.driver != "latest":
        return [*_update_targets(machine, compatible, log), *to_try]
    return to_try


def with_driver(machine: Machine, candidate: DriverCandidate | None) -> Machine:
    """Return the machine with that driver's libcuda, which is enough for the rules to judge toolkits and libraries."""
    if candidate is not None:
        libraries = (Library("libcuda.so.1", "", candidate.version),)
        return replace(machine, driver=machine.driver._replace(libraries=libraries, max_cuda=None))
    if machine.system.platform == "wsl" and machine.packages.of_kind(PackageKind.LIBCUDA):
        # That libcuda is about to be removed, and says nothing of the Windows driver behind it.
        return replace(machine, driver=machine.driver._replace(max_cuda=None))
    return machine


def without_driver(machine: Machine) -> Machine:
    """Return the machine as the rules should see it for --driver none: no driver or GPU limits its toolkits."""
    packages = [package for package in machine.packages.installed if not _is_of_driver(package)]
    return replace(machine, gpus=(), driver=Driver(), packages=replace(machine.packages, installed=tuple(packages)))


def _is_of_driver(package: Package) -> bool:
    return package.classification is not None and package.classification.kind in REMOVED_WITH_DRIVER


def wants_desktop(machine: Machine, desired: DesiredState) -> bool:
    """Say whether to install the display driver: as requested, else as now or as the machine's desktop needs."""
    if desired.desktop is not None:
        return desired.desktop
    login_is_on_nvidia = machine.display.has_login and machine.nvidia_has_screen
    if machine.packages.of_kind(PackageKind.DISPLAY) or login_is_on_nvidia:
        return True
    if machine.packages.of_kind(*KERNEL_MODULES):
        return False
    return machine.packages.has_desktop


def _requested(machine: Machine, backend: Backend, desired: DesiredState, log: DecisionLog) -> list[DriverCandidate]:
    """List the available drivers that --driver and --module allow."""
    requested = []
    for candidate in backend.driver_candidates(machine):
        if desired.driver == "keep" and candidate.version != machine.driver_version:
            reason = "It is not the installed release."
        else:
            reason = _mismatch(candidate.version, candidate.module, desired)
        if reason:
            log.rejected_driver(candidate, "the request", reason)
        else:
            requested.append(candidate)
    return requested


def _mismatch(version: Version, flavour: str | None, desired: DesiredState) -> str:
    """Say how a driver differs from the version and the module flavour that are named. Empty if it does not."""
    if desired.driver_version and not version.within(desired.driver_version):
        return f"It does not match --driver {desired.driver}."
    if desired.module not in (None, flavour):
        return f"It does not match --module {desired.module}."
    return ""


def _compatible(machine: Machine, requested: list[DriverCandidate], log: DecisionLog) -> list[DriverCandidate]:
    """Keep the drivers that support every GPU."""
    compatible = []
    for candidate in requested:
        if incompatibility := driver_fit.why_unsuitable(machine, candidate):
            log.rejected_driver(candidate, "the rules", incompatibility.message)
        else:
            compatible.append(candidate)
    return compatible


def _why_installed_must_change(machine: Machine, desired: DesiredState, in_order: list[DriverCandidate]) -> str:
    """Say why the installed driver fails the GPUs or the desired state. Empty if it may stay."""
    installed = machine.driver_version
    if installed is None or not driver_set.has_driver(machine):
        return "No driver is installed."
    claimed = claimed_ids(machine)
    for gpu in machine.host_gpus:
        if found := first_confirmed(driver_incompatibilities(gpu, installed, machine.module_flavour, claimed)):
            return found.message
    if mismatch := _mismatch(installed, machine.module_flavour, desired):
        return mismatch

    if not in_order:
        return "It is not available to reinstall." if desired.reinstall else ""
    has_display = bool(machine.packages.of_kind(PackageKind.DISPLAY))
    if desired.desktop not in (None, has_display):
        return "It does not match --desktop or --headless."
    if desired.desktop is not False and display.lacks_graphics_packages(machine) and not machine.system.dgx:
        return "The desktop needs its graphics packages."
    if desired.driver == "latest":
        is_latest = installed >= in_order[0].version and driver_set.has_packaged_driver(machine)
        if not is_latest:
            return "It is not the latest packaged driver."
    return ""


def _around_installed(
    machine: Machine, desired: DesiredState, in_order: list[DriverCandidate], log: DecisionLog
) -> list[DriverCandidate | None]:
    """Order the candidates where the installed driver may stay: any that are better, then itself, then the rest."""
    if machine.system.dgx and not desired.driver:
        log.note("DGX OS manages its own driver, so it stays.")
        return [None]
    to_try: list[DriverCandidate | None] = []
    for candidate, reason in _better_than_installed(machine, desired, in_order).items():
        log.note(f"Moved ahead of the installed driver: {describe_driver(candidate)}. {reason}")
        log.promotions[candidate] = reason
        to_try.append(candidate)
    if not desired.reinstall:
        log.note("The installed driver meets the request, so keeping it ranks above the other candidates.")
        to_try.append(None)
    return list(dict.fromkeys([*to_try, *in_order]))


def _better_than_installed(
    machine: Machine, desired: DesiredState, in_order: list[DriverCandidate]
) -> dict[DriverCandidate, str]:
    """Return the candidates to try before leaving the driver as it is, in order, each with the reason."""
    installed = machine.driver_version
    assert installed
    better: dict[DriverCandidate, str] = {}

    def is_prebuilt_of_branch(candidate: DriverCandidate) -> bool:
        # A machine that depends on prebuilt modules takes their release of its branch, whichever that is.
        return candidate.prebuilt and candidate.version.major == installed.major

    def add_best(suits: Callable[[DriverCandidate], bool], reason: str) -> None:
        if best := next(filter(suits, in_order), None):
            better.setdefault(best, reason)

    if loading.needs_key_enrolment(machine):
        add_best(is_prebuilt_of_branch, "Its signed module needs no key enrolled at the console.")
    if driver_fit.is_unlikely_to_build(machine, installed, machine.kernel_limit):
        for candidate in in_order:
            if not driver_fit.is_doubtful(machine, candidate):
                better.setdefault(candidate, "The installed driver is unlikely to build for the next kernel.")
    conflicts = {finding.severity for finding in driver_set.check(machine) if finding.code == Code.PACKAGE_CONFLICT}
    if "fault" in conflicts:
        add_best(
            lambda candidate: candidate.overlap > 0 or is_prebuilt_of_branch(candidate),
            "It brings the driver's packages back to one version.",
        )
    if conflicts or desired.reinstall:
        add_best(
            lambda candidate: candidate.version == installed or is_prebuilt_of_branch(candidate),
            "It installs the same driver again, without any leftover packages.",
        )
    return better


def _update_targets(machine: Machine, compatible: list[DriverCandidate], log: DecisionLog) -> list[DriverCandidate]:
    """List the drivers that --update tries first."""
    targets = []
    for candidate in updates.targets(machine, compatible):
        # The installed packages themselves matter only for the prebuilt module of a new kernel.
        if candidate.prebuilt or not updates.is_installed(machine, candidate):
            log.note(f"Moved to the front by --update: {describe_driver(candidate)}.")
            targets.append(candidate)
    return targets
