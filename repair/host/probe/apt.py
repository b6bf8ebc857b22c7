"""apt's pins, sources and keys, and the set-up of the stack's packages."""

import functools

from .. import lazy_re
from ..apt.apt_view import SOURCES
from ..apt.places import STATUS
from ..locations import APT_PIN_FILE
from . import addresses, apt_files, apt_keys, apt_setup, system
from .reader import Reader

_PINNED_FOR = lazy_re.compile(r"(?m)^# Format 2, for ([\w.-]{1,60})\.$")


def read(reader: Reader) -> None:
    """Record apt's settings. The reader must have the distribution's name already."""
    codenames = addresses.codenames(system.os_release(reader))
    reader.read_editable("/etc/apt/preferences", "/etc/apt/preferences.d/*", keep=apt_files.preferences)
    sources = []
    for pattern in SOURCES:
        reduce = apt_files.deb822_sources if pattern.endswith(".sources") else apt_files.one_line_sources
        sources += reader.read_editable(pattern, keep=functools.partial(reduce, codenames=codenames))
    apt_keys.read(reader, "\n".join(reader.files[path] for path in sources))
    apt_setup.read(reader, STATUS)
    for _, text in reader.texts(APT_PIN_FILE):
        reader.environment["pinned-for"] = "".join(_PINNED_FOR.findall(text)[:1])
