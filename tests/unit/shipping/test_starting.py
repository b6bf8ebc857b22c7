"""What stackfix says about itself, by the way in which it was started."""

import subprocess
import sys
from pathlib import Path

import pytest

from repair.cli.main import build_parser
from repair.cli.surroundings import with_sudo
from repair.model import program
from repair.model.remedy import piped_to_explain, stackfix

CHECKOUT = Path(__file__).parents[3]
AS_OLD_PYTHON = "import runpy, sys; sys.version_info = (3, 8, 10); runpy.run_module('repair', run_name='__main__')"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["-m", "repair", "verify", "--example", "--for", "torch"], "This Python lacks "),
        (["-m", "repair", "plan", "--example"], "This Python lacks "),
        (["-c", AS_OLD_PYTHON], "is too old"),
    ],
)
def test_a_python_that_cannot_run_it_is_told_what_to_do(arguments, cause):
    result = subprocess.run([sys.executable, "-S", *arguments], cwd=CHECKOUT, capture_output=True, text=True)
    assert result.returncode == 3
    assert cause in result.stderr and "pipx install ." in result.stderr and "single file" in result.stderr
    assert "Traceback" not in result.stderr


def test_verify_needs_nothing_but_python():
    command = [sys.executable, "-S", "-m", "repair", "verify", "--example"]
    result = subprocess.run(command, cwd=CHECKOUT, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (2, "")
    assert "[driver-too-old]" in result.stdout


@pytest.mark.parametrize(
    ("path", "words", "typed", "as_root"),
    [
        ("/home/a/sf", ("./sf",), "./sf", "sudo ./sf"),
        ("/tmp/my sf", ("sh", "/tmp/my sf"), "sh '/tmp/my sf'", "sudo sh '/tmp/my sf'"),
        ("/home/a/bin/stackfix", ("stackfix",), "stackfix", "sudo /home/a/bin/stackfix"),
        ("/usr/bin/stackfix", ("stackfix",), "stackfix", "sudo stackfix"),
    ],
)
def test_printed_commands_name_the_bundle_as_it_can_be_typed(monkeypatch, path, words, typed, as_root):
    monkeypatch.setattr(program, "_bundle", path)
    monkeypatch.setattr(program, "_words", words)
    assert str(stackfix("plan")) == f"{typed} plan"
    assert str(piped_to_explain("dmesg")) == f"dmesg | {typed} explain"
    assert str(with_sudo("verify")) == f"{as_root} verify"
    assert f"\n  {typed} verify\n" in build_parser(only="").format_help()


@pytest.mark.parametrize(("work", "status"), [("print('said', end='') or 2", 2), ("print('said', end='') or 1 / 0", 1)])
def test_the_quick_exit_keeps_the_status_the_output_and_other_exit_handlers(work, status):
    script = (
        "import atexit, repair.cli.main as cli\n"
        f"cli.main = lambda: atexit.register(print, ' tidied', end='') and ({work})\n"
        "cli.run_as_program()"
    )
    result = subprocess.run([sys.executable, "-c", script], cwd=CHECKOUT, capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (status, "said tidied")
