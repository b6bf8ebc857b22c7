"""dpkg's database as it really stands, even after dpkg was killed."""

import fcntl
import functools
import glob
import os
import re
import struct

from ..package_setup import info_path
from ..system import disk
from .places import STATUS, UPDATES

MYPY = False
if MYPY:
    from typing import Container

LOCKS = ("/var/lib/dpkg/lock-frontend", "/var/lib/dpkg/lock", "/var/cache/apt/archives/lock")
OPTIONS = ["--force-confdef", "--force-confold"]
_FLOCK = struct.Struct("hhqqi4x")
_FIELD = re.compile(r"^([^\s:]+):[ \t]*(.*(?:\n[ \t].*)*)", re.M)
_PROGRESS = ("Status", "Config-Version", "Triggers-Pending", "Triggers-Awaited")
_DEMANDS = ("Pre-Depends", "Depends")
_INSTALLED = "Status: install ok installed\n\n"
_STATES = {
    "installed": "installed",
    "config-files": "leftover",
    "half-installed": "half-installed",
    "not-installed": "absent",
}


class Stanza:
    def __init__(self, text: str) -> None:
        self.text = text.strip("\n")
        self.fields = dict(_FIELD.findall(text))  # type: dict[str, str]
        self.version = self.fields.get("Version", "")
        self.selection, self.flag, self.status = (self.fields.get("Status", "").split() + ["", "", ""])[:3]
        self.state = _STATES.get(self.status, "unconfigured")
        if self.flag == "reinstreq":
            self.state = "half-installed"

    def name(self, native: str) -> str:
        architecture = self.fields.get("Architecture", native)
        if architecture in (native, "all"):
            return self.fields["Package"]
        return self.fields["Package"] + ":" + architecture

    def full_name(self) -> str:
        """Return the name as dpkg's command line needs it where two architectures are installed."""
        architecture = self.fields.get("Architecture")
        return self.fields["Package"] + (":" + architecture if architecture else "")

    def conffiles(self, obsolete: bool = True) -> "list[str]":
        rows = re.findall(
            r"^\s*(/.*) (?:[0-9a-f]{32}|newconffile)((?: [a-z-]+)*)$", self.fields.get("Conffiles", ""), re.M
        )
        return [path for path, flags in rows if obsolete or not flags]

    def number(self, name: str) -> int:
        value = self.fields.get(name, "")
        return int(value) if value.isdecimal() else 0

    def without(self, *names: str) -> str:
        return "".join(match.group() + "\n" for match in _FIELD.finditer(self.text) if match.group(1) not in names)


@functools.lru_cache(maxsize=2)
def stanzas(text: str) -> "tuple[Stanza, ...]":
    """Parse the status file or apt's marks. A step reads both many times, and they seldom change in between."""
    return tuple(stanza for stanza in map(Stanza, text.split("\n\n")) if "Package" in stanza.fields)


def was_interrupted() -> bool:
    """Say whether dpkg was killed. The newest states are then in its own journal, which apt does not read."""
    return bool(glob.glob(UPDATES))


def database(native: str) -> "dict[str, Stanza]":
    """Read the status file, and over it dpkg's journal."""
    packages = {}
    for path in [STATUS] + sorted(glob.glob(UPDATES)):
        for stanza in stanzas(disk.read_text(path)):
            packages[stanza.name(native)] = stanza
    return packages


def files_of(package: Stanza) -> "set[str]":
    return set(disk.read_text(info_path(package.full_name(), "list")).splitlines())


def status_for_apt(packages: "dict[str, Stanza]", left_alone: "Container[str]", as_if_finished: bool) -> str:
    """Return a status file in which the packages `left_alone` are sound: apt does nothing while any is broken.

    `as_if_finished`, what is unpacked is configured too, and what is half there is gone.
    """
    texts = []
    for name, stanza in sorted(packages.items()):
        is_whole = stanza.state in ("installed", "unconfigured")
        if name in left_alone and (is_whole or stanza.state == "half-installed"):
            texts.append(stanza.without(*_PROGRESS + _DEMANDS) + _INSTALLED)
        elif not as_if_finished:
            texts.append(stanza.text + "\n\n")
        elif is_whole:
            texts.append(stanza.without(*_PROGRESS) + _INSTALLED)
    return "".join(texts)


def lock_holder() -> "int | None":
    for path in filter(os.path.exists, LOCKS):
        with open(path, "rb") as lock:
            answer = fcntl.fcntl(lock, fcntl.F_GETLK, _FLOCK.pack(fcntl.F_WRLCK, 0, 0, 0, 0))
        kind, _, _, _, pid = _FLOCK.unpack(answer)
        if kind != fcntl.F_UNLCK:
            return int(pid)
    return None
