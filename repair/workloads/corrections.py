"""What a project's file does not say, and its builds need all the same."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from repair.knowledge import arguments, wheels
from repair.versions import Version
from repair.workloads import base_image, conda, pip_command, pythons
from repair.workloads.model import Choice, Option, Workload
from repair.workloads.specifiers import are_disjoint
from repair.workloads.wanted import allows_a_match, exact_pin

_NUMPY_2_FROM = Version.parse("3.9")


def of(choice: Choice) -> list[str]:
    """List what the builds need, and neither the project's file nor the arguments of a changed build see to."""
    project = choice.workload.listing.project
    found = [*map(str, project.implied), *pip_command.overruled(choice).values(), *missing_caps(choice)]
    return list(dict.fromkeys(found))


def missing_caps(choice: Choice) -> list[str]:
    """List the limits that the project lacks, for its builds from conda and those that stay as written."""
    workload, project = choice.workload, choice.workload.listing.project
    if project.is_locked or base_image.holds_framework(project.base_image):
        return []
    found = list(workload.caps)
    own = [*workload.requirements, *project.constraints, *conda.requirements_of(project)]
    predates_numpy_2 = Version.parse(pythons.for_choice(choice)) < _NUMPY_2_FROM
    for option in choice.options:
        for cap in arguments.caps(option.build, gpus=()):
            name, _, bound = cap.partition("<")
            is_kept = _stays_below([one for one in own if one.name == name], bound)
            # conda's own packages limit the others.
            is_needless = predates_numpy_2 if name == "numpy" else option.part.is_from_conda
            if (option.is_as_written or option.part.is_from_conda) and not (is_kept or is_needless):
                found.append(cap)
        if option.part.is_from_conda and conda.gets_too_new_mkl(project, option.build):
            found.append(arguments.MKL_CAP)
        if option.build.framework == "torch" and (option.is_as_written or option.part.is_from_conda):
            found += _matching_companions(option, workload, own)
    return list(dict.fromkeys(found))


def of_condas_torch(choice: Choice) -> str:
    """Return the limit that keeps a `pip:` section's open packages from replacing conda's old torch with today's."""
    if not (choice.dry_run and choice.dry_run.is_old):
        return ""
    for option in choice.options:
        if option.build.framework == "torch" and option.part.is_from_conda:
            return f"torch<{_next_series((option.part.as_written or option.build).version)}"
    return ""


def _next_series(version: Version) -> str:
    return f"{version.major}.{version.parts[1] + 1}"


def _matching_companions(option: Option, workload: Workload, own: Sequence[Requirement]) -> Iterator[str]:
    """Yield the limits that keep torch and a companion together, where no metadata does."""
    torch = option.build.version
    for name in sorted({*(one.name for one in workload.requirements), *workload.versions}):
        if not (matching := wheels.matching_releases(name, torch)):
            continue
        named = [one for one in own if one.name == name]
        before = matching.partition("<")[2]
        if not all(allows_a_match(one, torch) for one in named) or (before and not _stays_below(named, before)):
            yield name + matching
        # The companion's pin chose this torch, and would not hold an installer to it.
        next_series = _next_series(torch)
        is_outgrown = not all(allows_a_match(one, Version.parse(next_series)) for one in named)
        holders = [one for one in own if one.name in wheels.TORCH_COMPANIONS and not wheels.omits_its_torch(one.name)]
        is_held = exact_pin(holders) or _stays_below([one for one in own if one.name == "torch"], next_series)
        if is_outgrown and not (is_held or option.part.is_from_conda):
            yield f"torch<{next_series}"


def _stays_below(requirements: Iterable[Requirement], bound: str) -> bool:
    return any(are_disjoint(one.specifier, SpecifierSet(f">={bound}")) for one in requirements)
