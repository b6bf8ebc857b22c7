"""Turns the words of --for into lists of requirements. It needs no network."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from repair.knowledge import frameworks, wheels
from repair.model.desired_state import invalid_request
from repair.model.remedy import StackfixCommand, stackfix
from repair.workloads.files import Project, read_project

_IMAGE = re.compile(r"docker://|oci:|oci-archive:|docker-archive:")
_BARE_IMAGE = re.compile(r"[a-z0-9][\w.:/-]*(?::\w[\w.-]*|@sha256:\w+)|[a-z]+\.io/.*")
_FILE_NAME = re.compile(r"[.~].*|.*/.*|.*\.(txt|in|toml|lock|ya?ml)|Dockerfile.*")


@dataclass(frozen=True)
class Listing:
    """What is to be installed into one environment."""

    words: tuple[str, ...]
    """The values of --for that it stands for."""
    project: Project
    is_typed: bool
    """Its requirements were given on the command line, so its project has no file."""

    @property
    def name(self) -> str:
        return " ".join(self.words) if self.is_typed else str(self.project.path)

    @property
    def short_name(self) -> str:
        """A word from which to make the name of an environment."""
        if self.is_typed:
            word = "-".join([self.project.requirements[0].name, *re.findall(r"==([0-9.]*[0-9])", self.words[0])])
        else:
            is_directory = os.path.isdir(self.words[0])
            directory = self.words[0] if is_directory else self.project.root or self.project.path.parent
            word = self.project.name or os.path.basename(os.path.abspath(directory))
        return re.sub(r"[^A-Za-z0-9._]+", "-", word).strip("-._")[:40] or "project"

    def with_extra(self, extra: str) -> Listing:
        """Read the project's file again, with that extra."""
        project = read_project(self.project.path, [extra])
        of_code = ("reason", "cuda_source", "unnamed_imports", "optional_imports")
        return replace(self, project=replace(project, **{name: getattr(self.project, name) for name in of_code}))

    def plan_command(self, *flags: object) -> StackfixCommand:
        return stackfix("plan", *flags, *(argument for word in self.words for argument in ("--for", word)))


def is_image(word: str) -> bool:
    """Say whether a word of --for names an image, as skopeo spells it."""
    return bool(_IMAGE.match(word))


def listings(words: Sequence[str]) -> list[Listing]:
    """Read each word but an image as a workload of its own. The packages that extend torch join the one beside them."""
    found = []
    torches: list[tuple[str, Requirement]] = []
    extending: list[tuple[str, Requirement]] = []
    for word in words:
        if is_image(word):
            continue
        if _is_path(word):
            found.append(Listing((word,), _project(word), is_typed=False))
            continue
        requirement = _requirement(word)
        if frameworks.canonical_name(requirement.name) == "torch":
            torches.append((word, requirement))
        elif _follows_torch(requirement.name):
            extending.append((word, requirement))
        else:
            found.append(_typed([(word, requirement)]))
    if torches:
        found += [_typed([torch, *extending]) for torch in torches]
    elif extending:
        found.append(_typed(extending))
    return sorted(found, key=lambda listing: words.index(listing.words[0]))


def _follows_torch(name: str) -> bool:
    return name in wheels.TORCH_COMPANIONS or name in wheels.compiled_packages()


def _typed(given: list[tuple[str, Requirement]]) -> Listing:
    words, requirements = zip(*given, strict=True)
    return Listing(words, Project(Path(), "pip", requirements=requirements), is_typed=True)


def _is_path(word: str) -> bool:
    """Say whether a word names a file or a directory. A GPU package's name is the package, even beside its checkout."""
    if word.startswith(("docker-daemon:", "containers-storage:")):
        raise invalid_request("stackfix reads no engine's store. Save the image, and give docker-archive:FILE.")
    if os.path.isfile(os.path.join(word, "oci-layout")):
        raise invalid_request("To judge an image's layout, write oci: before its directory.")
    if re.search(r"\.(tar|tgz|tar\.\w+)$", word) and os.path.isfile(word):
        raise invalid_request("To judge a saved image, write docker-archive: before its file. Unpack a project first.")
    is_bare_image = _BARE_IMAGE.fullmatch(word) and "://" not in word and not os.path.lexists(word)
    if is_bare_image:
        raise invalid_request("To judge an image, write docker:// before its name.")
    if "://" in word:
        raise invalid_request("--for takes no address, since it downloads no project. Give a checkout, or a name.")
    is_gpu_package = frameworks.canonical_name(word) or wheels.extension(word) or word in wheels.TORCH_COMPANIONS
    return bool(_FILE_NAME.fullmatch(word)) or (os.path.lexists(word) and not is_gpu_package)


def _project(word: str) -> Project:
    return read_project(Path(os.path.expanduser(word)))


def _requirement(word: str) -> Requirement:
    message = f"--for takes a requirement such as 'torch==2.5.1', a file or a directory, not {word[:80]!r}."
    try:
        requirement = Requirement(word)
    except (InvalidRequirement, RecursionError):
        raise invalid_request(message) from None
    if requirement.url:
        raise invalid_request(message)
    requirement.name = canonicalize_name(requirement.name)
    return requirement
