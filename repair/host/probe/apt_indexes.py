"""The part of apt's indexes that the stack can reach: about a hundredth of them, and enough to plan with."""

import contextlib
import functools
import glob
import os
import re
import time
from urllib.parse import unquote

from .. import lazy_re
from ..apt.list_files import COMPRESSIONS, stanza_around, text_of
from ..stack_names import STACK_CLUES, STACK_NAMES
from ..text import decode
from . import apt_files
from .addresses import hidden_place
from .reader import Reader

MYPY = False
if MYPY:
    from typing import Callable, Iterator, Sequence

STACK = lazy_re.compile(STACK_NAMES.pattern.encode())
# Wanted only for the kernels that are installed: each of the thousands of others would bring its own kernel along.
KERNEL_BOUND = (b"linux-", b"proxmox-headers-", b"pve-headers-")
_TOOLS = rb"dkms|proxmox-default-headers|mokutil|shim-signed|infiniband-diags|g(?:cc|\+\+)-[0-9.]+"
TOOLS = lazy_re.compile(rb"(?:" + _TOOLS + rb")$")
_KERNEL_OR_TOOL = lazy_re.compile(rb"\n((?:" + b"|".join(KERNEL_BOUND) + rb"|" + _TOOLS + rb").*)")

# A pattern that begins with the line break is looked for several times faster than one that begins with ^.
_FIELDS = lazy_re.compile(
    rb"\n(?:Package|Status|Source|Version|Architecture|Multi-Arch|Essential|Important|Protected|Priority|Section"
    rb"|Pre-Depends|Depends|Recommends|Conflicts|Breaks|Replaces|Provides|Size|Installed-Size):.*(?:\n[ \t].*)*"
)
_MODALIASES = lazy_re.compile(rb"\nModaliases:.*")
_TESTED = lazy_re.compile(rb"tested\s+up\s+to\s+Linux\s+([0-9]{1,2}\.[0-9]{1,2})")
_PACKAGE = lazy_re.compile(rb"\nPackage: *(\S+)")
# A run of dots is matched faster than one of a class.
_PACKAGE_OR_PROVIDES = lazy_re.compile(rb"\nP(?:ackage: *(.*\S)|rovides: *(?! |librust-|libghc-)(.+))")
_PROVIDED = lazy_re.compile(rb"(?:^|,) *([^ ,(]+)")
_DEPENDS = lazy_re.compile(r"\n(?:Pre-)?Depends:(.*(?:\n[ \t].*)*)")
_NAMES = lazy_re.compile(r"(?:^|[,|])\s*([a-z0-9][a-z0-9.+-]*)")
_IMAGES = lazy_re.compile(r"linux-image-([0-9][^\s,|]*)")
_LIST_NAME = lazy_re.compile(r"(?m)^'.*' (\S*Packages) ")  # the quoted address before it may hold spaces
_RELEASE_FIELDS = lazy_re.compile(r"\n((?:Origin|Label|Suite|Codename|Version|NotAutomatic|ButAutomaticUpgrades):.*)")


def trimmed(stanza: bytes) -> str:
    """Return the fields that decide what apt does, and the PCI ids and the newest kernel that a driver claims."""
    fields = _FIELDS.findall(b"\n" + stanza)
    aliases = _MODALIASES.search(stanza) if b"Modaliases" in stanza else None
    ids = sorted(set(re.findall(rb"v000010DEd0000([0-9A-F]{4})", aliases.group()))) if aliases else []
    if ids:
        fields.append(b"\nPci-Ids: " + b" ".join(ids))
    tested = _TESTED.search(stanza) if b"tested" in stanza else None
    if tested:
        fields.append(b"\nTested-Kernel: " + tested.group(1))
    return decode(b"".join(fields)[1:]) + "\n\n" if fields else ""


class _Index:
    def __init__(self, path: str) -> None:
        self.text = text_of(path)
        self.kept = {}  # type: dict[int, str]
        # A place inside each stanza, by the package's name and by the names that it provides.
        self._first = {}  # type: dict[bytes, int]
        self._later = {}  # type: dict[bytes, list[int]]
        self._providers = {}  # type: dict[bytes, list[int]]
        note_first = self._first.setdefault
        for match in _PACKAGE.finditer(b"\n" + self.text[: max(0, self.text.find(b"\n"))]):
            note_first(match.group(1), 0)
        # This runs sixty thousand times, so a name that has one version gets no list.
        for match in _PACKAGE_OR_PROVIDES.finditer(self.text):
            name, provides = match.groups()
            place = match.end()
            if name is None:
                for provided in _PROVIDED.findall(provides):
                    self._providers.setdefault(provided, []).append(place - 1)
            elif note_first(name, place) != place:
                self._later.setdefault(name, []).append(place)

    def offsets(self, name: bytes, with_providers: bool) -> "list[int]":
        """Return a place inside the stanza of each version of a package, and perhaps of each that provides it."""
        found = []  # type: list[int]
        if name in self._first:
            found = [self._first[name]] + self._later.get(name, [])
        if with_providers and name in self._providers:
            found += self._providers[name]
        return found

    def likely_names(self) -> "Iterator[bytes]":
        """Yield the names that may be of the stack, of a kernel or of a tool."""
        names = b"\n" + b"\n".join(self._first) + b"\n"
        yield from _KERNEL_OR_TOOL.findall(names)
        for clue in STACK_CLUES:
            place = names.find(clue)
            while place >= 0:
                end = names.find(b"\n", place)
                yield names[names.rfind(b"\n", 0, place) + 1 : end]
                place = names.find(clue, end)

    def keep(self, offset: int) -> str:
        """Keep the stanza around `offset`. Return it the first time, and nothing after that."""
        start, end = stanza_around(self.text, offset)
        if start in self.kept:
            return ""
        self.kept[start] = trimmed(self.text[start:end])
        return self.kept[start]


def read(reader: Reader, status: str, codenames: "frozenset[str]", lists: str, options: "Sequence[str]" = ()) -> object:
    """Record the reachable part of each package list, and return what holds the whole lists in memory.

    `options` point apt at other sources than the machine's.
    """
    command = ["apt-get", "--print-uris"] + list(options) + ["update"]
    list_sources = reader.begin("apt-sources", command, keep=apt_files.errors)
    # While apt answers. A list that none of the sources has any more is rare, since each update deletes those.
    early = {}
    for path in filter(os.path.isfile, glob.glob(glob.escape(lists) + "/*Packages")):
        with contextlib.suppress(OSError):
            early[path] = _Index(path)
    listed = list_sources()
    if reader.commands.get("apt-sources", {}).get("status") == 0:
        names = _LIST_NAME.findall(listed)
    else:  # apt refuses its own sources; the lists of its last update still say what was available
        paths = glob.glob(glob.escape(lists) + "/*Packages*")
        names = [re.sub(r"Packages\.\w+$", "Packages", os.path.basename(path)) for path in paths]

    opened = []
    for name in sorted(set(names), key=names.index):
        path = os.path.join(lists, name)
        files = [path + suffix for suffix in COMPRESSIONS if os.path.isfile(path + suffix)]
        if not files:
            continue
        try:
            opened.append((path, early.get(files[0]) or _Index(files[0])))
        except OSError as error:
            reader.unreadable["the list of " + _address(name, codenames)] = error.strerror or str(error)
    _keep_reachable([index for _, index in opened], status)
    release_of = functools.lru_cache()(functools.partial(_release_fields, reader))  # a suite's components share it
    reader.indexes = [_described(path, index, release_of, codenames) for path, index in opened]
    return opened


def _keep_reachable(indexes: "list[_Index]", status: str) -> None:
    """Keep the installed packages, the stack and its tools, and all that they depend on."""
    stanzas = status.split("\n\n")
    present = "".join("\n" + one for one in stanzas if "config-files" not in one and "not-installed" not in one)
    installed = set(re.findall(r"\nPackage: (\S+)", present))
    provided = set(_NAMES.findall(",".join(re.findall(r"\nProvides:(.*)", present))))
    kernels = _kernel_suffixes(installed)

    wanted = list(installed)
    likely_names = {name for index in indexes for name in index.likely_names()}
    for name in likely_names:
        if name.startswith(KERNEL_BOUND):
            if name.endswith(kernels) and _is_for_kernel(name, kernels):
                wanted.append(decode(name))
        elif STACK.search(name) or TOOLS.match(name):
            wanted.append(decode(name))

    seen = set()
    while wanted:
        name_text = wanted.pop()
        if name_text in seen:
            continue
        seen.add(name_text)
        key = name_text.encode()
        satisfied = (name_text in provided or name_text in installed) and not STACK.search(key)
        for index in indexes:
            for offset in index.offsets(key, with_providers=not satisfied):
                for relations in _DEPENDS.findall(index.keep(offset)):
                    wanted += _NAMES.findall(relations)
                    # The next kernel needs its headers and modules just as the installed ones do.
                    wanted += ["linux-headers-" + release for release in _IMAGES.findall(relations)]


def _kernel_suffixes(installed: "set[str]") -> "tuple[bytes, ...]":
    """Return the installed releases, such as -6.8.0-45-generic, and flavours, such as -generic-hwe-22.04."""
    releases = {os.path.basename(directory) for directory in glob.glob("/lib/modules/*")}
    flavours = {re.sub(r"^[0-9][^a-z]*-", "", release) for release in releases}
    images = {name[len("linux-image-") :] for name in installed if name.startswith("linux-image-")}
    images |= {re.sub("^virtual", "generic", image) for image in images}  # they share their prebuilt modules
    return tuple(sorted(os.fsencode("-" + suffix) for suffix in releases | flavours | images))


def _is_for_kernel(name: bytes, suffixes: "tuple[bytes, ...]") -> bool:
    match = re.match(rb"[a-z]+-(?:headers|image|modules-nvidia-[0-9]+(?:-server)?(?:-open)?)(-.*)", name)
    return match is not None and match.group(1) in suffixes


def _address(name: str, codenames: "frozenset[str]") -> str:
    """Return where a list came from, without the scheme."""
    return hidden_place(unquote(name.replace("_", "/")), codenames)


def _release_fields(reader: Reader, prefix: str) -> str:
    """Return what pins can ask of the Release file whose path begins so."""
    for name in ("InRelease", "Release"):
        raw = reader.raw(prefix + name)
        if raw is not None:
            header = decode(raw).split("-----BEGIN PGP SIGNATURE")[0]
            return "\n".join(_RELEASE_FIELDS.findall("\n" + header))
    return ""


def _described(
    path: str, index: _Index, release_of: "Callable[[str], str]", codenames: "frozenset[str]"
) -> "dict[str, str | int]":
    """Return the index as a snapshot holds it."""
    name = os.path.basename(path)
    match = re.match(r"(.*_dists_.+?_)(?:([^_]+)_)binary-([a-z0-9]+)_Packages$", name)
    if match:
        prefix, component, architecture = match.groups()
    else:  # a flat repository
        prefix, component, architecture = name[: -len("Packages")], "", ""
    return {
        "site": name.split("_")[0].split(":")[0],
        "address": _address(name, codenames),
        "release": release_of(os.path.join(os.path.dirname(path), prefix)),
        "component": component,
        "architecture": architecture,
        "packages": "".join(index.kept[start] for start in sorted(index.kept)),
        "age_days": age_days(os.path.dirname(path)),
    }


def age_days(lists: str) -> int:
    """Return the days since the last update. apt gives a list its server's date, but touches the partial downloads."""
    for stamp in (os.path.join(lists, "partial"), lists):
        if os.path.exists(stamp):
            return max(0, int((time.time() - os.stat(stamp).st_mtime) // 86400))
    return 0
