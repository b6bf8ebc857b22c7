"""The limits from the tables that no chosen build brings with it."""

from __future__ import annotations

from collections.abc import Iterator

from packaging.requirements import Requirement

from repair.knowledge import wheels
from repair.versions import Version
from repair.workloads import conda
from repair.workloads.files import Project
from repair.workloads.model import Part, Versions
from repair.workloads.wanted import Wanted

_TORCHVISION_TAKES_PILLOW_9_FROM = Version.parse("1.4")  # of torch. Earlier ones import PILLOW_VERSION


def beside(
    parts: list[Part], project: Project, own: list[Requirement], versions: Versions, wanted: dict[str, Wanted]
) -> Iterator[str]:
    """Yield the caps of torchvision and of pinned frameworks that are no part, on what the project leaves open."""
    requirements = [*own, *conda.requirements_of(project)]
    limited = {one.name for one in requirements if one.specifier}
    has_torchvision = "torchvision" in {*versions, *(one.name for one in requirements)}
    torches = [build.version for part in parts if part.framework == "torch" for build in part.builds]
    is_early = bool(torches) and max(torches) < _TORCHVISION_TAKES_PILLOW_9_FROM
    if has_torchvision and is_early and "pillow" not in limited:
        yield "pillow<9"
    for framework in sorted(wanted.keys() - {part.framework for part in parts}):
        version = wanted[framework].settled_version()
        release = wheels.release_for(framework, version) if version else None
        for cap in release.caps if release else ():
            if Requirement(cap).name not in limited and not cap.startswith("nvidia-"):  # it stays on the CPU
                yield cap
