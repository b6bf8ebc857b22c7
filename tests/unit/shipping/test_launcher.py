"""The single file's first lines, when a download has ended within them."""

import subprocess

import pytest

from tests.unit.shipping.test_binaries import PACKAGING

LAUNCHER = (PACKAGING / "files/launcher.sh").read_bytes()
SHEBANG, TRAP = LAUNCHER.splitlines(keepends=True)[:2]
MESSAGE = "stackfix: This file is damaged or incomplete. Copy it again.\n"


def cut(tmp_path, shell, size):
    (tmp_path / "cut").write_bytes(LAUNCHER[:size])
    return subprocess.run([shell, tmp_path / "cut", "--version"], capture_output=True, text=True)


@pytest.mark.parametrize("shell", ["sh", "bash"])
def test_a_cut_within_the_second_line_fails(tmp_path, shell):
    for size in range(len(SHEBANG) + 1, len(SHEBANG + TRAP)):
        assert cut(tmp_path, shell, size).returncode, LAUNCHER[:size]


@pytest.mark.parametrize("shell", ["sh", "bash"])
def test_a_later_cut_says_so_once(tmp_path, shell):
    last_brace = LAUNCHER.rindex(b"}")
    for size in [*range(len(SHEBANG + TRAP), 1200, 13), *range(1200, last_brace, 199), last_brace]:
        done = cut(tmp_path, shell, size)
        assert (done.returncode, done.stdout, done.stderr.count(MESSAGE)) == (3, "", 1), LAUNCHER[:size]
