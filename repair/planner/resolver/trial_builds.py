"""Module builds that may fail. One that is in doubt gets a trial before the change; one that has failed is excluded."""

from __future__ import annotations

from dataclasses import replace

from repair.assess.prediction import touches
from repair.backends.base import Backend, Simulation
from repair.checks import modules
from repair.host import dkms_exclusion
from repair.host.locations import dkms_exclusion_file
from repair.knowledge.components import PackageKind
from repair.machine.kernels import exclusion_files, is_backported, series_of
from repair.machine.model import Kernel, Machine
from repair.model.steps import Step, TrialBuild
from repair.planner.fixes import edits, kernel_modules
from repair.versions import Version

_EXCLUSION = f"""\
# Written by stackfix: this driver does not compile for this kernel, and each attempt would fail apt.
{dkms_exclusion.SETTINGS}"""


def trials(now: Machine, after: Machine, simulation: Simulation, backend: Backend) -> list[Step]:
    """Return a trial build for each kernel in use whose new module is in doubt."""
    if not (after.owns_driver and after.dkms_package and after.driver_version):
        return []
    steps: list[Step] = []
    for kernel in modules.kernels_in_use(after):
        if not (_gets_new_build(now, kernel, simulation) and _build_is_in_doubt(now, after, kernel)):
            continue
        needs = backend.trial_needs(simulation, kernel.release)
        if needs is None:
            continue
        trial = TrialBuild(
            title=f"Try to build driver {after.driver_version} for kernel {kernel.release}",
            note="It is not known to build there. If it does not, the driver and the kernel stay as they are.",
            kernel=kernel.release,
            version=str(after.driver_version),
            package=after.dkms_package,
            packages=needs.packages,
            sources=needs.sources,
            compiler=kernel_modules.compiler(now, after),
        )
        steps.append(trial)
    return steps


def _gets_new_build(now: Machine, kernel: Kernel, simulation: Simulation) -> bool:
    """Say whether a kernel of the predicted machine depends on a build whose failure would do harm."""
    if kernel.module is None:
        return False
    for before in now.kernels:
        if before.release == kernel.release and not before.passed_over:
            return before.module != kernel.module and touches(now, simulation, PackageKind.DKMS_MODULE)
    return True


def _build_is_in_doubt(now: Machine, after: Machine, kernel: Kernel) -> bool:
    """Say whether a later release failed here, or the kernel is beyond the driver's limit or of a new series."""
    version = Version.find(kernel.release)
    if version is None:
        return False
    if modules.later_release_failed(now, after.driver_version):
        return True
    limit = after.packages.kernel_limit
    if after.dkms_package == now.dkms_package:
        limit = limit.with_proof(now.built_up_to)
    if limit.proves(version) and not is_backported(kernel.release):
        return False
    in_use = modules.kernels_in_use(now)
    # A kernel that has never had a module says nothing about its series, unless no kernel has one.
    built = [used for used in in_use if used.module] or in_use
    is_new_series = all(series_of(kernel.release) > series_of(used.release) for used in built)
    return is_new_series or limit.doubts(version)


def exclude_failing_kernels(now: Machine, after: Machine) -> tuple[Machine, list[Step]]:
    """Have DKMS skip each kernel that the driver fails on, and no other. Return the resulting machine and the steps."""
    steps: list[Step] = []
    kernels = []
    for kernel in after.kernels:
        # The second covers a driver that is not installed yet, and has failed a trial.
        has_failed = modules.source_fails_on(now, kernel) or modules.has_failed(now, after.dkms_package, kernel.release)
        fails = kernel.module is None and has_failed
        is_excluded = bool(fails and kernel.passed_over and after.dkms_package)
        steps += _exclusion_steps(now, kernel.release, str(after.driver_version), is_excluded)
        kernels.append(kernel._replace(excluded=is_excluded))
    return replace(after, kernels=tuple(kernels)), steps


def _exclusion_steps(now: Machine, release: str, driver: str, is_excluded: bool) -> list[Step]:
    """Write the exclusion files that one kernel needs, and remove its others."""
    needed = []
    if is_excluded:
        for module in sorted({entry.module for entry in now.driver.dkms}):
            needed.append(dkms_exclusion_file(module, driver, release))
    steps: list[Step] = []
    for path in needed:
        title = f"Have DKMS skip kernel {release}, for which driver {driver} does not compile, in {path}"
        steps += edits.set_file(now, path, _EXCLUSION, title)
    for path in exclusion_files(now.files, release):
        if path not in needed:
            steps += edits.remove_file(now, path)
    return steps


def excludes_another_kernel(now: Machine, after: Machine) -> bool:
    """Say whether DKMS comes to skip a kernel. The pins then narrow, and dpkg can configure that kernel."""
    excluded_now = {kernel.release for kernel in now.kernels if kernel.excluded}
    return any(kernel.excluded and kernel.release not in excluded_now for kernel in after.kernels)
