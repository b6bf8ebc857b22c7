"""Why a plan makes the choices that a user would question. Each reason is one that the resolver acted on."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from repair.assess.result import Assessment
from repair.backends.base import DriverCandidate
from repair.checks import driver_set, modules
from repair.checks.incompatibilities import cuda_on_driver, first_confirmed, is_confirmed
from repair.checks.libraries import hardware_incompatibilities
from repair.knowledge import rules
from repair.knowledge.components import KERNEL_MODULES, LIBRARIES, PackageKind
from repair.machine.model import Machine
from repair.machine.packages import source_of
from repair.model.codes import WRONG_MODULE_FLAVOUR
from repair.planner.resolver import ranking
from repair.planner.resolver.decision_log import DecisionLog
from repair.planner.resolver.solution import Solution


def reasons(assessment: Assessment, solution: Solution, log: DecisionLog) -> list[str]:
    """Return a sentence or two for each such choice. What was asked for, or what a finding says, needs none."""
    now, chosen = assessment.machine, solution.request.driver
    found: list[str] = []
    if chosen:
        choice = _DriverChoice(assessment, solution, chosen, log)
        found += [*choice.why_it_changes(), *choice.why_not_the_newest(), *choice.why_packaged_otherwise()]
    return [*found, *_why_a_kernel_comes(now, solution), *_why_removed(now, solution)]


@dataclass(frozen=True)
class _DriverChoice:
    assessment: Assessment
    solution: Solution
    chosen: DriverCandidate
    log: DecisionLog

    def why_it_changes(self) -> Iterator[str]:
        """Explain another release than the installed one, where the request would allow that one."""
        now, desired, new = self.assessment.machine, self.solution.goal.desired, self.chosen.version
        installed = now.driver_version
        if installed is None or installed == new or not driver_set.has_driver(now):
            return
        rules_it_out = desired.driver_version is not None and not installed.within(desired.driver_version)
        if rules_it_out or desired.update or desired.driver == "latest":
            return
        change = f"Driver {new} replaces {installed}"
        if installed.major == new.major:
            if not any(other.version == installed for other in self._considered()):
                yield f"{change}, which is no longer available."
            elif reason := self._why_not(lambda other: other.version == installed):
                yield f"{change}. That is still available, but {reason}."
            return
        reason = self.log.rejections.get(None) or self.log.promotions.get(self.chosen, "")
        is_a_finding = any(finding.message == reason for finding in self.assessment.findings)
        if reason and not (is_a_finding or desired.module):
            yield f"{change}: {_as_clause(reason)}."

    def why_not_the_newest(self) -> Iterator[str]:
        """Explain the branch of a first driver, or of `latest`, where a later one is available."""
        now, desired = self.assessment.machine, self.solution.goal.desired
        expects_the_newest = desired.driver == "latest" or not (desired.driver or driver_set.has_driver(now))
        if not expects_the_newest:
            return
        newest = max(candidate.version for candidate in self._considered())
        if newest.major > self.chosen.version.major:
            reason = self._why_not(lambda other: other.version == newest)
            if reason:
                yield f"Driver {newest} is newer, but {reason}."

    def why_packaged_otherwise(self) -> Iterator[str]:
        """Explain another kind of module or another source than the machine has."""
        now, desired, chosen = self.assessment.machine, self.solution.goal.desired, self.chosen
        if not now.packages.of_kind(*KERNEL_MODULES):
            return
        had_dkms = bool(now.packages.of_kind(PackageKind.DKMS_MODULE))
        had_prebuilt = bool(now.packages.of_kind(PackageKind.PREBUILT_MODULE))
        if chosen.prebuilt and not had_prebuilt:
            if now.system.secure_boot:
                yield "Prebuilt modules replace DKMS: they are signed, so Secure Boot needs no key enrolled for them."
            else:
                yield from self._change("Prebuilt modules replace DKMS", "with DKMS", lambda other: not other.prebuilt)
        if not chosen.prebuilt and not had_dkms:
            change = "DKMS replaces the prebuilt modules"
            yield from self._change(change, "with prebuilt modules", lambda other: other.prebuilt)

        flavour = now.module_flavour
        is_a_finding = any(map(self.assessment.has_finding, WRONG_MODULE_FLAVOUR))
        if flavour not in (None, chosen.module) and not (desired.module or is_a_finding):
            change = f"The {chosen.module} modules replace the {flavour} ones"
            yield from self._change(change, f"with {flavour} modules", lambda other: other.module == flavour)

        main = driver_set.main_libcuda(now)
        source = main[0].source if main else ""
        if source not in ("", source_of(chosen.origin)):
            change = f"The driver will come from {source_of(chosen.origin)}"
            yield from self._change(change, f"from {source}", lambda other: source_of(other.origin) == source)

    def _change(self, change: str, as_before: str, is_as_before: Callable[[DriverCandidate], bool]) -> Iterator[str]:
        """Explain one difference by what rules out the same branch without it."""
        branch = self.chosen.version.major

        def is_alternative(other: DriverCandidate) -> bool:
            return other.version.major == branch and is_as_before(other)

        if not any(map(is_alternative, self._considered())):
            yield f"{change}: driver {branch} is not available {as_before}."
        elif reason := self._why_not(is_alternative):
            yield f"{change}. Driver {branch} is also available {as_before}, but {reason}."

    def _considered(self) -> list[DriverCandidate]:
        return [self.chosen, *self.log.ranking, *filter(None, self.log.rejections)]

    def _why_not(self, is_alternative: Callable[[DriverCandidate], bool]) -> str:
        """Say in a clause why the best of these candidates lost. Empty if that is not known."""
        now, desired = self.assessment.machine, self.solution.goal.desired
        best = next(filter(is_alternative, self._considered()))
        if best in self.log.rejections:
            return _as_clause(self.log.rejections[best])
        return ranking.why_below(best, self.chosen, self.log.ranking, now, desired)


def _why_a_kernel_comes(now: Machine, solution: Solution) -> Iterator[str]:
    """Explain each kernel that the transaction adds, by what the one that would have booted is left without."""
    after, present = solution.after, modules.installed_kernels(now)
    upcoming = now.next_kernel.release if now.next_kernel else ""
    old = next((kernel for kernel in after.kernels if kernel.release == upcoming), None)
    is_prebuilt = not after.dkms_sources and bool(after.packages.of_kind(PackageKind.PREBUILT_MODULE))
    driver = after.driver_version
    for release in solution.simulation.new_kernels:
        if release in present:
            continue
        if release == solution.request.new_kernel:
            reason = "--update takes the kernel along with the driver"
        elif old and is_prebuilt and not (old.module and old.module.version == driver):
            reason = f"driver {driver} has no prebuilt module for {old.release}"
        elif is_prebuilt:
            reason = "the package that brings the prebuilt module of each new kernel already depends on it"
        elif old and after.dkms_sources and not old.headers:
            reason = f"the module is built with a kernel's headers, and those of {old.release} are no longer available"
        else:
            reason = "a package of this change depends on it"
        yield f"Kernel {release} is installed because {reason}."


def _why_removed(now: Machine, solution: Solution) -> Iterator[str]:
    """Explain each toolkit and library that works now, and goes because it does not suit what comes."""
    after, request = solution.after, solution.request
    if request.driverless:
        return
    for version in request.remove_toolkits:
        too_new = cuda_on_driver(version, after)
        if too_new and is_confirmed(too_new) and not is_confirmed(cuda_on_driver(version, now)):
            yield f"CUDA {version} goes: {_as_clause(too_new.message)}."
    for package, library in now.packages.of_kind(*LIBRARIES):
        if package.name not in request.remove_libraries or library.version is None:
            continue
        build = library.component, library.version, library.built_for
        reason = first_confirmed(hardware_incompatibilities(*build, after))
        if reason and not first_confirmed(hardware_incompatibilities(*build, now)):
            yield f"{package.name} goes: {_as_clause(reason.message)}."
        elif library.kind == PackageKind.CUDNN:
            for toolkit in request.add_toolkits[:1]:
                if reason := rules.cudnn_with_toolkit(library.version, library.built_for, toolkit.version):
                    yield f"{package.name} goes: {_as_clause(reason.message)}."


def _as_clause(sentence: str) -> str:
    """Drop the full stop, and the capital of a first word that is no name."""
    opening = r"^(A|An|It|Its|The|That|Other|No|Driver|Kernel|Branch|Packages)\b"
    return re.sub(opening, lambda word: word[0].lower(), sentence.rstrip("."))
