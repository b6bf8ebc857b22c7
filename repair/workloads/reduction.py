"""Reduces a list of requirements to the GPU builds that it installs."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain

from packaging.requirements import Requirement

from repair.knowledge import frameworks, wheels
from repair.knowledge.arguments import pythons_for
from repair.knowledge.frameworks import Build
from repair.knowledge.wheels import Extension
from repair.versions import Version
from repair.workloads import age, base_image, caps, conda, doubts, files, identify, other_builds, pythons, retries, uv
from repair.workloads.listing import Listing
from repair.workloads.model import Destination, Part, ReleaseDays, Resolution, Versions, Workload
from repair.workloads.wanted import (
    FRAMEWORKS,
    Wanted,
    exact_pin,
    framework_of,
    label_in,
    wanted_of,
)

_ARCHITECTURE = "x86_64"
_XFORMERS_ON_TORCHS_INDEX_FROM = Version.parse("2.1")


def reduce(
    listing: Listing,
    resolve: Callable[[uv.Question], Versions],
    release_days: ReleaseDays,
    destination: Destination | None,
    uv_command: str,
) -> Workload:
    """Make a workload of a listing. `resolve` is called only where the tables leave a framework's version open."""
    project = listing.project
    if project.idiom != "pip":
        destination = None
    reduction = _Reduction(listing, resolve, destination)
    if reduction.needs_resolver():
        reduction.resolve()
    elif reduction.lacks_engines_versions():
        reduction.resolve(is_optional=True)
    parts = reduction.parts()
    unknown = reduction.unknown
    if project.base_image and not base_image.is_known(project.base_image):
        unknown.append(f"The name of its base image, {project.base_image}, does not tell which CUDA that holds.")
    names = [one.name for one in reduction.requirements] + [one.name for one in project.conda_packages]
    unjudged = identify.unjudged_packages([*names, *project.source_packages, *reduction.versions])
    if "torchcodec" in (*names, *reduction.versions):
        reduction.left_out.append("torchcodec loads FFmpeg, and some of its builds for CUDA load NPP, from the system")
    if parts or project.base_image:
        reduction.left_out += [f"{name} has GPU code that stackfix's tables do not describe" for name in unjudged]
    elif users := unjudged or list(filter(None, [project.cuda_source])):
        unknown.append(f"It uses the GPU through {' and '.join(users)}, which stackfix's tables do not describe.")
    if project.unread and not (parts or unknown or project.base_image):
        unknown.append("No GPU framework is among what could be read of it.")
    resolution = reduction.resolution
    datable = reduction.requirements if reduction.is_resolved else []  # what needs no index is not made to ask one
    is_open = any(part.is_open for part in parts)
    return Workload(
        listing=listing,
        requirements=tuple(reduction.requirements),
        pythons=tuple(files.pythons(project.python)) if project.python else (),
        resolve=resolve,
        release_days=release_days,
        age=age.of_old_project(listing, datable, release_days) if is_open else None,
        parts=tuple(parts),
        extensions=tuple(reduction.extensions()),
        versions=reduction.versions,
        caps=tuple(caps.beside(parts, project, reduction.requirements, reduction.versions, reduction.wanted)),
        contradiction=reduction.contradiction,
        image=base_image.needs_of(project.base_image),
        resolution=resolution,
        resolve_up_to=reduction.resolve_up_to if resolution else None,
        unknown=tuple(unknown),
        doubts=(*reduction.doubts, *doubts.of(project, parts, reduction.versions, reduction.without_wheels)),
        is_resolved=reduction.is_resolved,
        has_unjudged_code=bool(unjudged or project.cuda_source) and not parts,
        left_out=(
            *project.unread,
            *(f"{one}. Only that file may need it" for one in project.optional_imports),
            *reduction.left_out,
        ),
        destination=destination,
        uv=uv_command,
    )


class _Reduction:
    """What is known of one listing so far."""

    def __init__(
        self, listing: Listing, resolve: Callable[[uv.Question], Versions], destination: Destination | None
    ) -> None:
        self._listing = listing
        self._project = project = listing.project
        self._ask = resolve
        self._at_hand = [destination.python] if destination else []
        self._installed = destination.installed if destination else base_image.installed_in(project.base_image)
        self._pythons = pythons.common(files.pythons(project.python), pythons.of_pinned_numpy(listing))
        # Markers decide the requirements, which narrow the Python, which decides the markers.
        for _ in range(2):
            self._python = pythons.preferred(self._pythons, self._at_hand)
            self.requirements = self._applicable(project.requirements)
            self.requirements += base_image.requirements_of(project.base_image, self.requirements)
            self.wanted = self._find_wanted(self.requirements)
            self._pythons = pythons.common(self._pythons, *map(pythons.of_settled, self.wanted.values()))
        self.versions = {one.name: pin for one in self.requirements if (pin := exact_pin([one]))}
        self._from_conda = {name: part for name in FRAMEWORKS if (part := conda.part_of(name, listing))}
        self._question = uv.Question(self._python, ())
        self.resolution: Resolution | None = None
        self.is_resolved = False
        self.without_wheels: tuple[str, ...] = ()
        self.contradiction = ""
        self.unknown: list[str] = []
        self.left_out: list[str] = []
        self.doubts: list[str] = []

    def _applicable(self, requirements: tuple[Requirement, ...]) -> list[Requirement]:
        return files.applicable(requirements, _ARCHITECTURE, self._python)

    def _find_wanted(self, requirements: list[Requirement]) -> dict[str, Wanted]:
        """Gather the frameworks that are named, or implied by a package that extends torch."""
        constraints = self._applicable((*self._project.constraints, *self._project.overrides))
        names = {*(one.name for one in requirements), *self._project.source_packages}
        implies_torch = any(wheels.extension(name) or name in wheels.TORCH_COMPANIONS for name in names)
        is_in_image = self._project.idiom == "dockerfile" and "torch" in self._installed
        found = {}
        for framework in FRAMEWORKS:
            wanted = wanted_of(framework, self._listing, requirements, constraints)
            if not (wanted.requirements or (framework == "torch" and (implies_torch or is_in_image))):
                continue
            if present := self._satisfying(wanted, names):
                wanted = wanted_of(framework, self._listing, requirements, [*constraints, present])
            found[framework] = wanted
        return found

    def _satisfying(self, wanted: Wanted, names: set[str]) -> Requirement | None:
        """Return a pin for the torch of a base image, or for an installed one at the version that is asked for.

        pip leaves such a build in place.
        """
        present = self._installed.get("torch", "")
        version, label = Version.find(present), label_in(present.partition("+")[2])
        if wanted.framework != "torch" or version is None or not wanted.specifier.contains(str(version)):
            return None
        if self._project.idiom != "dockerfile" and wanted.settled_version() != version:
            return None
        brings_its_own = any(extension.kind == "prebuilt" for extension in filter(None, map(wheels.extension, names)))
        if brings_its_own or "+" in exact_pin(wanted.requirements):
            return None
        return Requirement(f"torch=={version}+{label}" if label else f"torch=={version}")

    def needs_resolver(self) -> bool:
        """Say whether only an index can tell which frameworks get installed, or which builds of them."""
        if self._project.is_locked or self._from_conda:
            return False
        if not self.wanted:
            return bool(self.requirements)
        for wanted in self.wanted.values():
            version = wanted.settled_version()
            if version is None or not (identify.is_known(wanted, version) or identify.cuda_in(self.versions)):
                return True
        return False

    def lacks_engines_versions(self) -> bool:
        """Say whether another build of vLLM or SGLang could be named only after a resolution."""
        rows = [row for one in self.requirements for row in wheels.other_builds(one.name)]
        is_complete = self._project.is_locked or self._from_conda
        return not is_complete and any(row.packages[0] not in self.versions for row in rows)

    def resolve(self, is_optional: bool = False) -> None:
        """Resolve as many requirements as have wheels. If that fails, resolve those that bear on the GPU."""
        of_gpu = [one for one in self.requirements if retries.bears_on_gpu(one.name)]
        named = [one.name for one in self.requirements]
        try:
            candidates = retries.pythons_to_try(self._python, self._pythons)
            retries.resolve_those_with_wheels(named, candidates, partial(self._resolve, self.requirements))
            self.is_resolved, self.without_wheels = True, self._question.excluded
            self.left_out += [f"{name} has no wheel, so what it requires is not known" for name in self.without_wheels]
        except uv.Unresolved as failure:
            # A Dockerfile installs in steps, and a project's own index may have other releases.
            if (
                failure.is_contradiction
                and self._project.idiom != "dockerfile"
                and not doubts.has_own_index(self._project)
            ):
                self.contradiction = str(failure)
                return None
            if is_optional:
                return self.left_out.append(f"it could not be resolved: {failure}")
            if failure.is_conflict and 0 < len(of_gpu) < len(self.requirements):
                with suppress(uv.Unresolved):
                    self._resolve(of_gpu, self._python)
                    return self.doubts.append(f"Only its GPU packages were resolved, since for the whole {failure}.")
            self.unknown.append(f"It could not be resolved: {failure}.")

    def _resolve(self, requirements: list[Requirement], python: str, excluded: tuple[str, ...] = ()) -> None:
        project = self._project
        from_elsewhere = {one.name for one, _ in project.wheel_urls} | set(wheels.compiled_packages())
        asked = [self._for_index(one) for one in requirements if one.name not in from_elsewhere]
        if "torch" in self.wanted:
            asked.append(Requirement(f"torch{self.wanted['torch'].specifier}"))
        constraints, overrides = self._applicable(project.constraints), self._applicable(project.overrides)
        self._question = uv.Question(python, uv.plain(asked), uv.plain(constraints), uv.plain(overrides), excluded)
        self._question, versions = retries.ask_as_pip_would(self._ask, self._question)
        self._python = python
        self.versions |= versions
        if any(not framework_of(one.name, True) and one.name not in wheels.TORCH_COMPANIONS for one in asked):
            self.resolution = Resolution(self._python, versions)
        if doubts.has_own_index(self._project):
            self.left_out.append("it was resolved through your own package index, not the project's")

    def _for_index(self, requirement: Requirement) -> Requirement:
        """Return the GPU package that a typed name stands for: tensorflow[and-cuda] for tensorflow."""
        framework = framework_of(requirement.name, self._listing.is_typed)
        names_a_build = requirement.extras or label_in(requirement.name)
        if not framework or names_a_build or not (self._listing.is_typed or requirement.name == "cupy"):
            return requirement
        defaults = [build for build in frameworks.builds(framework) if build.is_default]
        allowed = [build for build in defaults if requirement.specifier.contains(str(build.version))]
        return Requirement(f"{(allowed or defaults)[-1].requirement}{requirement.specifier}")

    def resolve_up_to(self, build: Build) -> Resolution | None:
        """Resolve with no later release of the build's framework. None if the other packages need a later one."""
        python = pythons.preferred(pythons.common(self._pythons, pythons_for(build)), [self._python])
        name = (build.requirement or build.framework).partition("[")[0]
        of_tied = other_builds.limits(build, self._prebuilt())
        constraints = (*self._question.constraints, f"{name}<={build.version}", *of_tied)
        try:
            question = replace(self._question, python=python, constraints=constraints)
            if self.resolution and python == self.resolution.python:
                question = replace(question, preferred=uv.pins(self.resolution.versions))
            return Resolution(python, retries.ask_as_pip_would(self._ask, question)[1])
        except uv.Unresolved as failure:
            if failure.is_conflict:
                return None
            raise

    def extensions(self) -> Iterator[Extension]:
        names = [*(one.name for one in self.requirements), *self._project.source_packages, *self.versions]
        for name in dict.fromkeys(names):
            if extension := wheels.extension(name, Version.find(self.versions.get(name, ""))):
                yield extension

    def parts(self) -> list[Part]:
        """Make a part of each framework that is named, or that the resolution brings in."""
        brought = [Requirement(name) for name in self.versions if framework_of(name, False)]
        found = dict(self._from_conda)
        for framework, implied in self._find_wanted([*self.requirements, *brought]).items():
            wanted = self.wanted.get(framework, implied)
            is_left_to_conda = framework in found and not exact_pin(wanted.requirements)
            if not is_left_to_conda:
                found[framework] = self._part(replace(wanted, label=wanted.label or identify.label_if_unnamed(implied)))
        parts = identify.for_the_gpu(found, self._project.main_framework)
        for part in parts:
            if not (part.builds or part.is_cpu_only or self.unknown or self.contradiction):
                self.unknown.append(
                    f"Neither stackfix's tables nor its metadata tell the CUDA of its {part.framework}."
                )
        other = identify.other_cuda_user(self._listing, self.versions, conda.cuda_of(self._project))
        if other and not parts:
            return [other]
        return [part for part in parts if part.builds or part.is_cpu_only]

    def _part(self, wanted: Wanted) -> Part:
        resolved = [version for name, version in self.versions.items() if framework_of(name, False) == wanted.framework]
        version = wanted.settled_version() or Version.find(min(resolved, default=""))
        part = identify.part_of(wanted, self._listing, version, self._with_torchs_wheels(wanted))
        if wanted.framework == "torch" and (tied := self._tied(wanted)):
            defaults = [build for build in part.alternatives if build.is_default and version]
            pins = {one.name: exact_pin([one]) for one in self.requirements}
            others = [other_builds.torch_builds(one, tied, self._project.idiom, pins) for one in defaults]
            part = replace(part, alternatives=(*chain(*others), *defaults))
        if self._project.idiom == "dockerfile" or conda.cuda_of(self._project):
            part = identify.with_each_build(part, identify.self_contained)
        if not self._listing.is_typed and any(one.name == "tensorflow-gpu" for one in wanted.requirements):
            part = identify.with_each_build(part, lambda build: replace(build, requirement="tensorflow-gpu"))
        elif not self._listing.is_typed:
            part = identify.with_each_build(part, identify.as_plain_tensorflow)
        return replace(part, is_open=wanted.settled_version() is None and not self._project.is_locked)

    def _prebuilt(self) -> list[str]:
        return [extension.package for extension in self.extensions() if extension.kind == "prebuilt"]

    def _tied(self, torch: Wanted) -> list[str]:
        """Name the packages that are compiled against torch's default build, and that its indexes do not have."""
        prebuilt = set(self._prebuilt())
        version = torch.settled_version()
        if version and version >= _XFORMERS_ON_TORCHS_INDEX_FROM and self._project.idiom == "pip":
            prebuilt -= {"xformers"} if exact_pin(one for one in self.requirements if one.name == "xformers") else set()
        return sorted(prebuilt)

    def _with_torchs_wheels(self, wanted: Wanted) -> Versions:
        """Return the versions, with the CUDA wheels that a pinned torch brings for the frameworks beside it."""
        torch = self.wanted.get("torch")
        version = torch.settled_version() if torch and wanted is not torch and wanted.framework != "torch" else None
        brought = self._part(torch).as_written if torch and version else None
        if brought is None or brought.cudnn is None:
            return self.versions
        wheels_of_torch = {"cuda-toolkit": str(brought.cuda), "nvidia-cudnn": str(brought.cudnn)}
        return {**wheels_of_torch, **self.versions}
