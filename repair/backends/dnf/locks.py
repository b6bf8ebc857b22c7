"""Version locks: the list of dnf 4's plugin and dnf 5's TOML file, each shared with the administrator."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from itertools import islice
from operator import eq, ge, gt, le, lt, ne
from typing import Any

from repair.backends.dnf import lock_toml
from repair.backends.dnf.records import Record
from repair.host.dnf import rpm_order
from repair.host.locations import DNF4_LOCK_FILE, DNF5_LOCK_FILE
from repair.host.text import decode_settings
from repair.model.errors import StackfixError
from repair.rendering import render

DISABLED = "# disabled by stackfix: "
_TOML_VERSION = "1.0"
TOML_START = f'version = "{_TOML_VERSION}"\n'
_BEGIN, _END = "# stackfix begins.", "# stackfix ends."
_COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {"<": lt, "<=": le, "=": eq, ">=": ge, ">": gt, "!=": ne}
_PATTERN = re.compile(r"(?:\d+:)?(.+?)(?:-(?:(\d+):)?([0-9][^-]*|(?<=:)[^-]+)(?:-([^-:]+))?)?")
# `dnf versionlock delete` drops the marks, and no plan would then ever lift the hold on the kernel.
_OWN_HOLD = re.compile(
    r"!(k|\[k\])ernel(-\[!ahst\]\*)?-0:[0-9.-]{0,40}\[[0-9]{0,9}9\]|\[\w\][\w+.-]{1,150}-[0-9]{1,9}:\S{1,170}\.\*$"
)
_MAX_LOCKS = 5000
_MAX_LINE = 300


@dataclass(frozen=True)
class Lock:
    """Of the packages whose name fits some lock, only those that meet the conditions of one may be installed."""

    name: str
    conditions: tuple[tuple[str, str], ...] = ()
    """Each a comparator and a version, or "like" and a pattern."""
    forbids: bool = False
    """The opposite: what meets it may never be installed."""
    ours: bool = False
    lines: range = range(0)
    excludes_versions: bool = False
    """It rules certain versions out, as `dnf versionlock exclude` does."""

    def names(self, record: Record) -> bool:
        return fnmatchcase(record.name, self.name)

    def is_met(self, record: Record) -> bool:
        return all(_holds(record, *condition) for condition in self.conditions)


@dataclass(frozen=True)
class Group:
    """Locks for stackfix to write: names with their version, or with None where none is allowed."""

    reason: str
    versions: Mapping[str, str | None]
    comparator: str = "="
    """Only dnf 5 has others, but for "within" a branch or a release and "series", which allow all that begins so."""


def disguised(name: str) -> str:
    """Return a pattern for just that name. dnf 4 refuses to add a lock for a name that its list spells out."""
    return f"[{name[0]}]{name[1:]}"


def _holds(record: Record, comparator: str, value: str) -> bool:
    """Say whether the package meets one condition. A value without a release matches every release."""
    if comparator == "like":
        return fnmatchcase(record.nevra[len(record.name) + 1 :], value)
    parts = 3 if "-" in value else 2
    actual, wanted = record.order[:parts], rpm_order.order(value)[:parts]
    return _COMPARISONS[comparator](actual, wanted)


def allowed(records: Iterable[Record], locks: list[Lock]) -> list[Record]:
    """Return the packages that the locks let dnf install."""
    locks_by_name: dict[str, list[Lock]] = {}
    passed = []
    for record in records:
        if record.name not in locks_by_name:
            locks_by_name[record.name] = [lock for lock in locks if lock.names(record)]
        applying = locks_by_name[record.name]
        is_forbidden = any(lock.forbids and lock.is_met(record) for lock in applying)
        allowing = [lock for lock in applying if not lock.forbids]
        is_allowed = not allowing or any(lock.is_met(record) for lock in allowing)
        if is_allowed and not is_forbidden:
            passed.append(record)
    return passed


def parse(path: str, text: str) -> list[Lock]:
    """Return the locks in the text of dnf 4's or dnf 5's file."""
    read = _from_toml if path == DNF5_LOCK_FILE else _from_list
    return list(islice(read(_lines_to_parse(text)), _MAX_LOCKS))


def obeyed(path: str, text: str) -> list[Lock]:
    """Return the locks that are in effect. dnf 5 silently ignores a file of no version, or of another."""
    is_ignored = path == DNF5_LOCK_FILE and lock_toml.top_level(_lines_to_parse(text)).get("version") != _TOML_VERSION
    return [] if is_ignored else parse(path, text)


def _lines_to_parse(text: str) -> list[str]:
    """Split the file into lines. A snapshot holds it with any byte-order mark, because a plan writes it back."""
    return decode_settings(text.encode()).split("\n")


def _from_list(lines: list[str]) -> Iterator[Lock]:
    own_block = _own_block(lines)
    for number, raw_line in enumerate(lines):
        line = raw_line.strip()
        if line.startswith("#") or len(line) >= _MAX_LINE:
            continue
        match = _PATTERN.fullmatch(line.lstrip("!"))
        if match is None:
            continue
        name, epoch, version, release = match.groups()
        conditions = (("like", f"{epoch or '*'}:{version}-{release or ''}*"),) if version else ()
        forbids = line.startswith("!")
        names_a_version = bool(re.search(r"[:.*]", line[1 + len(name) :]))
        ours = number in own_block or bool(_OWN_HOLD.match(raw_line))
        lock = Lock(
            name, conditions, forbids, ours, range(number, number + 1), excludes_versions=forbids and names_a_version
        )
        yield lock
        if forbids and version and not epoch:  # what looks like a version may be the end of a name
            yield replace(lock, name=line[1:], conditions=())
            if release:
                yield replace(lock, name=f"{name}-{version}", conditions=(("like", f"*:{release}-*"),))


def _own_block(lines: list[str]) -> range:
    """Return the numbers of the lines from stackfix's first opening mark to its last closing one."""
    begins = [number for number, line in enumerate(lines) if line.startswith(_BEGIN)]
    ends = [number for number, line in enumerate(lines) if line.startswith(_END)]
    return range(begins[0], ends[-1] + 1) if begins and ends else range(0)


def _from_toml(lines: list[str]) -> Iterator[Lock]:
    for entry in lock_toml.entries(lines):
        # dnf 5 rewrites this file without its comments, so stackfix's entries are known by their `comment` key.
        ours = entry.comment.startswith("stackfix: ")
        only_excludes = {comparator for comparator, _ in entry.conditions} == {"!="}
        yield Lock(entry.name, entry.conditions, ours=ours, lines=entry.lines, excludes_versions=only_excludes)


def without_ours(path: str, text: str, disabling: Iterable[Lock] = ()) -> str:
    """Return the file without stackfix's locks, and with the locks in `disabling` commented out."""
    lines = text.split("\n")
    own_lines = set(_own_block(lines)) if path == DNF4_LOCK_FILE else set()
    for lock in parse(path, text):
        if lock.ours:
            own_lines.update(number for number in lock.lines if not lines[number].startswith(DISABLED))
    to_disable = {number for lock in disabling for number in lock.lines}

    kept_lines = []
    for number, line in enumerate(lines):
        if number in own_lines:
            continue
        has_effect = line.strip() and not line.startswith("#")
        kept_lines.append(DISABLED + line if number in to_disable and has_effect else line)
    kept = "\n".join(kept_lines)
    return kept.rstrip("\n") + "\n" if kept.strip() else ""


def with_ours(path: str, text: str, groups: list[Group], disabling: Iterable[Lock], release: str) -> str:
    """Return the file with `groups` as stackfix's locks. `release` is the distribution's."""
    admins = without_ours(path, text, disabling)
    groups = [group for group in groups if group.versions]
    if not groups:
        return admins
    if path == DNF5_LOCK_FILE:
        return _ready_for_tables(admins) + render("versionlock.toml.j2", groups=groups, release=release, after=_after)
    return admins + render(
        "versionlock.list.j2", groups=groups, release=release, disguised=disguised, begin=_BEGIN, end=_END
    )


def _ready_for_tables(text: str) -> str:
    """Return dnf 5's file so that [[packages]] tables may follow, which TOML forbids after `packages = [...]`."""
    text = "\n".join(line for line in text.split("\n") if not lock_toml.is_empty_array(line))
    top_level = lock_toml.top_level(_lines_to_parse(text))
    if "packages" in top_level:
        raise StackfixError(
            "bad-state",
            f"{DNF5_LOCK_FILE} has its locks in one `packages = [...]` array, to which stackfix cannot add its own. "
            "Write each lock as a [[packages]] table, as `dnf versionlock add` does.",
        )
    if top_level.get("version") == _TOML_VERSION:
        return text
    if "version" in top_level or parse(DNF5_LOCK_FILE, text):
        raise StackfixError(
            "bad-state",
            f"dnf ignores {DNF5_LOCK_FILE}, because it does not begin with `{TOML_START.strip()}`. That line would "
            "also put the locks in it into effect, so add it yourself, or delete the file.",
        )
    mark = "\ufeff" if text.startswith("\ufeff") else ""
    return mark + TOML_START + text.removeprefix(mark)


def _after(version: str) -> str:
    """Return the first version that does not begin with it."""
    return re.sub(r"[0-9]+$", lambda last: str(int(last[0]) + 1), version)


def release_of(text: str) -> str:
    """Return the distribution's release that stackfix's locks were written for; empty if they do not say."""
    found = re.search(r"(?m)(?:^# |stackfix: .{0,200} )For ([\w.-]{1,60})\.", text, re.ASCII)
    return found[1] if found else ""


def without_pins(files: Mapping[str, str]) -> dict[str, str | None]:
    """Return what `unpin` leaves of each file; None to delete it. dnf 4's plugin stops dnf if its list is missing."""
    remaining: dict[str, str | None] = {}
    for path in (DNF4_LOCK_FILE, DNF5_LOCK_FILE):
        if any(lock.ours for lock in parse(path, files.get(path, ""))):
            rest = without_ours(path, files[path])
            remaining[path] = None if rest == TOML_START else rest
    return remaining
