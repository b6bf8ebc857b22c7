"""Keeps what is slow to work out about this machine, in the caller's own cache directory.

An entry is used only while the files that it stands for, and stackfix itself, are the same. One that is missing,
stale, damaged, or open to another user is worked out again, and one that cannot be written is done without.
"""

from __future__ import annotations

import glob
import hashlib
import os
import pickle
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache

import repair
from repair.host.system import disk

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import TypeVar

    T = TypeVar("T")

# File systems stamp times coarsely, so a file that is younger than this may change again and keep its identity.
SETTLED_NANOSECONDS = 2 * 10**9
_DIGEST_BYTES = hashlib.sha256().digest_size


def cached(name: str, patterns: Iterable[str], facts: str, work: Callable[[], tuple[T, bool]]) -> T:
    """Return the result of `work`, or the one that it gave earlier for these files and these other `facts`.

    `work` also says whether its result may be kept: a failure may pass, with no file changed.
    """
    path = _place(name)
    if path is None:
        return work()[0]
    identities = [*_identities(_matching(patterns)), *own_identities()]
    key = hashlib.sha256(ascii((sys.version, identities, facts)).encode()).digest()
    with suppress(OSError, KeyError):
        result: T = pickle.loads(_read(path, key))
        return result
    began = time.time_ns()
    result, may_be_kept = work()
    is_settled = all(abs(began - changed) > SETTLED_NANOSECONDS for *_, changed in identities)
    if may_be_kept and is_settled:
        with suppress(OSError):
            content = pickle.dumps(result)
            _write(path, key + hashlib.sha256(content).digest() + content)
    return result


def has_entry(name: str) -> bool:
    """Say whether there is an entry of that name, fresh or stale."""
    path = _place(name)
    return path is not None and os.path.exists(path)


def _read(path: str, key: bytes) -> bytes:
    """Return an entry's content. Raise KeyError unless it is whole, is for this key, and is the caller's alone."""
    if _is_open_to_others(path) or not os.path.isfile(path):
        raise KeyError(path)
    with open(path, "rb") as file:
        if file.read(_DIGEST_BYTES) != key:
            raise KeyError(path)
        digest, content = file.read(_DIGEST_BYTES), file.read()
    if hashlib.sha256(content).digest() != digest:
        raise KeyError(path)
    return content


def _write(path: str, content: bytes) -> None:
    """Write without waiting for the disk. An entry that is cut short fails its digest."""
    with suppress(FileNotFoundError):
        os.unlink(path)
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
        file.write(content)


def _place(name: str) -> str | None:
    """Return an entry's path, or None if the caller has no cache directory of their own, as under `sudo -E`."""
    base = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    directory = os.path.join(base, "stackfix")
    try:
        existing = next(place for place in (directory, base, os.path.dirname(base)) if os.path.exists(place))
        if not os.path.isabs(base) or _is_open_to_others(existing):
            return None
        for place in (base, directory):
            with suppress(FileExistsError):
                os.mkdir(place, 0o700)
    except (OSError, StopIteration):
        return None
    return os.path.join(directory, f"{name}@{os.uname().nodename}")  # a lab's hosts may share the home directory


def _is_open_to_others(path: str) -> bool:
    return bool(disk.open_to_others(path, users=(0, os.geteuid())))


def _matching(patterns: Iterable[str]) -> list[str]:
    return sorted(path for pattern in patterns for path in glob.glob(pattern))


def _identities(paths: Iterable[str]) -> Iterator[tuple[str, int, int, int, int]]:
    """Yield what tells each file from any other content. Nobody can set the last item, the inode's time of change."""
    for path in paths:
        with suppress(OSError):
            status = os.stat(path)
            yield path, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


@cache
def own_identities() -> list[tuple[str, int, int, int, int]]:
    """Return the identities of stackfix's code and tables. The version does not change with a checkout's commits."""
    paths = []
    for directory, directories, names in os.walk(os.path.dirname(repair.__file__)):
        directories[:] = sorted(set(directories) - {"__pycache__"})
        paths += [os.path.join(directory, name) for name in sorted(names)]
    return list(_identities(paths))
