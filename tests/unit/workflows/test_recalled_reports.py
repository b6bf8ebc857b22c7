"""An earlier run's report stands in only where nothing that it rests on has changed."""

from dataclasses import replace

import pytest

from repair.cli.hosts import EXAMPLES
from repair.facts.host_facts import HostFacts
from repair.host.engines.documents import leaves
from repair.host.engines.settings import as_lines
from repair.machine.containers.model import HOOK
from repair.machine.snapshot import CommandResult, PathInfo, load
from repair.workflows.plan_cache import PlanCache

SNAPSHOT = load(EXAMPLES / "cuda-swaps-driver.json")
SKIPPED = {"start": {"step": "start", "outcome": "skipped", "detail": "busy"}, "gpus": [], "containers": []}
HUNG = {"addresses": ["0000:01:00.0"], "steps": [{"step": "bus", "outcome": "hung", "detail": "no answer in 30 s"}]}
LIVE = HostFacts(SNAPSHOT, boot="1", gpu_health=lambda: {"addresses": [], "steps": []}, refresh=dict)


@pytest.fixture
def is_recalled(monkeypatch, tmp_path):
    """A function that reports as a new run would, and says whether it did without the checks."""
    tmp_path.chmod(0o700)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr("repair.host.cache.SETTLED_SECONDS", 0)
    verify, verified = PlanCache.verify, []
    monkeypatch.setattr(PlanCache, "verify", lambda cache, facts: verified.append(1) or verify(cache, facts))

    def run(facts, is_local=False):
        verified.clear()
        report = PlanCache(is_local).report(facts)
        recalled = not verified
        assert report.findings == verify(PlanCache(), facts).findings
        assert report.name == facts.name
        return recalled

    return run


@pytest.mark.parametrize(
    "change",
    [
        {"boot": "2"},
        {"gpu_health": lambda: HUNG},
        {"gpu_test": lambda: SKIPPED},
        {"snapshot": replace(SNAPSHOT, name="other")},
        {"snapshot": replace(SNAPSHOT, taken="2040-01-01T00:00:00Z")},
        {"snapshot": replace(SNAPSHOT, commands={**SNAPSHOT.commands, "dmesg": CommandResult(0, "NVRM: Xid")})},
    ],
)
def test_any_new_fact_gets_a_new_report(is_recalled, change):
    assert [is_recalled(LIVE), is_recalled(LIVE), is_recalled(replace(LIVE, **change))] == [False, True, False]


def test_each_host_has_its_own_entry(is_recalled):
    other = replace(LIVE, snapshot=replace(SNAPSHOT, name="other"))
    assert list(map(is_recalled, [LIVE, other, LIVE, other])) == [False, False, True, True]


def test_this_machines_gpu_test_runs_each_time_and_a_saved_snapshot_leaves_nothing(is_recalled, tmp_path):
    assert not is_recalled(HostFacts(SNAPSHOT))
    assert not list(tmp_path.iterdir())
    testing = replace(LIVE, gpu_test=lambda: SKIPPED)
    assert [is_recalled(facts, is_local=True) for facts in (testing, testing, LIVE, LIVE)] == [False] * 3 + [True]


def test_the_order_of_the_site_tables_counts(is_recalled, monkeypatch, tmp_path):
    recalled = []
    for order in ("ab", "ab", "ba"):
        for name in order:
            (tmp_path / name).mkdir(exist_ok=True)
        monkeypatch.setenv("STACKFIX_TABLES", ":".join(str(tmp_path / name) for name in order))
        recalled.append(is_recalled(LIVE))
    assert recalled == [False, True, False]


@pytest.mark.parametrize(("state", "matters"), [({"started": 100}, True), ({"running": False}, False)])
def test_when_the_container_hook_was_installed_counts_beside_a_running_engine(is_recalled, state, matters):
    def with_hook(installed):
        hook = f"/usr/bin/{HOOK}"
        paths = {**SNAPSHOT.paths, hook: PathInfo(real=hook, changed=installed)}
        commands = {**SNAPSHOT.commands, "containers": CommandResult(0, as_lines(leaves({"docker": state})))}
        return replace(LIVE, snapshot=replace(SNAPSHOT, paths=paths, commands=commands))

    assert [is_recalled(with_hook(installed)) for installed in (50, 50, 150)] == [False, True, not matters]
