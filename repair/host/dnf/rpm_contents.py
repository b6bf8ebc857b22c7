"""The files that installed and downloaded RPM packages list."""

import glob
import os
import re
from urllib.parse import unquote

from ..system import disk
from . import dnf_settings, rpm_archive
from .rpm_file import CONFIG, GHOST

MYPY = False
if MYPY:
    from typing import Iterator

    from ..system.shell import Shell

_FORMAT = r"[%{=NAME}\t%{FILEFLAGS}\t%{FILEDIGESTS}\t%{FILENAMES}\n]"
_ROW = re.compile(r"(?m)^(\S+)\t([0-9]+)\t([0-9a-f]*)\t(/.*)")
_SHA256_LENGTH = 64
_DEPTHS = ("/", "/*/", "/*/*/", "/*/*/*/")
_VARIABLE = re.compile(r"\$\{?\w+\}?")


class File:
    def __init__(self, package: str, flags: str, digest: str, path: str) -> None:
        self.package, self.digest, self.path = package, digest, path
        self.is_config = bool(int(flags) & CONFIG)
        self.is_ghost = bool(int(flags) & GHOST)  # listed and not shipped; rpm deletes it with the package

    @property
    def is_setting(self) -> bool:
        """Whether an administrator may have written the file at this path."""
        return self.is_config or (self.is_ghost and self.path.startswith("/etc/"))

    def is_edited(self) -> bool:
        """Say whether the file on disk is the administrator's, and not the package's."""
        if not (self.is_setting and is_plain_file(self.path)):
            return False
        return self.is_ghost or (len(self.digest) == _SHA256_LENGTH and disk.sha256(self.path) != self.digest)


def is_plain_file(path: str) -> bool:
    return os.path.isfile(path) and not os.path.islink(path)


def owned(shell: "Shell", specs: "list[str]") -> "list[File]":
    """Return the files of these installed packages."""
    if not specs:
        return []
    return _query(shell, specs)


def shipped(shell: "Shell", paths: "list[str]") -> "list[File]":
    """Return the files in these package files."""
    if not paths:
        return []
    return _query(shell, ["--package"] + paths)


def in_local_repositories(name: str, evr: str, arch: str) -> "list[str]":
    """Find a package in the file: repositories, such as a local installer's, which dnf does not copy to its cache."""
    directories = []
    for url in _base_urls():
        local = re.fullmatch(r"(?:file:(?://(?:localhost)?)?)?(/.*)", url)
        if local:
            directories.append(_VARIABLE.sub("*", glob.escape(unquote(local.group(1)))))
    for depth in _DEPTHS:
        for directory in directories:
            found = glob.glob(directory + depth + rpm_archive.file_name(name, evr, arch))
            if found:
                return found
    return []


def _base_urls() -> "Iterator[str]":
    for folder in dnf_settings.repository_dirs():
        for path in glob.glob(folder + "/*.repo"):
            try:
                repositories = dnf_settings.sections(disk.read_bytes(path) or b"")
            except (OSError, ValueError):  # dnf takes no package from such a file either
                continue
            for settings in repositories.values():
                yield from dnf_settings.listed(settings, "baseurl")


def _query(shell: "Shell", selection: "list[str]") -> "list[File]":
    listing = shell.attempt(["rpm", "--query", "--nosignature", "--queryformat", _FORMAT] + selection, log=False)[1]
    return [File(*row) for row in _ROW.findall(listing)]
