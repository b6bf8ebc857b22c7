import os
import subprocess
import sys
import textwrap
from dataclasses import replace

import pytest
import yaml
from hypothesis import example, given, settings
from hypothesis import strategies as st

from repair.deploy.collection import DIRECTORY
from repair.deploy.export import read_plans, write_playbook
from repair.deploy.files import write_files
from repair.deploy.playbook import PLAYBOOK, playbook_files
from repair.model import steps
from repair.model.errors import StackfixError
from repair.model.package_change import Change
from tests.system.safety.scene import every_step_plan, plan_of, upgrade_plan

PIECES = [
    "{{ 1 }}",
    "{%",
    "{#",
    "#jinja2:",
    "\n",
    "\r",
    " ",
    "\t",
    "\x1b",
    "\x85",
    "\u2028",
    ": ",
    "- ",
    "#",
    "no",
    "é",
]
hostile = st.lists(st.sampled_from([*PIECES, "'", '"', "\\", "1.10", "x" * 90, "---", "[[ x ]]"]), max_size=12).map(
    "".join
)


class Unsafe(str):
    pass


class Loader(yaml.SafeLoader):
    pass


Loader.add_constructor("!unsafe", lambda loader, node: Unsafe(loader.construct_scalar(node)))


def plays(plans, inventory=False):
    return yaml.load(playbook_files(plans, inventory)[PLAYBOOK], Loader)


def tasks(plan):
    return yaml.load(playbook_files([plan], False)["plans/1.yml"], Loader)


def tree(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(hostile)
@example("a\n\n\nb \n")
def test_outside_text_stays_text(text):
    step = steps.WriteFile(title=text, note=text, path="/etc/x", before=None, content=text)
    _, _, task, _ = tasks(plan_of(step))
    content = task["stackfix.nvidia.file"].get("content", "")
    assert (list(task), content) == (["name", "stackfix.nvidia.file"], text)
    assert "{" not in task["name"]
    assert isinstance(content, Unsafe) or not any(opening in content for opening in ("{{", "{%", "{#"))


def test_the_way_back_is_secured_after_the_download_and_before_the_first_change():
    names = [task["name"] for task in tasks(upgrade_plan())]
    assert names[1:6] == ["1. Download", "Make the backup for rollback", "2. Release", "3. Pin", "4. Upgrade"]


def test_hosts_with_the_same_plan_share_a_play():
    same = [replace(upgrade_plan(), name=name, description=name) for name in ("a", "010")]
    others = [replace(every_step_plan(), name="c"), replace(plan_of(), name="idle")]
    assert [play["hosts"] for play in plays(same + others, inventory=True)] == [["a", "010"], ["c"]]


@pytest.mark.parametrize("name", ["all", "*", "a,b", "a:b", "!a", "~.*", "{{ 1 }}", ""])
def test_a_host_name_is_never_a_pattern(name):
    with pytest.raises(StackfixError, match="as a pattern"):
        plays([replace(upgrade_plan(), name=name)], inventory=True)


@pytest.mark.parametrize(
    "step",
    [
        steps.Download(title="", packages=(Change("-oDPkg::Pre-Invoke::=x", "1"),)),
        steps.Download(title="", packages=(Change("a", "1\nPin-Priority: 5"),)),
        steps.ReleaseHolds(title="", packages=("a purge\nb",)),
        steps.RemoveFile(title="", path="/etc/../root/x", before=""),
        steps.RemoveFile(title="", path="relative", before=""),
        steps.RemoveStaleDkms(title="", module="nvidia", version=".."),
        steps.RefreshInitramfs(title="", kernels=("$(reboot)",)),
        steps.EnsureModule(title="", kernel="6.1", version="1", dkms=True, compiler="../../tmp/gcc"),
        steps.RunUninstaller(title="", path="/bin/sh"),
        steps.DisableLines(title="", path="/etc/x", before="", lines=(0,)),
    ],
)
def test_no_value_can_be_an_option_or_a_way_out_of_a_folder(step):
    with pytest.raises(StackfixError) as refusal:
        plays([plan_of(step)])
    assert refusal.value.code == "bad-plan"


def test_an_export_is_the_same_every_time_and_replaces_only_its_own_files(tmp_path):
    write_playbook([replace(upgrade_plan(), name="a"), every_step_plan()], tmp_path / "used")
    write_files({"README": "mine", "library/stackfix_step": "", f"{DIRECTORY}/plugins/gone.py": ""}, tmp_path / "used")
    for name in ("used", "new"):
        write_playbook([upgrade_plan()], tmp_path / name)
    assert tree(tmp_path / "used") == {**tree(tmp_path / "new"), "README": b"mine"}
    assert not (tmp_path / "used/library").exists()
    assert sorted(name for name in tree(tmp_path / "new") if not name.startswith(DIRECTORY)) == [
        ".config/ansible-lint.yml",
        ".gitignore",
        "become_plugins/sudo.py",
        "lookup_plugins/stackfix_collection.py",
        "plan.json",
        "plans/1.json",
        "plans/1.yml",
        "plans/collection.yml",
        "playbook.yml",
    ]


def test_a_folder_of_someone_elses_files_is_not_written_to(tmp_path):
    (tmp_path / PLAYBOOK).write_bytes(b"mine")
    with pytest.raises(StackfixError, match="holds other files"):
        write_playbook([upgrade_plan()], tmp_path)
    assert tree(tmp_path) == {PLAYBOOK: b"mine"}


def test_what_root_will_run_is_never_open_to_others(tmp_path):
    umask = os.umask(0)
    try:
        write_playbook([upgrade_plan()], tmp_path / "a" / "b")
    finally:
        os.umask(umask)
    assert {path.stat().st_mode & 0o022 for path in tmp_path.rglob("*")} == {0}
    assert read_plans(tmp_path / "a" / "b") == [upgrade_plan()]
    (tmp_path / "a").chmod(0o777)
    with pytest.raises(StackfixError, match="Others may write to"):
        read_plans(tmp_path / "a" / "b")


def test_a_file_with_long_lines_and_braces_is_block_text():
    content = "# é {{ x }}\nPackage: " + "nvidia-driver " * 40 + "end\n\n\n  indented\n"
    step = steps.WriteFiles(title="Hooks", paths=("/etc/x",), contents=(content,))
    block = textwrap.indent(content, " " * 10)
    expected = f"      - path: /etc/x\n        content: !unsafe |\n{block}"
    assert expected in playbook_files([plan_of(step)], False)["plans/1-step-1.yml"]
    assert {"name": "1. Hooks", "ansible.builtin.import_tasks": "1-step-1.yml"} in tasks(plan_of(step))


def test_a_playbook_in_another_directory_imports_an_export_with_no_setting(tmp_path):
    write_playbook([upgrade_plan()], tmp_path / "change")
    write_files({"site/site.yml": "- import_playbook: ../change/playbook.yml\n"}, tmp_path)
    command = [sys.executable, "-m", "ansible", "playbook", "--list-tasks", tmp_path / "site/site.yml"]
    environment = {"ANSIBLE_HOME": str(tmp_path / "home"), "LC_ALL": "C.UTF-8"}
    listed = subprocess.run(command, input="", capture_output=True, text=True, env=environment)
    assert "4. Upgrade" in listed.stdout, listed.stderr


def test_an_export_keeps_the_users_gitignore_and_no_step_of_an_earlier_plan(tmp_path):
    write_files({".gitignore": "mine\n"}, tmp_path)
    write_playbook([plan_of(steps.WriteFiles(title="Hooks", paths=("/etc/x",), contents=("x",)))], tmp_path)
    write_playbook([upgrade_plan()], tmp_path)
    assert (tmp_path / ".gitignore").read_text() == "mine\n"
    assert not list(tmp_path.glob("plans/*-step-*"))
