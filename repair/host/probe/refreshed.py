"""The indexes that this machine would have after a plan's changes to its sources and an update. Needs no root."""

import tempfile

from .. import lazy_re
from ..apt.apt_view import View
from . import addresses, apt_indexes, apt_packages, system
from .reader import Reader

MYPY = False
if MYPY:
    from typing import Any

_ADDRESS = lazy_re.compile(r"""[a-z0-9+]+:/[^\s'"]*[^\s'".,:)\]]""")


def refreshed(request: "dict[str, Any]") -> "dict[str, Any]":
    """Fetch private indexes. Take {"manager", "edits", "seconds"}, and return {"indexes", "problems"}, as JSON."""
    reader = Reader()
    system.read_os_release(reader)
    try:
        with tempfile.TemporaryDirectory(prefix="stackfix-") as scratch:
            problems = _REFRESHERS[request["manager"]](reader, request, scratch)
    except OSError as error:
        problems = ["{}: {}".format(error.filename or "The private package lists", error.strerror)]
    return {"indexes": reader.indexes, "problems": [_with_hidden_addresses(line, reader) for line in problems]}


def _with_hidden_addresses(problem: str, reader: Reader) -> str:
    """Hide the directories of each address in a package manager's error, which goes into the plan."""
    codenames = addresses.codenames(system.os_release(reader))
    hidden = _ADDRESS.sub(lambda match: addresses.hidden_address(match.group(), codenames), problem)
    return addresses.LABEL.sub("...", hidden)


def _with_apt(reader: Reader, request: "dict[str, Any]", scratch: str) -> "list[str]":
    view = View(scratch, request["edits"])
    problems = view.refresh(request["seconds"])
    codenames = addresses.codenames(system.os_release(reader))
    apt_indexes.read(reader, apt_packages.read_database(reader), codenames, view.lists, view.options())
    return problems


def _with_dnf(reader: Reader, request: "dict[str, Any]", scratch: str) -> "list[str]":
    from . import dnf

    return dnf.read_refreshed(reader, request, scratch)


_REFRESHERS = {"apt": _with_apt, "dnf": _with_dnf}
