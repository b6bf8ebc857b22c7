"""A change on this machine: sudo may want a password, and a reboot ends this process too."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from repair.deploy.ansible import LOCALHOST, Connection, Event
from repair.deploy.execution import RunResult, execute
from repair.deploy.playbook import PHASES
from repair.deploy.rebooting import start_reboot
from repair.facts.host_facts import HostError, HostFacts
from repair.lab.rollout import RolloutHost
from repair.model.plan import Plan
from repair.workflows import verdict
from repair.workflows.sources import LocalSource, Source
from repair.workflows.target import Change, Target

PASSWORD_TRIES = 3  # as sudo gives


class LocalTarget(Target):
    criteria = verdict.ONE_MACHINE
    skips_finished_hosts = False

    def __init__(self, source: Source | None = None) -> None:
        self.source = source or LocalSource()
        self._password: str | None = None

    def execute(self, hosts: Sequence[RolloutHost], change: Change) -> Mapping[str, RunResult]:
        """Run the plan, and run it again with another password while that is all that sudo objects to."""
        (host,) = hosts
        result = self._run_playbook(host.plan, change)
        passwords_tried = 0 if self._password is None else 1
        while passwords_tried < PASSWORD_TRIES and self._lacks_password(result) and not change.is_stopped():
            password = change.frontend.another_sudo_password(was_wrong=result.is_wrong_password)
            if password is None:
                break
            if not password:
                result = RunResult("failed", code="not-root", message="No password was given.")
                break
            self._password = password
            passwords_tried += 1
            result = self._run_playbook(host.plan, change)
        return {host.name: result}

    def reboot(self, hosts: Sequence[RolloutHost], change: Change) -> None:
        """Start the reboot. This process will not see its end, so `verify` finishes the change afterwards."""
        (host,) = hosts
        events = start_reboot(self._connection(change), [LOCALHOST], change.options.ignore_jobs)
        host.end("needs-reboot")
        change.frontend.reboot_answered(events[LOCALHOST])

    def read_again(self, names: Sequence[str], gpu_test: bool) -> Iterator[HostFacts | HostError]:
        return self.source.read(gpu_test=gpu_test)

    def _connection(self, change: Change) -> Connection:
        if self._password is None:
            self._password = change.frontend.sudo_password()
        return Connection(become_password=self._password)

    def _run_playbook(self, plan: Plan, change: Change) -> RunResult:
        connection, frontend = self._connection(change), change.frontend
        options = change.options.for_playbook()

        def on_event(event: Event) -> None:
            frontend.on_event(event)
            is_finished = event.task == PHASES["finish"] and event.status == "ok"
            if is_finished and not options.check:
                self.source.prefetch()  # for the verification, while Ansible winds down

        with frontend.during_playbook(change.stop):
            results = execute([plan], connection, options, on_event, change.stop, frontend.on_output)
        return results[plan.name]

    def _lacks_password(self, result: RunResult) -> bool:
        is_missing = result.code == "password-needed" and self._password is None
        return (is_missing or result.is_wrong_password) and not result.midway
