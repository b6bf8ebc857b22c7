"""Puts one question to many hosts through Ansible. repair/host/ask.py answers it."""

from __future__ import annotations

import base64
import ctypes
import fcntl
import hashlib
import json
import sys
import threading
import zlib
from collections.abc import Callable, Collection, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

from repair.deploy import settings
from repair.deploy.ansible import HOST_NAME, Connection, Event, run_playbook, work_directory
from repair.deploy.bundle import asking_program, asking_sources, fixed_play, sudo_plugin
from repair.deploy.causes import cause_of
from repair.facts.host_facts import bad_answer
from repair.host.text import redact
from repair.machine.snapshot import MAX_BYTES
from repair.model.errors import StackfixError

READ_TIMEOUT = 600
# By default sshd drops connections while more than ten are logging in, as all of them may be at a jump host.
FORKS = 10
Answer = dict[str, Any]
_PR_SET_TIMERSLACK, _SLACK_NANOSECONDS = 29, 5_000_000
_PLAY = "ask.yml"


@dataclass(frozen=True)
class RemoteQuery:
    connection: Connection
    timeout: int = READ_TIMEOUT
    on_output: Callable[[str], None] = lambda text: None

    def as_root(self) -> RemoteQuery:
        return replace(self, connection=replace(self.connection, arguments=(*self.connection.arguments, "--become")))

    def query(
        self,
        hosts: Collection[str],
        question: Mapping[str, Any],
        on_event: Callable[[Event], None] = lambda event: None,
    ) -> Iterator[tuple[str, Answer | StackfixError]]:
        """Yield each host's answer or error, in order. The answers wait on disk, and are unpacked one at a time.

        Ansible goes on with the later hosts while the caller works on the first. It starts up while `hosts`
        may still be unknown, and contacts none until all are.
        """
        last: dict[str, Event] = {}
        ended: set[str] = set()
        news = threading.Condition()
        abandoned = threading.Event()

        def record(event: Event) -> None:
            last[event.host] = event
            on_event(event)
            if event.status != "started":
                with news:
                    ended.add(event.host)
                    news.notify()

        def notify(_: object) -> None:
            with news:
                news.notify()

        def run(work: Path) -> str:
            _slow_polling_down()
            return run_playbook(
                work,
                _PLAY,
                self._with_settings(),
                record,
                cancelled=abandoned.is_set,
                on_output=self.on_output,
            )

        with (
            work_directory({**_files(), "question.py": asking_program(question)}) as work,
            ThreadPoolExecutor(1) as pool,
        ):
            try:
                with (work / "project" / "hosts").open("x", encoding="utf-8") as listing:
                    fcntl.flock(listing, fcntl.LOCK_EX)
                    playbook = pool.submit(run, work)
                    playbook.add_done_callback(notify)
                    print(*filter(HOST_NAME.fullmatch, hosts), file=listing, flush=True)
                    fcntl.flock(listing, fcntl.LOCK_UN)  # closing would not do while a forked child has the file open
                for number, host in enumerate(hosts, 1):
                    if not HOST_NAME.fullmatch(host):
                        yield host, _bad_name()
                        continue
                    with news:
                        while host not in ended and not playbook.done():
                            news.wait()
                    file = work / "project" / f"answer-{hashlib.sha256(host.encode()).hexdigest()}"
                    output = playbook.result() if host not in ended or number == len(hosts) else ""
                    yield host, _answer_in(file) if file.exists() else _error_of(last.get(host), output)
            finally:
                abandoned.set()

    def _with_settings(self) -> Connection:
        """Return the connection with its time limit, and more forks than Ansible's five unless the user set them."""
        environment = {"ANSIBLE_TASK_TIMEOUT": str(self.timeout)}
        if settings.of_user("ANSIBLE_FORKS", "defaults", "forks") is None:
            environment["ANSIBLE_FORKS"] = str(FORKS)
        return replace(self.connection, environment={**environment, **self.connection.environment})

    def query_one(self, host: str, question: Mapping[str, Any]) -> Answer:
        ((_, answer),) = self.query([host], question)
        if isinstance(answer, StackfixError):
            raise answer
        return answer

    def run_programs(self, host: str, question: Mapping[str, Any], count: int) -> list[tuple[int | None, str, str]]:
        """Have one host run the question's `count` programs. Return the status, output and errors of each."""
        answer = self.query_one(host, question)
        results = []
        try:
            for status, output, errors in answer["results"]:
                results.append((None if status is None else int(status), str(output), str(errors)))
        except (KeyError, TypeError, ValueError, OverflowError):
            raise bad_answer() from None
        if len(results) != count:
            raise bad_answer()
        return results


def _slow_polling_down() -> None:
    """Let the timers of this thread, and of the programs that it starts, run a few milliseconds late.

    Ansible looks for a free worker ten thousand times a second, which takes processor time from the workers.
    """
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_TIMERSLACK, *map(ctypes.c_ulong, (_SLACK_NANOSECONDS, 0, 0, 0)))


def prepare_queries() -> None:
    """Do now what the first query would have to: gather the sources, and import ansible-runner."""
    asking_sources()
    import_module("ansible_runner")


@cache
def _files() -> dict[str, str]:
    return {
        **fixed_play(_PLAY),
        **sudo_plugin(),
        "lookup_plugins/stackfix_hosts.py": Path(__file__).with_name("hosts_plugin.py").read_text(encoding="utf-8"),
        "action_plugins/stackfix_ask.py": Path(__file__).with_name("ask_plugin.py").read_text(encoding="utf-8"),
    }


def _bad_name() -> StackfixError:
    return StackfixError("bad-host", "Ansible could take this name for a pattern. Rename the host.")


def _answer_in(file: Path) -> Answer | StackfixError:
    with file.open("rb") as opened:
        return unpack(opened.read(MAX_BYTES))


def unpack(packed: bytes | str) -> Answer | StackfixError:
    """Return the answer that a host has packed, or the error for one that is damaged."""
    try:
        answer = json.loads(zlib.decompressobj().decompress(base64.b64decode(packed), MAX_BYTES))
    except (ValueError, TypeError, RecursionError, zlib.error):
        return bad_answer()
    is_answer = isinstance(answer, dict) and isinstance(answer.get("boot"), str)
    return answer if is_answer else bad_answer()


def _error_of(event: Event | None, output: str) -> StackfixError:
    """Say why a host left no answer, from its last event."""
    if event is None or event.status == "started":
        return StackfixError("ansible-failed", f"Ansible ended early: {' '.join(redact(output).split())[-400:]}")
    if event.status == "ok":
        return bad_answer()
    if "timedout" in event.result:
        return StackfixError("unreachable", "It gave no answer in time. Look at the host, or raise --timeout.")
    cause = cause_of(event)
    return StackfixError(cause.code, cause.message)
