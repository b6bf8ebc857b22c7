"""The kernels of a rollback: the driver that is restored has to have a module for the one that boots."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from repair.backends import rollback
from repair.backends.registry import is_part_of_kernel
from repair.checks import modules
from repair.host.locations import KERNEL_GUARD_FILE
from repair.knowledge.components import PackageKind
from repair.knowledge.kernel_limits import kernel_limit
from repair.machine.kernels import exclusion_files, is_backported, series_of
from repair.machine.model import Kernel
from repair.model.codes import Code
from repair.model.errors import ResolutionError
from repair.model.package_change import Change
from repair.model.remedy import Remedy
from repair.model.steps import EnsureModule, RestoreDefaultKernel, RestoreFiles, Step, TrialBuild
from repair.planner.rollback.context import RollbackContext
from repair.planner.rollback.packages import PackageRollback, roll_back_packages
from repair.planner.wording import some
from repair.versions import Version


def packages_with_kernel(context: RollbackContext, spared: Sequence[str]) -> PackageRollback:
    """Return the rollback's packages, having decided on a running kernel that came with the change.

    It is removed where the change was an update, or where the old driver may have no module for it.
    """
    keeping = roll_back_packages(context, spared, remove_running_kernel=False)
    running = context.machine.running_kernel
    if not (running and keeping.running_kernel and context.backend.can_remove_running_kernel):
        return keeping
    removing = roll_back_packages(context, spared, remove_running_kernel=True)
    after = KernelRollback(context, removing)
    has_other_kernel = any(after.had_module.get(kernel.release, bool(kernel.module)) for kernel in after.remaining)
    if running in after.remaining or not has_other_kernel:
        return keeping
    was_update = context.original.asked.get("update")
    if was_update or not KernelRollback(context, keeping).will_have_module(running):
        return replace(removing, leaving_kernel=running.release)
    return keeping


@dataclass(frozen=True)
class KernelRollback:
    """The kernels and their modules as these packages would leave them, and the steps that they need."""

    context: RollbackContext
    packages: PackageRollback

    def trial_builds(self) -> Iterator[Step]:
        """Yield the trial builds that have to pass first. Raise ResolutionError where there can be no module."""
        driver, source = self._driver, self._source
        if not (driver and (source or self._prebuilt) and self._must_work):
            return
        for kernel in self._in_use():
            if self.will_have_module(kernel) or self._was_excluded(kernel):
                continue
            if not (source and kernel.headers):
                self._require_fallback(driver, kernel)
            elif modules.has_failed(self.context.machine, source.version, kernel.release):
                raise _blocked(driver, kernel, "does not compile")
            elif not rollback.allows_trial_build(source.name):
                raise _blocked(driver, kernel, "is not known to build")
            else:
                yield TrialBuild(
                    title=f"Try to build driver {driver} for kernel {kernel.release}",
                    note="If it does not build, nothing is changed.",
                    kernel=kernel.release,
                    version=str(driver),
                    package=source.version,
                    sources=tuple(filter(rollback.holds_source, self._installing)),
                )

    def restore_default(self) -> Iterator[Step]:
        """Yield the step that makes the old kernel the default, if a kernel of the change has taken its place.

        A running kernel that stays keeps the default too, unless someone had chosen the old one over a newer.
        """
        default = self.context.backup.get("default_kernel")
        if not default:
            return
        displaced_by, is_installed = [], False
        for kernel in self.context.machine.kernels:
            if not kernel.installed:
                continue
            keeps_default = kernel.release == self.packages.running_kernel and not default["chosen"]
            if kernel.release == default["release"]:
                is_installed = True
            elif self._came_with_change(kernel.release) and not keeps_default:
                displaced_by.append(kernel.release)
        if is_installed and displaced_by:
            yield RestoreDefaultKernel(
                title=f"Make kernel {default['release']} the default at boot again",
                note=f"Only if {some(displaced_by)} is still the default.",
                kernel=default["release"],
                kernels=tuple(displaced_by),
            )

    def restore_exclusions(self) -> Iterator[Step]:
        """Yield the step that restores the files which had DKMS skip a kernel."""
        paths: list[str] = []
        for kernel in self.context.machine.kernels:
            for path in self._saved_exclusions(kernel):
                if path in self.context.entry["touched"]:
                    paths.append(path)
        if paths:
            yield RestoreFiles(title=f"Restore {some(paths, len(paths))}", paths=tuple(paths))

    def builds(self) -> Iterator[Step]:
        """Yield a build for the newest kernel that had a module, unless the driver's package does that itself."""
        if not (self._driver and self._source and self._must_work):
            return
        buildable = [kernel for kernel in self.remaining if kernel.headers]
        served = [kernel for kernel in buildable if self.had_module.get(kernel.release)]
        if self.packages.leaving_kernel and not served:  # an older journal does not say which had one
            served = buildable
        if served and not served[-1].running:
            yield EnsureModule(
                title=f"Build the kernel module for {served[-1].release}",
                kernel=served[-1].release,
                version=str(self._driver),
                dkms=True,
                optional=served[-1] != self._boots_next(),
            )

    def will_have_module(self, kernel: Kernel) -> bool:
        """Say whether the old driver is sure to have a module for that kernel, with no trial."""
        driver, source = self._driver, self._source
        if any(rollback.prebuilt_module_fits(name, kernel.release) for name in self._prebuilt_afterwards()):
            return True
        if not (driver and source):
            return not self._prebuilt
        if not kernel.headers or modules.has_failed(self.context.machine, source.version, kernel.release):
            return False
        series = Version.find(kernel.release)
        if series and not is_backported(kernel.release) and kernel_limit(driver, source.version).proves(series):
            return True
        for release, had_module in self.had_module.items():
            if had_module and series_of(release) >= series_of(kernel.release):
                return True
        return False

    @cached_property
    def remaining(self) -> list[Kernel]:
        """The kernels after the rollback, oldest first."""
        remaining = []
        for kernel in self.context.machine.kernels:
            is_removed = any(is_part_of_kernel(name, kernel.release) for name in self._removing)
            loses_headers = any(rollback.is_deb_headers_of(name, kernel.release) for name in self._removing)
            if kernel.installed and not is_removed:
                remaining.append(kernel._replace(headers=kernel.headers and not loses_headers))
        return remaining

    @cached_property
    def had_module(self) -> dict[str, bool]:
        """Whether each kernel that was there before the change is known to have had a module."""
        if "modules" in self.context.backup:
            return dict(self.context.backup["modules"])
        known = {}
        for step in self.context.original.steps:
            if isinstance(step, EnsureModule) and not self._came_with_change(step.kernel):
                known[step.kernel] = False
        return known

    @property
    def _driver(self) -> Version | None:
        return Version.find(self.context.backup["stack"]["driver"] or "")

    @property
    def _source(self) -> Change | None:
        """The restored package from which the old driver's module is built."""
        for change in self.packages.install:
            if rollback.is_module_source(change.name):
                return change
        return None

    @property
    def _installing(self) -> list[str]:
        return [change.name for change in self.packages.install]

    @property
    def _removing(self) -> list[str]:
        return [change.name for change in self.packages.remove]

    @property
    def _prebuilt(self) -> list[str]:
        return list(filter(rollback.is_prebuilt_module, self._installing))

    @property
    def _must_work(self) -> bool:
        """Whether the old driver has to load. A machine whose packages were broken goes back to that."""
        return self.context.machine.owns_driver and self.context.was_consistent

    def _prebuilt_afterwards(self) -> Iterator[str]:
        """Yield the old driver's prebuilt modules that are restored or stay."""
        yield from self._prebuilt
        for package, module in self.context.machine.packages.of_kind(PackageKind.PREBUILT_MODULE):
            if module.version == self._driver and package.name not in self._removing:
                yield package.name

    def _came_with_change(self, release: str) -> bool:
        return any(is_part_of_kernel(name, release) for name in self.context.added_packages)

    def _boots_next(self) -> Kernel | None:
        """Return the boot loader's own choice once the change's kernel is gone, whatever the guard makes of it."""
        chosen = [kernel for kernel in self.remaining if kernel.boots_next or kernel.passed_over]
        return next(reversed(chosen or self.remaining), None)

    def _in_use(self) -> list[Kernel]:
        """Return the kernel that boots next, and those that the driver's package builds for: running and newest."""
        running = [kernel for kernel in self.remaining if kernel.running]
        return list(dict.fromkeys(filter(None, [self._boots_next(), *running, *self.remaining[-1:]])))

    def _saved_exclusions(self, kernel: Kernel) -> list[str]:
        paths = []
        for path, existed in self.context.backup["files"].items():
            if existed and path.startswith("/etc/dkms/") and path.endswith(f"-{kernel.release}.conf"):
                paths.append(path)
        return paths

    def _was_excluded(self, kernel: Kernel) -> bool:
        """Say whether DKMS will skip that kernel for the old driver, as it did before the change."""
        present = exclusion_files(self.context.machine.files, kernel.release, re.escape(str(self._driver)))
        untouched = set(present) - self.context.backup["files"].keys()
        return bool(self._saved_exclusions(kernel) or untouched)

    def _require_fallback(self, driver: Version, kernel: Kernel) -> None:
        """Raise ResolutionError if the machine would boot into this kernel, which can get no module."""
        had_none_before = self.had_module.get(kernel.release) is False
        if kernel != self._boots_next() or had_none_before or self._guard_has_fallback():
            return
        if self._source:
            raise _blocked(driver, kernel, "has no headers to build with")
        raise _blocked(driver, kernel, "has no prebuilt module")

    def _guard_has_fallback(self) -> bool:
        """Say whether the guard outlasts the rollback, and can make a kernel with a module the default."""
        machine = self.context.machine
        guard_stays = self.context.backup["files"].get(KERNEL_GUARD_FILE, KERNEL_GUARD_FILE in machine.files)
        if not (guard_stays and machine.system.can_hold_kernel):
            return False
        return any(self.had_module.get(kernel.release) and self.will_have_module(kernel) for kernel in self.remaining)


def _blocked(driver: Version, kernel: Kernel, why: str) -> ResolutionError:
    remedy = Remedy("To roll back anyway, boot an older kernel and remove this one first.")
    return ResolutionError(Code.ROLLBACK_BLOCKED, f"Driver {driver} {why} for kernel {kernel.release}.", remedy)
