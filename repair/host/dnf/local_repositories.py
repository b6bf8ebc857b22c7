"""The packages of file: repositories, such as a local installer's, which dnf does not copy to its cache."""

import contextlib
import functools
import glob
import os
import re
from urllib.parse import unquote

from ..system import disk
from . import dnf_settings

MYPY = False
if MYPY:
    from typing import Iterator

_VARIABLE = re.compile(r"\$\{?\w+\}?")
_LOCAL = re.compile(r"(?:file:(?://(?:localhost)?)?)?(/.*)")
_LOCAL_MIRROR = re.compile(r"(?m)(?:^|>)[ \t]*((?:file:|/)[^\s<]+)")
_REPOMD = "/repodata/repomd.xml"


def find(name: str, evr: str, arch: str) -> str:
    """Return the package's file, or "" if none of them has it. An empty `arch` is the machine's own, or noarch."""
    for directory in _directories():
        builds = _packages_in(directory).get((name, evr), {})
        for choice in [arch] if arch else [os.uname().machine, "noarch"] + sorted(builds):
            if os.path.isfile(builds.get(choice, "")):
                return builds[choice]
    return ""


@functools.lru_cache(maxsize=None)
def _packages_in(directory: str) -> "dict[tuple[str, str], dict[str, str]]":
    """Return each package's file by name and version, and then by architecture. A file may have any name and place."""
    from ..probe import dnf_metadata, rpm_records  # slow to load, and few runs need them

    packages = {}  # type: dict[tuple[str, str], dict[str, str]]
    with contextlib.suppress(OSError, SyntaxError):  # dnf takes no package from a damaged repository either
        primary = dnf_metadata.listed_file(directory + _REPOMD, disk.read_bytes(directory + _REPOMD) or b"", "primary")
        for entry in rpm_records.read_primary(primary) if primary else ():
            base, relative = entry.location()
            folder = _path_of(base) if base else directory
            if folder and entry.arch != "src":
                packages.setdefault((entry.name, entry.evr), {})[entry.arch] = os.path.join(folder, relative)
    return packages


def _directories() -> "Iterator[str]":
    for settings in _repositories():
        urls = dnf_settings.listed(settings, "baseurl")
        for mirrors in dnf_settings.listed(settings, "mirrorlist") + dnf_settings.listed(settings, "metalink"):
            for path in _matches(mirrors):
                urls += [url.replace(_REPOMD, "") for url in _LOCAL_MIRROR.findall(disk.read_text(path))]
        for url in urls:
            yield from _matches(url)


def _repositories() -> "Iterator[dict[str, str]]":
    for folder in dnf_settings.repository_dirs():
        for path in sorted(glob.glob(glob.escape(folder) + "/*.repo")):
            with contextlib.suppress(OSError, ValueError):  # dnf takes no package from such a file either
                yield from dnf_settings.sections(disk.read_bytes(path) or b"").values()


def _matches(url: str) -> "list[str]":
    """Return the places on this machine that an address may mean, whatever its variables hold."""
    path = _path_of(url)
    return sorted(glob.glob(_VARIABLE.sub("*", glob.escape(path)))) if path else []


def _path_of(url: str) -> str:
    local = _LOCAL.fullmatch(url)
    return unquote(local.group(1)) if local else ""
