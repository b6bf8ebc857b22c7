"""apt's sources, in the one-line form and in deb822."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, groupby, islice, product
from urllib.parse import unquote

from repair.host.edits import DISABLED
from repair.host.probe.addresses import LABEL
from repair.host.text import is_withheld
from repair.machine.snapshot import Snapshot

MAX_SOURCES = 2000
MAX_ADDRESS = 2000
_FILE = re.compile(r"/etc/apt/sources\.list(\.d/[A-Za-z0-9_][A-Za-z0-9_.:-]{0,240}\.(list|sources))?")
_ONE_LINE = re.compile(r"deb[ \t]+(?:\[([^\]]*)\]\s*)?(cdrom:\[[^\]]*\]\S*|[^\s\[]\S*)\s+(\S+)(.*)")
_SWITCH_OFF = re.compile(rf"(?im)^(?:{DISABLED.decode()}|[ \t]*#[# \t]*(?=deb\b|[a-z-]+:))|(?<=^enabled:).*")
_SCHEME = re.compile(r"^[a-z0-9+.-]+:(//)?")
_NO = ("no", "false", "without", "off", "disable", "0")


@dataclass(frozen=True)
class Source:
    """One suite of one address. The address lacks its credentials and unknown directories, so never write it back."""

    path: str
    lines: tuple[int, ...]
    """Those that would have to go to disable it; none where they name other sources too, or cannot be edited."""
    components_line: int
    address: str
    suite: str
    components: tuple[str, ...]
    signed_by: str = ""
    trusted: bool = False
    architectures: str = ""

    @cached_property
    def base(self) -> str:
        """The address as apt names lists after it, which is the same for http and https."""
        return unquote(_SCHEME.sub("", self.address)).rstrip("/")

    @property
    def is_flat(self) -> bool:
        return self.suite.endswith("/")

    @cached_property
    def place(self) -> str:
        """The directory of its Release file."""
        if self.is_flat:
            return tidy(f"{self.base}/{self.suite}")
        return tidy(f"{self.base}/dists/{self.suite}/")

    def __str__(self) -> str:
        text = f"{self.path}, line {self.components_line}: {shown(self.address)[:200]} {shown(self.suite)[:40]}"
        if self.signed_by.startswith("/"):
            text += f", signed by {self.signed_by[:200]}"
        return text


def shown(address: str) -> str:
    """Return an address for people. Its labels differ between a machine and its saved snapshot."""
    return LABEL.sub("...", address)


def tidy(address: str) -> str:
    """Drop the doubled slashes and the ./ from an address."""
    return re.sub(r"/(\.?/)+", "/", address)


def parse(files: Mapping[str, str], native: str = "amd64") -> list[Source]:
    """Return the enabled sources of binary packages, in apt's order. `native` is what $(ARCH) stands for."""
    paths = sorted(filter(_FILE.fullmatch, files))
    every = chain.from_iterable(_in_file(path, files[path].replace("$(ARCH)", native)) for path in paths)
    return [source for source in islice(every, MAX_SOURCES) if len(source.address) + len(source.suite) < MAX_ADDRESS]


def switched_off(files: Mapping[str, str], native: str) -> list[Source]:
    """Return the sources that are commented out or have `Enabled: no`."""
    enabled = {(source.path, source.place) for source in parse(files, native)}
    all_on = {path: _SWITCH_OFF.sub("", text) for path, text in files.items() if _FILE.fullmatch(path)}
    return [source for source in parse(all_on, native) if (source.path, source.place) not in enabled]


def _in_file(path: str, text: str) -> Iterator[Source]:
    read = _deb822 if path.endswith(".sources") else _one_line
    can_be_edited = not is_withheld(text)
    for source in read(path, text.split("\n")):
        if not can_be_edited:
            source = replace(source, lines=())
        yield source


def _one_line(path: str, lines: list[str]) -> Iterator[Source]:
    for number, line in enumerate(lines, 1):
        if match := _ONE_LINE.fullmatch(line.partition("#")[0].strip()):
            options = dict(word.partition("=")[::2] for word in (match[1] or "").split())
            address, components = match[2].strip('"'), tuple(match[4].split())
            trust = options.get("signed-by", ""), options.get("trusted", "no") not in _NO
            yield Source(path, (number,), number, address, match[3], components, *trust, options.get("arch", ""))


def _deb822(path: str, lines: list[str]) -> Iterator[Source]:
    uncommented = ((number, line.rstrip("\r")) for number, line in enumerate(lines, 1) if not line.startswith("#"))
    for _, group in groupby(uncommented, key=lambda numbered: bool(numbered[1])):
        paragraph = dict(group)
        fields, components_line = _fields_of(paragraph)
        is_disabled = " ".join(fields.get("enabled", ["yes"])).lower() in _NO
        if is_disabled or "deb" not in fields.get("types", ()):
            continue
        addresses, suites = fields.get("uris", []), fields.get("suites", [])
        is_one_source = len(addresses) == len(suites) == 1
        common = Source(
            path,
            lines=tuple(paragraph) if is_one_source else (),
            components_line=components_line,
            address="",
            suite="",
            components=tuple(fields.get("components", ())),
            signed_by=",".join(fields.get("signed-by", ())),
            trusted=" ".join(fields.get("trusted", ["no"])).lower() not in _NO,
            architectures=",".join(fields.get("architectures", ())),
        )
        for address, suite in product(addresses, suites):
            yield replace(common, address=address, suite=suite)


def _fields_of(paragraph: Mapping[int, str]) -> tuple[dict[str, list[str]], int]:
    """Return the words of each field in these numbered lines, and the number of the last line of Components."""
    fields: dict[str, list[str]] = {}
    name, components_line = "", min(paragraph)
    for number, line in paragraph.items():
        is_continuation = line[:1] in " \t"
        if not is_continuation:
            name, _, line = line.partition(":")
            name = name.strip().lower()
            fields[name] = []
        fields.setdefault(name, []).extend(line.split())
        if name == "components":
            components_line = number
    return fields, components_line


def of(snapshot: Snapshot) -> list[Source]:
    """Return a machine's sources."""
    return parse(snapshot.files, native(snapshot))


def native(snapshot: Snapshot) -> str:
    """Return a machine's own architecture."""
    found = re.search(r'(?m)^APT::Architecture "(\w+)";$', snapshot.output("apt-config"))
    return found[1] if found else "amd64"
