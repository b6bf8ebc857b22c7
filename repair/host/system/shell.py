"""Running programs: never through a shell, never able to prompt, and with no credentials in the log."""

import contextlib
import os
import re
import select
import shutil
import subprocess
import tempfile

from ..scratch import choose_tmpdir
from ..text import decode, without_url_paths
from .failure import Failure, from_output

MYPY = False
if MYPY:
    from typing import Callable, Iterator, Sequence

    Decode = Callable[[bytes], str]

PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
POLL = 0.2
_INHERITED = ("SUDO_USER", "SUDO_UID")
_UNATTENDED = {
    "DEBIAN_FRONTEND": "noninteractive",
    "APT_LISTCHANGES_FRONTEND": "none",
    "APT_LISTBUGS_FRONTEND": "none",
    "UCF_FORCE_CONFFOLD": "1",
    # Or needrestart would restart services, and with them their jobs.
    "NEEDRESTART_SUSPEND": "1",
    "NEEDRESTART_MODE": "l",
    # The kernel guard then leaves the building to stackfix, and trusts no build that is still to come.
    "STACKFIX_AT_WORK": "1",
}


def reset_environment(proxies: "dict[str, str] | None" = None) -> None:
    """Replace the environment, so that nothing of the user's, such as a conda gcc on PATH, reaches a module build."""
    inherited = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    os.environ.clear()
    os.environ.update(proxies or {})
    os.environ.update(inherited, PATH=PATH, HOME="/root", LC_ALL="C", **_UNATTENDED)
    choose_tmpdir()
    os.umask(0o022)
    os.chdir("/")


@contextlib.contextmanager
def using_compiler(compiler: str) -> "Iterator[None]":
    """Make `compiler` the gcc of the programs run inside. Some DKMS versions unset CC, hence the links on PATH."""
    if not compiler:
        yield
        return
    with tempfile.TemporaryDirectory(prefix="stackfix-") as folder:
        for name in ("gcc", "cc"):
            os.symlink("/usr/bin/" + compiler, os.path.join(folder, name))
        os.environ.update(PATH=folder + ":" + PATH, CC="/usr/bin/" + compiler)
        try:
            yield
        finally:
            os.environ["PATH"] = PATH
            del os.environ["CC"]


def _lines_until_exit(process: "subprocess.Popen[bytes]", output: int) -> "Iterator[bytes]":
    """Yield output until the process exits. A daemon that a package script starts may keep the pipe open for ever."""
    unfinished = b""
    while True:
        ended = process.poll() is not None
        if select.select([output], [], [], 0 if ended else POLL)[0]:
            block = os.read(output, 2**20)
            lines = (unfinished + block).split(b"\n")
            unfinished = lines.pop()
            yield from (line + b"\n" for line in lines)
            ended = ended or not block
        if ended:
            break
    if unfinished:
        yield unfinished


class Shell:
    def __init__(self) -> None:
        self.log_path = ""

    def log(self, text: str) -> None:
        """Append to the log. Ignore write errors, so that a full disk cannot stop a transaction."""
        if self.log_path:
            with contextlib.suppress(OSError), open(self.log_path, "a", encoding="utf-8", errors="replace") as log:
                log.write(without_url_paths(text.rstrip("\r\n")) + "\n")

    def flush_disks(self) -> None:
        """Flush the file systems that packages write to. A plain sync would wait for every network mount."""
        self.attempt(["sync", "--file-system", "/boot", "/etc", "/usr", "/var/cache", "/var/lib"], log=False)

    def has(self, program: str) -> bool:
        return shutil.which(program) is not None

    def attempt(
        self, words: "Sequence[str]", feed: str = "", cwd: str = "/", log: bool = True, decode: "Decode" = decode
    ) -> "tuple[int, str]":
        """Run a program, and return its exit status and output."""
        if log:
            self.log("$ " + re.sub(r" -o \S+", "", " ".join(words)))  # apt's settings would drown the rest
        try:
            process = subprocess.Popen(
                words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, cwd=cwd
            )
        except OSError as error:
            return 127, "cannot run {}: {}".format(words[0], error.strerror)
        assert process.stdin and process.stdout
        with contextlib.suppress(BrokenPipeError), process.stdin:
            process.stdin.write(feed.encode("utf-8"))
        lines = []
        with process.stdout:
            for raw in _lines_until_exit(process, process.stdout.fileno()):
                lines.append(decode(raw))
                if log:
                    self.log(lines[-1])
        return process.wait(), "".join(lines)

    def run(
        self, words: "Sequence[str]", feed: str = "", cwd: str = "/", log: bool = True, decode: "Decode" = decode
    ) -> str:
        status, output = self.attempt(words, feed, cwd, log, decode)
        if status:
            raise self.failure(words, status, output)
        return output

    def failure(self, words: "Sequence[str]", status: int, output: str) -> Failure:
        return from_output(words[0], status, without_url_paths(output))
