"""What may need more of a machine than the frameworks do, and could not be judged."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence

from repair.knowledge import wheels
from repair.workloads import identify
from repair.workloads.files import Project
from repair.workloads.model import Part, Versions
from repair.workloads.wanted import label_of_index

_MOST_NAMED = 5
_CUDA_WHEEL = re.compile(r"nvidia-.+-cu([0-9]{2})")


def of(project: Project, parts: Sequence[Part], versions: Versions, without_wheels: Iterable[str]) -> Iterator[str]:
    """Yield a sentence for each kind. `versions` has the packages that are pinned or were resolved."""
    in_tables = [name for name in project.source_packages if name in wheels.compiled_packages()]
    sources = [*project.source_packages, *project.source_directories, *without_wheels]
    if unseen := [name for name in sources if name not in wheels.compiled_packages()]:
        yield f"Built from source, and so may compile or require more: {_listed(unseen)}."
    elif len(project.unread) > len(in_tables):
        yield "Part of it could not be read."
    yield from (f"{one}. It compiles, so it needs an nvcc." for one in project.unnamed_imports)

    names = [one.name for one in project.requirements if not one.marker or one.name in versions]
    names += [*(one.name for one in project.conda_packages), *project.source_packages]
    # What vLLM and its like require is part of their own build, which the tables describe.
    has_engine = any(map(wheels.other_builds, versions))
    if unjudged := identify.unjudged_packages(names if has_engine else [*names, *versions]):
        yield f"With GPU code that stackfix's tables do not describe: {_listed(unjudged)}."
    elif not has_engine and (of_other_cuda := list(_of_other_cuda(parts, versions))):
        yield f"For another CUDA than its framework's: {_listed(of_other_cuda)}."


def _of_other_cuda(parts: Sequence[Part], versions: Versions) -> Iterator[str]:
    """Yield NVIDIA's wheels of a CUDA for which none of the frameworks has a build."""
    majors = {str(build.cuda.major) for part in parts for build in part.builds}
    for name, version in versions.items():
        match = _CUDA_WHEEL.fullmatch(name)
        is_toolkit = name in ("cuda-toolkit", "nvidia-cuda-runtime")
        if (match and match[1] not in majors) or (is_toolkit and version.partition(".")[0] not in majors):
            yield name


def _listed(names: Iterable[str]) -> str:
    names = list(dict.fromkeys(names))
    more = f" and {len(names) - _MOST_NAMED} more" if names[_MOST_NAMED:] else ""
    return ", ".join("the directory '.'" if name == "." else name for name in names[:_MOST_NAMED]) + more


def has_own_index(project: Project) -> bool:
    """Say whether the project names an index other than PyTorch's. uv is never sent there."""
    addresses = [project.index_url, *project.extra_index_urls, *project.find_links]
    addresses += [address for _, address in project.package_indexes]
    return not all(map(label_of_index, filter(None, addresses)))
