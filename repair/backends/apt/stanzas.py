"""One version of one package, as dpkg's status and apt's indexes describe it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import NamedTuple

from repair.backends.apt.version_order import satisfies

REMEMBERED = 1 << 15
"""How many stanzas and names the caches hold."""
NAME = r"[a-z0-9][a-z0-9.+-]{0,199}"
ARCHITECTURE = r"[a-z0-9][a-z0-9-]{0,19}"
_VERSION = r"[0-9][A-Za-z0-9.+:~-]{0,199}"
_IDENTITY = re.compile(f"{NAME} {_VERSION} {ARCHITECTURE}")
_FOLD = re.compile(r"\n(?<!\n\n)[ \t]+")
_FIELD = re.compile(r"^([A-Za-z-]{1,40}):[^\S\n]*((?:.*\S)?)", re.M)
_RELATION = re.compile(rf"\s*({NAME})(?::([a-z0-9-]+))?\s*(?:\(\s*([<>=]{{1,2}})\s*({_VERSION})\s*\))?")


class Relation(NamedTuple):
    name: str
    architecture: str
    """Only where the relation names one: "i386", "any"."""
    operator: str
    version: str

    def allows(self, version: str) -> bool:
        return not self.operator or (bool(version) and satisfies(version, self.operator, self.version))

    def __str__(self) -> str:
        if self.operator:
            return f"{self.name} ({self.operator} {self.version})"
        return self.name


Alternatives = tuple[Relation, ...]


@dataclass(eq=False)
class Stanza:
    name: str
    version: str
    architecture: str
    key: str
    """As apt prints it: with ":arch" only for a foreign architecture."""
    fields: dict[str, str] = field(repr=False)
    origin: str = ""
    """Empty for a version that no source has any more."""

    def relations(self, *fields: str) -> list[Alternatives]:
        """Parse these fields into groups of alternatives, as in "a | b, c"."""
        groups = []
        for name in fields:
            for text in self.fields.get(name, "").split(","):
                if group := _alternatives(text):
                    groups.append(group)
        return groups

    @cached_property
    def depends(self) -> list[Alternatives]:
        return self.relations("Pre-Depends", "Depends")

    @property
    def first_choices(self) -> list[Relation]:
        """The first alternative of each dependency."""
        return [group[0] for group in self.depends]

    @cached_property
    def required(self) -> list[Relation]:
        """The dependencies that have no alternative."""
        return [group[0] for group in self.depends if len(group) == 1]

    @cached_property
    def provides(self) -> list[Relation]:
        return [group[0] for group in self.relations("Provides")]

    @property
    def source_name(self) -> str:
        """The source package that it was built from."""
        return self.fields.get("Source", self.name).partition(" ")[0]

    def meets(self, relation: Relation) -> bool:
        if self.name == relation.name and relation.allows(self.version):
            return True
        return any(provided.name == relation.name and relation.allows(provided.version) for provided in self.provides)

    @property
    def state(self) -> str:
        """dpkg's word for an installed one: "installed", "half-configured", "config-files"."""
        return self.fields.get("Status", "").rpartition(" ")[2]

    @property
    def foreign_architecture(self) -> str:
        """Empty for a native package."""
        return self.key.partition(":")[2]

    def number(self, name: str) -> int:
        value = self.fields.get(name, "")
        if not re.fullmatch("[0-9]{1,15}", value):
            return 0
        return int(value)

    @property
    def pinned_name(self) -> str:
        """As apt-get's command line names exactly this version."""
        return f"{self.key}={self.version}"


@lru_cache(maxsize=REMEMBERED)
def _alternatives(text: str) -> Alternatives:
    relations = []
    for choice in text.split("|"):
        if match := _RELATION.match(choice):
            relations.append(Relation(*match.groups("")))
    return tuple(relations)


def key_of(name: str, architecture: str, native: str) -> str:
    """Return a package's name as apt prints it."""
    if architecture in (native, "all"):
        return name
    return f"{name}:{architecture}"


def paragraphs(text: str) -> Iterator[dict[str, str]]:
    """Yield the fields of each paragraph, with folded lines joined."""
    for paragraph in _unfolded(text):
        if fields := dict(_FIELD.findall(paragraph)):
            yield fields


def parse(text: str, native: str) -> Iterator[Stanza]:
    """Yield the stanzas of dpkg's database."""
    for fields in paragraphs(text):
        if stanza := _stanza(fields, native, ""):
            yield stanza


def parse_index(text: str, native: str, origin: str) -> list[Stanza]:
    """Parse a package list. A lab's hosts share the stanzas that their lists have in common, so never change one."""
    return [stanza for paragraph in _unfolded(text) if (stanza := _available(paragraph, native, origin))]


def _unfolded(text: str) -> list[str]:
    """Return the paragraphs, with each field on one line."""
    return _FOLD.sub(" ", text.replace("\r\n", "\n")).split("\n\n")


def _stanza(fields: dict[str, str], native: str, origin: str) -> Stanza | None:
    """Return None unless the name and the version are well formed. Only such may ever reach a command line."""
    name, version, architecture = fields.get("Package", ""), fields.get("Version", ""), fields.get("Architecture", "")
    if not _IDENTITY.fullmatch(f"{name} {version} {architecture}"):
        return None
    return Stanza(name, version, architecture, key_of(name, architecture, native), fields, origin)


@lru_cache(maxsize=REMEMBERED)
def _available(paragraph: str, native: str, origin: str) -> Stanza | None:
    return _stanza(dict(_FIELD.findall(paragraph)), native, origin)
