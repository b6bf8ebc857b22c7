"""What the process inherits: its standard streams, its working directory, its signals and its PATH."""

from __future__ import annotations

import argparse
import io
import os
import select
import shlex
import signal
import sys
import time

from repair.host.scratch import choose_tmpdir
from repair.model import program
from repair.model.errors import StackfixError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, TextIO

    from repair.model.remedy import HostCommand

_PATH_ARGUMENTS = (
    "binary", "env", "file", "html", "inventory", "output", "plan", "private_key", "prometheus", "snapshot",
    "vault_password_file",
)  # fmt: skip
_CLEANING_SECONDS = 2
_OUTPUT_ENCODING = "stackfix_output"


class _Output(io.FileIO):
    """Remembers a write error and raises none, so that a full disk or a closed pipe cannot break off a change."""

    error: OSError | None = None

    def write(self, data: Any) -> int:
        while self.error is None:
            try:
                written: int | None = super().write(data)
            except OSError as error:
                self.error = error
                break
            if written is not None:
                return written
            select.select([], [self], [])  # whoever shares it has made it non-blocking
        return len(data)


def restart_in_utf8() -> None:
    """Start again if the locale spells the names of files otherwise than snapshots and plans do."""
    if sys.getfilesystemencoding() != "utf-8":
        options = ["-X", "utf8", "-X", f"{_OUTPUT_ENCODING}={sys.stdout.encoding if sys.stdout else 'utf-8'}"]
        os.execv(sys.executable, [sys.executable, *options, *sys.orig_argv[1:]])


def prepare() -> None:
    """Fix what would otherwise fail far from its cause."""
    # Or the next file to be opened would become a standard stream.
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)
    if sys.stdin is None:
        sys.stdin = io.TextIOWrapper(io.BufferedReader(io.FileIO(0, closefd=False)))
    if sys.stdout is sys.__stdout__:
        sys.stdout = _reopened(1, sys.stdout)
    if sys.stderr is sys.__stderr__:
        sys.stderr = _reopened(2, sys.stderr)
    # While it is ignored, every program that stackfix starts seems to succeed.
    if signal.getsignal(signal.SIGCHLD) == signal.SIG_IGN:
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    choose_tmpdir()
    path = os.environ.get("PATH", "").split(os.pathsep)
    if "/usr/bin" not in path:  # where apt, dnf, sudo and ssh are
        os.environ["PATH"] = os.pathsep.join(filter(None, [*path, os.defpath]))


class Interruption:
    """Within this block SIGTERM and SIGHUP end the work as Ctrl-C does, so that it cleans up after itself."""

    def __init__(self) -> None:
        self.signal = int(signal.SIGINT)
        self._quiet_until = 0.0
        # One that is ignored, as under nohup, stays so.
        self._caught = [one for one in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(one) == signal.SIG_DFL]

    def __enter__(self) -> None:
        for number in self._caught:
            signal.signal(number, self._interrupt)

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        for number in self._caught:
            signal.signal(number, signal.SIG_DFL)
        if error and isinstance(error.__cause__, KeyboardInterrupt):  # before 3.12, while a class is being made
            raise error.__cause__

    def _interrupt(self, number: int, frame: object) -> None:
        # `timeout` and a closing terminal each send two, and the second would break off the cleaning.
        if time.monotonic() > self._quiet_until:
            self.signal, self._quiet_until = number, time.monotonic() + _CLEANING_SECONDS
            raise KeyboardInterrupt


def output_error() -> OSError | None:
    """Flush standard output, and return what kept any of it from being written."""
    sys.stdout.flush()
    raw = getattr(getattr(sys.stdout, "buffer", None), "raw", None)
    return raw.error if isinstance(raw, _Output) else None


def leave_lost_directory(args: argparse.Namespace) -> None:
    """Move to / from a working directory that is deleted or closed to this user, unless a path depends on it."""
    try:
        os.stat(os.path.join(os.getcwd(), "."))
        return
    except OSError as error:
        cause = error.strerror
    relative = _relative_paths(args)
    if not relative:
        os.chdir("/")
    elif not os.access(".", os.X_OK) or not _has_name():
        message = f"Cannot use the working directory, where {relative[0]} would be: {cause}. Change to another."
        raise StackfixError("bad-input", message)


def _has_name() -> bool:
    try:
        return bool(os.getcwd())
    except OSError:
        return False


def _relative_paths(args: argparse.Namespace) -> list[str]:
    paths = []
    for name in _PATH_ARGUMENTS:
        given = getattr(args, name, None) or []
        for path in map(str, given if isinstance(given, list) else [given]):
            is_host_list = name == "inventory" and "," in path
            if not (os.path.isabs(path) or is_host_list or path == "-"):
                paths.append(path)
    return paths


def _reopened(descriptor: int, stream: TextIO | None) -> TextIO:
    raw = _Output(descriptor, "w", closefd=False)
    encoding = sys._xoptions.get(_OUTPUT_ENCODING, stream.encoding if stream else "utf-8")
    at_once = descriptor == 2 or raw.isatty()
    return io.TextIOWrapper(io.BufferedWriter(raw), encoding, "backslashreplace", line_buffering=at_once)


def with_sudo(*argv: str) -> HostCommand:
    """Return a stackfix command for sudo, whose own PATH has neither pipx's directory nor a virtual environment."""
    from repair.model.remedy import HostCommand

    path = program.bundle() or os.path.abspath(sys.argv[0])
    if path == "/usr/bin/stackfix":
        words = ["stackfix"]
    elif program.bundle():
        is_found_on_path = not any("/" in word for word in program.words())
        words = [path] if is_found_on_path else list(program.words())
    elif os.path.basename(path) == "stackfix":
        words = [path]
    else:
        words = [sys.executable, "-m", "repair"]
    return HostCommand(shlex.join(["sudo", *words, *argv]))
