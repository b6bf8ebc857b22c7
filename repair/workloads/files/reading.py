"""From a path to a Project: the kind of a file, and the most exact file of a directory."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.markers import InvalidMarker

from repair.model.errors import StackfixError
from repair.workloads.files import (
    code,
    dockerfile,
    environment_yml,
    locks,
    pyproject,
    requirements_txt,
    setuptools_files,
)
from repair.workloads.files.draft import Draft, bad_project, shown
from repair.workloads.files.extras import FRAMEWORK
from repair.workloads.files.project import Project

_MAX_CANDIDATES = 24
_SIDE_FILE = re.compile(
    r"(?:^|[^a-z])(?:dev|docs?|tests?|lint|ci|cpu|rocm|amd|xpu|tpu|npu|mac\w*|win\w*|extras?|optional"
    r"|demo|backend|frontend)(?:[^a-z]|$)"
)
_NOT_THE_PROJECT = re.compile(r"\.(?!devcontainer$).*|docs?|tests?|examples?|third.?party|node_modules|venv")
_DEDICATED = re.compile(r"requirements|envs?|environments?|conda")
_FRAMEWORK_IMAGE = re.compile(r"(?:pytorch|tensorflow|jax|vllm)[\w-]*:\D{0,2}[0-9]")
_KINDS_SHOWN = (
    "requirements*.txt, pyproject.toml, setup.py, uv.lock, pylock.toml, poetry.lock, environment.yml and Dockerfile"
)


@dataclass(frozen=True)
class _Kind:
    usual_names: str
    """What a directory is searched for."""
    other_names: str
    """What else is of this kind, when it is named."""
    read: Callable[[Draft, Path], None]


# In order of preference, among files that are equally exact.
_KINDS = (
    _Kind(r"uv\.lock", r".*(?:uv|\.py).*\.lock", locks.read_uv),
    _Kind(r"pylock(?:\.[^.]+)?\.toml", r"pylock.*", locks.read_pylock),
    _Kind(r"poetry\.lock", r".*poetry.*\.lock", locks.read_poetry),
    _Kind(r"(?:.*[-_.])?(?:env|environment|conda)(?:[-_.].*)?\.ya?ml", r".*\.ya?ml", environment_yml.read),
    _Kind(r".*requirements.*\.txt", r".*\.(?:txt|in|pip)|requirements.*", requirements_txt.read),
    _Kind(r"pyproject\.toml", r".*\.toml", pyproject.read),
    _Kind(r"setup\.(?:py|cfg)", r"setup\.(?:py|cfg)", setuptools_files.read),
    _Kind(r"(?:.*\.)?(?:docker|container)file(?:[-_.](?!.*ignore).*)?", r".*dockerfile.*", dockerfile.read),
)


def read_project(path: Path, extras: Sequence[str] | None = None) -> Project:
    """Read a dependency file, or the most exact one of a directory. Raises StackfixError for bad input.

    The project's own extras and groups can be named in `extras`, or after the path as pip does it: `.[cu126]`.
    """
    with_extras = re.fullmatch(r"(.*)\[([\w.,\s-]*)\]", str(path))
    if with_extras and not os.path.lexists(path):
        path, extras = Path(with_extras[1]), with_extras[2].replace(",", " ").split()
    requested = None if extras is None else tuple(extras)
    if os.path.isdir(path):
        return code.completed(_read_directory(path, requested), path)
    if not os.path.exists(path):
        raise bad_project(f"There is no file or directory {path}.")
    name = path.name.lower()
    kinds = [kind for kind in _KINDS if re.fullmatch(kind.usual_names, name)]
    kinds += [kind for kind in _KINDS if re.fullmatch(kind.other_names, name)]
    if not kinds:
        raise bad_project(f"{path} is not a kind of file that stackfix reads. Those are {_KINDS_SHOWN}.")
    project = _read_file(path, kinds[0], requested)
    if _is_empty(project) and not project.constraints:
        raise bad_project(f"{path} lists no dependency.")
    return project


def _read_file(path: Path, kind: _Kind, extras: tuple[str, ...] | None) -> Project:
    draft = Draft(path, requested_extras=extras)
    try:
        kind.read(draft, path)
        if draft.conda_packages and draft.idiom == "pip":
            draft.idiom = "conda"
        project = draft.finish()
    except RecursionError:
        raise bad_project(f"{path} is nested too deeply.") from None
    except KeyError as error:
        raise bad_project(f"{path}, or a file that it names, has an entry without {shown(error.args[0])}.") from None
    except InvalidMarker:
        raise bad_project(f"{path}, or a file that it names, has a marker that is not valid.") from None
    except (AttributeError, IndexError, TypeError, ValueError):
        # Such as a table where a list belongs. The error's text may quote a password.
        raise bad_project(f"{path}, or a file that it names, has an entry that its format does not allow.") from None
    if extras and not project.extras:
        raise bad_project(f"{path} has no extras or groups to choose from.")
    if _is_empty(project) and project.unread:
        raise bad_project(f"Nothing in {path} could be read as a requirement. {project.unread[0]}.")
    return project


def _is_empty(project: Project) -> bool:
    return not (project.requirements or project.source_packages or project.conda_packages or project.base_image)


def _read_directory(directory: Path, extras: tuple[str, ...] | None) -> Project:
    """Read the candidates, and keep the most exact. Those one level down count if none above bounds a framework."""
    projects: list[Project] = []
    errors: list[StackfixError] = []
    entries = _entries(directory)
    below = [one for one in entries if os.path.isdir(one) and not _NOT_THE_PROJECT.fullmatch(one.name.lower())]
    for level in ([directory], below):
        for path, kind in [pair for one in level[:100] for pair in _candidates(one)][:_MAX_CANDIDATES]:
            try:
                projects.append(_read_file(path, kind, extras))
            except StackfixError as error:
                errors.append(error)
                continue
            if projects[-1].is_locked and projects[-1].idiom != "dockerfile" and _exactness(projects[-1]):
                return _chosen(projects[-1], "it locks every version", errors)
        exactness = max((_exactness(one) for one in projects if not _has_only_plain_jax(one)), default=0)
        if exactness > 1:
            break
        if exactness:  # a setup.py often only names what env/ pins
            below[:] = [one for one in below if _DEDICATED.fullmatch(one.name.lower())]
        elif any(map(_exactness, projects)):  # its GPU build is often left to the Dockerfile
            below[:] = [one for one in below if one.name.lower() == "docker"]
    usable = [project for project in projects if not _is_empty(project)]
    if not usable:
        if errors:
            raise errors[0]
        message = f"{directory} has no file that lists dependencies. stackfix reads {_KINDS_SHOWN}."
        if wanted := code.requirement_of(directory):
            message += f" Its code needs {wanted}: judge that with --for '{wanted}'."
        raise bad_project(message)
    best = max(usable, key=lambda project: _rank(project, directory))
    others = [os.path.relpath(project.path, directory) for project in usable if project is not best]
    looser = [one for one in usable if 0 < _exactness(one) < _exactness(best) and one.idiom != "dockerfile"]
    if looser and best.idiom == "dockerfile":
        best = replace(best, looser_file=max(looser, key=lambda project: _rank(project, directory)).path)
    if not others:
        return _chosen(best, "it is the only file there that lists dependencies", errors)
    return _chosen(best, f"no other is more exact ({', '.join(others[:4])}{', ...' if others[4:] else ''})", errors)


def _chosen(project: Project, reason: str, errors: list[StackfixError]) -> Project:
    return replace(project, reason=reason, unread=(*project.unread, *(error.cause.rstrip(".") for error in errors)))


def _entries(directory: Path) -> list[Path]:
    try:
        return sorted(directory.iterdir(), key=lambda path: (len(path.name), path.name))
    except OSError as error:
        raise bad_project(f"Cannot read {directory}: {error.strerror}.") from None


def _candidates(directory: Path) -> list[tuple[Path, _Kind]]:
    """List a directory's dependency files. In requirements/ and env/, any name will do."""
    if not os.access(directory, os.R_OK):
        return []
    is_dedicated = _DEDICATED.fullmatch(directory.name.lower())
    entries = _entries(directory)
    return [
        (path, kind)
        for kind in _KINDS
        for path in entries
        if re.fullmatch(kind.usual_names, path.name.lower())
        or (is_dedicated and path.suffix in (".txt", ".yml", ".yaml") and re.fullmatch(kind.other_names, path.name))
    ]


def _exactness(project: Project) -> int:
    """Return 3 if a framework's version is fixed, 2 if it is bounded, 1 if it is only named, and 0 without one."""
    if _FRAMEWORK_IMAGE.search(project.base_image):
        return 3
    named = [(one.name, one.specifier) for one in project.requirements]
    named += [(one.name, one.specifier) for one in project.conda_packages]
    specifiers = [specifier for name, specifier in named if FRAMEWORK.fullmatch(name)]
    if any(one.operator == "==" for specifier in specifiers for one in specifier):
        return 3
    return 2 if any(specifiers) else len(specifiers[:1])


def _has_only_plain_jax(project: Project) -> bool:
    """Say whether its one framework is a jax without CUDA."""
    named = [one for one in project.requirements if FRAMEWORK.fullmatch(one.name) or one.name.startswith("jax-cuda")]
    is_plain = all(one.name in ("jax", "jaxlib") and "cuda" not in str(one) for one in named)
    return bool(named) and is_plain and not project.conda_packages


def _rank(project: Project, directory: Path) -> tuple[bool, bool, bool, int, bool, int]:
    relative = Path(os.path.relpath(project.path, directory))
    is_main = not _SIDE_FILE.search(str(relative).lower())
    exactness, is_lock = _exactness(project), project.is_locked and project.idiom != "dockerfile"
    return exactness > 0, is_main, not _has_only_plain_jax(project), exactness, is_lock, -len(relative.parts)
