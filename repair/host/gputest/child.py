"""Runs steps in a forked process, and survives whatever they do."""

import faulthandler
import fcntl
import gc
import json
import os
import resource
import select
import signal
import time

from ..text import decode

MYPY = False
if MYPY:
    from collections.abc import Callable, Sequence
    from typing import Any

    Step = tuple[str, Callable[[dict[str, Any]], None]]

_OUTPUT_KEPT = 4000
_GRACE = 2.0
_REPORTS = 3
_MOST_FILES = 1 << 16


class TestResult(Exception):
    """Ends a step that did not pass."""

    name = ""


class Skipped(TestResult):
    name = "skipped"


class Failed(TestResult):
    name = "failed"


class Wrong(TestResult):
    name = "wrong"


class Notes(dict):  # type: ignore[type-arg]  # Python 3.4 cannot subscript dict
    """What a step knows so far. Each entry reaches the parent at once, so that it outlives a crash."""

    def __setitem__(self, key: str, value: "Any") -> None:
        with open(_REPORTS, "w", closefd=False) as pipe:
            pipe.write(json.dumps([key, value]) + "\n")


def run_in_child(steps: "Sequence[Step]", timeout: float) -> "list[dict[str, Any]]":
    """Run the steps in a child, and return a result for each that began.

    The first that goes wrong is the last, and so is a skipped first step.
    """
    reports, reports_end = os.pipe()
    output, output_end = os.pipe()
    try:
        pid = os.fork()
    except OSError as error:
        for pipe in (reports, reports_end, output, output_end):
            os.close(pipe)
        return [{"step": steps[0][0], "outcome": Skipped.name, "detail": "no process can be started: " + str(error)}]
    if pid == 0:
        try:
            _isolate(reports_end, output_end)
            _work(steps, timeout)
        finally:
            os._exit(0)
    os.close(reports_end)
    os.close(output_end)
    try:
        sent, printed, in_time = _listen(reports, output, timeout)
    except BaseException:
        _reap(pid, 0)
        raise
    finally:
        os.close(reports)
        os.close(output)
    ending = _reap(pid, _GRACE if in_time else 0)

    results = [{"step": steps[0][0]}]
    for line in sent.split(b"\n")[:-1]:
        key, value = json.loads(decode(line))
        if key == "step" and "outcome" in results[-1]:
            results.append({})
        results[-1][key] = value
    last = results[-1]
    if "outcome" not in last:
        if in_time:
            last.update(outcome="crashed", detail=ending)
        else:
            last.update(outcome="hung", detail="no answer in {:g} s".format(timeout))
    if printed.strip() and last["outcome"] != "passed":
        last["output"] = decode(printed).strip()
    return results


def _isolate(reports: int, output: int) -> None:
    """Close all of the parent's pipes and locks: a child that is stuck in the driver cannot be killed."""
    faulthandler.disable()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    gc.disable()  # or a forgotten file object would close a descriptor that CUDA has since been given
    # Where the parent's standard streams are closed, the pipes have their numbers.
    reports, output = [fcntl.fcntl(pipe, fcntl.F_DUPFD, _REPORTS + 1) for pipe in (reports, output)]
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(output, 1)
    os.dup2(output, 2)
    os.dup2(reports, _REPORTS, inheritable=False)
    os.closerange(_REPORTS + 1, _MOST_FILES)
    # A cached kernel would hide a broken JIT compiler.
    os.environ["CUDA_CACHE_DISABLE"] = "1"


def _work(steps: "Sequence[Step]", timeout: float) -> None:
    """Run the steps in the child, and report each outcome."""
    notes = Notes()
    for number, (name, step) in enumerate(steps):
        signal.setitimer(signal.ITIMER_REAL, timeout + 2 * _GRACE)  # in case the parent is gone
        notes["step"] = name
        try:
            step(notes)
        except TestResult as outcome:
            notes["detail"] = str(outcome)
            notes["outcome"] = outcome.name
            if number == 0 or not isinstance(outcome, Skipped):
                return
        except Exception as error:
            notes["detail"] = "the test itself failed with {!r}".format(error)
            notes["outcome"] = Skipped.name
            return
        else:
            notes["outcome"] = "passed"


def _listen(reports: int, output: int, timeout: float) -> "tuple[bytes, bytes, bool]":
    """Return what the child reported, the end of what it printed, and whether it finished in time."""
    sent, printed = b"", b""
    poll = select.poll()
    for pipe in (output, reports):
        poll.register(pipe, select.POLLIN)
    deadline = time.monotonic() + timeout
    while time.monotonic() < deadline:
        ready = dict(poll.poll(max(0, deadline - time.monotonic()) * 1000))
        if output in ready:
            chunk = os.read(output, 1 << 16)
            printed = (printed + chunk)[-_OUTPUT_KEPT:]
            if not chunk:
                poll.unregister(output)
        if reports in ready:
            chunk = os.read(reports, 1 << 16)
            if not chunk:
                return sent, printed, True
            sent += chunk
            if b'["step", ' in chunk:
                deadline = time.monotonic() + timeout
    return sent, printed, False


def _reap(pid: int, patience: float) -> str:
    """Return how the child ended. Kill it after `patience` seconds, and give up if even that does not end it."""
    for wait in (patience, _GRACE):
        deadline = time.monotonic() + wait
        while time.monotonic() < deadline:
            try:
                ended, status = os.waitpid(pid, os.WNOHANG)
            except ChildProcessError:  # whoever started this process had SIGCHLD ignored
                return "it ended without a word"
            if ended:
                return _describe(status)
            time.sleep(0.001)
        os.kill(pid, signal.SIGKILL)
    return "it cannot be killed"


def _describe(status: int) -> str:
    if not os.WIFSIGNALED(status):
        return "exit status {}".format(os.WEXITSTATUS(status))
    number = os.WTERMSIG(status)
    for name in ("SIGSEGV", "SIGABRT", "SIGBUS", "SIGILL", "SIGFPE", "SIGKILL", "SIGTERM"):
        if getattr(signal, name) == number:
            return name
    return "signal {}".format(number)
