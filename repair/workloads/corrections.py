"""What a project's file does not say, and its builds need all the same."""

from __future__ import annotations

from packaging.specifiers import SpecifierSet

from repair.knowledge import arguments
from repair.versions import Version
from repair.workloads import base_image, conda, conflicts, pip_command, pythons
from repair.workloads.model import Choice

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
            limits = [one.specifier for one in own if one.name == name]
            is_kept = any(conflicts.are_disjoint(limit, SpecifierSet(f">={bound}")) for limit in limits)
            # conda's own packages limit the others.
            is_needless = predates_numpy_2 if name == "numpy" else option.part.is_from_conda
            if (option.is_as_written or option.part.is_from_conda) and not (is_kept or is_needless):
                found.append(cap)
        if option.part.is_from_conda and conda.gets_too_new_mkl(project, option.build):
            found.append(arguments.MKL_CAP)
    return list(dict.fromkeys(found))
