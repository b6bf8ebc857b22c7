"""Runs a part of the probe in a child process, while this one imports the code that will judge it."""

from __future__ import annotations

import atexit
import gc
import marshal
import os
import signal
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn

_NICENESS = 10  # a tenth of the usual share
_PROCESSES = 4  # the probe's three parts, and their parent
_INTERRUPTS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_working: set[int] = set()
_ending: list[int] = []


def prefetch(work: Callable[[], Any], gives_way: bool = False) -> Callable[[], Any]:
    """Start `work`, which must be safe to do twice and return plain data. Return a function that waits for its result.

    Where the child cannot start or fails, the work is done here instead, so that any error is raised here.
    With `gives_way` the child lets longer work go first, where there are too few cores for all.
    """
    if threading.active_count() > 1:  # another thread may hold a lock that the child would wait on for ever
        return work
    read_end, write_end = os.pipe()
    # An interrupt that met the child too early would make it unwind its parent's stack.
    blocked_before = signal.pthread_sigmask(signal.SIG_BLOCK, _INTERRUPTS)
    try:
        child = os.fork()
        if not child:
            _serve(work, gives_way, read_end, write_end, blocked_before)
        _working.add(child)
    except OSError:
        os.close(read_end)
        return work
    finally:
        os.close(write_end)
        signal.pthread_sigmask(signal.SIG_SETMASK, blocked_before)

    def result() -> Any:
        with open(read_end, "rb") as pipe:
            data = pipe.read()
        _working.discard(child)
        _ending.append(child)
        try:
            return marshal.loads(data)
        except (EOFError, ValueError):
            return work()

    return result


def _serve(work: Callable[[], Any], gives_way: bool, read_end: int, write_end: int, blocked: Iterable[int]) -> NoReturn:
    try:
        gc.disable()  # it would touch, and so copy, the memory that the two processes share
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
        if gives_way and _competes_only_with_its_siblings():
            os.nice(_NICENESS)
        os.close(read_end)
        # A child that is stuck in the driver cannot be ended, and must not keep the caller's pipe open.
        nowhere = os.open(os.devnull, os.O_RDWR)
        for stream in (0, 1, 2):
            os.dup2(nowhere, stream)
        with open(write_end, "wb") as pipe:
            pipe.write(marshal.dumps(work()))
    finally:
        os._exit(0)


@atexit.register
def _abandon() -> None:
    """End the children whose result is no longer wanted. They are not reaped, so their ids are still theirs."""
    for child in _working:
        with suppress(ProcessLookupError):
            os.kill(child, signal.SIGTERM)


def reap() -> None:
    """Wait for the end of the children that have answered. The kernel takes a while to free their memory."""
    while _ending:
        with suppress(ChildProcessError):  # where SIGCHLD is ignored
            os.waitpid(_ending.pop(), 0)


def are_cores_short() -> bool:
    return (os.cpu_count() or 1) < _PROCESSES


def _competes_only_with_its_siblings() -> bool:
    """Say whether cores are short, and otherwise idle. Beside busy jobs, a child that gave way could time out."""
    return are_cores_short() and os.getloadavg()[0] < (os.cpu_count() or 1)
