"""dpkg's database and apt's indexes: what is slow to read, and so is cached."""

import glob
import os

from ..apt import places
from . import addresses, apt_indexes, caching, system
from .reader import Reader

MYPY = False
if MYPY:
    from .caching import Cache

SETTINGS = r'^APT::(Architectures?|Default-Release|Install-Recommends)(::)? "[^"]*";'
MARKS = r"^(Package|Architecture|Auto-Installed): \S+|^$"
# What decides which packages and lists there are, and which part of the lists is kept.
_PACKAGE_INPUTS = (
    places.STATUS,
    places.UPDATES,
    places.MARKS,
    places.LISTS + "/*",
    "/etc/apt/*",
    "/etc/apt/*/*",
    "/var/lib/dpkg/arch",
    "/lib/modules",
    "/usr/bin/apt-get",
)
# Freeing the lists would hold up the answer of a process that is about to exit anyway.
_unfreed = []  # type: list[object]


def read(reader: Reader, cache: "Cache") -> None:
    """Record the installed and the available packages. The reader must have the distribution's name already."""
    codenames = addresses.codenames(system.os_release(reader))
    facts = sorted(codenames), apt_indexes.age_days(places.LISTS)
    caching.remembered(
        reader, cache, caching.INDEXES, _PACKAGE_INPUTS, facts, lambda own: _read_packages(own, codenames)
    )


def _read_packages(reader: Reader, codenames: "frozenset[str]") -> None:
    reader.read(places.MARKS, keep=MARKS)
    record_settings = reader.begin("apt-config", places.DUMP, keep=SETTINGS)
    status, dump = read_database(reader), record_settings()
    lists, moved = places.lists_in(dump), places.moved(dump)
    if moved:
        reader.environment["apt-moved"] = " ".join(moved)
    if os.path.isdir(lists) and not os.access(lists, os.R_OK | os.X_OK):
        reader.unreadable["apt's package lists"] = "only root may read them"
    reader.may_be_kept = lists == places.LISTS and not moved  # or _PACKAGE_INPUTS lacks some of them
    _unfreed[:] = [apt_indexes.read(reader, status, codenames, lists)]


def read_database(reader: Reader) -> str:
    """Record dpkg's database, cut down to the fields that planning reads, and return it."""
    for path in [places.STATUS] + sorted(glob.glob(places.UPDATES)):
        raw = reader.raw(path)
        if raw is not None:
            reader.files[path] = "".join(map(apt_indexes.trimmed, raw.split(b"\n\n")))
    return "".join(text for path, text in reader.files.items() if path.startswith("/var/lib/dpkg/"))
