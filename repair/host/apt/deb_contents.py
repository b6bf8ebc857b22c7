"""The files in downloaded packages, compared with those installed. Relations do not say who shares a path."""

import collections
import os
import re
import subprocess

from ..system import disk
from ..system.failure import Failure
from ..text import decode
from . import dpkg

MYPY = False
if MYPY:
    from ..system.shell import Shell

DIVERSIONS = "/var/lib/dpkg/diversions"
MAX_SHOWN = 10
MAX_READERS = 4
_LIST = ["tar", "--list", "--file=-", "--quoting-style=literal", "--blocking-factor=128", "--read-full-records"]
_REPLACES = re.compile(r"([a-z0-9][a-z0-9.+-]*)(?::\w+)?\s*(?:\(\s*([<>=]+)\s*([^\s)]+)\s*\))?")


class Deb:
    """A downloaded package. `paths` leaves out its directories."""

    def __init__(self, shell: "Shell", path: str) -> None:
        self.stanza = dpkg.Stanza(shell.run(["dpkg-deb", "--field", path], log=False))
        self.file = path
        self.paths = _paths_in(path)


def read_all(shell: "Shell", paths: "list[str]") -> "list[Deb]":
    """Read these packages side by side, the largest first. Listing a package's files means decompressing all of it."""
    from concurrent.futures import ThreadPoolExecutor  # slow to load, and only one task of a run needs it

    with ThreadPoolExecutor(min(MAX_READERS, os.cpu_count() or 1)) as pool:
        reading = {path: pool.submit(Deb, shell, path) for path in sorted(paths, key=os.path.getsize, reverse=True)}
    return [reading[path].result() for path in paths]


def _paths_in(deb: str) -> "set[str]":
    unpack = ["dpkg-deb", "--fsys-tarfile", deb]
    with subprocess.Popen(unpack, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as archive:
        tar = subprocess.Popen(_LIST, stdin=archive.stdout, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        names = decode(tar.communicate()[0]).split("\n")  # dpkg allows no line break in a name
    if archive.returncode or tar.returncode:
        raise Failure("bad-download", "{} cannot be unpacked. Delete it, and try again.".format(deb))
    return {os.path.normpath("/" + name.lstrip("/")) for name in names if name and not name.endswith("/")}


def superseded(outgoing: "dict[str, set[str]]", new_paths: "set[str]") -> "list[str]":
    """Return the `outgoing` packages of which a new one holds a file, on either side of the /usr merge."""
    arriving = _merged(new_paths)
    names = []
    for name, paths in sorted(outgoing.items()):
        shared = _merged(paths) & arriving
        if not all(map(os.path.isdir, shared)):
            names.append(name)
    return names


def _merged(paths: "set[str]") -> "set[str]":
    return {re.sub(r"^/(?=(lib\w*|s?bin)/)", "/usr/", path) for path in paths}


def refuse_conflicts(shell: "Shell", incoming: "dict[str, Deb]", staying: "dict[str, dpkg.Stanza]") -> None:
    """Raise where dpkg would stop at a file that belongs to a package which is there afterwards."""
    shippers = collections.defaultdict(list)  # type: dict[str, list[str]]
    for name, deb in sorted(incoming.items()):
        for path in deb.paths:
            shippers[path].append(name)
    stanzas = dict(staying, **{name: deb.stanza for name, deb in incoming.items()})
    shared = []  # type: list[tuple[str, str, str]]
    for path, names in shippers.items():
        shared += [(names[0], other, path) for other in names[1:]]
    for owner, stanza in staying.items():
        for path in dpkg.files_of(stanza) & shippers.keys():
            shared.append((shippers[path][0], owner, path))

    diverted = set(disk.read_text(DIVERSIONS).split("\n")[::3])
    may_share = {}  # type: dict[tuple[str, str], bool]
    conflicts = []
    for name, owner, path in sorted(shared):
        if (name, owner) not in may_share:
            may_share[name, owner] = _may_share(shell, stanzas[name], stanzas[owner])
        if not (may_share[name, owner] or path in diverted or os.path.isdir(path)):
            conflicts.append((name, owner, path))
    if conflicts:
        scripts = [
            shell.attempt(["dpkg-deb", "--info", deb.file, "preinst"], log=False)[1] for deb in incoming.values()
        ]
        diverting = "".join(script for script in scripts if "dpkg-divert" in script)
        conflicts = [(name, owner, path) for name, owner, path in conflicts if os.path.basename(path) not in diverting]
    if conflicts:
        name, owner, _ = conflicts[0]
        message = "{} and {} hold the same file, so dpkg would stop half way. ".format(name, owner)
        if owner in staying:
            message += "Remove {} if you can do without it, or choose another driver or toolkit.".format(owner)
        else:
            message += "Choose another driver or toolkit."
        lines = ["{2} is in {0} and in {1}".format(*conflict) for conflict in conflicts[:MAX_SHOWN]]
        raise Failure("file-conflict", message, lines)


def _may_share(shell: "Shell", one: dpkg.Stanza, other: dpkg.Stanza) -> bool:
    one_library_twice = one.fields["Package"] == other.fields["Package"]
    return one_library_twice or _replaces(shell, one, other) or _replaces(shell, other, one)


def _replaces(shell: "Shell", one: dpkg.Stanza, other: dpkg.Stanza) -> bool:
    for name, operator, version in _REPLACES.findall(one.fields.get("Replaces", "")):
        comparison = ["dpkg", "--compare-versions", other.version, operator, version]
        if name == other.fields["Package"] and (not operator or shell.attempt(comparison, log=False)[0] == 0):
            return True
    return False
