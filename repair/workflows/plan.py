"""Plans each host, and changes none."""

from __future__ import annotations

from repair.facts.host_facts import HostError, for_each_host
from repair.model.desired_state import DesiredState
from repair.model.plan import Plan
from repair.workflows.plan_cache import PlanCache
from repair.workflows.sources import Source


def plan(source: Source, desired: DesiredState) -> list[Plan | HostError]:
    """Return each host's plan, in the source's order. `desired` outranks the inventory's variables."""
    cache = PlanCache(source.is_local)
    cache.prepare_plan()
    return list(for_each_host(source.read(), lambda facts: cache.plan(facts, desired), source.is_single))
