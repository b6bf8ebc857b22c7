"""The X server's configuration: which Device sections it uses, and which PCI device each of them names."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from repair.host.probe.xorg import CONFIG_DIRS, MAIN_FILES, statements
from repair.machine.snapshot import Snapshot

CONFIG_FILES = "|".join([*(rf"{re.escape(name)}/[^/]+\.conf" for name in CONFIG_DIRS), *map(re.escape, MAIN_FILES)])
# "bus[@domain]:device[:function]", all in decimal.
_BUS_ID = re.compile(r"(?i)(?:pci:|agp:)?([0-9]{1,9})(?:@([0-9]{0,9}))?:([0-9]{1,9})(?::([0-9]{1,9}))?(?::.*)?")
_ADDRESS = re.compile(r"([0-9a-f]{4,8}):([0-9a-f]{2}):([0-9a-f]{2})\.([0-7])")
_REFERS_TO = {
    "device": "device",
    "gpudevice": "device",
    "inactive": "device",
    "screen": "screen",
    "layout": "serverlayout",
}
_NAMES_A_SECOND_GPU = ("gpudevice", "inactive")


class Statement(NamedTuple):
    line: int
    keyword: str
    value: str

    def refers_to(self, section: Section) -> bool:
        return _REFERS_TO.get(self.keyword) == section.kind and self.value in section.values("identifier")


class Section(NamedTuple):
    kind: str
    """"device", "screen", "serverlayout", "serverflags" or "other"."""
    path: str
    first_line: int
    last_line: int
    statements: tuple[Statement, ...] = ()
    package: str = ""

    def find(self, keyword: str) -> Statement | None:
        return next((statement for statement in self.statements if statement.keyword == keyword), None)

    def values(self, keyword: str) -> list[str]:
        return [statement.value for statement in self.statements if statement.keyword == keyword]

    def refers_to(self, other: Section) -> bool:
        return any(statement.refers_to(other) for statement in self.statements)

    def has_own_line(self, statement: Statement) -> bool:
        """Say whether commenting out the statement's line leaves the rest of the section whole."""
        is_shared = any(other.line == statement.line and other != statement for other in self.statements)
        return self.first_line < statement.line < self.last_line and not is_shared

    def second_gpus(self) -> list[Statement]:
        """Return the statements that add a GPU without a screen. The section works with their lines commented out."""
        return [found for found in self.statements if found.keyword in _NAMES_A_SECOND_GPU and self.has_own_line(found)]

    def depends_on(self, other: Section) -> bool:
        return any(found.refers_to(other) and found not in self.second_gpus() for found in self.statements)


def read_sections(snapshot: Snapshot) -> tuple[Section, ...]:
    """Return the sections in the order in which X reads them. None, if one of its files could not be read."""
    if any(re.fullmatch(CONFIG_FILES, path) for path in snapshot.unreadable):
        return ()
    paths: list[str] = []
    for directory in CONFIG_DIRS:
        paths += snapshot.files_matching(rf"{re.escape(directory)}/[^/]+\.conf")
    paths += [path for path in MAIN_FILES if path in snapshot.files][:1]
    sections: list[Section] = []
    for path in paths:
        owner = snapshot.paths[path].owner if path in snapshot.paths else ""
        sections += _sections(path, snapshot.files[path], owner)
    return tuple(sections)


def _sections(path: str, text: str, package: str) -> Iterator[Section]:
    kind, first_line = "", 0
    body: list[Statement] = []
    for line, keyword, values in statements(text):
        if keyword == "section" and values:
            kind, first_line, body = values[0], line, []
        elif keyword == "endsection" and kind:
            yield Section(kind, path, first_line, line, tuple(body), package)
            kind = ""
        elif values:
            body.append(Statement(line, keyword, values[0]))


def active_devices(sections: Sequence[Section]) -> list[Section]:
    """Return the Device section of each screen that X starts. It ignores the others, whatever they name."""
    layouts, screens, devices = (_of_kind(sections, kind) for kind in ("serverlayout", "screen", "device"))
    chosen = _referred_to(layouts, _of_kind(sections, "serverflags")) or layouts
    active_screens = _referred_to(screens, chosen[:1]) or screens[:1]
    if not active_screens:
        return devices[:1]
    active = []
    for screen in active_screens:
        named = [device for device in devices if set(device.values("identifier")) & set(screen.values("device"))]
        active += (named or devices)[:1]
    return list(dict.fromkeys(active))


def with_dependants(sections: Sequence[Section], devices: Collection[Section]) -> list[Section]:
    """Add to these devices the screens and layouts that depend on them. X refuses a name that no section has."""
    found = list(devices)
    for kind in ("screen", "serverlayout"):
        found += [section for section in _of_kind(sections, kind) if any(map(section.depends_on, found))]
    return found


def _of_kind(sections: Sequence[Section], kind: str) -> list[Section]:
    return [section for section in sections if section.kind == kind]


def _referred_to(sections: Sequence[Section], by: Sequence[Section]) -> list[Section]:
    return [section for section in sections if any(other.refers_to(section) for other in by)]


def names_device(bus_id: str, address: str) -> bool:
    """Say whether a BusID means that sysfs address. X takes one that it cannot parse to mean no device."""
    written, real = _BUS_ID.fullmatch(bus_id), _ADDRESS.fullmatch(address)
    if not (written and real):
        return False
    bus, domain, *place = (int(number or 0) for number in written.groups())
    real_domain, real_bus, *real_place = (int(number, 16) for number in real.groups())
    return ((domain << 8) + bus, place) == ((real_domain << 8) + real_bus, real_place)


def bus_id_of(address: str) -> str:
    """Spell a sysfs address as X wants it: "PCI:10:0:0" for 0000:0a:00.0."""
    domain, bus, device, function = (int(number, 16) for number in re.split("[:.]", address))
    in_domain = f"@{domain}" if domain else ""
    return f"PCI:{bus}{in_domain}:{device}:{function}"
