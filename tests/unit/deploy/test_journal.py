"""What follows from the journal: which change stands, what is resumed, and what a rollback does."""

import json
from dataclasses import replace

import pytest

from repair.host.transaction import journal
from repair.machine.model import Driver, Kernel, Machine, Module
from repair.machine.packages import Package, Packages
from repair.machine.snapshot import Snapshot
from repair.model.desired_state import DesiredState
from repair.model.errors import StackfixError
from repair.model.package_change import Change
from repair.model.plan import Stack
from repair.model.plan_storage import plan_to_json, to_data
from repair.planner.rollback.planning import rollback_plan
from repair.planner.rollback.resume import as_asked, unfinished_plan
from repair.versions import Version
from repair.views.history import history_json, history_lines
from tests.system.safety.scene import every_step_plan, upgrade_plan

ASKED = DesiredState(driver="latest", reinstall=True)
PLAN = replace(upgrade_plan(), asked=as_asked(ASKED), remember={"driver": "535"})
BEFORE = {"stack": to_data(Stack()), "files": {}, "kernels": [], "marks": {}}


def entry(number, state="done", undoes=0, **more):
    plan = replace(PLAN, action="rollback", undoes=undoes) if undoes else PLAN
    return {**journal.new_entry(number, plan_to_json(plan)), "state": state, "touched": ["change-packages"], **more}


def snapshot(*entries):
    return Snapshot("host", files={journal.entry_path(each["id"]): json.dumps(each) for each in entries})


@pytest.mark.parametrize(
    ("entries", "standing", "half_done"),
    [
        ([entry(1), entry(2)], [1, 2], None),
        ([entry(1), entry(2), entry(3, undoes=2)], [1], None),
        ([entry(1), entry(2, "open", undoes=1)], [1], 1),
        ([entry(1), entry(2, "failed", undoes=1, touched=[])], [1], None),
        ([entry(1, "failed"), entry(2, "failed", undoes=1, touched=[])], [1], 1),
        ([entry(1), entry(2, "failed"), entry(3, continues=2)], [1, 3], None),
        ([entry(1, "open"), entry(2, continues=1), entry(3, "awaiting-reboot", undoes=2)], [], None),
    ],
)
def test_which_changes_stand(entries, standing, half_done):
    assert [each["id"] for each in journal.standing(entries)] == standing
    assert (journal.half_done(entries) or {}).get("id") == half_done


@pytest.mark.parametrize(
    ("last", "desired", "resumed"),
    [
        (entry(1, "open"), DesiredState(), True),
        (entry(1, "failed"), ASKED, True),
        (entry(1, "failed"), DesiredState(driver="535"), True),
        (entry(1, "failed"), DesiredState(driver="550"), False),
        (entry(1, "failed"), DesiredState(driver="535", allow_remove=("digits",)), False),
        (entry(1, "failed", touched=[]), DesiredState(), False),
        (entry(1, "abandoned"), DesiredState(), False),
        (entry(1, "awaiting-reboot"), DesiredState(), False),
        (entry(2, "open", undoes=1), DesiredState(), False),
    ],
)
def test_an_unfinished_plan_is_resumed_unless_something_else_is_asked(last, desired, resumed):
    plan = unfinished_plan(snapshot(last), desired)
    assert (plan and plan.steps) == (PLAN.steps if resumed else None)


@pytest.mark.parametrize(
    ("damage", "said"),
    [({"format": 2}, "journal format 2"), ({"touched": 5}, "is damaged"), ({"plan": {"name": 1}}, "is damaged")],
)
def test_a_damaged_or_newer_entry_is_refused_by_name(damage, said):
    with pytest.raises(StackfixError, match=said):
        unfinished_plan(snapshot({**entry(1, "open"), **damage}))


def test_rollback_lists_what_differs_now_and_keeps_the_running_kernel():
    was = {"monitor": "1", "same": "1", "new": None, "gone": None, "linux-image-6.8.0-9": None}
    before = {**BEFORE, "packages": {name: {"version": version, "bytes": 0} for name, version in was.items()}}
    now = {"monitor": "1:2.0", "same": "1", "new": "5", "linux-image-6.8.0-9": "9"}
    packages = Packages(tuple(Package(*row) for row in now.items()))
    machine = Machine("host", kernels=(Kernel("6.8.0-9", running=True),), packages=packages)

    plan = rollback_plan([entry(1, before=before)], machine)
    assert (plan.install, plan.remove) == ((Change("monitor", "1", "1:2.0"),), (Change("new", "5"),))
    midway = rollback_plan([entry(1, "open", before=before)], machine)
    assert [change.name for change in midway.install + midway.remove] == ["monitor", "same", "new", "gone"]


def with_neighbours(state, **more):
    """A change that upgraded libtls and brought a tool."""
    packages = {"libtls": {"version": "1", "bytes": 0}, "tool": {"version": None, "bytes": 0}}
    before = {**BEFORE, "packages": packages, "incoming": {"libtls": "2", "tool": "1"}}
    return entry(1, state, before=before, marks={"tool": True}, **more)


def stopped_rollback(number, unsure):
    before = with_neighbours("done")["before"]
    return entry(number, "failed", undoes=1, store=1, touched=["restore-packages"], before=before, unsure_marks=unsure)


@pytest.mark.parametrize(
    ("entries", "library", "rolled_back"),
    [
        ([with_neighbours("done")], "3", []),
        ([with_neighbours("done"), stopped_rollback(2, [])], "3", []),
        ([with_neighbours("failed", unsure_marks=[])], "3", []),
        ([with_neighbours("failed", unsure_marks=[])], "2", ["libtls"]),
        ([with_neighbours("open", unsure_marks=["libtls", "tool"])], "3", ["tool"]),
        ([with_neighbours("open")], "3", ["tool"]),
        ([with_neighbours("done"), stopped_rollback(2, ["tool"]), stopped_rollback(3, [])], "3", ["tool"]),
    ],
)
def test_rollback_leaves_later_changes_after_a_run_that_stopped_but_trusts_no_mark_of_a_killed_one(
    entries, library, rolled_back
):
    machine = Machine("host", packages=Packages((Package("libtls", library), Package("tool", "1", automatic=False))))
    plan = rollback_plan(entries, machine)
    assert [change.name for change in plan.install + plan.remove] == rolled_back


@pytest.mark.parametrize(("loaded", "reboot"), [("open", True), ("proprietary", False)])
def test_rollback_to_the_other_kind_of_module_checks_for_jobs_and_may_need_a_reboot(loaded, reboot):
    version = Version.parse("550.54.15")
    machine = Machine(
        "host",
        kernels=(Kernel("6.8.0-9", running=True, module=Module(version, "open")),),
        driver=Driver(loaded=Module(version, loaded)),
    )
    before = {**BEFORE, "stack": to_data(Stack(str(version), "proprietary")), "packages": {}}
    plan = rollback_plan([entry(1, before=before)], machine)
    assert (plan.disturbs_gpu, plan.reboot) == (True, reboot)


def test_rollback_of_a_pruned_or_an_empty_change():
    assert rollback_plan([], Machine("host")) is None
    assert rollback_plan([entry(1, store=0)], Machine("host")).blocked.code == "way-back-pruned"
    nothing = rollback_plan([entry(1), entry(2, "failed", touched=[])], Machine("host"))
    assert (nothing.undoes, nothing.steps) == (2, ())


def test_history_tells_each_state_and_obeys_no_escape():
    entries = [
        entry(1, "awaiting-reboot", boot="earlier"),
        entry(2, "failed", error={"code": "x", "message": "\x1b[2Jno"}, user="\x1b]0;"),
        entry(3, continues=2),
        entry(4, "awaiting-reboot", undoes=3, boot="now"),
    ]
    rows = history_json(entries, "now")
    assert [row["state"] for row in rows] == ["rebooted", "continued", "rolled-back", "awaiting-reboot"]
    lines = history_lines(rows, verbose=True)
    assert lines[-1] == "To roll back change 1: stackfix rollback"
    assert "\x1b" not in "".join(lines)


@pytest.mark.parametrize(
    ("now", "loaded", "banner", "steps_done", "reboot"),
    [
        ("535.309.01", "580.95.05", "Open Kernel Module", 9, False),
        ("535.309.01", "580.95.05", "Open Kernel Module", 8, False),
        ("535.309.01", "535.309.01", "Kernel Module", 9, True),
        ("535.309.01", "580.95.05", "Kernel Module", 9, True),
        ("535.309.01", "", "", 9, True),
        ("580.95.05", "580.95.05", "Open Kernel Module", 8, True),
        ("580.95.05", "580.95.05", "Open Kernel Module", 9, False),
    ],
)
def test_a_resumed_plan_asks_for_a_reboot_only_until_its_driver_is_loaded(now, loaded, banner, steps_done, reboot):
    """The packages change in step 9."""
    plan = replace(every_step_plan(), now=Stack(now, "open"), target=Stack("580.95.05", "open"), reboot=True)
    host = snapshot(entry(1, "open", plan=plan_to_json(plan), steps_done=steps_done))
    driver = {"/sys/module/nvidia/version": f"{loaded}\n", "/proc/driver/nvidia/version": banner}
    assert unfinished_plan(replace(host, files={**host.files, **driver})).reboot == reboot
