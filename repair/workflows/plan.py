"""Plans each host, and changes none."""

from __future__ import annotations

from importlib import import_module

from repair.facts.host_facts import HostError, for_each_host
from repair.model.desired_state import DesiredState
from repair.model.plan import Plan
from repair.workflows.plan_cache import PlanCache
from repair.workflows.sources import Source


def plan(source: Source, desired: DesiredState) -> list[Plan | HostError]:
    """Return each host's plan, in the source's order. `desired` outranks the inventory's variables."""
    if source.is_local:
        _load_planner()
    cache = PlanCache(source.is_local)
    return list(for_each_host(source.read(), lambda facts: cache.plan(facts, desired), source.is_single))


def _load_planner() -> None:
    """Load what a plan will need, while this machine's probe is still running."""
    for module in ("repair.planner.planning", "jinja2"):
        import_module(module)
    import_module("repair.assess.assessment").prepare()
