"""The controller's step classes, the host's declarations and host/schema.pyi say the same, and the host holds to it."""

import ast
import json
import re
import subprocess
import sys
from dataclasses import MISSING, fields, is_dataclass
from pathlib import Path
from typing import Literal, get_args, get_origin, get_type_hints, is_typeddict

import pytest

import repair
from repair.host.actions.action import Action
from repair.host.actions.registry import ACTIONS, COMMON_FIELDS, check_plan
from repair.host.system.failure import Failure
from repair.host.transaction import journal
from repair.model.package_change import Change
from repair.model.plan import Plan, Stack
from repair.model.plan_storage import STEP_KINDS, plan_to_json, to_data

SOURCE = Path(repair.__file__).parent
CHANGE = Change("nvidia-driver", "570.1", "535.1")
EXAMPLES = {
    "path": "/usr/bin/nvidia-uninstall",
    "paths": ("/etc/a",),
    "target": "/usr/local/cuda-12.8",
    "lines": (1,),
    "arguments": ("modprobe.blacklist=nouveau",),
    "keys": ("A" * 40,),
}
EXAMPLES_BY_KIND = {
    "edit-settings": {"path": "/etc/docker/daemon.json"},
    "restore-settings": {"path": "/etc/containerd/config.toml"},
    "restart-engine": {"engine": "docker"},
    "refresh-cdi": {"path": "/var/run/cdi/nvidia.yaml"},
}
FREE_TEXT = {"title", "note", "before", "content", "contents"}


@pytest.fixture(scope="module")
def schema():
    """The stub's definitions. Without `NotRequired`, for which this Python may need another package."""
    text = (SOURCE / "host" / "schema.pyi").read_text()
    text = re.sub(r"NotRequired\[(.*)\]", r"\1", re.sub(r"from typing_extensions .*|#.*", "", text))
    names = {}
    exec(text, names)
    return names


def shape(kind):
    """A type as JSON has it, whether it is spelt with dataclasses and tuples or with TypedDicts and lists."""
    if is_dataclass(kind) or is_typeddict(kind):
        return {name: shape(hint) for name, hint in get_type_hints(kind).items() if name != "kind"}
    if get_origin(kind) in (tuple, list):
        return [shape(get_args(kind)[0])]
    return kind


def example(kind):
    """A step of that kind as JSON, with a value in each field that needs one."""
    by_type = {
        str: "word",
        str | None: None,
        bool: True,
        tuple[str, ...]: ("word",),
        tuple[Change, ...]: (CHANGE,),
    }
    hints = get_type_hints(STEP_KINDS[kind])
    required = [member.name for member in fields(STEP_KINDS[kind]) if member.default is MISSING]
    examples = EXAMPLES | EXAMPLES_BY_KIND.get(kind, {})
    return to_data(STEP_KINDS[kind](**{name: examples.get(name) or by_type[hints[name]] for name in required}))


def refusal(step):
    with pytest.raises(Failure) as raised:
        check_plan({"steps": [step]})
    assert raised.value.code == "bad-plan"
    return raised.value.message


def test_all_three_know_the_same_kinds(schema):
    by_kind = {kind: get_args(hint)[0] for kind, hint in get_type_hints(schema["StepsByKind"]).items()}
    assert set(STEP_KINDS) == set(ACTIONS) == set(by_kind)
    assert set(get_args(schema["Step"])) == set(by_kind.values())
    assert all(get_type_hints(typed)["kind"] == Literal[kind] for kind, typed in by_kind.items())


@pytest.mark.parametrize("kind", STEP_KINDS)
def test_all_three_give_a_kind_the_same_fields(schema, kind):
    model, action = STEP_KINDS[kind], ACTIONS[kind]
    assert type(action).__name__ == model.__name__
    assert shape(schema[model.__name__]) == shape(model)
    assert {*COMMON_FIELDS, *action.fields} == {"kind", *shape(model)}


def test_the_stub_has_the_keys_of_a_plan_and_of_a_journal_entry(schema):
    plan = plan_to_json(Plan("host"))
    assert get_type_hints(schema["Plan"]).keys() <= plan.keys()
    assert shape(schema["Stack"]) == shape(Stack)
    set_later = {"unsure_marks", "superseded", "units", "tried"}
    assert get_type_hints(schema["JournalEntry"]).keys() == journal.new_entry(1, plan).keys() | set_later


def test_the_stub_has_the_keys_of_a_released_journal_entry(schema):
    entry = json.loads((Path(__file__).parents[1] / "released" / "format-1" / "journal.json").read_text())
    assert entry.keys() <= get_type_hints(schema["JournalEntry"]).keys()
    assert entry["before"].keys() <= get_type_hints(schema["Backup"]).keys()


@pytest.mark.parametrize("kind", ACTIONS)
def test_a_kind_declares_its_backup_or_why_it_needs_none(kind):
    action = ACTIONS[kind]
    has_backup = bool(action.backup) or type(action).changed_files is not Action.changed_files
    assert has_backup != bool(action.no_backup)


@pytest.mark.parametrize("kind", STEP_KINDS)
def test_the_host_refuses_an_undeclared_field_a_missing_one_and_a_value_of_another_form(kind):
    step = example(kind)
    check_plan({"steps": [step]})
    assert f"does not know 'mode' in a {kind} step" in refusal({**step, "mode": "4755"})
    for name in step.keys() - {"kind"}:
        assert f"lacks `{name}`" in refusal({key: step[key] for key in step if key != name})
        assert f"`{name}`" in refusal({**step, name: 1.5})
        if name not in FREE_TEXT:
            assert f"`{name}`" in refusal({**step, name: "--option"})
            assert f"`{name}`" in refusal({**step, name: ["--option"]})


@pytest.mark.parametrize("damage", [{"flags": "--force"}, {"name": "-y"}, {"previous": "1 2"}, {"download_bytes": "1"}])
def test_the_host_checks_the_fields_of_each_package(damage):
    assert "`install`" in refusal({**example("change-packages"), "install": [{**to_data(CHANGE), **damage}]})


@pytest.mark.parametrize(
    "path", ["/bin/sh", "/usr/bin/nvidia-uninstall/sh", "/tmp/../nvidia-uninstall", "/x-nvidia-uninstall"]
)
def test_the_host_runs_only_nvidias_uninstallers(path):
    assert "`path`" in refusal({**example("run-uninstaller"), "path": path})


MISSPELT = """\
from repair.host import schema
from repair.host.actions.context import Context

def check(context: Context, entry: schema.JournalEntry) -> None:
    print(entry["secured"], entry["before"]["packages"], context.steps["ensure-module"][0]["kernel"])
    print(entry["secrued"])
    print(entry["before"]["pakages"])
    print(context.steps["ensure-modul"])
    print(context.steps["ensure-module"][0]["kernels"])
    entry["state"] = "finished"
"""


def test_mypy_rejects_a_misspelt_key(tmp_path):
    snippet = tmp_path / "snippet.py"
    snippet.write_text(MISSPELT)
    command = [sys.executable, "-m", "mypy", "--cache-dir", tmp_path, "--follow-imports=silent", snippet]
    output = subprocess.run(command, cwd=SOURCE.parent, capture_output=True, text=True).stdout
    assert re.findall(r"snippet\.py:(\d+): error", output) == ["6", "7", "8", "9", "10"], output


def test_no_optional_key_is_misspelt(schema):
    """mypy accepts any key in `entry.get(KEY)` and in `KEY in entry`."""
    holders = {"entry": "JournalEntry", "backup": "Backup", "before": "Backup", "plan": "Plan"}
    directories = ("host/actions", "host/transaction", "planner/rollback")
    lookups = []
    for path in (path for directory in directories for path in (SOURCE / directory).glob("*.py")):
        for node in ast.walk(ast.parse(path.read_text())):
            match node:
                case ast.Call(ast.Attribute(holder, "get"), [ast.Constant(key), *_]):
                    lookups.append((holder, key))
                case ast.Compare(ast.Constant(key), [ast.In() | ast.NotIn()], [holder]):
                    lookups.append((holder, key))
    checked = set()
    for holder, key in lookups:
        if typed := holders.get(re.findall(r"\w+", ast.unparse(holder))[-1]):
            assert key in get_type_hints(schema[typed]), ast.unparse(holder)
            checked.add(typed)
    assert checked == set(holders.values())
