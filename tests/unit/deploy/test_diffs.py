"""What --diff shows, and what it keeps to itself."""

import pytest

from repair.host.transaction.diffs import diffs_of
from repair.model import steps
from repair.model.package_change import Change
from repair.model.plan_storage import to_data

THEIRS = (
    "export HF_TOKEN=hunter2\n"
    "deb https://me:hunter2@mirror.example/hunter2/debian bookworm main\n"
    "export LD_LIBRARY_PATH=/opt/cuda API_KEY=hunter2\n"
    "password = hunter2\n"
)


def shown(step):
    return [(diff["before"], diff["after"]) for diff in diffs_of(to_data(step), ["pending"])]


@pytest.fixture
def file(tmp_path):
    path = tmp_path / "file"
    path.write_text(THEIRS)
    path.chmod(0o644)
    return path


def test_packages_are_shown_with_their_versions():
    install = (Change("new", "1"), Change("up", "2", "1"), Change("same", "1", "1"))
    step = steps.ChangePackages(title="", install=install, remove=(Change("old", "3"),))
    assert shown(step) == [("old 3\nsame 1\nup 1\n", "new 1\nsame 1 (reinstalled)\nup 2\n")]


def test_stackfixs_own_file_is_shown_whole_and_without_control_characters(file):
    file.write_text("# Written by stackfix.\nold \x1b[2J\n")
    step = steps.WriteFile(title="", path=str(file), before="", content="new\n")
    assert shown(step) == [("# Written by stackfix.\nold ?[2J\n", "new\n")]


def test_of_someone_elses_file_only_the_edited_lines_are_shown(file):
    source = "deb https://mirror.example/.../ bookworm main"
    extend = steps.ExtendLines(title="", path=str(file), before="", lines=(2,), words=("non-free",))
    assert shown(extend) == [(f"{source}\n", f"{source} non-free\n")]
    line = "export LD_LIBRARY_PATH=/opt/cuda API_KEY=...\n"
    disable = steps.DisableLines(title="", path=str(file), before="", lines=(3,))
    assert shown(disable) == [(line, f"# disabled by stackfix: {line}")]


@pytest.mark.parametrize("mode", [0o644, 0o600])
def test_no_step_shows_a_secret(file, mode):
    file.chmod(mode)
    place = {"title": "", "path": str(file), "before": ""}
    for step in (
        steps.RemoveFile(**place),
        steps.WriteFile(**place, content="deb https://mirror.example/hunter2/ /\n"),
        steps.WriteFiles(title="", paths=(str(file),), contents=("new\n",)),
        steps.DisableLines(**place, lines=(1, 2, 3, 4)),
        steps.ExtendLines(**place, lines=(2,), words=("contrib",)),
    ):
        ((before, after),) = shown(step)
        assert before != after
        assert "hunter2" not in before + after
        assert mode == 0o644 or "mirror" not in before + after


def test_a_step_that_is_done_has_no_diff(file):
    assert diffs_of(to_data(steps.RemoveFile(title="", path=str(file), before="")), []) == []
