"""Keeps what is slow to work out about this machine, in the caller's own cache directory.

An entry is used only while the files that it stands for, and stackfix itself, are the same. One that is missing,
stale, damaged, or open to another user is worked out again, and one that cannot be written is done without.
"""

import contextlib
import glob
import hashlib
import marshal
import os
import sys
import time

from .system import disk

MYPY = False
if MYPY:
    from typing import Any, Callable, Iterable, Iterator

# File systems stamp times coarsely, so a file that is younger than this may change again and keep its identity.
SETTLED_SECONDS = 2.0
_DIGEST_BYTES = hashlib.sha256().digest_size


class Cache:
    """Entries of plain values and code objects. `code` tells this stackfix from any other."""

    def __init__(self, code: str) -> None:
        self._code = hashlib.sha256(code.encode()).hexdigest()

    def cached(self, name: str, patterns: "Iterable[str]", facts: str, work: "Callable[[], tuple[Any, bool]]") -> "Any":
        """Return the result of `work`, or the one that it gave earlier for these files and these other `facts`.

        `work` also says whether its result may be kept: a failure may pass, with no file changed.
        """
        files = list(identities(sorted(path for pattern in patterns for path in glob.glob(pattern))))
        inputs = ascii((files, facts))
        earlier = self.read(name, inputs)
        if earlier is not None:
            return earlier
        began = time.time()
        result, may_be_kept = work()
        if may_be_kept and are_settled(files, began):
            self.write(name, inputs, result)
        return result

    def read(self, name: str, inputs: str) -> "Any":
        """Return an entry's value; None unless it is whole, is for these inputs, and is the caller's alone."""
        path = _place(name)
        try:
            if path is None or _is_open_to_others(path) or not os.path.isfile(path):
                return None
            with open(path, "rb") as file:
                if file.read(_DIGEST_BYTES) != self._key(inputs):
                    return None
                digest, content = file.read(_DIGEST_BYTES), file.read()
        except OSError:
            return None
        return marshal.loads(content) if hashlib.sha256(content).digest() == digest else None

    def write(self, name: str, inputs: str, value: "Any") -> None:
        """Write an entry without waiting for the disk. One that is cut short fails its digest."""
        path = _place(name)
        if path is None:
            return
        content = marshal.dumps(value)
        try:
            if os.path.lexists(path):
                os.unlink(path)
            with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
                file.write(self._key(inputs) + hashlib.sha256(content).digest() + content)
        except FileExistsError:
            pass  # another run is writing it
        except OSError:
            with contextlib.suppress(OSError):
                os.unlink(path)  # the part that fitted would keep the last free space of a disk or a quota

    def _key(self, inputs: str) -> bytes:
        return hashlib.sha256(ascii((sys.version, self._code, inputs)).encode()).digest()


def has_entry(name: str) -> bool:
    """Say whether there is an entry of that name, fresh or stale."""
    path = _place(name)
    return path is not None and os.path.exists(path)


def identities(paths: "Iterable[str]") -> "Iterator[tuple[str, int, int, int, int]]":
    """Yield what tells each file from any other content. Nobody can set the last item, the inode's time of change."""
    for path in paths:
        try:
            status = os.stat(path)
        except OSError:
            continue
        yield path, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def are_settled(files: "Iterable[tuple[str, int, int, int, int]]", now: float) -> bool:
    """Say whether any later change to these files will show in their identities."""
    return all(abs(now - identity[-1] / 10**9) > SETTLED_SECONDS for identity in files)


def _place(name: str) -> "str | None":
    """Return an entry's path, or None if the caller has no cache directory of their own, as under `sudo -E`."""
    base = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    directory = os.path.join(base, "stackfix")
    try:
        existing = next(place for place in (directory, base, os.path.dirname(base)) if os.path.exists(place))
        if not os.path.isabs(base) or _is_open_to_others(existing):
            return None
        for place in (base, directory):
            with contextlib.suppress(FileExistsError):
                os.mkdir(place, 0o700)
    except (OSError, StopIteration):
        return None
    return os.path.join(directory, name + "@" + os.uname().nodename)  # a lab's hosts may share the home directory


def _is_open_to_others(path: str) -> bool:
    return bool(disk.open_to_others(path, users=(0, os.geteuid())))
