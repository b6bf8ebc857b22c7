"""What cannot be installed together, or does not import together, on any machine."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import combinations

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from repair.knowledge import frameworks, wheels
from repair.knowledge.frameworks import Build
from repair.knowledge.rules import Incompatibility, confirmed_if
from repair.model.codes import Code
from repair.versions import Version
from repair.workloads import conda
from repair.workloads.model import Workload
from repair.workloads.specifiers import are_disjoint

_TORCH_PINS_NVIDIAS_WHEELS_FROM = Version.parse("1.13")


def in_requirements(workload: Workload) -> Iterator[Incompatibility]:
    """Yield the requirements that contradict each other, so that the installation fails."""
    if workload.contradiction:
        message = f"Its requirements contradict each other: {workload.contradiction}."
        yield Incompatibility(Code.PACKAGE_CONFLICT, message)
    project = workload.listing.project
    if project.is_locked or project.idiom == "dockerfile":  # there, a later installation replaces an earlier one
        return
    overridden = {one.name for one in project.overrides}
    limits: dict[str, SpecifierSet] = {}
    for requirement in workload.requirements:
        limits[requirement.name] = SpecifierSet()
    for requirement in (*workload.requirements, *(one for one in project.constraints if not one.marker)):
        name, earlier = requirement.name, limits.get(requirement.name)
        if earlier is None or name in overridden:
            continue
        if earlier and are_disjoint(earlier, requirement.specifier):
            message = f"It asks for both {name}{earlier} and {name}{requirement.specifier}, and no version is both."
            yield Incompatibility(Code.PACKAGE_CONFLICT, message)
        else:
            limits[name] = earlier & requirement.specifier


def with_extensions(build: Build, workload: Workload) -> Iterator[Incompatibility]:
    """Yield the packages that are compiled for another torch, or for other CUDAs than this build's."""
    if build.framework != "torch":
        return
    project = workload.listing.project
    is_from_default_index = not (project.is_locked or project.wheel_urls or project.overrides)
    pinned = {one.name for one in workload.requirements if any(clause.operator == "==" for clause in one.specifier)}
    for package in dict.fromkeys(one.name for one in workload.requirements):
        if wheels.omits_its_torch(package) and not wheels.matching_releases(package, build.version):
            yield Incompatibility(Code.PACKAGE_CONFLICT, f"No release of {package} is compiled for {build}.")
    for extension in workload.extensions:
        name = f"{extension.package} {workload.versions.get(extension.package, '')}".strip()
        if extension.cudas and not any(build.cuda.within(cuda) for cuda in extension.cudas):
            cudas = ", ".join(map(str, extension.cudas))
            message = f"{name} has no library for the CUDA {build.cuda} of {build}, only for {cudas}."
            yield Incompatibility(Code.PACKAGE_CONFLICT, message)
        is_settled = extension.package in pinned and is_from_default_index and project.idiom != "dockerfile"
        if is_settled and extension.torch and not any(build.version.within(one) for one in extension.torch):
            message = f"{name} requires torch {' or '.join(map(str, extension.torch))}, not {build.version}."
            yield Incompatibility(Code.PACKAGE_CONFLICT, message)


def overruled(build: Build, workload: Workload) -> list[tuple[Requirement, Requirement]]:
    """List each of the workload's requirements that the build does not work with, and the limit that it breaks."""
    project = workload.listing.project
    release = wheels.release_for(build.framework, build.version)
    limits = [Requirement(cap) for cap in release.caps] if release else []
    is_from_pip = project.idiom == "pip" and not project.is_locked
    if _pins_nvidias_wheels(build) and build.is_default and build.cudnn and is_from_pip:
        limits.append(Requirement(f"nvidia-cudnn-cu{build.cuda.major}=={build.cudnn.series}.*"))
    own = [*workload.requirements, *project.constraints, *conda.requirements_of(project)]
    return [
        (requirement, limit)
        for limit in limits
        for requirement in own
        if requirement.name == limit.name and are_disjoint(requirement.specifier, limit.specifier)
    ]


def with_pins(build: Build, workload: Workload) -> Iterator[Incompatibility]:
    for requirement, limit in overruled(build, workload):
        message = f"{build} needs {limit}, and the project asks for {requirement.name}{requirement.specifier}."
        yield Incompatibility(Code.PACKAGE_CONFLICT, message)


def between(builds: Sequence[Build], workload: Workload) -> Iterator[Incompatibility]:
    """Yield the pairs of frameworks whose NVIDIA wheels do not go into one environment."""
    project = workload.listing.project
    # These install the pair all the same, and one of the two then gets libraries that it did not ask for.
    is_forced = project.is_locked or project.idiom in ("dockerfile", "conda") or bool(project.overrides)
    from_conda = {part.framework for part in workload.parts if part.is_from_conda}
    with_wheels = [one for one in builds if _brings_wheels(one) and one.framework not in from_conda]
    for one, other in combinations(map(_as_published, with_wheels), 2):
        if one.cuda.major != other.cuda.major:
            if one.cudnn and other.cudnn and one.cudnn.major == other.cudnn.major:
                message = f"The cuDNN wheels of {one} and {other} are for different CUDAs, and overwrite each other."
                yield Incompatibility(Code.PACKAGE_CONFLICT, message, "unconfirmed")
        elif not (_accepts(one, other) or _accepts(other, one)) and one.is_in_tables and other.is_in_tables:
            message = f"{_requires(one)}, and {_requires(other)}. One environment cannot hold both."
            yield Incompatibility(Code.PACKAGE_CONFLICT, message, confirmed_if(not is_forced))


def _pins_nvidias_wheels(build: Build) -> bool:
    return build.framework == "torch" and build.version >= _TORCH_PINS_NVIDIAS_WHEELS_FROM


def _brings_wheels(build: Build) -> bool:
    if build.framework == "torch":  # before 2.1, the builds on PyTorch's own index hold their libraries
        return _pins_nvidias_wheels(build) and (build.is_default or build.version >= Version.parse("2.2"))
    return build.bundles_cuda and "[" in build.requirement and "local" not in build.requirement


def _as_published(build: Build) -> Build:
    """Return the table's row, whose cuDNN is the one that is required and not the one that gets installed."""
    rows = frameworks.builds(build.framework, build.version)
    return next((row for row in rows if row.label == build.label), build)


def _accepts(build: Build, other: Build) -> bool:
    """Say whether a build does with the wheels that the other requires, which are of the same CUDA major."""
    if not build.floats:
        return False
    has_cuda = other.floats or build.cuda <= other.cuda
    if not (build.cudnn and other.cudnn):
        return has_cuda
    has_cudnn = build.cudnn.major == other.cudnn.major and (other.floats or build.cudnn <= other.cudnn)
    return has_cuda and has_cudnn


def _requires(build: Build) -> str:
    cudnn = f" and cuDNN {build.cudnn.cut(2)}" if build.cudnn else ""
    return f"{build} requires {'at least' if build.floats else 'exactly'} CUDA {build.cuda}{cudnn}"
