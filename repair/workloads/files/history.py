"""When a project was last worked on, by its commits or by its files' times."""

from __future__ import annotations

import os
import shutil
import subprocess
import tempfile
from contextlib import suppress
from datetime import date
from itertools import islice
from pathlib import Path

from repair.workloads.files.own_files import MOST_FILES, own_files

_SECONDS = 5
_LONGEST_HEAD = 1000
_EARLIEST = date(2015, 1, 1)  # an earlier time is one that a packager has reset


def last_commit(path: Path) -> date | None:
    """Return the day of the last commit to a tracked file, or to any Python file of its repository."""
    path = Path(os.path.abspath(path))
    root = next((one for one in path.parents if os.path.lexists(one / ".git")), None)
    if root is None or not os.path.isfile(root / ".git/HEAD") or os.path.getsize(root / ".git/HEAD") > _LONGEST_HEAD:
        return None
    # A repository's settings can make git run programs. So git gets one that has only the history.
    with (
        suppress(OSError, subprocess.SubprocessError, ValueError, OverflowError),
        tempfile.TemporaryDirectory() as bare,
    ):
        shutil.copyfile(root / ".git/HEAD", Path(bare, "HEAD"))
        for name in ("objects", "refs", "packed-refs", "shallow"):
            Path(bare, name).symlink_to(root / ".git" / name)
        day = max(_last_change(bare, f":(literal){path.relative_to(root)}"), _last_change(bare, "*.py", "0"))
        return day if day > _EARLIEST else None
    return None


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
