"""Builds the request to the package manager for one goal and one driver. It uses only rules, and simulates nothing."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from repair.assess.result import Assessment
from repair.backends.base import Backend, DriverCandidate, Request, ToolkitCandidate
from repair.checks import driver_set, modules
from repair.checks import toolkits as toolkit_checks
from repair.checks.incompatibilities import first_confirmed
from repair.knowledge.components import PackageKind
from repair.machine.model import Machine, Toolkit
from repair.machine.toolkits import DISTRIBUTION_ROOT
from repair.model.codes import Code
from repair.planner import fallback_kernels
from repair.planner.resolver import drivers, libraries, toolkits
from repair.planner.resolver.container_toolkit import ContainerToolkitChoice
from repair.planner.resolver.decision_log import DecisionLog
from repair.planner.resolver.goals import Goal
from repair.planner.resolver.libraries import LibraryChoice
from repair.planner.resolver.replace_policy import ReplacePolicy
from repair.planner.resolver.toolkits import ToolkitChoice
from repair.versions import Version


@dataclass(frozen=True)
class Attempt:
    """A request that the rules allow, ready to be simulated."""

    goal: Goal
    request: Request
    libraries: LibraryChoice


def build_attempt(
    assessment: Assessment,
    backend: Backend,
    goal: Goal,
    driver: DriverCandidate | None,
    policy: ReplacePolicy,
    new_kernel: str,
    containers: ContainerToolkitChoice,
    log: DecisionLog,
) -> Attempt:
    """Choose the toolkits, libraries, kernels and compilers to go with a driver. Raise if the rules allow none.

    `new_kernel` is a release to move to, or empty.
    """
    now, desired = assessment.machine, goal.desired
    driverless = desired.driver == "none"
    projected = drivers.without_driver(now) if driverless else drivers.with_driver(now, driver)
    if desired.workloads:
        is_free_choice = driver is not None and not desired.driver_version and driver.version != now.driver_version
        _require_workloads_run(goal, now, projected, is_free_choice)

    removes_all_toolkits = desired.cuda == ("none",)
    if removes_all_toolkits:
        toolkit_choice = ToolkitChoice(remove=tuple(toolkit.version for toolkit in now.toolkits))
    else:
        toolkit_choice = toolkits.choose(goal.toolkits, now, projected, backend, policy)
    kept = [toolkit for toolkit in now.toolkits if toolkit.version not in toolkit_choice.remove]
    added = list(map(_as_installed, toolkit_choice.add))
    requested = [toolkit for toolkit in kept if toolkit.version in goal.toolkits]

    projected = replace(projected, toolkits=(*kept, *added))
    library_choice = libraries.choose(desired, projected, backend, policy, log)

    kernels = () if driverless else _kernels_needing_module(assessment, driver, new_kernel)
    kernels_to_build_for = () if driver and driver.prebuilt else kernels
    request = Request(
        driver=driver,
        remove_driver=driverless or assessment.has_finding(Code.WSL_DRIVER),
        driverless=driverless,
        desktop=drivers.wants_desktop(now, desired),
        headless=desired.desktop is False,
        fabric_manager=now.has_nvswitch,
        subnet_manager=now.has_nvlink5 and not driverless,
        container_toolkit=containers.candidate if driver or not containers.only_with_new_driver else None,
        kernels=kernels,
        new_kernel=new_kernel,
        fallback_kernels=fallback_kernels.to_keep_working(now) if driver else (),
        compilers=_compilers(projected, backend.gcc_candidates(), kernels_to_build_for, added or requested),
        add_toolkits=toolkit_choice.add,
        remove_toolkits=toolkit_choice.remove,
        spare_needed=not removes_all_toolkits,
        add_libraries=tuple(library_choice.add),
        remove_libraries=tuple(library_choice.remove),
        reinstall_driver=bool(driver) and (desired.reinstall or _driver_files_are_damaged(now)),
        reinstall_toolkits=_toolkits_to_reinstall(kept, requested, desired.reinstall),
        reinstall_libraries=tuple(library_choice.reinstall),
        restore_conffiles=desired.reinstall,
    )
    return Attempt(goal, request, library_choice)


def _as_installed(candidate: ToolkitCandidate) -> Toolkit:
    """Return as much of a toolkit as is known before it is installed."""
    if candidate.in_system_directories:
        return Toolkit(candidate.version, root=DISTRIBUTION_ROOT)
    return Toolkit(candidate.version, root="")


def _toolkits_to_reinstall(kept: list[Toolkit], requested: list[Toolkit], is_forced: bool) -> tuple[Version, ...]:
    """List the toolkits whose files are damaged, and with --reinstall the requested ones too."""
    versions = []
    for toolkit in kept:
        if not toolkit.present or toolkit_checks.is_overwritten(toolkit):
            versions.append(toolkit.version)
    if is_forced:
        versions += [toolkit.version for toolkit in requested]
    return tuple(versions)


def _kernels_needing_module(assessment: Assessment, driver: DriverCandidate | None, new_kernel: str) -> tuple[str, ...]:
    """List the kernels that need headers or a prebuilt module, the next to boot first."""
    machine = assessment.machine
    after_upgrade = assessment.upgraded.next_kernel
    lacks_file = any(kernel.module is None for kernel in modules.kernels_in_use(machine))  # and not only its index
    is_missing_now = lacks_file and assessment.has_finding(Code.MODULE_NOT_BUILT, "fault")
    is_missing_after_upgrade = after_upgrade is not None and after_upgrade.module is None
    dkms_cannot_build = machine.dkms_sources and (is_missing_now or is_missing_after_upgrade)

    releases = []
    if new_kernel:
        releases.append(new_kernel)
    if machine.owns_driver and (driver or dkms_cannot_build):
        releases += [kernel.release for kernel in modules.kernels_in_use(machine)]
    return tuple(dict.fromkeys(releases))


def _compilers(
    projected: Machine, available: list[int], kernels: Sequence[str], new_toolkits: list[Toolkit]
) -> tuple[int, ...]:
    """List the gcc majors to install for these kernels and toolkits. The default gcc stays, since DKMS needs it."""
    installed = projected.system.other_gccs
    needed = set()
    for kernel in projected.kernels:
        if kernel.release in kernels:
            needed.add(modules.compiler_needed(projected, kernel))
    for toolkit in new_toolkits or filter(None, [toolkit_checks.main_toolkit(projected)]):
        rejects_default = toolkit_checks.gcc_incompatibility(toolkit, projected)
        if rejects_default and not toolkit_checks.newest_accepted_gcc(toolkit, installed):
            needed.add(toolkit_checks.newest_accepted_gcc(toolkit, available))
    return tuple(major for major in sorted(available) if major in needed and major not in installed)


def _driver_files_are_damaged(machine: Machine) -> bool:
    """Say whether a .run install has overwritten the driver's packages, or a library or module of theirs is gone."""
    if machine.driver.unpackaged:
        return True
    libcuda_is_missing = any(one.code == Code.LIBRARY_MISSING and not one.live for one in driver_set.check(machine))
    if libcuda_is_missing and driver_set.main_libcuda(machine):
        return True
    prebuilt_for = {prebuilt.kernel for _, prebuilt in machine.packages.of_kind(PackageKind.PREBUILT_MODULE)}
    return any(kernel.module is None and kernel.release in prebuilt_for for kernel in machine.kernels)


def _require_workloads_run(goal: Goal, now: Machine, projected: Machine, is_free_choice: bool) -> None:
    """Raise ResolutionError if a build or an image cannot run on the projected driver."""
    # Most plans have no workload, and skip these slow imports.
    from repair.images import check as image_check
    from repair.images.loader import images_for
    from repair.workloads import rule

    for needs in goal.needs:
        if too_old := first_confirmed(rule.on_driver(needs, projected)):
            raise too_old.as_error()
    for image in images_for(goal.desired.workloads, now):
        image_check.require_driver_runs(image, projected, is_free_choice)
