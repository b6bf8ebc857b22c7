"""Keeping out the other builds, where several sources have a planned version.

`apt-get install NAME=VERSION` takes the first in the order of the sources, whatever the pins say. The planner chooses
by the pins, in backends/apt/rival_builds.py, and a run may change those. So its build is known here by its sizes.
"""

import glob
import os
import re
import tempfile

from .. import locations
from ..system import disk
from . import dpkg, places
from .apt_view import as_options

MYPY = False
if MYPY:
    from typing import Iterable

    from ..package_manager import Transaction
    from .database import Database

# These change in the course of a run, and would let in any build of a version that they name.
_OWN_PINS = (locations.APT_PIN_FILE, locations.APT_WAITING_PIN_FILE)


def drop_unplanned(database: "Database", transaction: "Transaction", sources: "list[str]", lists: str) -> None:
    """Leave in the narrowed `lists` the best builds: those that the pins allow, and of them those of the planned size.

    `sources` are apt's options for other sources than the machine's.
    """
    offers = {}  # type: dict[str, dict[str, dpkg.Stanza]]  # by package, then by list
    for path in glob.glob(glob.escape(lists) + "/*Packages"):
        for stanza in dpkg.stanzas(disk.read_text(path)):
            name = stanza.name(database.native)
            if transaction.install.get(name) == stanza.version:
                offers.setdefault(name, {})[path] = stanza
    contested = {}  # type: dict[str, dict[str, dpkg.Stanza]]  # by list, then by package
    for name, by_list in offers.items():
        if len({(stanza.fields.get("Size"), stanza.fields.get("SHA256")) for stanza in by_list.values()}) > 1:
            for path, stanza in by_list.items():
                contested.setdefault(path, {})[name] = stanza

    ranks = {}  # type: dict[str, dict[str, tuple[bool, bool]]]  # by package, then by list
    for path, stanzas in contested.items():
        allowed = _allowed_in(database, sources, path, stanzas)
        for name, stanza in stanzas.items():
            ranks.setdefault(name, {})[path] = name in allowed, _sizes(stanza) == transaction.sizes.get(name)
    for path, stanzas in contested.items():
        unwanted = {stanzas[name].text for name in stanzas if ranks[name][path] < max(ranks[name].values())}
        _write(path, [stanza for stanza in dpkg.stanzas(disk.read_text(path)) if stanza.text not in unwanted])


def _sizes(stanza: dpkg.Stanza) -> "tuple[int, int]":
    return stanza.number("Size"), stanza.number("Installed-Size") * 1024


def _allowed_in(database: "Database", sources: "list[str]", path: str, stanzas: "dict[str, dpkg.Stanza]") -> "set[str]":
    """Return those of a list's packages that are candidates when apt knows nothing else."""
    with tempfile.TemporaryDirectory(prefix="stackfix-") as scratch:
        lists, pins = scratch + "/lists", scratch + "/pins"
        _link(glob.glob(glob.escape(os.path.dirname(path)) + "/*Release*"), lists)
        _write(os.path.join(lists, os.path.basename(path)), stanzas.values())
        pin_files = glob.glob(places.FIXED["Dir::Etc::PreferencesParts"] + "/*")
        _link([file for file in pin_files if file not in _OWN_PINS], pins)
        settings = (
            "Dir::State::Lists=" + lists,
            "Dir::State::status=" + os.devnull,
            "Dir::Etc::PreferencesParts=" + pins,
            "Dir::Cache::pkgcache=",
            "Dir::Cache::srcpkgcache=",
            "APT::Default-Release=",  # apt refuses one that no list offers
        )
        # Pins that apt cannot read forbid nothing, and must not stop a repair.
        command = ["apt-cache", "policy"] + sorted(stanzas) + sources + as_options(settings)
        said = database.shell.attempt(command, log=False)[1]
    candidates = re.findall(r"(?m)^(\S+):\n  Installed: .*\n  Candidate: (?!\(none\))", said)
    return set(map(database.plain_name, candidates))


def _link(paths: "list[str]", directory: str) -> None:
    os.mkdir(directory)
    for path in paths:
        os.symlink(path, os.path.join(directory, os.path.basename(path)))


def _write(path: str, stanzas: "Iterable[dpkg.Stanza]") -> None:
    with open(path, "w", encoding="utf-8", errors="replace") as file:
        file.writelines(stanza.text + "\n\n" for stanza in stanzas)
