"""Runs work in a process of its own, so that nothing that it waits for can keep the caller past a time limit.

A process that is stuck in the driver cannot be killed. So the child holds none of the caller's streams, and is never
waited for.
"""

from __future__ import annotations

import os
import signal
import sys
import time
import traceback
from collections.abc import Callable, Iterable
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe, wait
from typing import NoReturn, TypeVar

from repair.model.errors import StackfixError

T = TypeVar("T")
# Seconds that an interrupted child has to delete its temporary files.
GRACE = 1.0
_MOST_FILES = 1 << 16
_RESULT = 3


def within(seconds: float, work: Callable[[], T]) -> T:
    """Return `work()`, which must be picklable. Raise its StackfixError, or `timed-out` after `seconds`.

    What it prints goes to standard error.
    """
    deadline = time.monotonic() + seconds
    results, results_end = Pipe(duplex=False)
    output, output_end = os.pipe()
    sys.stdout.flush()
    # Python drops the exception of a signal that arrives while it runs its own hooks after a fork.
    blocked_before = signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGINT, signal.SIGTERM))
    try:
        child = os.fork()
    except OSError:
        signal.pthread_sigmask(signal.SIG_SETMASK, blocked_before)
        raise
    if not child:
        _serve(work, seconds, results_end.fileno(), output_end, blocked_before)
    results_end.close()
    os.close(output_end)
    try:
        signal.pthread_sigmask(signal.SIG_SETMASK, blocked_before)
        if not _has_answered(results, output, deadline):
            message = f"This machine gave no answer in {seconds:g} s. Look for a hung driver, or raise --timeout."
            raise StackfixError("timed-out", message)
        result: T | StackfixError = results.recv()
    except EOFError:
        raise StackfixError("probe-failed", "The check of this machine ended without a result.") from None
    finally:
        _end(child)
        results.close()
        os.close(output)
    if isinstance(result, StackfixError):
        raise result
    return result


def _serve(work: Callable[[], object], seconds: float, results: int, output: int, blocked: Iterable[int]) -> NoReturn:
    try:
        os.setpgid(0, 0)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
        signal.setitimer(signal.ITIMER_REAL, seconds + 2 * GRACE)  # in case the parent is killed
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(output, 1)
        os.dup2(output, 2)
        os.dup2(results, _RESULT, inheritable=False)
        os.closerange(_RESULT + 1, _MOST_FILES)
        try:
            result = work()
        except StackfixError as error:
            result = error
        Connection(_RESULT).send(result)
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(0)


def _has_answered(results: Connection, output: int, deadline: float) -> bool:
    """Pass on what the child prints until it has answered or ended. Return False at the deadline."""
    awaited: list[Connection | int] = [results, output]
    while time.monotonic() < deadline:
        ready = wait(awaited, deadline - time.monotonic())
        if output in ready:
            printed = os.read(output, 1 << 16)
            sys.stderr.write(printed.decode(errors="replace"))
            if not printed:
                awaited.remove(output)
        elif ready:
            return True
    return False


def _end(child: int) -> None:
    """End the child and all that it started, as far as they can be ended."""
    with suppress(ProcessLookupError):
        os.killpg(child, signal.SIGINT)
    deadline = time.monotonic() + GRACE
    # It is not reaped yet, so that its id cannot pass to another process before the last signal.
    while time.monotonic() < deadline and not os.waitid(os.P_PID, child, os.WEXITED | os.WNOHANG | os.WNOWAIT):
        time.sleep(0.005)
    with suppress(ProcessLookupError):
        os.killpg(child, signal.SIGKILL)
    os.waitpid(child, os.WNOHANG)
