"""Refusals and failures, and the cause that a command's output shows."""

import errno
import re

from .. import lazy_re
from ..text import decode, redact, without_url_paths

MYPY = False
if MYPY:
    from typing import Sequence

MAX_LINES = 12
DISK_FULL = "The disk is full. Free some space."
# The first that matches wins, so a cause stands above the errors that follow from it.
CAUSES = (
    ("no-space", r"No space left on device|enough free space|Disk quota exceeded", DISK_FULL),
    (
        "bad-download",
        r"Hash Sum mismatch|Size mismatch|File has unexpected size",
        "A download does not match its checksum: the mirror or a proxy is out of step, or is damaging files.",
    ),
    (
        "missing-download",
        r"Failed to fetch .*(\b404\b|File not found)",
        "The repository no longer has a planned package. Refresh the package lists and plan again.",
    ),
    (
        "bad-lists",
        r"Problem with MergeList|[Cc]learsigned file|Unable to parse package file \S*(Packages|Release)",
        "One of apt's package lists is damaged. Empty /var/lib/apt/lists, and run: sudo apt-get update",
    ),
    ("download-failed", r"Failed to fetch", "A download failed. Check the network and the proxy."),
    ("unauthenticated", r"cannot be authenticated", "A package is not signed by a key that this machine trusts."),
    ("package-lock", r"Could not get lock|lock was locked|is locked by another", "Another package manager is running."),
    (
        "headers-missing",
        r"kernel headers for kernel \S+ cannot be found",
        "The kernel module cannot be built without the kernel's headers.",
    ),
    (
        "wrong-compiler",
        r"unrecognized command[- ]line option|gcc-\d+: (command )?not found|[Cc]ompiler version check failed",
        "The kernel module needs the gcc that the kernel was built with.",
    ),
    (
        "other-module-failed",
        r"(?s)\A(?!.*/var/lib/dkms/nvidia[^/]*/[^/]+/build/make\.log).*/var/lib/dkms/([^/\s]+)/[^/]+/build/make\.log",
        "The DKMS module {0}, which is not part of the NVIDIA stack, did not build. Upgrade or remove it.",
    ),
    (
        "module-build-failed",
        r"Bad return status for module build",
        "The kernel module did not build. The usual reason is a driver older than the kernel.",
    ),
    (
        "file-conflict",
        r"trying to overwrite .*which is also in package (\S+)",
        "A new package ships a file that belongs to {0}, which the plan does not remove.",
    ),
    (
        "package-script-failed",
        r"(?:installed|new|old) (\S+) package (\S+) script",
        "The {1} script of {0} failed.",
    ),
    ("package-script-failed", r"subprocess (?:installed|new|old) (\S+) script", "A package's {0} script failed."),
    ("unmet-dependencies", r"[Uu]nmet dependencies|dependency problems", "The packages' dependencies are not met."),
)
_ERROR_LINE = lazy_re.compile(
    r"(?i)^E:|\berror\b|\bfailed\b|\bfatal\b|cannot|mismatch|no space|overwrite|Depends:|Conflicts:"
)
_AFTERMATH = lazy_re.compile(
    r"^E: (Sub-process|Some files failed|Unable to fetch some)|dependency problems|^make.*Error"
)
_BUILD_ERROR = lazy_re.compile(rb"(?i)(?:^|: )(?:fatal )?error: |: (?:command )?not found|No space left on device")
_BUILD_LOG = lazy_re.compile(r"/var/lib/dkms/[\w.+-]+/[\w.+~-]+/build/make\.log")


class Failure(Exception):
    """`message` names the cause; `lines` are its evidence, and often a program's own words."""

    def __init__(self, code: str, message: str, lines: "Sequence[str]" = ()) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.lines = list(map(without_url_paths, lines))


def as_failure(error: Exception) -> Failure:
    if isinstance(error, Failure):
        return error
    if isinstance(error, OSError):
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            return Failure("no-space", DISK_FULL, [str(error)])
        return Failure("file-error", "{}.".format(error))
    import traceback

    trace = traceback.format_tb(error.__traceback__)[-3:]
    return Failure("internal-error", "stackfix itself failed: {!r}".format(error), [frame.strip() for frame in trace])


def from_output(program: str, status: int, output: str) -> Failure:
    logs = sorted(_BUILD_LOG.findall(output), key=lambda path: "/nvidia" not in path)
    build_lines = build_errors(logs[0]) if logs else []
    lines = build_lines + (_error_lines(output) or output.strip().splitlines()[-MAX_LINES:])
    lines = [line[:300] for line in lines[:MAX_LINES]]
    evidence = "\n".join(build_lines) + "\n" + output
    for code, pattern, message in CAUSES:
        match = re.search(pattern, evidence)
        if match:
            return Failure(code, message.format(*match.groups()), lines)
    if status < 0:
        return Failure("command-failed", "{} was killed by signal {}.".format(program, -status), lines)
    return Failure("command-failed", "{} exited with status {}.".format(program, status), lines)


def _error_lines(output: str) -> "list[str]":
    """Return the lines that report an error. A failed script's own last words stand just above dpkg's report of it."""
    lines = [line.strip() for line in output.splitlines() if line.strip()]
    chosen = []  # type: list[str]
    for number, line in enumerate(lines, 1):
        following = lines[number] if number < len(lines) else ""
        is_error = _ERROR_LINE.search(line) or following.startswith("dpkg: error processing")
        if is_error and not _AFTERMATH.search(line) and line not in chosen:
            chosen.append(line)
            if len(chosen) == MAX_LINES:
                break
    return chosen


def build_errors(path: str) -> "list[str]":
    """Return the first errors in a log of DKMS's. A compiler's command line has the word too, in -Werror=…"""
    try:
        with open(path, "rb") as log:
            lines = [redact(decode(line)).strip() for line in log if _BUILD_ERROR.search(line)]
    except OSError:
        return []
    return [line[:300] for line in sorted(set(lines), key=lines.index)[: MAX_LINES // 2]]
