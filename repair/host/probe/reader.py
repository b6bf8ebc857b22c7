"""Collects files, paths and the output of commands, and remembers what could not be read."""

import errno
import functools
import glob
import os
import re
import shutil
import subprocess

from ..text import UNDECODED, decode, excerpt, redact

MYPY = False
if MYPY:
    from typing import Any, Callable, Iterator, Union

    # A function of the whole text, or a pattern: then of each line only the part that matches is kept.
    Keep = Union[str, Callable[[str], str]]

# A user's PATH often lacks the sbin directories, and must not decide which tools a probe run as root starts.
SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
MAX_FILE_BYTES = 32 * 1024 * 1024
COMMAND_SECONDS = 60
_MAPPINGS = ("files", "paths", "commands", "environment", "unreadable")


def execute(argv: "list[str]", seconds: int = COMMAND_SECONDS) -> "tuple[int, bytes, bytes]":
    """Run a program, and return its status, output and errors. Raises OSError if it is missing or does not finish."""
    return start(argv, seconds)()


def start(argv: "list[str]", seconds: int = COMMAND_SECONDS) -> "Callable[[], tuple[int, bytes, bytes]]":
    """Start a program, and return a function that waits for it and then does as `execute` does."""
    program = shutil.which(argv[0], path=SYSTEM_PATH)
    if program is None:
        raise OSError(errno.ENOENT, "{} is not installed".format(argv[0]))
    process = subprocess.Popen(
        [program] + argv[1:],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env={"PATH": SYSTEM_PATH, "LC_ALL": "C"},
    )

    def wait() -> "tuple[int, bytes, bytes]":
        try:
            output, errors = process.communicate(timeout=seconds)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
            raise OSError(errno.ETIMEDOUT, "{} gave no answer in {} s".format(argv[0], seconds)) from None
        except KeyboardInterrupt:
            process.kill()
            raise
        return process.returncode, output, errors

    return wait


def kept_of(text: str, keep: "Keep") -> str:
    """Return what `keep` leaves of the text."""
    if not isinstance(keep, str):
        return keep(text)
    found = map(re.compile(keep).search, text.splitlines())
    return "\n".join(match.group() for match in found if match)


class Reader:
    def __init__(self) -> None:
        self.files = {}  # type: dict[str, str]
        self.paths = {}  # type: dict[str, dict[str, Any]]
        self.commands = {}  # type: dict[str, dict[str, Any]]
        self.environment = {}  # type: dict[str, str]
        self.unreadable = {}  # type: dict[str, str]
        self.indexes = []  # type: list[dict[str, Any]]
        self.may_be_kept = True

    def recorded(self) -> "dict[str, Any]":
        """Return all that has been recorded, under a snapshot's keys."""
        return {section: getattr(self, section) for section in _MAPPINGS + ("indexes",)}

    def add(self, recorded: "dict[str, Any]") -> None:
        """Take over what another reader has recorded."""
        for section in _MAPPINGS:
            getattr(self, section).update(recorded[section])
        self.indexes += recorded["indexes"]

    def raw(self, path: str) -> "bytes | None":
        """Return a file's bytes without recording them; None if it is missing or unreadable."""
        try:
            if not os.path.isfile(path):  # opening a pipe would hang
                os.stat(path)
                return None
            with open(path, "rb") as file:
                has_size = os.fstat(file.fileno()).st_size > 0
                # /proc/sys refuses a large buffer, and gives its files no size.
                return file.read(MAX_FILE_BYTES) if has_size else file.read()
        except OSError as error:
            if error.errno not in (errno.ENOENT, errno.ENOTDIR):
                self.unreadable[path] = error.strerror or str(error)
            return None

    def read(self, *patterns: str, keep: "Keep") -> "list[str]":
        """Record what `keep` leaves of each file, if it leaves anything. Return the paths recorded."""
        found = []
        for path, text in self.texts(*patterns):
            kept = kept_of(text, keep)
            if kept:
                self.files[path] = kept
                found.append(path)
        return found

    def read_editable(self, *patterns: str, keep: "Keep") -> "list[str]":
        """Record an excerpt of each file that a plan may change, even an empty one. Return their paths."""
        found = []
        for path, text in self.texts(*patterns):
            self.files[path] = excerpt(kept_of(text, keep), text)
            found.append(path)
        return found

    def read_whole(self, *patterns: str) -> None:
        """Record files that only the kernel or stackfix writes, or that a plan has to write back whole."""
        for path, text in self.texts(*patterns):
            self.files[path] = redact(text)

    def texts(self, *patterns: str) -> "Iterator[tuple[str, str]]":
        """Yield each file's path and text, without recording them."""
        for pattern in patterns:
            for path in sorted(glob.glob(pattern)) if glob.has_magic(pattern) else [pattern]:
                raw = self.raw(path)
                if raw is not None:
                    yield path, decode(raw)

    def note(self, *patterns: str) -> "list[str]":
        """Record that the paths exist, and where they lead. Return them."""
        found = []
        for pattern in patterns:
            found += sorted(glob.glob(pattern.replace(UNDECODED, "*")))  # a path out of a decoded text
        for path in found:
            info = {}  # type: dict[str, Any]
            try:
                if os.path.islink(path):
                    info["link"] = os.readlink(path)
                info["changed"] = int(os.stat(path).st_ctime)
                info["real"] = os.path.realpath(path)
            except OSError:
                pass  # a dangling link has no real path
            self.paths[path] = info
        return found

    def note_with_target(self, *patterns: str) -> None:
        """Note the paths, and the files that they are links to."""
        for path in self.note(*patterns):
            self.note(glob.escape(self.paths[path].get("real", "")))

    def run(self, key: str, argv: "list[str]", keep: "Keep") -> str:
        """Record a command's status, and what `keep` leaves of its output. Return the whole output if it succeeded."""
        return self.begin(key, argv, keep)()

    def begin(self, key: str, argv: "list[str]", keep: "Keep") -> "Callable[[], str]":
        """Start a command, and return a function that waits for it and then does as `run` does."""

        def give_up(error: OSError) -> str:
            self.unreadable[key] = error.strerror or str(error)
            return ""

        try:
            wait = start(argv)
        except OSError as error:
            return functools.partial(give_up, error)

        def record() -> str:
            try:
                status, output, errors = wait()
            except OSError as error:
                return give_up(error)
            text = decode(errors + output if status else output)
            self.commands[key] = {"status": status, "output": kept_of(text, keep)}
            return "" if status else text

        return record
