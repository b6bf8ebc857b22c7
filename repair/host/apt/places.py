"""Where apt keeps its files. apt.conf can move each of them."""

import os
import re

from ..probe.reader import execute
from ..text import decode

DUMP = ["apt-config", "dump"]
LISTS = "/var/lib/apt/lists"
MARKS = "/var/lib/apt/extended_states"
# stackfix reads, edits and backs up these only where apt usually has them.
FIXED = {
    "Dir::State::status": "/var/lib/dpkg/status",
    "Dir::State::extended_states": MARKS,
    "Dir::Etc::SourceList": "/etc/apt/sources.list",
    "Dir::Etc::SourceParts": "/etc/apt/sources.list.d",
    "Dir::Etc::Preferences": "/etc/apt/preferences",
    "Dir::Etc::PreferencesParts": "/etc/apt/preferences.d",
}
_DIRECTORY = r'\n(Dir(?:::\w+)*) "(.*)";'


def lists_in(dump: str) -> str:
    """Return the directory of the package lists, given the output of DUMP."""
    return _path(_directories(dump), "Dir::State::Lists") or LISTS


def machines_lists() -> str:
    return lists_in(decode(execute(DUMP)[1]))


def moved(dump: str) -> "list[str]":
    """Return those of the FIXED settings that lead somewhere else."""
    directories, found = _directories(dump), []
    for setting, usual in sorted(FIXED.items()):
        path = _path(directories, setting) or usual
        if path != usual and os.path.realpath(path) != os.path.realpath(usual):
            found.append(setting)
    return found


def _directories(dump: str) -> "dict[str, str]":
    return {name.lower(): value for name, value in re.findall(_DIRECTORY, "\n" + dump)}


def _path(directories: "dict[str, str]", setting: str) -> str:
    """Return a setting's path, or nothing if it is not set. A relative one lies below that of its parent setting."""
    if setting.lower() not in directories:
        return ""
    words = setting.lower().split("::")
    parts = [directories.get("::".join(words[: count + 1]), "") for count in range(len(words))]
    return os.path.normpath(os.path.join(*parts))
