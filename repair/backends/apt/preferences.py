"""The apt preferences that a machine already has, and those of them that would beat stackfix's."""

from __future__ import annotations

import fnmatch
import re
from collections.abc import Iterator, Mapping, Set
from posixpath import basename
from typing import TYPE_CHECKING, NamedTuple

from repair.backends.apt import naming
from repair.backends.apt.package_index import PackageIndex
from repair.host.locations import APT_PIN_FILE, APT_WAITING_PIN_FILE

if TYPE_CHECKING:
    from repair.backends.apt.pins import Record

_OURS = (APT_PIN_FILE, APT_WAITING_PIN_FILE)
_MAIN = "/etc/apt/preferences"
_PART = re.compile(r"/etc/apt/preferences\.d/([\w-]+|[\w.-]+\.pref)", re.ASCII)


def paths_in_order(files: Mapping[str, str]) -> list[str]:
    """List the files of pins as apt reads them. It passes over other names, such as *.conf."""
    parts = sorted(filter(_PART.fullmatch, files), key=basename)
    if _MAIN in files:
        return [_MAIN, *parts]
    return parts


def of_the_site(files: Mapping[str, str]) -> list[str]:
    """Return the text of each file but stackfix's own."""
    return [files[path] for path in paths_in_order(files) if path not in _OURS]


class AdminPin(NamedTuple):
    """One record of the administrator's."""

    path: str
    lines: Mapping[int, str]
    """By number, without comments."""

    def field(self, name: str) -> str:
        match = re.search(rf"(?im)^{name}:(.*(?:\n[ \t].*)*)", "\n".join(self.lines.values()))
        if not match:
            return ""
        return " ".join(match[1].split())

    @property
    def patterns(self) -> list[str]:
        return self.field("Package").split()

    @property
    def package_lines(self) -> tuple[int, ...]:
        """The numbers of the lines that hold its patterns."""
        found, in_field = [], False
        for number, line in self.lines.items():
            in_field = line.lower().startswith("package:") or (in_field and line[0] in " \t")
            if in_field:
                found.append(number)
        return tuple(found)

    @property
    def forbids(self) -> bool:
        return self.field("Pin-Priority").startswith("-")

    @property
    def text(self) -> str:
        return "".join(f"{line}\n" for line in self.lines.values())

    def __str__(self) -> str:
        fields = "; ".join(f"{name}: {self.field(name)[:80]}" for name in ("Package", "Pin", "Pin-Priority"))
        return f"the pin at line {min(self.lines)} of {self.path} ({fields})"


def admin_pins(files: Mapping[str, str]) -> list[AdminPin]:
    """Return the administrator's records in apt's order."""
    found = []
    for path in paths_in_order(files):
        if path in _OURS:
            continue
        for record in filter(None, _records(files[path])):
            found.append(AdminPin(path, record))
    return found


def is_read_first(path: str) -> bool:
    """Say whether apt reads that file before stackfix's, so that its records win."""
    return paths_in_order({path: "", APT_PIN_FILE: ""})[0] == path


def rivals(index: PackageIndex, records: list[Record]) -> Iterator[tuple[AdminPin, list[str]]]:
    """Yield the administrator's records that favour a package which `records` decide about, with those patterns."""
    # Any pin that names a package beats a general one.
    specific = [pin for pin in admin_pins(index.snapshot.files) if not pin.forbids and pin.patterns != ["*"]]
    if not specific:
        return
    names = _pinned_names(index, records)
    for pin in specific:
        if patterns := [pattern for pattern in pin.patterns if _matches(pattern, names)]:
            yield pin, patterns


def rest_of(
    index: PackageIndex, records: list[Record], pin: AdminPin, taken: list[str], matched: Set[str]
) -> list[str]:
    """Return the record's patterns without the packages that `records` decide about.

    The `taken` patterns give way to the names of the other installed packages that they have `matched`.
    """
    others = sorted((matched & index.installed.keys()) - _pinned_keys(index, records))
    return [pattern for pattern in pin.patterns if pattern not in taken] + others


def _pinned_keys(index: PackageIndex, records: list[Record]) -> set[str]:
    names = _pinned_names(index, records)
    return {stanza.key for stanza in index.stack_stanzas if stanza.name in names}


def _pinned_names(index: PackageIndex, records: list[Record]) -> set[str]:
    """Return the names of the packages that the records decide about, and of their sources."""
    patterns: set[str] = set()
    for record in records:
        patterns.update(record.packages)
    matches = re.compile("|".join(map(fnmatch.translate, patterns))).match
    names = set()
    for stanza in index.stack_stanzas:
        is_fenced = matches(stanza.name) and re.match(naming.DRIVER_VERSION, stanza.version)
        if is_fenced or stanza.name in patterns:
            names |= {stanza.name, f"src:{stanza.source_name}"}
    return names


def _records(preferences: str) -> Iterator[dict[int, str]]:
    """Yield each record's lines by number, without comments."""
    record: dict[int, str] = {}
    for number, line in enumerate([*preferences.split("\n"), ""], 1):
        if not line.strip():
            yield record
            record = {}
        elif not line.startswith("#"):
            record[number] = line


def _matches(pattern: str, names: set[str]) -> bool:
    pattern = re.sub(r"(?<!^src):\w+$", "", pattern)
    if pattern.startswith("/"):
        # A snapshot's regular expression is never run here; its words decide.
        every_name = " ".join(names)
        return any(word in every_name for word in re.findall(r"[a-z]{4,}", pattern))
    return bool(fnmatch.filter(names, pattern[:200]))
