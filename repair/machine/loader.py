"""Which copies of a library the dynamic loader sees, and in what order."""

from __future__ import annotations

import re
from collections.abc import Iterator
from posixpath import basename, dirname, normpath
from typing import NamedTuple

from repair.machine.model import ConfigLine
from repair.machine.snapshot import PathInfo, Snapshot
from repair.versions import Version

USER_PATH = "LD_LIBRARY_PATH"
_SIXTY_FOUR_BIT = ("x86_64", "aarch64", "ppc64le")


class Copy(NamedTuple):
    soname: str
    path: str
    real: str
    owner: str
    found_by: str


def configured_directories(files: dict[str, str]) -> list[ConfigLine]:
    """Return the directories that ld.so.conf and its parts name."""
    named = []
    for path, text in sorted(files.items()):
        if not path.startswith("/etc/ld.so.conf"):
            continue
        for number, line in enumerate(text.split("\n"), 1):
            if line.strip().startswith("/"):
                named.append(ConfigLine(path, number, normpath(line.partition("#")[0].strip())))
    return named


def copies(snapshot: Snapshot, name: str) -> Iterator[Copy]:
    """Yield the native copies of lib`name`.so.N: the user's first, then the cache's."""
    soname = rf"lib{re.escape(name)}\.so\.[0-9][0-9.]*"
    user_dirs = snapshot.environment.get(USER_PATH, "").split(":")
    users = [
        path
        for path in snapshot.paths_matching(rf".*/lib{re.escape(name)}\.so\.[0-9](\.[05])?")
        if dirname(path) in user_dirs
    ]
    found = [(path, USER_PATH) for path in sorted(users, key=lambda path: user_dirs.index(dirname(path)))]

    named_by = {line.text: line.path for line in reversed(configured_directories(dict(snapshot.files)))}
    wide = snapshot.environment.get("machine", "x86_64") in _SIXTY_FOUR_BIT
    for abi, path in re.findall(rf"(?m)^[ \t]*{soname} \(([^)\n]*)\) => (/.*)$", snapshot.output("ldconfig")):
        if ("64" in abi) == wide:
            found.append((path, named_by.get(dirname(path), "")))

    for path, found_by in found:
        info = snapshot.paths.get(path, PathInfo())
        if info.real:
            yield Copy(basename(path), path, info.real, info.owner, found_by)


def driver_release(path: str) -> Version | None:
    """Return the release that the name of one of the driver's libraries states."""
    version = Version.find(basename(path).partition(".so")[2])
    return version if version and len(version.parts) > 1 and version.major > 1 else None
