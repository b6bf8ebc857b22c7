"""The files that installed and downloaded RPM packages list."""

import os
import re

from ..system import disk
from .rpm_file import CONFIG, GHOST

MYPY = False
if MYPY:
    from ..system.shell import Shell

_FORMAT = r"[%{=NAME}\t%{FILEFLAGS}\t%{FILEDIGESTS}\t%{FILENAMES}\n]"
_ROW = re.compile(r"(?m)^(\S+)\t([0-9]+)\t([0-9a-f]*)\t(/.*)")
_SHA256_LENGTH = 64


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


def _query(shell: "Shell", selection: "list[str]") -> "list[File]":
    listing = shell.attempt(["rpm", "--query", "--nosignature", "--queryformat", _FORMAT] + selection, log=False)[1]
    return [File(*row) for row in _ROW.findall(listing)]
