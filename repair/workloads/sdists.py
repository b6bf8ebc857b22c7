"""Reads what a source archive says that it requires. It is neither unpacked nor built."""

from __future__ import annotations

import io
import re
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from importlib.metadata import Distribution
from pathlib import Path
from typing import IO

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from repair.versions import Version

_MOST_MEMBERS = 20_000
_MOST_UNPACKED = 256 << 20
_MOST_OF_EACH = 1 << 20
_COMPILED = re.compile(r".*\.(?:c|cc|cpp|cxx|cu|pyx|rs|go|f|f90)|.*/CMakeLists\.txt", re.IGNORECASE)
_METADATA = re.compile(r"[^/]+/(?:(?:[^/]+/){0,2}([^/]+)\.egg-info/)?(PKG-INFO|requires\.txt|setup\.py)")
_MARKS_DYNAMIC_FIELDS_FROM = Version.parse("2.2")


class _Metadata(Distribution):
    def __init__(self, texts: dict[str, str]) -> None:
        self._texts = texts

    def read_text(self, filename: str) -> str | None:
        return self._texts.get(filename)

    def locate_file(self, path: object) -> Path:
        raise FileNotFoundError(path)


def requirements_in(archive: bytes, package: str) -> list[Requirement] | None:
    """Return what the archive requires. None if it holds code to compile, or only running its setup.py would tell."""
    texts, has_egg_info = {}, False
    try:
        for name, file in _members(archive):
            if _COMPILED.fullmatch(name):
                return None
            match = _METADATA.fullmatch(name)
            if file and match and canonicalize_name(match[1] or package) == package:
                texts[match[2]] = file.read(_MOST_OF_EACH).decode(errors="replace")
                has_egg_info = has_egg_info or bool(match[1])
        if "PKG-INFO" not in texts:
            return None
        distribution = _Metadata(texts)
        requirements = [Requirement(line) for line in distribution.requires or ()]
    except (OSError, EOFError, ValueError, RuntimeError, tarfile.TarError, zipfile.BadZipFile, zlib.error):
        return None
    for requirement in requirements:
        requirement.name = canonicalize_name(requirement.name)
    # distutils has no way to require anything.
    is_distutils = (
        "from distutils.core import setup" in texts.get("setup.py", "") and "setuptools" not in texts["setup.py"]
    )
    is_known = bool(requirements) or has_egg_info or is_distutils or _is_static(distribution)
    return requirements if is_known and not any(one.url for one in requirements) else None


def _is_static(distribution: Distribution) -> bool:
    """Say whether its metadata promises that a build adds no requirement."""
    versions, dynamic = (distribution.metadata.get_all(field) or [] for field in ("Metadata-Version", "Dynamic"))
    version = Version.find("".join(versions))
    return bool(version and version >= _MARKS_DYNAMIC_FIELDS_FROM) and "requires-dist" not in map(str.lower, dynamic)


def _members(archive: bytes) -> Iterator[tuple[str, IO[bytes] | None]]:
    """Yield the name of each file, with its content if it is metadata."""
    if archive.startswith(b"PK"):
        with zipfile.ZipFile(io.BytesIO(archive)) as zipped:
            yield from ((name, zipped.open(name) if _METADATA.fullmatch(name) else None) for name in zipped.namelist())
        return
    with tarfile.open(fileobj=io.BytesIO(archive), mode="r|gz") as tar:
        for number, member in enumerate(tar):
            if number > _MOST_MEMBERS or member.offset_data + member.size > _MOST_UNPACKED:
                raise ValueError("too large")
            if member.isfile():
                yield member.name, tar.extractfile(member) if _METADATA.fullmatch(member.name) else None
