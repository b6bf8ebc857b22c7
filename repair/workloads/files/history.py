"""When a project was last worked on, by its commits or by its files' times."""

from __future__ import annotations

import os
import subprocess
import tempfile
from contextlib import suppress
from datetime import date
from itertools import islice
from pathlib import Path

from repair.workloads.files.own_files import MOST_FILES, own_files

_SECONDS = 5
_LONGEST_LINE = 4096
_EARLIEST = date(2015, 1, 1)  # an earlier time is one that a packager has reset


def last_commit(path: Path) -> date | None:
    """Return the day of the last commit to a tracked file, or to any Python file of its repository."""
    path = Path(os.path.abspath(path))
    root = next((one for one in path.parents if os.path.lexists(one / ".git")), None)
    if root is None:
        return None
    # A repository's settings can make git run programs. So git gets one that has only the history.
    with (
        suppress(OSError, subprocess.SubprocessError, ValueError, OverflowError),
        tempfile.TemporaryDirectory() as bare,
    ):
        # In a submodule or a worktree, .git is a file that names the directory. Worktrees share their history.
        own = root / (_line_in(root / ".git").removeprefix("gitdir: ") or ".git")
        shared = own / _line_in(own / "commondir")
        Path(bare, "HEAD").write_text(_line_in(own / "HEAD") + "\n")
        for name in ("objects", "refs", "packed-refs", "shallow"):
            Path(bare, name).symlink_to(shared / name)
        day = max(_last_change(bare, f":(literal){path.relative_to(root)}"), _last_change(bare, "*.py", "0"))
        return day if day > _EARLIEST else None
    return None


def _line_in(path: Path) -> str:
    """Return what one of git's files of a single line holds. Empty if it is no such file."""
    is_short_file = os.path.isfile(path) and os.path.getsize(path) <= _LONGEST_LINE
    return path.read_text("utf-8-sig").strip() if is_short_file else ""


def _last_change(repository: str, paths: str, default: str = "") -> date:
    """Raise ValueError if no commit changes these paths, and there is no default."""
    result = subprocess.run(
        ["git", "--git-dir", repository, "rev-list", "--max-count=1", "--timestamp", "HEAD", "--", paths],
        env={name: value for name, value in os.environ.items() if not name.startswith("GIT_")},
        cwd=repository,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        check=True,
        timeout=_SECONDS,
    )
    return date.fromtimestamp(int(result.stdout.partition(b" ")[0] or default))


def last_modified(path: Path, directory: Path) -> date | None:
    """Return the latest time of a file and of a directory's code. A downloaded archive keeps its last commit's."""
    with suppress(OSError, ValueError, OverflowError):
        code = list(islice(own_files(directory, (".py",)), MOST_FILES))
        day = date.fromtimestamp(max(map(os.path.getmtime, [str(path), *code])))
        return day if code and day > _EARLIEST else None
    return None
