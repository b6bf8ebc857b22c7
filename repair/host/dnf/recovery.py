"""rpm keeps no record of a transaction that was interrupted, so stackfix keeps one of its own."""

import contextlib
import glob
import os

from ..locations import PRIVATE_DIR
from ..system import disk

MYPY = False
if MYPY:
    from .. import schema
    from ..system.shell import Shell
    from .installed import Installed

RECORD = PRIVATE_DIR + "/rpm-transaction.json"
# rpm unpacks each file under its name and this ending, and then renames it.
_DRAFT = ";" + "[0-9a-f]" * 8


def unfinished() -> "dict[str, schema.RpmProgress]":
    """Return the record of a transaction that has not ended, by package."""
    try:
        return dict(disk.read_json(RECORD))
    except ValueError:
        return {}


def begin(shell: "Shell", arriving: "dict[str, tuple[str, str]]", leaving: "list[str]", present: "set[str]") -> None:
    """Record a transaction. `arriving` has each package's version and, where one can be found, its file."""
    earlier = unfinished()
    record = dict(earlier)
    for key in leaving:
        record[key] = {"version": "", "new": False, "files": [], "created": []}
    contents = _paths_in(shell, sorted(file for _, file in arriving.values() if file))
    for key, (version, file) in arriving.items():
        paths = contents.get(file, [])
        created_earlier = set(earlier[key]["created"]) if key in earlier else set()
        created = [path for path in paths if path in created_earlier or not os.path.lexists(path)]
        record[key] = {"version": version, "new": key not in present, "files": paths, "created": created}
    disk.write_json(RECORD, record, 0o600)


def _paths_in(shell: "Shell", files: "list[str]") -> "dict[str, list[str]]":
    """Return the paths that each package file holds, or nothing if rpm cannot read them all."""
    if not files:
        return {}
    query = ["rpm", "--query", "--nosignature", "--queryformat", r"[%{FILENAMES}\n]\t", "--package"]
    listings = shell.attempt(query + files, log=False)[1].split("\t")
    if len(listings) <= len(files):
        return {}
    contents = {}
    for number, file in enumerate(files):
        contents[file] = [line for line in listings[number].split("\n") if line.startswith("/")]
    return contents


def clear(shell: "Shell", installed: "dict[str, list[Installed]]", staying: "dict[str, str]") -> None:
    """Delete what was half unpacked, and have rpm forget the new packages so that their scripts run as at first."""
    record = unfinished()
    owned = set()  # type: set[str]
    to_forget = []
    for key, progress in sorted(record.items()):
        registered = [package for package in installed.get(key, ()) if package.evr == progress["version"]]
        if registered:
            owned.update(progress["files"])
            if progress["new"] and staying.get(key) == progress["version"]:
                to_forget.append(registered[-1].spec)
    for progress in record.values():
        _delete_partial_files(shell, progress, owned)
    if to_forget:
        shell.run(["rpm", "--erase", "--justdb", "--nodeps", "--noscripts", "--notriggers"] + to_forget)


def _delete_partial_files(shell: "Shell", progress: "schema.RpmProgress", owned: "set[str]") -> None:
    """Delete rpm's drafts of a package's files, and the files that it created and that no package owns."""
    partial = []  # type: list[str]
    for path in progress["files"]:
        partial += glob.glob(glob.escape(path) + _DRAFT)
    for path in progress["created"]:
        if path not in owned and os.path.lexists(path) and shell.attempt(["rpm", "-qf", path], log=False)[0]:
            partial.append(path)
    for path in partial:
        with contextlib.suppress(OSError):  # a directory, or never written
            os.unlink(path)


def clear_library_drafts() -> None:
    """Delete the drafts of a transaction that has no record. ldconfig would take one for the newest library."""
    for pattern in ("/usr/lib*/libcuda*", "/usr/lib*/libnv*"):
        for draft in glob.glob(pattern + _DRAFT):
            os.unlink(draft)


def end() -> None:
    disk.remove(RECORD)
