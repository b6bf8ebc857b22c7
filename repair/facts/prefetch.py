"""Runs a part of the probe in a child process, while this one imports the code that will judge it."""

from __future__ import annotations

import gc
import marshal
import os
import threading
from collections.abc import Callable
from contextlib import suppress

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_NICENESS = 5  # a third of the usual share


def prefetch(work: Callable[[], Any], gives_way: bool = False) -> Callable[[], Any]:
    """Start `work`, which must be safe to do twice and return plain data. Return a function that waits for its result.

    Where the child cannot start or fails, the work is done here instead, so that any error is raised here.
    With `gives_way` the child lets longer work go first, where there are too few cores for all.
    """
    if threading.active_count() > 1:  # another thread may hold a lock that the child would wait on for ever
        return work
    read_end, write_end = os.pipe()
    try:
        child = os.fork()
    except OSError:
        os.close(read_end)
        os.close(write_end)
        return work
    if not child:
        try:
            gc.disable()  # it would touch, and so copy, the memory that the two processes share
            if gives_way:
                os.nice(_NICENESS)
            os.close(read_end)
            with open(write_end, "wb") as pipe:
                pipe.write(marshal.dumps(work()))
        finally:
            os._exit(0)
    os.close(write_end)

    def result() -> Any:
        with open(read_end, "rb") as pipe:
            data = pipe.read()
        with suppress(ChildProcessError):  # where SIGCHLD is ignored
            os.waitpid(child, 0)
        try:
            return marshal.loads(data)
        except (EOFError, ValueError):
            return work()

    return result
