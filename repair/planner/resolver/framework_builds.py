"""Finds the builds that the workloads of --for can mean on a machine."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial

from repair.checks.incompatibilities import first_confirmed
from repair.knowledge import releases, wheels
from repair.knowledge.frameworks import Build
from repair.machine.model import Library, Machine, Toolkit
from repair.model.codes import Code
from repair.model.desired_state import DesiredState
from repair.model.errors import ResolutionError
from repair.model.remedy import Remedy
from repair.planner.resolver.decision_log import DecisionLog
from repair.versions import Version
from repair.workloads import age, check, choices, commands, dry_run, identify, loader, rule
from repair.workloads.model import Choice, Part, Workload

_WHEN_UNKNOWN = Remedy("Pin its framework's version, or name its CUDA with --cuda instead.")


def runnable(desired: DesiredState, machine: Machine, log: DecisionLog) -> Iterator[tuple[Choice, ...]]:
    """Yield a choice for each workload, the least change first. Raise if one of them cannot run on these GPUs."""
    requested = _as_requested(machine, desired)
    workloads = [check.variant_for(workload, requested) for workload in loader.load(desired.workloads)]
    for workload in workloads:
        _require_possible(workload, requested, log)
    yield from choices.lazy_product([partial(choices.choices, workload, requested) for workload in workloads])


def _as_requested(machine: Machine, desired: DesiredState) -> Machine:
    """Return the machine with the driver and the toolkits that other flags name. A build may count on those."""
    version = desired.driver_version
    if desired.driver == "latest":
        version = Version.parse(str(releases.driver_branches()[-1].number))
    if version:
        libraries = (Library("libcuda.so.1", "", version),)
        machine = replace(machine, driver=machine.driver._replace(libraries=libraries, max_cuda=None))
    if desired.cuda == ("none",):
        return replace(machine, toolkits=())
    added = [Toolkit(version, root="") for version in filter(None, map(Version.find, desired.cuda))]
    return replace(machine, toolkits=(*machine.toolkits, *added))


def _require_possible(workload: Workload, machine: Machine, log: DecisionLog) -> None:
    if reason := choices.contradiction(workload):
        raise ResolutionError(reason.code, f"{workload}: {reason.message}", check.WHEN_CONTRADICTORY)
    if workload.unknown and not (workload.parts or workload.image):
        message = f"What {workload} needs is not known. {' '.join(workload.unknown)}{check.did_you_mean(workload)}"
        remedy = check.WHEN_UNJUDGED if workload.has_unjudged_code else _WHEN_UNKNOWN
        raise ResolutionError(Code.VERSION_UNKNOWN, message, remedy)
    of_image = rule.on_platform(workload.image, machine) if workload.image else ()
    if reason := first_confirmed(choices.of_extensions(workload, machine)):
        raise ResolutionError(reason.code, reason.message, check.WHEN_GPU_TOO_OLD)
    if reason := first_confirmed(of_image):
        raise reason.as_error()
    newest_reason = None
    for part in workload.parts:
        if not part.builds:
            message = f"stackfix's tables have no build with CUDA of the {part.framework} that {workload} asks for."
            raise ResolutionError(Code.VERSION_UNKNOWN, message, _WHEN_UNKNOWN)
        reasons = {build: choices.why_impossible(build, machine) for build in part.builds}
        for build, reason in reasons.items():
            if reason:
                log.rejected(str(build), "the rules", reason.message)
                newest_reason = reason
        if newest_reason and all(reasons.values()):
            of_own_build = reasons[part.as_written] if part.as_written else None
            reason = of_own_build or newest_reason
            message = " ".join([*check.source_of(workload), reason.message])
            raise ResolutionError(reason.code, message, *check.other_file(workload), subject=reason.subject)
    if newest_reason and next(choices.choices(workload, machine), None) is None:
        raise newest_reason.prefixed(f"{workload} allows no release that runs here.").as_error()
    best = next(choices.choices(workload, machine), None)
    run = dry_run.checked(best, machine).dry_run if best and best.needs else None
    if run and run.is_certain:
        message = f"{workload} cannot be installed with {best}, on any Python that it allows: {run.failure}."
        raise ResolutionError(Code.PACKAGE_CONFLICT, message, check.WHEN_CONTRADICTORY)


def is_contradictory(error: ResolutionError) -> bool:
    """Say whether the error is a workload's own, which no other request and no other machine avoids."""
    return check.WHEN_CONTRADICTORY in error.remedies


def without_root(desired: DesiredState, machine: Machine) -> tuple[Remedy, ...]:
    """Suggest conda's CUDA for each workload that lacks only an old one, which the machine's sources may not have."""
    found: list[Remedy] = []
    for workload in loader.load(desired.workloads):
        with suppress(ResolutionError):  # the index failed, which the error says already
            best = choices.for_condas_cuda(workload, machine)
            if best is None:
                continue
            best = dry_run.checked(best, machine)
            if remedy := commands.with_condas_cuda(best, machine):
                found += map(Remedy, (*dry_run.account(best), *age.account(best)))
                found.append(replace(remedy, text=f"Or leave the machine as it is. {remedy.text}"))
    return tuple(found)


def nearest_releases(desired: DesiredState, machine: Machine) -> list[DesiredState]:
    """List the request with another release of one framework: the nearest earlier, then later, for each CUDA major."""
    found = []
    for workload in loader.load(desired.workloads):
        others = tuple(word for word in desired.workloads if word not in workload.listing.words)
        is_framework_alone = len(workload.parts) == 1 and not (workload.extensions or workload.resolution)
        if is_framework_alone and workload.parts[0].builds:
            found += [replace(desired, framework=(*others, word)) for word in _near(workload.parts[0], machine)]
    return found


def _near(part: Part, machine: Machine) -> list[str]:
    requested = max(build.version for build in part.builds)
    earlier: list[Build] = []
    later: list[Build] = []
    for version in {release.version.series: release.version for release in wheels.releases_of(part.framework)}.values():
        for build in identify.published(part.framework, version):
            if any(rule.on_platform(build, machine)):
                continue
            if version < requested:
                earlier.insert(0, build)
            elif version > requested:
                later.append(build)
    return list(dict.fromkeys([*_first_of_each_cuda(earlier), *_first_of_each_cuda(later)]))


def _first_of_each_cuda(builds: list[Build]) -> list[str]:
    by_major: dict[int, str] = {}
    for build in builds:
        by_major.setdefault(build.cuda.major, f"{build.framework}=={build.version}")
    return list(by_major.values())
