"""Gathers the facts of a lab's hosts through Ansible."""

from __future__ import annotations

import errno
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from repair.backends import simulator
from repair.deploy.ansible import Event
from repair.facts.host_facts import HostError, HostFacts, bad_answer
from repair.lab.remote_query import Answer, RemoteQuery
from repair.machine.snapshot import Snapshot
from repair.model.errors import StackfixError

if TYPE_CHECKING:
    from repair.lab.inventory import InventoryHost

_CONTROLLER_ERRORS = ("no-space", "no-ansible")


@dataclass(frozen=True)
class Lab:
    """The chosen hosts of an inventory, and the connection to them."""

    hosts: Mapping[str, InventoryHost]
    remote: RemoteQuery

    def as_root(self) -> Lab:
        return replace(self, remote=self.remote.as_root())

    def read(
        self,
        names: Sequence[str] | None = None,
        on_event: Callable[[Event], None] = lambda event: None,
        *,
        snapshot: bool = True,
        gpu_test: bool = False,
        gpu_health: bool = False,
        journal: bool = False,
    ) -> Iterator[HostFacts | HostError]:
        """Yield the facts of each host, in order. One at a time, so that hundreds need no more memory than one."""
        if names is not None and not names:
            return
        question = {
            "snapshot": snapshot,
            "gpu_test": gpu_test,
            "gpu_health": gpu_health or gpu_test,
            "journal": journal,
        }
        for name, answer in self.remote.query(self.hosts if names is None else names, question, on_event):
            try:
                facts: HostFacts | HostError = self._facts_from(name, answer, snapshot)
            except StackfixError as error:
                if error.code in _CONTROLLER_ERRORS:
                    raise
                facts = HostError(name, error)
            yield facts

    def _facts_from(self, name: str, answer: Answer | StackfixError, with_snapshot: bool) -> HostFacts:
        if isinstance(answer, StackfixError):
            raise answer
        journal = answer.get("journal", {})
        if not isinstance(journal, dict) or not all(isinstance(text, str) for text in journal.values()):
            raise bad_answer()
        snapshot = Snapshot.from_json(answer.get("snapshot"), "Its answer") if with_snapshot else Snapshot(name)
        ran_gpu_test = answer.get("gpu_test") is not None
        read_gpu_health = answer.get("gpu_health") is not None
        return HostFacts(
            replace(snapshot, name=name),  # the inventory's name, so that a host cannot pass for another
            desired=self.hosts[name].desired,
            boot=answer["boot"],
            journal=journal,
            gpu_test=(lambda: answer["gpu_test"]) if ran_gpu_test else None,
            gpu_health=(lambda: answer["gpu_health"]) if read_gpu_health else None,
            simulate=partial(self._simulate, name),
            refresh=partial(self._refresh, name),
        )

    def _refresh(self, host: str, request: dict[str, Any]) -> dict[str, Any]:
        refreshed = self.remote.query_one(host, {"refresh": request}).get("refreshed")
        if not isinstance(refreshed, dict):
            raise bad_answer()
        return refreshed

    def _simulate(
        self, host: str, directory: Path, argv: Sequence[str], environment: Mapping[str, str], seconds: float
    ) -> simulator.Result:
        files = []
        for name, content in simulator.inputs(directory):
            text = None if content is None else content.decode("utf-8", "surrogateescape")
            files.append((name, text))
        job = {"folder": str(directory), "files": files, "argv": argv, "environment": environment, "seconds": seconds}
        ((status, output, errors),) = self.remote.run_programs(host, {"simulate": job}, 1)
        if status is None:
            raise OSError(errno.EIO, f"on {host}, {errors}")
        return simulator.Result(argv, status, output, errors)
