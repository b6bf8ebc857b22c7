"""Plans and verifies one host for a task of the Ansible collection."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from repair.deploy.ansible import Connection, Event
from repair.facts.host_facts import HostError, HostFacts
from repair.lab.hosts import Lab
from repair.lab.inventory import InventoryHost
from repair.lab.remote_query import Answer, RemoteQuery, unpack
from repair.lab.rollout import RolloutHost
from repair.lab.variables import KNOWN, desired_state_of
from repair.model.desired_state import DesiredState
from repair.model.errors import StackfixError
from repair.model.plan import Plan
from repair.model.plan_storage import plan_from_json, plan_to_json
from repair.model.steps import ReloadModules
from repair.workflows.apply import has_work
from repair.workflows.plan_cache import PlanCache
from repair.workflows.sources import LabSource
from repair.workflows.verdict import ROLLOUT, conclude, faults_in, needs_person
from repair.workflows.verify import verify

Message = dict[str, Any]
_FLAGS_ARE_VARIABLES = "(In a playbook a flag is a variable: --driver is stackfix_driver.)"


@dataclass(frozen=True, kw_only=True)
class RelayedQuery(RemoteQuery):
    """Puts questions to the task's host through the task's own connection."""

    ask: Callable[[Message], Message]

    def query(
        self,
        hosts: Collection[str],
        question: Mapping[str, Any],
        on_event: Callable[[Event], None] = lambda event: None,
    ) -> Iterator[tuple[str, Answer | StackfixError]]:
        for host in hosts:
            yield host, unpack(self.ask(dict(question)).get("answer", ""))


def task_result(request: Message, ask: Callable[[Message], Message]) -> Message:
    """Return the result of the module that the request names. `ask` returns the host's packed answer to a question."""
    try:
        given = request.get("variables", {})
        results_of_tasks = {name for name, value in given.items() if value == {} and name not in KNOWN}
        desired = desired_state_of({name: given[name] for name in given if name not in results_of_tasks})
        host = InventoryHost(request["host"], desired)
        lab = Lab({host.name: host}, RelayedQuery(Connection(), ask=ask))
        return _MODULES[request["module"]](lab, request)
    except StackfixError as error:
        return _failure(error.code, error.message)


def _plan(lab: Lab, request: Message) -> Message:
    facts = _read(lab)
    plan = _without_reload_before_reboot(PlanCache().plan(facts, DesiredState()), facts)
    result = {"plan": plan_to_json(plan)}
    if plan.blocked:
        hint = f" {_FLAGS_ARE_VARIABLES}" if plan.blocked.remedies else ""
        failure = _failure(plan.blocked.code.value, plan.blocked.message + hint)
        return {**result, "has_work": False, "status": "blocked", **failure}
    is_to_apply = has_work(plan, facts)
    if is_to_apply:
        status = "planned"
    elif plan.reboot:
        status = "needs-reboot"
    elif needs_person(plan.findings):
        status = "needs-person"
    else:
        status = "unchanged"
    return {**result, "has_work": is_to_apply, "status": status, "unverified": facts.reboot_state == "rebooted"}


def _without_reload_before_reboot(plan: Plan, facts: HostFacts) -> Plan:
    """Let a host go on waiting for its reboot, where a second plan would reload the modules of its idle GPUs.

    A role runs again and again with nobody watching, and a run with the same variables must change nothing.
    """
    only_reloads = bool(plan.steps) and all(isinstance(step, ReloadModules) for step in plan.steps)
    if only_reloads and facts.reboot_state == "due":
        return replace(plan, steps=(), reboot=True)
    return plan


def _facts(lab: Lab, request: Message) -> Message:
    workloads = DesiredState(framework=tuple(dict.fromkeys(request["workloads"]))).workloads
    (report,) = verify(LabSource(lab), gpu_test=request["gpu_test"], workloads=workloads).reports
    if report.error:
        raise report.error
    return {**report.to_json(), "state": report.state, "reboot_state": report.reboot_state}


def _verify_change(lab: Lab, request: Message) -> Message:
    host = RolloutHost(plan_from_json(request["plan"]), reboot_due=request["reboot_due"])
    # A new driver cannot compute before its reboot.
    facts = _read(lab, gpu_test=request["gpu_test"] and not host.reboot_due)
    cache = PlanCache()
    host.findings = (cache.assess(facts) if host.reboot_due else cache.verify(facts)).findings
    conclude(host, ROLLOUT)
    findings = [finding.to_json() for finding in host.findings]
    result = {"status": host.status, "findings": findings, "reboot_state": facts.reboot_state}
    if host.status == "failed":
        return result | _failure(host.code, " ".join([host.message, *(f.message for f in faults_in(host.findings))]))
    return result


_MODULES = {"plan": _plan, "stack_facts": _facts, "verify_change": _verify_change}


def _read(lab: Lab, gpu_test: bool = False) -> HostFacts:
    (facts,) = lab.read(gpu_test=gpu_test)
    if isinstance(facts, HostError):
        raise facts.error
    return facts


def _failure(code: str, message: str) -> Message:
    return {"failed": True, "code": code, "msg": message}
