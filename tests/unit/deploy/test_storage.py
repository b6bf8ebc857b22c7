import json

import pytest

from repair.model import steps
from repair.model.codes import Code
from repair.model.errors import StackfixError
from repair.model.findings import Finding
from repair.model.plan import Blocked, Plan
from repair.model.plan_storage import load_plans, plan_from_json, plan_to_json, plans_from_json, plans_to_text
from tests.system.safety.scene import every_step_plan

PLANS = [
    every_step_plan(),
    Plan("b", findings=(Finding(Code.NO_GPU, "fault", "m", ("e",)),), blocked=Blocked(Code.NO_GPU, "no")),
]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_plans_come_back_as_they_were_saved(tmp_path, encoding):
    (tmp_path / "plan.json").write_text(plans_to_text(PLANS), encoding, newline="\r\n")
    assert load_plans(tmp_path) == PLANS


@pytest.mark.parametrize(
    ("damage", "said"),
    [
        (lambda data: data.update(format=2), "plan format 2"),
        (lambda data: data.update(hosts={}), "not a stackfix plan"),
        (lambda data: data["hosts"][0]["steps"][0].update(kind="run-anything"), "no step of kind 'run-anything'"),
        (lambda data: data["hosts"][0]["steps"][4].update(mode="4755"), "does not know `mode`"),
        (lambda data: data["hosts"][0]["steps"][4].pop("path"), "`path` is missing"),
        (lambda data: data["hosts"][0]["steps"][3].update(lines=[True]), "`lines` holds a value of the wrong type"),
        (lambda data: data["hosts"][0].update(reboot="no"), "`reboot` holds"),
        (lambda data: data["hosts"][0]["remove"].pop(), "`remove` does not list what its steps do"),
        (lambda data: data["hosts"][1]["findings"][0].update(severity=[]), "`severity` holds"),
    ],
)
def test_a_damaged_or_newer_plan_is_refused_by_name(damage, said):
    data = json.loads(plans_to_text(PLANS))
    damage(data)
    with pytest.raises(StackfixError, match=said):
        plans_from_json(data)


@pytest.mark.parametrize("text", ["", plans_to_text(PLANS)[:500], "[" * 100_000], ids=["empty", "cut", "deep"])
def test_a_file_that_is_no_plan_is_refused(tmp_path, text):
    (tmp_path / "plan.json").write_text(text)
    with pytest.raises(StackfixError, match="cut off or is not a plan"):
        load_plans(tmp_path)


def test_a_finding_of_a_later_release_is_left_out():
    known = Finding(Code.NOT_PINNED, "note", "Loose.")
    stored = plan_to_json(Plan("a", findings=(known, known)))
    stored["findings"][0]["code"] = "not-invented-yet"
    assert plan_from_json(stored).findings == (known,)


def test_steps_are_equal_only_in_kind_and_in_every_field():
    step = steps.RemoveFile(title="t", path="/a", before=None)
    same = steps.RemoveFile(before=None, path="/a", title="t")
    others = [
        steps.RemoveFile(title="t", path="/b", before=None),
        steps.RefreshLists(title="t"),
        steps.RefreshLoader(title="t"),
    ]
    assert step == same and len({step, same, *others}) == 4
    assert "RemoveFile" in repr(step) and "'/a'" in repr(step)
