"""Brings hosts to a desired state, from a new plan or from a saved one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from repair.facts.host_facts import HostFacts
from repair.model.desired_state import DesiredState
from repair.model.errors import StackfixError
from repair.model.plan import Plan
from repair.model.remedy import Remedy, stackfix
from repair.workflows.change import ChangeResult, Planned, run_change
from repair.workflows.frontend import Frontend
from repair.workflows.options import ChangeOptions
from repair.workflows.plan_cache import PlanCache
from repair.workflows.target import Change, Target
from repair.workflows.verdict import faults_in


def apply(target: Target, desired: DesiredState, options: ChangeOptions, frontend: Frontend) -> ChangeResult:
    """Plan each host for `desired`, and make the change."""
    change = Change("apply", options, frontend, cache=PlanCache(target.source.is_local))
    change.cache.prepare_plan()

    def plan_host(facts: HostFacts) -> Planned:
        plan = change.cache.plan(facts, desired)
        return Planned(plan, has_work(plan, facts))

    return run_change(change, target, plan_host)


def apply_saved(target: Target, plans: Sequence[Plan], options: ChangeOptions, frontend: Frontend) -> ChangeResult:
    """Make the change that was saved for each host. A host that has drifted since refuses it."""
    change = Change("apply", options, frontend)
    by_name: dict[str, Plan] = {}
    for plan in plans:
        by_name.setdefault(plan.name, plan)

    def plan_host(facts: HostFacts) -> Planned | None:
        plan = by_name.get(facts.name)
        if plan is None:
            if target.source.is_single:
                raise _not_in_plan(facts.name)
            return None
        is_finished = target.skips_finished_hosts and facts.has_executed(plan)
        # A lab also verifies a host that has nothing to change, and may owe it a reboot.
        needs_fresh_findings = not plan.steps and (plan.reboot or target.skips_finished_hosts)
        if is_finished or needs_fresh_findings:
            plan = _remainder(plan, facts, change)
        return Planned(plan, has_work(plan, facts))

    return run_change(change, target, plan_host)


def has_work(plan: Plan, facts: HostFacts) -> bool:
    if plan.steps:
        return True
    if not plan.remember:
        return False
    return plan.remember != DesiredState.remembered(facts.snapshot.files).to_remember()


def _remainder(plan: Plan, facts: HostFacts, change: Change) -> Plan:
    """Drop the steps and the reboot of a saved plan that the host has had, unless it has gone wrong again since."""
    findings = change.cache.assess(facts).findings
    faults = faults_in(findings)
    is_broken_again = bool(plan.steps) and not all(fault.live for fault in faults)
    if is_broken_again:
        return plan
    only_reboots = plan.reboot and not plan.steps
    reboot = facts.reboot_state == "due" or (only_reboots and bool(faults))
    return replace(plan, now=plan.target or plan.now, steps=(), reboot=reboot, findings=findings)


def _not_in_plan(host: str) -> StackfixError:
    return StackfixError(
        "bad-plan",
        f"What was saved has no plan for {host}. Add -i if it is for other hosts.",
        remedy=Remedy("Or make one", stackfix("plan", "-o", "DIR")),
    )
