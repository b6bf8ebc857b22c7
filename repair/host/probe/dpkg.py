"""Who holds dpkg's lock, and which package owns a file."""

import glob
import os
import re

from .. import lazy_re
from ..stack_names import STACK_NAMES
from ..text import decode
from .reader import Reader, execute

LOCKS = ("/var/lib/dpkg/lock-frontend", "/var/lib/dpkg/lock")
# The paths whose owner tells a package from a .run install.
OWNED = lazy_re.compile(r"/(lib(cuda|nvidia-ml|cudnn|cudart)\.so[^/]*|nvidia[^/]*\.ko[^/]*|nvcc|[^/]*\.conf)$")


def read_lock(reader: Reader) -> None:
    """Record which process holds dpkg's lock, if one does."""
    inodes = {str(os.stat(path).st_ino) for path in LOCKS if os.path.exists(path)}
    for pid, inode in re.findall(r"POSIX +\w+ +WRITE +(\d+) +\w+:\w+:(\d+)", decode(reader.raw("/proc/locks") or b"")):
        if inode in inodes:
            name = decode(reader.raw("/proc/{}/comm".format(pid)) or b"a process").strip()
            reader.environment["package-lock"] = "{} (pid {})".format(name, pid)


def _spellings(path: str) -> "list[str]":
    """Return the path on both sides of the /usr merge. dpkg knows a file by the name that it was shipped under."""
    return [path, path[len("/usr") :] if path.startswith("/usr/") else "/usr" + path]


def read_owners(reader: Reader) -> None:
    """Record which package owns each path that has been noted."""
    wanted = {}  # type: dict[str, list[str]]
    for path, info in reader.paths.items():
        if OWNED.search(path) and info.get("real") and not path.startswith("/var/lib/dkms"):
            for spelling in _spellings(info["real"]):
                wanted.setdefault(spelling, []).append(path)

    def record(owner: str, spelling: str) -> None:
        for path in wanted.get(spelling, []):
            reader.paths[path]["owner"] = owner

    # The stack's own lists answer nearly everything, and much faster than dpkg's search of all of them.
    for listing in glob.glob("/var/lib/dpkg/info/*.list"):
        name = os.path.basename(listing)[: -len(".list")]
        if STACK_NAMES.search(name):
            for spelling in wanted.keys() & decode(reader.raw(listing) or b"").split("\n"):
                record(name, spelling)
    unowned = []
    for spelling, paths in sorted(wanted.items()):
        has_owner = "owner" in reader.paths[paths[0]]
        is_worth_a_search = not re.search(r"\.conf$|/dkms/", spelling)
        looks_like_a_pattern = re.search(r"[*?\[\\]", spelling)
        if not has_owner and is_worth_a_search and not looks_like_a_pattern:
            unowned.append(spelling)
    if not unowned:
        return
    try:
        output = decode(execute(["dpkg-query", "--search"] + unowned)[1])
    except OSError as error:
        reader.unreadable["owners"] = error.strerror or str(error)
        return
    for owner, spelling in re.findall(r"^([a-z0-9][^\s,]*)(?:, \S+)*: (/.*)$", output, re.M):
        record(owner, spelling)
