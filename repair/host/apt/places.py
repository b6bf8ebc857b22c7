"""Where apt keeps its files. apt.conf can move each of them."""

import os
import re

from ..probe.reader import execute
from ..text import decode

MYPY = False
if MYPY:
    from typing import Iterable

DUMP = ["apt-config", "dump"]
LISTS = "/var/lib/apt/lists"
MARKS = "/var/lib/apt/extended_states"
STATUS = "/var/lib/dpkg/status"
# An interrupted dpkg leaves its newest records there, not in the status file.
UPDATES = "/var/lib/dpkg/updates/[0-9]*"
# stackfix reads, edits and backs up these only where apt usually has them.
FIXED = {
    "Dir::State::status": STATUS,
    "Dir::State::extended_states": MARKS,
    "Dir::Etc::SourceList": "/etc/apt/sources.list",
    "Dir::Etc::SourceParts": "/etc/apt/sources.list.d",
    "Dir::Etc::Preferences": "/etc/apt/preferences",
    "Dir::Etc::PreferencesParts": "/etc/apt/preferences.d",
}
WAY_OUT = "Undo that in /etc/apt/apt.conf or /etc/apt/apt.conf.d, or make the usual directory a link to yours."
_DIRECTORY = r'\n(Binary::[\w-]+::|)(Dir(?:::\w+)*) "(.*)";'
_SCOPES = ("binary::apt-get::", "binary::apt::", "")


def lists_in(dump: str) -> str:
    """Return the directory of the package lists, given the output of DUMP."""
    return _path(_directories(dump, _SCOPES[0]), "Dir::State::Lists") or LISTS


def machines_lists() -> str:
    return lists_in(machines_dump())


def machines_dump() -> str:
    return decode(execute(DUMP)[1])


def moved(dump: str) -> "list[str]":
    """Return those of the FIXED settings that lead somewhere else, for any of apt's programs."""
    found = set()
    for scope in _SCOPES:
        directories = _directories(dump, scope)
        for setting, usual in FIXED.items():
            path = _path(directories, setting) or usual
            if path != usual and _place(path) != _place(usual):
                found.add(setting)
    return sorted(found)


def complaint(settings: "Iterable[str]") -> str:
    places = " and ".join("{} is not {}".format(setting, FIXED[setting]) for setting in settings)
    return "stackfix reads and writes apt's files only in their usual places, and here {}.".format(places)


def _place(path: str) -> str:
    """Follow only links to directories: dpkg and apt replace a file, and so any link that stands in its place."""
    if os.path.isdir(path):
        return os.path.realpath(path)
    return os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path))


def _directories(dump: str, scope: str) -> "dict[str, str]":
    """Return the Dir settings in lower case, with those of one program's `scope` over the general ones."""
    found = sorted(re.findall(_DIRECTORY, "\n" + dump, re.I))
    return {name.lower(): value for of, name, value in found if not of or (value and of.lower() == scope)}


def _path(directories: "dict[str, str]", setting: str) -> str:
    """Return a setting's path, or nothing if it is not set. A relative one lies below that of its parent setting."""
    if setting.lower() not in directories:
        return ""
    words = setting.lower().split("::")
    parts = [directories.get("::".join(words[: count + 1]), "") for count in range(len(words))]
    return os.path.normpath(os.path.join(*parts))
