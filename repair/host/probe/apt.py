"""dpkg's database and apt's pins, sources and indexes."""

import functools
import glob

from .. import lazy_re
from ..apt.apt_view import LISTS, SOURCES
from ..locations import APT_PIN_FILE
from . import addresses, apt_files, apt_indexes, apt_keys, apt_setup, caching, system
from .dpkg import STATUS
from .reader import Reader

MYPY = False
if MYPY:
    from .caching import Cache

SETTINGS = r'^APT::(Architectures?|Default-Release|Install-Recommends)(::)? "[^"]*";'
MARKS = r"^(Package|Architecture|Auto-Installed): \S+|^$"
_PINNED_FOR = lazy_re.compile(r"(?m)^# Format 2, for ([\w.-]{1,60})\.$")
EXTENDED_STATES = "/var/lib/apt/extended_states"
# An interrupted dpkg leaves its newest records there, not in the status file.
_UPDATES = "/var/lib/dpkg/updates/[0-9]*"
# What decides which packages and lists there are, and which part of the lists is kept.
_PACKAGE_INPUTS = (
    STATUS,
    _UPDATES,
    EXTENDED_STATES,
    LISTS + "/*",
    "/etc/apt/*",
    "/etc/apt/*/*",
    "/var/lib/dpkg/arch",
    "/lib/modules",
    "/usr/bin/apt-get",
)


def read(reader: Reader, cache: "Cache") -> None:
    """Record apt's state. The reader must have the distribution's name already."""
    codenames = addresses.codenames(system.os_release(reader))
    _read_settings(reader, codenames)
    apt_setup.read(reader, STATUS)
    for _, text in reader.texts(APT_PIN_FILE):
        reader.environment["pinned-for"] = "".join(_PINNED_FOR.findall(text)[:1])
    facts = sorted(codenames), apt_indexes.age_days(LISTS)
    caching.remembered(reader, cache, "indexes", _PACKAGE_INPUTS, facts, lambda own: _read_packages(own, codenames))


def _read_packages(reader: Reader, codenames: "frozenset[str]") -> None:
    reader.read(EXTENDED_STATES, keep=MARKS)
    reader.run("apt-config", ["apt-config", "dump"], keep=SETTINGS)
    apt_indexes.read(reader, read_database(reader), codenames)


def _read_settings(reader: Reader, codenames: "frozenset[str]") -> None:
    reader.read_editable("/etc/apt/preferences", "/etc/apt/preferences.d/*", keep=apt_files.preferences)
    sources = []
    for pattern in SOURCES:
        reduce = apt_files.deb822_sources if pattern.endswith(".sources") else apt_files.one_line_sources
        sources += reader.read_editable(pattern, keep=functools.partial(reduce, codenames=codenames))
    apt_keys.read(reader, "\n".join(reader.files[path] for path in sources))


def read_database(reader: Reader) -> str:
    """Record dpkg's database, cut down to the fields that planning reads, and return it."""
    for path in [STATUS] + sorted(glob.glob(_UPDATES)):
        raw = reader.raw(path)
        if raw is not None:
            reader.files[path] = "".join(map(apt_indexes.trimmed, raw.split(b"\n\n")))
    return "".join(text for path, text in reader.files.items() if path.startswith("/var/lib/dpkg/"))
