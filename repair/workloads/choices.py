"""Orders the builds that a workload allows. Those that need no change to the machine come first."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from datetime import timedelta
from functools import partial
from itertools import combinations, islice, product
from typing import NamedTuple, TypeVar

from repair.checks.incompatibilities import first_confirmed
from repair.knowledge import releases, rules
from repair.knowledge.arguments import pythons_for
from repair.knowledge.frameworks import Build
from repair.knowledge.rules import Incompatibility
from repair.machine.model import Machine
from repair.model.codes import Code
from repair.model.errors import ResolutionError
from repair.versions import Version
from repair.workloads import age, compiling, conda, conflicts, identify, other_builds, rule, uv
from repair.workloads.model import Choice, Option, Part, Workload

T = TypeVar("T")


class _Merit(NamedTuple):
    """Compared field by field. More is better."""

    has_the_projects_python: bool
    known_to_run: bool
    runs_on_driver: bool
    has_its_libraries: bool
    works_as_written: bool
    earliness: timedelta
    """Zero for a build of an old project's time, and less for a later one."""
    version: Version
    has_its_nvcc: bool
    goes_with_the_others: bool
    is_as_written: bool
    is_default: bool
    cuda: Version


def lazy_product(sources: Sequence[Callable[[], Iterator[T]]]) -> Iterator[tuple[T, ...]]:
    """Yield what itertools.product would, taking from each source only as much as is needed."""
    if not sources:
        yield ()
        return
    for first in sources[0]():
        for rest in lazy_product(sources[1:]):
            yield first, *rest


def choices(workload: Workload, machine: Machine) -> Iterator[Choice]:
    """Yield the choices that run on the machine's GPUs, best first. Raise ResolutionError if the index fails."""
    for options in _combinations(workload.parts, (), workload, machine):
        yield Choice(workload, options)


def _combinations(
    parts: Sequence[Part], chosen: tuple[Option, ...], workload: Workload, machine: Machine
) -> Iterator[tuple[Option, ...]]:
    """Yield `chosen` with an option for each of the parts, such that all go into one environment."""
    if not parts:
        yield chosen
        return
    possible = [[build for build in part.builds if _is_possible(build, workload, machine)] for part in parts]

    def goes_with_the_others(build: Build) -> bool:
        others = [*([option.build] for option in chosen), *possible[1:]]
        return all(
            any(not first_confirmed(conflicts.between([build, other], workload)) for other in builds)
            for builds in others
        )

    for option in _options(parts[0], list(filter(goes_with_the_others, possible[0])), workload, machine):
        yield from _combinations(parts[1:], (*chosen, option), workload, machine)


def _is_possible(build: Build, workload: Workload, machine: Machine) -> bool:
    return not (why_impossible(build, machine) or first_confirmed(conflicts.with_extensions(build, workload)))


def contradiction(workload: Workload) -> Incompatibility | None:
    """Return why the workload cannot be installed on any machine, whichever builds it gets."""
    if found := first_confirmed(conflicts.in_requirements(workload)):
        return found
    allowed = []
    for part in workload.parts:
        reasons = {build: first_confirmed(conflicts.with_extensions(build, workload)) for build in part.builds}
        if reasons and all(reasons.values()):
            return reasons[part.as_written or part.builds[-1]]
        allowed.append([build for build, reason in reasons.items() if not reason])
    for some, others in combinations(filter(None, allowed), 2):
        if all(first_confirmed(conflicts.between(pair, workload)) for pair in product(some, others)):
            written = [part.as_written for part in workload.parts if part.as_written]
            return first_confirmed(
                [*conflicts.between(written, workload), *conflicts.between([some[-1], others[-1]], workload)]
            )
    return None


def without_host_change(workload: Workload, machine: Machine) -> Choice | None:
    """Return the best choice, if the machine runs it as it is."""
    best = next(choices(workload, machine), None)
    if best is None or first_confirmed([*incompatibilities(best, machine), *of_extensions(workload, machine)]):
        return None
    return best


def for_condas_cuda(workload: Workload, machine: Machine) -> Choice | None:
    """Return the best choice, if it lacks only an old CUDA that conda has. For an old project, the best that does."""
    tried = islice(choices(workload, machine), None if age.goes_back(workload) else 1)
    is_for_pip = workload.listing.project.idiom == "pip"
    return next((one for one in tried if conda.libraries_for(one, machine)), None) if is_for_pip else None


def incompatibilities(choice: Choice, machine: Machine) -> list[Incompatibility]:
    of_each = [found for needs in choice.needs for found in rule.judge(needs, machine)]
    return [*of_each, *conflicts.between(choice.builds, choice.workload)]


def of_extensions(workload: Workload, machine: Machine) -> Iterator[Incompatibility]:
    """Judge the machine by the packages that have kernels of their own. No other build of torch cures these."""
    project = workload.listing.project
    has_own_cuda = project.idiom in ("dockerfile", "conda")
    for extension in workload.extensions:
        has_cuda = any(toolkit.version.within(cuda) for toolkit in machine.toolkits for cuda in extension.cudas)
        if extension.asks_system and not (has_cuda or has_own_cuda):
            message = (
                f"This {extension.package} looks for CUDA on the system, which has none of "
                f"{extension.cudas[0]} to {extension.cudas[-1]} that it knows. Later releases take torch's."
            )
            yield Incompatibility(Code.LIBRARY_MISSING, message, "unconfirmed")
        for gpu in machine.models:
            lowest = extension.min_capability
            if lowest and gpu.capability < lowest:
                yield rules.needs_capability(extension.package, lowest, gpu, extension.min_capability_confirmed)


def why_impossible(build: Build, machine: Machine) -> Incompatibility | None:
    """Return what keeps a build from running on the machine, whatever a plan changes."""
    return first_confirmed(rule.on_platform(build, machine))


def _options(part: Part, possible: list[Build], workload: Workload, machine: Machine) -> Iterator[Option]:
    """Yield the best build for each distinct demand on the machine. Where that fails, the others would too."""
    seen = set()
    for build in sorted(possible, key=partial(_merit, part=part, workload=workload, machine=machine), reverse=True):
        if _demand(build) in seen:
            continue
        option = _with_other_packages(Option(part, build, workload.resolution), workload)
        lacks_only_this_build = bool(workload.extensions_of_kind("prebuilt")) and not (option or build.is_default)
        if not lacks_only_this_build:
            seen.add(_demand(build))
        if option and _is_possible(option.build, workload, machine):
            yield option


def _demand(build: Build) -> tuple[object, ...]:
    release = releases.cuda_release(build.cuda)
    lowest_driver = release and (release.min_driver_compat or release.min_driver)
    cudnn = build.cudnn.major if build.cudnn and not build.bundles_cudnn else None
    return lowest_driver, None if build.bundles_cuda else build.cuda, cudnn


def _merit(build: Build, part: Part, workload: Workload, machine: Machine) -> _Merit:
    published_for = set(pythons_for(build))
    compiles = bool(workload.extensions_of_kind("compiled"))
    has_nvcc = compiling.has_nvcc_for(build, workload, machine)
    beside = [one.as_written for one in workload.parts if one is not part and one.as_written]
    goes_with_the_others = not any(found for one in beside for found in conflicts.between([build, one], workload))
    goes_back = age.goes_back(workload)
    is_as_meant = build == part.as_written and not (goes_back and age.is_too_late(build, part, workload))
    return _Merit(
        has_the_projects_python=not (workload.pythons and published_for and published_for.isdisjoint(workload.pythons)),
        known_to_run=not any(found.certainty == "unconfirmed" for found in rule.on_platform(build, machine)),
        runs_on_driver=not first_confirmed(rule.on_driver(build, machine)),
        has_its_libraries=not any(rule.on_libraries(build, machine)),
        works_as_written=is_as_meant and goes_with_the_others and (has_nvcc or not compiles),
        earliness=-age.lateness(build, part, workload) if goes_back else timedelta(),
        version=build.version,
        has_its_nvcc=compiles and has_nvcc,
        goes_with_the_others=goes_with_the_others,
        is_as_written=build == part.as_written,
        is_default=build.is_default,
        cuda=build.cuda,
    )


def _with_other_packages(option: Option, workload: Workload) -> Option | None:
    """Check an older release against the other packages, which may need an older one still. None if they allow none."""
    build, resolution = option.build, workload.resolution
    has_other_builds = other_builds.exist(option, workload)
    if resolution is None or workload.resolve_up_to is None or not build.framework:
        return option if has_other_builds else None
    name = (build.requirement or build.framework).partition("[")[0]
    resolved = Version.find(resolution.versions.get(name, ""))
    if has_other_builds and (resolved is None or build.version >= resolved):
        return option
    if age.goes_back(workload) and not workload.extensions_of_kind("prebuilt"):
        return option  # the other packages go back with it, which the dry run checks
    try:
        narrower = workload.resolve_up_to(build)
    except uv.Unresolved as failure:
        message = f"Whether {workload} allows {build} is not known: {failure}."
        raise ResolutionError(Code.VERSION_UNKNOWN, message) from None
    version = Version.find(narrower.versions.get(name, "")) if narrower else None
    if version is None:
        return None
    if version == build.version:
        option = replace(option, resolution=narrower)
        return option if other_builds.exist(option, workload) else None
    is_tied_to_default = bool(workload.extensions_of_kind("prebuilt"))
    if is_tied_to_default and not build.is_default:
        return None
    for other in reversed(identify.published(build.framework, version)):
        if other.is_default if is_tied_to_default else other.cuda <= build.cuda:
            return Option(option.part, other, narrower)
    return None
