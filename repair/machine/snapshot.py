"""A snapshot: what the probe recorded, checked for shape. docs/reference/formats.md describes it."""

from __future__ import annotations

import io
import json
import re
import zlib
from collections.abc import Mapping
from dataclasses import MISSING, asdict, dataclass, field, fields
from pathlib import Path
from typing import Any, TypeVar

from repair.host.text import decode
from repair.model.errors import StackfixError
from repair.model.remedy import Remedy, stackfix

FORMAT = 2
MAX_BYTES = 64 * 2**20
MAX_VALUES = 200_000
MAX_ENTRIES = 5_000
MAX_INDEXES = 500
MAX_NAME = 4096
MAX_SETTINGS = 2 * 2**20
"""Of all the text that is not a package database, an index or the journal."""
MAX_PACKAGES = 150_000
_DATABASES = re.compile(r"/var/lib/(dpkg|apt|stackfix/journal)/.*|rpm|dnf-automatic")
_RETAKE = Remedy("Take a new one with", stackfix("snapshot", "-o", "FILE"))


@dataclass(frozen=True)
class PathInfo:
    real: str = ""
    """The path with every link followed; empty for a dangling link."""
    link: str = ""
    changed: int = 0
    owner: str = ""


@dataclass(frozen=True)
class CommandResult:
    status: int
    output: str


@dataclass(frozen=True)
class Index:
    """The part of one package index that the stack can reach."""

    site: str
    release: str
    component: str
    architecture: str
    packages: str
    age_days: int = 0
    address: str = ""
    """Where it came from, without the scheme or credentials."""


@dataclass(frozen=True)
class Snapshot:
    name: str
    taken: str = ""
    files: Mapping[str, str] = field(default_factory=dict)
    paths: Mapping[str, PathInfo] = field(default_factory=dict)
    commands: Mapping[str, CommandResult] = field(default_factory=dict)
    environment: Mapping[str, str] = field(default_factory=dict)
    unreadable: Mapping[str, str] = field(default_factory=dict)
    indexes: tuple[Index, ...] = ()
    format: int = FORMAT

    def text(self, path: str) -> str:
        return self.files.get(path, "").strip()

    def output(self, command: str) -> str:
        """Return what a command printed, if it ran and succeeded."""
        result = self.commands.get(command)
        return result.output if result and result.status == 0 else ""

    def exists(self, path: str) -> bool:
        return path in self.files or bool(self.paths.get(path, PathInfo()).real)

    def files_matching(self, pattern: str) -> dict[str, str]:
        matches = re.compile(pattern).fullmatch
        return {path: self.files[path] for path in sorted(filter(matches, self.files))}

    def paths_matching(self, pattern: str) -> dict[str, PathInfo]:
        matches = re.compile(pattern).fullmatch
        return {path: self.paths[path] for path in sorted(filter(matches, self.paths))}

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, data: object, source: str = "the snapshot") -> Snapshot:
        """Check the shape and the sizes of JSON values, and return them as a snapshot. Raises StackfixError."""
        if not isinstance(data, dict) or type(data.get("format")) is not int or "files" not in data:
            raise StackfixError("bad-snapshot", f"{source} is not a stackfix snapshot.", remedy=_RETAKE)
        if data["format"] > FORMAT:
            raise StackfixError(
                "newer-format",
                f"{source} has snapshot format {data['format']}, and this stackfix reads up to {FORMAT}. "
                "Upgrade stackfix.",
            )
        try:
            indexes = _typed(data.get("indexes", []), list, "indexes")
            _limit(len(indexes), MAX_INDEXES, "indexes")
            snapshot = cls(
                name=_typed(data.get("name"), str, "name"),
                taken=_typed(data.get("taken", ""), str, "taken"),
                files=_section(data, "files", str),
                paths=_section(data, "paths", PathInfo),
                commands=_section(data, "commands", CommandResult),
                environment=_section(data, "environment", str),
                unreadable=_section(data, "unreadable", str),
                indexes=tuple(_typed(index, Index, "indexes") for index in indexes),
                format=data["format"],
            )
            _check_sizes(snapshot)
        except _TooLarge as excess:
            raise excess.of(source) from None
        except ValueError as error:
            raise StackfixError("bad-snapshot", f"{source} is damaged: {error}.", remedy=_RETAKE) from None
        return snapshot


class _TooLarge(Exception):
    def of(self, source: object) -> StackfixError:
        return StackfixError("too-large", f"{source} has more than {self}, which is the limit for a snapshot.")


def _limit(amount: int, limit: int, what: str) -> None:
    if amount > limit:
        raise _TooLarge(f"{limit:,} {what}")


def _check_sizes(snapshot: Snapshot) -> None:
    texts = [*snapshot.files.items(), *((name, result.output) for name, result in snapshot.commands.items())]
    names = [snapshot.name, snapshot.taken, *(name for name, _ in texts), *snapshot.paths, *snapshot.environment]
    names += [*snapshot.unreadable, *snapshot.unreadable.values()]
    for info in snapshot.paths.values():
        names += [info.real, info.link, info.owner]
    for index in snapshot.indexes:
        names += [index.site, index.component, index.architecture, index.address, index.release]
    _limit(max(map(len, names)), MAX_NAME, "characters in a name or a path")
    settings = [text for name, text in texts if not _DATABASES.fullmatch(name)]
    _limit(sum(map(len, [*names, *settings, *snapshot.environment.values()])), MAX_SETTINGS, "characters of settings")
    databases = [text for name, text in texts if _DATABASES.fullmatch(name)] + [i.packages for i in snapshot.indexes]
    _limit(sum(map(len, databases)), MAX_BYTES, "characters about packages")
    _limit(sum(text.count("Package:") for text in databases), MAX_PACKAGES, "package versions")
    _limit(sum(text.count(",") + text.count("|") for text in databases), MAX_PACKAGES * 10, "relations of packages")
    _limit(sum(text.count("\n") for text in databases), MAX_PACKAGES * 20, "lines about packages")


T = TypeVar("T")


def _typed(value: Any, kind: type[T], where: str) -> T:
    """Return the value as a `kind`. Raises ValueError, which names `where`, if it is anything else."""
    if type(value) is kind and not (isinstance(value, int) and abs(value) >= 2**63):
        # A file's name that is not UTF-8 comes with surrogates. It must read as it does in a program's output.
        return decode(value.encode(errors="surrogateescape")) if kind is str else value  # type: ignore[attr-defined, return-value]
    if kind not in (PathInfo, CommandResult, Index) or not isinstance(value, dict):
        raise ValueError(f"`{where}` holds a value of the wrong type")
    members = {}
    for member in fields(kind):  # type: ignore[arg-type]
        if member.name in value or member.default is MISSING:
            members[member.name] = _typed(value.get(member.name), int if member.type == "int" else str, where)
    return kind(**members)


def _section(data: dict[str, Any], name: str, kind: type[T]) -> dict[str, T]:
    entries = _typed(data.get(name, {}), dict, name)
    _limit(len(entries), MAX_ENTRIES, f"entries in `{name}`")
    return {_typed(key, str, name): _typed(value, kind, name) for key, value in entries.items()}


def load(path: Path) -> Snapshot:
    """Read a snapshot file: gzipped or not, in UTF-8 or as Windows saves it."""
    import gzip

    try:
        with path.open("rb") as file:
            raw = file.read(MAX_BYTES + 1)
        if raw[:2] == b"\x1f\x8b":
            raw = gzip.GzipFile(fileobj=io.BytesIO(raw)).read(MAX_BYTES + 1)
        if len(raw) > MAX_BYTES:
            raise StackfixError("too-large", f"{path} is over the {MAX_BYTES >> 20} MB that a snapshot may have.")
        _limit(raw.count(b"{") + raw.count(b"["), MAX_VALUES, "objects and lists")  # each takes 25 times its size
        if raw.lstrip().startswith(b"```"):  # copied out of a bug report
            raw = raw.lstrip().partition(b"\n")[2].rstrip().removesuffix(b"```")
        data = json.loads(raw)
    except _TooLarge as excess:
        raise excess.of(path) from None
    except (ValueError, EOFError, RecursionError, zlib.error, gzip.BadGzipFile) as error:
        raise StackfixError(
            "bad-snapshot", f"{path} is cut off or is not a snapshot ({error}).", remedy=_RETAKE
        ) from None
    except OSError as error:
        raise StackfixError("unreadable", f"Cannot read {path}: {error.strerror}. Check the path.") from None
    return Snapshot.from_json(data, str(path))


def save(snapshot: Snapshot, place: Path) -> Path:
    """Write the part of a snapshot that may be passed on; into a directory as HOST.json. Return the file's path.

    An existing file is replaced only if it is a snapshot, and only whole.
    """
    import gzip

    from repair.machine import private_file, sharing

    path = place / (re.sub(r"[^\w-]", "_", snapshot.name) + ".json") if place.is_dir() else place
    raw = (json.dumps(sharing.shareable(snapshot.to_json()), indent=1, sort_keys=True) + "\n").encode()
    raw = gzip.compress(raw, mtime=0) if path.suffix == ".gz" else raw
    try:
        if path.exists() and not path.is_file():  # a pipe or a terminal
            path.write_bytes(raw)
            return path
        if path.exists() and path.stat().st_size:
            _require_snapshot(path)
        private_file.write(path, raw)
    except OSError as error:
        raise StackfixError("unwritable", f"Cannot write {path}: {error.strerror}. Choose another place.") from None
    return path


def _require_snapshot(path: Path) -> None:
    try:
        load(path)
    except StackfixError:
        raise StackfixError(
            "unwritable", f"{path} exists and is not a snapshot. Choose another name, or delete it."
        ) from None
