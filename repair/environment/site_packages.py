"""A Python environment as files. Nothing in it is imported or run: it may be another user's."""

from __future__ import annotations

import csv
import json
import os
import re
import shlex
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

from repair.model.errors import StackfixError
from repair.versions import Version

if TYPE_CHECKING:
    from packaging.requirements import Requirement

_LARGEST_TEXT = 16 << 20
_PACKAGE_DIRS = ("lib/python*/site-packages", "lib64/python*/site-packages", "lib/python*/dist-packages")
_SYSTEM_PACKAGE_DIRS = (
    "local/lib/{}/dist-packages",
    "local/lib64/{}/site-packages",
    "local/lib/{}/site-packages",
    "lib64/{}/site-packages",
    "lib/{}/site-packages",
    "lib/python3/dist-packages",
)


def read_text(path: Path) -> str:
    """Return a file's text; empty for what is not a readable file."""
    try:
        if not path.is_file():
            return ""
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            return file.read(_LARGEST_TEXT)
    except OSError:
        return ""


@dataclass(frozen=True)
class Distribution:
    name: str
    version: str
    info: Path

    def __str__(self) -> str:
        return f"{self.name} {self.version}"

    @cached_property
    def requirements(self) -> list[str]:
        text = read_text(self.info / "METADATA") or read_text(self.info / "PKG-INFO")
        return re.findall(r"^Requires-Dist: *(.+)", text, re.MULTILINE)

    def requirement(self, name: str) -> Requirement | None:
        """Return what it requires of a package on Linux, without any extra."""
        from packaging.requirements import InvalidRequirement, Requirement
        from packaging.utils import canonicalize_name

        for line in self.requirements:
            if line.lower().startswith(name):
                with suppress(InvalidRequirement, ValueError):
                    requirement = Requirement(line)
                    holds = requirement.marker is None or requirement.marker.evaluate({"extra": ""})
                    if holds and canonicalize_name(requirement.name) == name:
                        return requirement
        return None

    @property
    def package_directory(self) -> Path:
        return self.info.parent / self.name.replace("-", "_")

    @property
    def libraries(self) -> list[Path]:
        """Its shared libraries. An egg-info has no list of files, so its package's directory is searched."""
        record = read_text(self.info / "RECORD")
        if not record:
            return sorted(self.package_directory.rglob("*.so"))
        return [self.info.parent / name for name in re.findall(r"^([^,\n]+\.so),", record, re.MULTILINE)]

    @property
    def architecture(self) -> str:
        """The processor that its wheel is for; empty if it does not say."""
        tag = re.search(r"^Tag: .*linux.*_(x86_64|aarch64|ppc64le)$", read_text(self.info / "WHEEL"), re.MULTILINE)
        return tag[1] if tag else ""

    def installed(self, path: Path) -> bool:
        """Say whether that very file is its own, and not what a later package wrote over it."""
        name, size = os.path.relpath(path, self.info.parent), str(path.stat().st_size)
        lines = [line for line in read_text(self.info / "RECORD").splitlines() if line.startswith(name + ",")]
        return any(row[-1] == size for row in csv.reader(lines))


class CondaRecord(NamedTuple):
    name: str
    version: str
    path: Path

    @property
    def depends(self) -> list[str]:
        try:
            return [str(line) for line in json.loads(read_text(self.path))["depends"]]
        except (ValueError, LookupError, TypeError):
            return []


@dataclass(frozen=True)
class Environment:
    root: Path
    sites: tuple[Path, ...]
    """Where its packages lie, in the order in which Python looks."""
    python: Path
    kind: Literal["venv", "conda", "user"]
    """The last is a user's own site-packages, such as ~/.local, which a Python from elsewhere uses."""

    @classmethod
    def open(cls, directory: Path) -> Environment:
        """Find the environment's package directories. Raises StackfixError if it has none."""
        root = Path(os.path.abspath(directory))
        try:
            os.listdir(root)
            sites = _sites(root)
            for site in sites:
                os.listdir(site)
        except OSError as error:
            advice = "--env takes the directory of a virtual or conda environment, or a conda name"
            raise StackfixError(
                "bad-environment", f"Cannot read {error.filename}: {error.strerror}. {advice}."
            ) from None
        if not sites:
            message = f"{directory} has no lib/python*/site-packages. --env takes the directory that holds bin/python, "
            raise StackfixError("bad-environment", message + "such as $VIRTUAL_ENV or $CONDA_PREFIX.")
        settings = _settings(root)
        if settings.get("include-system-site-packages", "").lower() == "true" and "home" in settings:
            sites += inherited_sites(Path(settings["home"]).parent, sites[0].parent.name)
        return cls(root, tuple(sites), root / "bin/python", "conda" if os.path.isdir(root / "conda-meta") else "venv")

    @property
    def python_version(self) -> Version | None:
        """Its Python's series, such as 3.12."""
        return Version.find(self.sites[0].parent.name)

    def find(self, pattern: str) -> Path | None:
        """Return the first path in the package directories that matches a glob."""
        for site in self.sites:
            if paths := sorted(site.glob(pattern)):
                return paths[0]
        return None

    @cached_property
    def distributions(self) -> tuple[Distribution, ...]:
        """What is installed. Of two with one name, Python imports the first."""
        from packaging.utils import canonicalize_name  # slow to import, and most runs have no environment

        found: dict[str, Distribution] = {}
        for site in self.sites:
            for info in sorted(site.glob("*-*.*-info")):
                name, version = [*info.stem.split("-"), ""][:2]
                found.setdefault(canonicalize_name(name), Distribution(canonicalize_name(name), version, info))
        return tuple(found.values())

    @cached_property
    def conda_packages(self) -> dict[str, CondaRecord]:
        """What conda has installed, by name."""
        records = {}
        for path in sorted(self.root.glob("conda-meta/*-*-*.json")):
            name, version, _ = path.stem.rsplit("-", 2)
            records[name] = CondaRecord(name, version, path)
        return records

    def distribution(self, pattern: str) -> Distribution | None:
        """Return the first installed distribution whose name matches."""
        return next((one for one in self.distributions if re.fullmatch(pattern, one.name)), None)

    def wheel_library(self, pattern: str) -> Path | None:
        """Return a library that one of NVIDIA's wheels has brought."""
        return self.find(f"nvidia/*/lib/{pattern}")

    def pip(self, command: str) -> str:
        """Rewrite a `pip install` or a `pip uninstall` so that it acts on this environment from any shell."""
        _, verb, *words = shlex.split(command)
        python = str(self.python)
        if "uv" in _settings(self.root) and not os.path.isdir(self.sites[0] / "pip"):
            # uv would look for each package only in the first index that has its name, whatever the version.
            strategy = ["--index-strategy", "unsafe-best-match"] if "--extra-index-url" in words else []
            return shlex.join(["uv", "pip", verb, "--python", python, *words, *strategy])
        options = ["-y"] if verb == "uninstall" else []
        if self.kind == "user" and verb == "install":
            options.append("--user")
        if self.kind == "user" and self._is_externally_managed:
            options.append("--break-system-packages")  # pip asks for it, though only ~/.local is written
        if any(os.path.isdir(site / "pip") for site in self.sites):
            return shlex.join([python, "-m", "pip", verb, *options, *words])
        return shlex.join(["pip", "--python", python, verb, *options, *words])

    @property
    def _is_externally_managed(self) -> bool:
        prefix = Path(os.path.realpath(self.python)).parent.parent
        return os.path.exists(prefix / "lib" / self.sites[0].parent.name / "EXTERNALLY-MANAGED")


def inherited_sites(prefix: Path, python: str) -> list[Path]:
    """Return the package directories of a system's Python, such as python3.12 under /usr."""
    return [site for pattern in _SYSTEM_PACKAGE_DIRS if os.path.isdir(site := prefix / pattern.format(python))]


def _settings(root: Path) -> dict[str, str]:
    return dict(re.findall(r"^([\w-]+) *= *(.*?) *$", read_text(root / "pyvenv.cfg"), re.MULTILINE))


def _sites(root: Path) -> list[Path]:
    """Return the package directories of the environment's own Python.

    lib64 is often a link to lib, and conda links python3.1 to python3.11. An upgrade leaves the old directory.
    """
    found: dict[str, Path] = {}
    for pattern in _PACKAGE_DIRS:
        for site in sorted(root.glob(pattern), reverse=True):
            if not site.parent.is_symlink():
                found.setdefault(os.path.realpath(site), site)
    python = os.path.basename(os.path.realpath(root / "bin/python"))
    return [site for site in found.values() if site.parent.name == python] or list(found.values())
