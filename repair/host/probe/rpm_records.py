"""A package's relations, as a snapshot holds them and as a repository's primary.xml spells them."""

import errno
from xml.etree import ElementTree

from .. import lazy_re
from .compressed import pieces

MYPY = False
if MYPY:
    from typing import Iterable, Iterator

_RPM = "{http://linux.duke.edu/metadata/rpm}"
_XML = "{http://www.w3.org/XML/1998/namespace}"
_PARENT_START, _PARENT_END = b'<part xmlns:rpm="http://linux.duke.edu/metadata/rpm">', b"</part>"
_KERNEL_SYMBOL = lazy_re.compile(rb'<rpm:entry name="(?:kernel|ksym|kmod|modalias|firmware)\([^>]*/>\s*')
_OPERATORS = {"EQ": "=", "LT": "<", "LE": "<=", "GT": ">", "GE": ">="}
_RELATION_KINDS = ("provides", "requires", "conflicts", "obsoletes", "supplements")
_NAME_IN_RICH_DEPENDENCY = lazy_re.compile(r"[^\s()]+(?:\([^\s()]*\))*")


class Record:
    """One package. `relations` has a list for each of provides, requires, conflicts, obsoletes and supplements."""

    def __init__(self, name: str, evr: str, arch: str, download: str, size: str, relations: "list[list[str]]") -> None:
        self.name = name
        self.evr = evr
        self.arch = arch
        self.sizes = [download, size]
        self.relations = relations
        self.provides, self.requires = relations[:2]

    def line(self) -> str:
        """Return the package's line in a snapshot."""
        relations = [";".join(of_one_kind) for of_one_kind in self.relations]
        return "\t".join([self.name, self.evr, self.arch] + self.sizes + relations)


class PrimaryEntry:
    """One <package> of a primary.xml. Any method raises OSError if the XML is not well-formed.

    The file can hold a gigabyte, and few of its packages are wanted. Parsing all of it takes several times as long,
    so each method hands the parser only the elements that it needs. The schema fixes their order.
    """

    def __init__(self, xml: bytes, path: str) -> None:
        self._path = path
        head = self._parse(_span(xml, b"<name", b"<checksum"))
        self.name = head.findtext("name", "").strip()
        self.arch = head.findtext("arch", "").strip()
        self.evr = _evr(_attributes(head, "version"))
        self._xml = _span(xml, b"<size", None)  # without the description, to save memory

    def drop_kernel_symbols(self) -> None:
        """Save time and memory: a kernel provides some twenty thousand, which no module of the stack requires."""
        self._xml = _KERNEL_SYMBOL.sub(b"", self._xml)

    def provided_names(self) -> "set[str]":
        """Return the names and the files that the package provides."""
        provides = _span(self._xml, b"<rpm:provides>", b"</rpm:provides>")
        if provides:
            provides += b"</rpm:provides>"
        parsed = self._parse(provides + _span(self._xml, b"<file", b"</format>"))
        names = {entry.get("name", "") for entry in parsed[0]} if provides else set()
        return names.union(file.text for file in parsed.findall("file") if file.text)

    def location(self) -> "tuple[str, str]":
        """Return the address that the package's path starts from, empty for the repository's own, and that path."""
        found = _attributes(self._parse(_span(self._xml, b"<location", b"<format")), "location")
        return found.get(_XML + "base", ""), found.get("href", "")

    def record(self) -> Record:
        """Return the package with its sizes and all its relations."""
        package = self._parse(self._xml)
        relations = []
        for kind in _RELATION_KINDS:
            entries = package.findall("format/{0}{1}/{0}entry".format(_RPM, kind))
            relations.append([_relation(entry.attrib) for entry in entries])
        relations[0] += [file.text for file in package.findall("format/file") if file.text]
        sizes = _attributes(package, "size")
        return Record(self.name, self.evr, self.arch, sizes.get("package", "0"), sizes.get("installed", "0"), relations)

    def _parse(self, elements: bytes) -> ElementTree.Element:
        try:
            return ElementTree.fromstring(_PARENT_START + elements + _PARENT_END)
        except ElementTree.ParseError:
            raise OSError(errno.EIO, "it is damaged", self._path) from None


def read_primary(path: str) -> "Iterator[PrimaryEntry]":
    """Yield each package of a primary.xml, compressed or not. Raises OSError."""
    for xml in pieces(path, b"</package>"):
        if b"<name" in xml:  # the last piece only closes the document
            yield PrimaryEntry(xml, path)


def names_in(relations: "Iterable[str]") -> "Iterator[str]":
    """Yield the name in each relation, and every word of a rich dependency such as `(a if b)`."""
    for relation in relations:
        if relation.startswith("("):
            yield from _NAME_IN_RICH_DEPENDENCY.findall(relation)
        else:
            yield relation.partition(" ")[0]


def _span(xml: bytes, first_tag: bytes, end_tag: "bytes | None") -> bytes:
    """Return the XML from `first_tag` up to `end_tag` or the end. Text cannot look like a tag: its < is escaped."""
    start = xml.find(first_tag)
    if start < 0:
        return b""
    end = xml.find(end_tag, start) if end_tag else -1
    return xml[start:end] if end >= 0 else xml[start:]


def _attributes(parent: ElementTree.Element, tag: str) -> "dict[str, str]":
    element = parent.find(tag)
    return {} if element is None else element.attrib


def _relation(entry: "dict[str, str]") -> str:
    """Return an <rpm:entry> as rpm prints it: `name`, or `name >= 1:2.0-3`."""
    name = entry.get("name", "")
    if not entry.get("flags") or "ver" not in entry:
        return name
    return "{} {} {}".format(name, _OPERATORS.get(entry["flags"], "="), _evr(entry))


def _evr(attributes: "dict[str, str]") -> str:
    """Return [EPOCH:]VERSION[-RELEASE]."""
    evr = attributes.get("ver", "")
    if attributes.get("epoch", "") not in ("", "0"):
        evr = attributes["epoch"] + ":" + evr
    if attributes.get("rel"):
        evr += "-" + attributes["rel"]
    return evr
