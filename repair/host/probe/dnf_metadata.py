"""The part of dnf's cached metadata that the stack can reach. docs/reference/formats.md describes the records."""

import glob
import os
import re
import time
from xml.etree import ElementTree

from .. import lazy_re
from ..dnf.rpm_order import order
from ..stack_names import RPM_STACK_NAMES
from . import modulemd
from .reader import Reader
from .rpm_records import PrimaryEntry, Record, names_in, read_primary

MYPY = False
if MYPY:
    from typing import Any, Iterator

STACK = RPM_STACK_NAMES
TOOLS = lazy_re.compile(
    r"(dkms|akmods|mokutil|infiniband-diags|gcc[0-9]*(-c\+\+)?|python3-dnf-plugin-versionlock|libdnf5-plugin-actions)$"
)
KERNEL = lazy_re.compile(r"kernel(?!.*-(debuginfo|doc|selftests|abi))")
# Provided names that the planner reads, though no package may require them.
READ_BY_PLANNER = lazy_re.compile(r"kernel(-devel)?-uname-r$|nvidia.*-kmod$|installonlypkg|multiversion|kernel$")

# The macros, which akmods needs, and on Fedora the headers, which gcc needs, have lower versions than any kernel.
_NUMBERED_AS_A_KERNEL = lazy_re.compile(r"kernel(?!shark|.*-(headers|macros)$)")
_IGNORED_REQUIREMENTS = ("rpmlib(", "kernel(", "ksym(", "kmod(")
_REPO = "{http://linux.duke.edu/metadata/repo}"
_NO_METADATA = -1
_SECONDS_A_DAY = 86400


class Repository:
    """An enabled repository, and its directory in one of dnf's caches."""

    def __init__(self, name: str, settings: str, cache: str, address: str) -> None:
        self.name = name
        self.settings = settings
        self.address = address
        name_pattern = re.sub(r"\$\{?\w+\}?", "*", glob.escape(name))  # dnf expands $releasever and the like
        pattern = "{}/{}-{}/repodata/repomd.xml".format(glob.escape(cache), name_pattern, "[0-9a-f]" * 16)
        # The directory's name holds a hash of the address, so an earlier address leaves an older directory.
        self._repomd = max(glob.glob(pattern), key=os.path.getctime, default="")

    def file(self, reader: Reader, kind: str) -> str:
        """Return the path of the cached "primary" or "modules" metadata; empty if there is none."""
        xml = reader.raw(self._repomd) if self._repomd else None
        if xml is None:
            return ""
        try:
            return listed_file(self._repomd, xml, kind)
        except ElementTree.ParseError:
            reader.unreadable[self._repomd] = "it is damaged"
            return ""

    def age_days(self, reader: Reader) -> int:
        path = self.file(reader, "primary")
        try:
            return max(0, int((time.time() - os.path.getctime(path)) // _SECONDS_A_DAY))
        except OSError:
            return _NO_METADATA


def listed_file(repomd: str, xml: bytes, kind: str) -> str:
    """Return the path of the metadata that a repomd.xml lists beside it, or "". Raises ElementTree.ParseError."""
    listing = ElementTree.fromstring(xml)
    for data_type in (kind, kind + "_zck"):
        for location in listing.findall("{0}data[@type='{1}']/{0}location".format(_REPO, data_type)):
            path = os.path.join(os.path.dirname(repomd), os.path.basename(location.get("href", "")))
            if os.path.isfile(path):
                return path
    return ""


def read(reader: Reader, repositories: "list[Repository]", installed: "list[Record]") -> None:
    """Record the installed packages, and an index of each repository."""
    ages, candidates = {}, {}
    for repository in repositories:
        path = repository.file(reader, "primary")
        if not path:
            continue
        try:
            candidates[repository] = list(_candidates(path, installed))
            ages[repository] = repository.age_days(reader)
        except OSError as error:
            reader.unreadable[path] = error.strerror or str(error)
    try:
        kept = _reachable([entry for entries in candidates.values() for entry in entries], installed)
    except OSError as error:  # a plan from a part of the packages would be a different plan
        reader.unreadable[error.filename] = error.strerror or str(error)
        kept, ages = {}, {}
    _trim(installed, list(kept.values()))

    reader.commands["rpm"] = {"status": 0, "output": "\n".join(record.line() for record in installed)}
    reader.indexes = []
    for repository in repositories:
        records = [kept[entry] for entry in candidates.get(repository, ()) if entry in kept]
        reader.indexes.append(_index(reader, repository, records, ages.get(repository, _NO_METADATA)))


def _index(reader: Reader, repository: Repository, records: "list[Record]", age_days: int) -> "dict[str, Any]":
    lines = _stream_lines(reader, repository, {record.name for record in records})
    lines += sorted(record.line() for record in records)
    return {
        "site": repository.name,
        "release": "",
        "component": "rpm-md",
        "architecture": "",
        "packages": repository.settings + "".join(line + "\n" for line in lines),
        "age_days": age_days,
        "address": repository.address,
    }


def _candidates(path: str, installed: "list[Record]") -> "Iterator[PrimaryEntry]":
    """Yield every version of the stack; of the rest the newest, and those built together with an installed package."""
    architectures = {os.uname().machine, "noarch"} | {record.arch for record in installed}
    installed_versions = {record.evr for record in installed}
    kernels = [record for record in installed if _NUMBERED_AS_A_KERNEL.match(record.name)]
    oldest_kernel = min((order(record.evr) for record in kernels), default=())
    newest = {}  # type: dict[tuple[str, str], PrimaryEntry]
    for entry in read_primary(path):
        key = entry.name, entry.arch
        if entry.arch not in architectures:
            continue
        if _NUMBERED_AS_A_KERNEL.match(entry.name):
            if KERNEL.match(entry.name) and order(entry.evr) >= oldest_kernel:
                entry.drop_kernel_symbols()
                yield entry
        elif STACK.search(entry.name) or entry.evr in installed_versions or ".module" in entry.evr:
            yield entry
        elif key not in newest or order(entry.evr) > order(newest[key].evr):
            newest[key] = entry
    yield from newest.values()


def _reachable(available: "list[PrimaryEntry]", installed: "list[Record]") -> "dict[PrimaryEntry, Record]":
    """Return the stack, its tools, the kernels and the installed packages, with all that they require."""
    installed_packages = {(record.name, record.arch) for record in installed}
    providers = {}  # type: dict[str, list[PrimaryEntry]]
    kept = {}
    for entry in available:
        for name in entry.provided_names():
            providers.setdefault(name, []).append(entry)
        may_be_planned = STACK.search(entry.name) or TOOLS.match(entry.name) or KERNEL.match(entry.name)
        if may_be_planned or (entry.name, entry.arch) in installed_packages:
            kept[entry] = entry.record()

    pending = list(kept.values())
    satisfied = set()  # type: set[str]
    for record in installed:
        if STACK.search(record.name):
            pending.append(record)
        else:
            satisfied.update(names_in(record.provides))
    while pending:
        for name in set(names_in(pending.pop().requires)) - satisfied:
            satisfied.add(name)
            if _is_system_file(name):
                continue
            for entry in providers.get(name, ()):
                if entry not in kept:
                    kept[entry] = entry.record()
                    pending.append(kept[entry])
    return kept


def _is_system_file(name: str) -> bool:
    return name.startswith("/") and not STACK.search(name) and os.path.exists(name)


def _trim(installed: "list[Record]", available: "list[Record]") -> None:
    """Drop the requirements that the system meets whatever the plan, and then the provides that nothing names."""
    provided = {name for record in installed for name in record.provides}
    for record in installed:
        record.requires[:] = [name for name in record.requires if not name.startswith("/") or name in provided]
    named = set()  # type: set[str]
    for record in installed + available:
        record.requires[:] = sorted(set(filter(_depends_on_the_plan, record.requires)))
        for relations in record.relations[1:]:
            named.update(names_in(relations))

    def is_used(provides: str) -> bool:
        name = provides.partition(" ")[0]
        return name in named or bool(READ_BY_PLANNER.match(name))

    for record in installed + available:
        record.provides[:] = filter(is_used, record.provides)


def _depends_on_the_plan(requirement: str) -> bool:
    return not requirement.startswith(_IGNORED_REQUIREMENTS) and not _is_system_file(requirement)


def _stream_lines(reader: Reader, repository: Repository, kept_names: "set[str]") -> "list[str]":
    """Return `stream MODULE STREAM` with those of its packages that were kept, and `default MODULE STREAM`."""
    path = repository.file(reader, "modules")
    if not path:
        return []
    try:
        streams, defaults = modulemd.read(path)
    except OSError as error:
        reader.unreadable[path] = error.strerror or str(error)
        return []
    lines = []
    for module, stream, nevras in streams:
        kept = [nevra for nevra in nevras if nevra.rsplit("-", 2)[0] in kept_names]
        if kept:
            lines.append("stream {} {} {}".format(module, stream, " ".join(kept)))
    return lines + ["default {} {}".format(module, defaults[module]) for module in sorted(defaults)]
