"""Where a package manager's simulation runs: here, or on the managed host when this machine lacks the program.

A simulation reads only its own directory, so hosts whose directories are the same share one run.
"""

from __future__ import annotations

import hashlib
import shutil
import subprocess
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

Result = subprocess.CompletedProcess[str]
Runner = Callable[[Path, Sequence[str], Mapping[str, str], float], Result]
Memory = dict[str, tuple[int, str, str]]

REMEMBERED = 500
_SCRATCH = "cache"
_DIRECTORY = "\0directory\0"
_shared: ContextVar[tuple[Memory | None, Runner | None]] = ContextVar("simulation", default=(None, None))


@contextmanager
def shared(memory: Memory, on_host: Runner | None) -> Iterator[None]:
    """Within this block, remember results in `memory`, and run a program that is missing here with `on_host`."""
    token = _shared.set((memory, on_host))
    try:
        yield
    finally:
        _shared.reset(token)


def can_run(program: str) -> bool:
    return bool(shutil.which(program) or _shared.get()[1])


class Run:
    """One simulation. On this machine it starts at once, so its directory must stay as it is until it has ended.

    Both the start and `result` raise OSError, and `result` raises subprocess.TimeoutExpired.
    """

    def __init__(self, directory: Path, arguments: Sequence[str], environment: Mapping[str, str]) -> None:
        self.arguments = arguments
        self._directory, self._environment = directory, environment
        memory, self._on_host = _shared.get()
        self._memory = {} if memory is None else memory
        self._key = "" if memory is None else self._digest()
        self._recalled = self._memory.get(self._key)
        self._process: subprocess.Popen[str] | None = None
        runs_here = not self._on_host or shutil.which(arguments[0])
        if runs_here and not self._recalled:
            self._process = subprocess.Popen(
                arguments,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                text=True,
                errors="replace",
            )

    def result(self, seconds: float) -> Result:
        """Wait for it. Any later call gives the same result, whatever has become of the directory."""
        place = str(self._directory)
        if self._recalled:
            status, output, errors = self._recalled
            return Result(self.arguments, status, output.replace(_DIRECTORY, place), errors.replace(_DIRECTORY, place))
        result = self._wait(seconds)
        if len(self._memory) >= REMEMBERED:
            del self._memory[next(iter(self._memory))]
        output, errors = (text.replace(place, _DIRECTORY) for text in (result.stdout, result.stderr))
        self._recalled = self._memory[self._key] = result.returncode, output, errors
        return result

    def stop(self) -> None:
        """End it, if it is still running."""
        if self._process:
            with self._process:
                self._process.kill()

    def _wait(self, seconds: float) -> Result:
        if self._process is None:
            assert self._on_host
            return self._on_host(self._directory, self.arguments, self._environment, seconds)
        try:
            output, errors = self._process.communicate(timeout=seconds)
        finally:
            self.stop()
        return Result(self.arguments, self._process.returncode, output, errors)

    def _digest(self) -> str:
        place = str(self._directory)
        digest = hashlib.sha256(repr((self.arguments, self._environment)).replace(place, _DIRECTORY).encode())
        for name, content in inputs(self._directory):
            digest.update(name.encode() + hashlib.sha256((content or b"").replace(place.encode(), b"\0")).digest())
        return digest.hexdigest()


def inputs(directory: Path) -> Iterator[tuple[str, bytes | None]]:
    """Yield what the simulation reads, parents first. A directory has no content."""
    for path in sorted(directory.rglob("*")):
        name = path.relative_to(directory).as_posix()
        if not name.startswith(f"{_SCRATCH}/"):
            yield name, None if path.is_dir() else path.read_bytes()
