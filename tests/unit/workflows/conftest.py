"""A machine whose playbook, reboot and findings are scripted, so that a whole change runs with no Ansible."""

import json
from contextlib import nullcontext
from dataclasses import dataclass, field
from types import SimpleNamespace

import pytest

from repair.cli.main import main
from repair.deploy.ansible import Connection, Event
from repair.deploy.execution import RunResult
from repair.facts.host_facts import HostFacts
from repair.lab.hosts import Lab
from repair.lab.inventory import InventoryHost
from repair.lab.remote_query import RemoteQuery
from repair.machine.snapshot import Snapshot
from repair.model.desired_state import DesiredState
from repair.model.plan import Plan
from repair.model.steps import WriteFile


@dataclass
class Scripted:
    plan: Plan = field(
        default_factory=lambda: Plan(
            "a", "A box", steps=(WriteFile(title="Pin", path="/pin", before=None, content=""),)
        )
    )
    runs: list = field(default_factory=lambda: [RunResult("done", changed=True)])
    """How each run of the playbook ends."""
    findings: tuple = ()
    """What the checks find after the plan."""
    journal: list = field(default_factory=list)
    """The entries that a rollback finds."""
    reboot_refusal: dict | None = None
    calls: list = field(default_factory=list)
    passwords: list = field(default_factory=list)

    def execute(self, plans, connection, *rest):
        self.calls.append("execute")
        self.passwords.append(connection.become_password)
        return {"a": self.runs.pop(0)}

    def start_reboot(self, connection, hosts, *rest):
        self.calls.append("reboot")
        status = "failed" if self.reboot_refusal else "ok"
        return {host: Event(host, "", status, self.reboot_refusal or {}) for host in hosts}

    def assessment(self, call):
        self.calls.append(call)
        return SimpleNamespace(findings=self.findings, not_run=(), machine=None)


@pytest.fixture
def machine(monkeypatch, tmp_path):
    scripted = Scripted()
    lab = Lab({"a": InventoryHost("a", DesiredState())}, RemoteQuery(Connection(("inventory",))))

    def read(*arguments, **parts):
        yield HostFacts(Snapshot("a"), boot="its own")

    def answer_ok(hosts):
        return {host: Event(host, "", "ok") for host in hosts}

    replacements = {
        "workflows.sources.LocalSource.prefetch": lambda source: source,
        "workflows.sources.LocalSource.read": read,
        "lab.hosts.Lab.read": read,
        "cli.lab_change.opened": lambda args: nullcontext(lab),
        "lab.access.run_fixed_play": lambda play, connection, hosts, variables: answer_ok(hosts),
        "workflows.lab_target.reserved": lambda connection, hosts, *rest: nullcontext(answer_ok(hosts)),
        "workflows.lab_target.wait_for_boot": lambda *_: set() if scripted.reboot_refusal else {"a"},
        "workflows.rollback.entries_in": lambda texts: scripted.journal,
        "workflows.plan_cache.PlanCache.plan": lambda *_: scripted.plan,
        "workflows.plan_cache.PlanCache.assess": lambda *_: scripted.assessment("assess"),
        "workflows.plan_cache.PlanCache.verify": lambda *_: scripted.assessment("verify"),
    }
    for target in ("local_target", "lab_target"):
        replacements[f"workflows.{target}.execute"] = scripted.execute
        replacements[f"workflows.{target}.start_reboot"] = scripted.start_reboot
    for name, replacement in replacements.items():
        monkeypatch.setattr(f"repair.{name}", replacement)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    return scripted


@pytest.fixture
def change(machine, capsys):
    """Run a command with --json. Return its host, with the exit code and what it said to people."""

    def run(*arguments):
        exit_code = main([*arguments, "--json"])
        printed = capsys.readouterr()
        body = json.loads(printed.out)
        host = body["hosts"][0] if "hosts" in body else body
        return {**host, "exit": exit_code, "said": " ".join(printed.err.split())}

    return run
