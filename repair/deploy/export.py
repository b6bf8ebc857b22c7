"""The directory that `plan -o` writes, and that `apply --plan` reads."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from repair.deploy.collection import DIRECTORY, collection_files
from repair.deploy.files import make_directory, open_to_others, write_files
from repair.deploy.playbook import PLAYBOOK, playbook_files
from repair.host.system import disk
from repair.model.errors import StackfixError
from repair.model.plan import Plan
from repair.model.plan_storage import PLAN_FILE, load_plans, plans_to_text
from repair.rendering import render

_SIGNATURE = "# Written by stackfix "
_PLAN_FILE_NAME = re.compile(r"[0-9]+(\.json|(-step-[0-9]+)?\.yml)")
# Where exports had their runtime before it became a collection.
_RELEASED_RUNTIME = "library/stackfix_step"


def write_playbook(plans: Sequence[Plan], directory: Path, inventory: bool = False) -> None:
    """Save the plans with their playbook. The same plans give the same bytes.

    An earlier export is replaced, and other files beside it are left alone.
    """
    inventory = inventory or len(plans) > 1
    files = {**playbook_files(plans, inventory, rolling=inventory, importable=True), PLAN_FILE: plans_to_text(plans)}
    files[".config/ansible-lint.yml"] = render("ansible-lint.yml.j2")
    try:
        if not _is_ours_or_empty(directory):
            raise StackfixError("bad-output", f"{directory} holds other files. Name a new or empty directory.")
        if not os.path.lexists(directory / ".gitignore"):
            files[".gitignore"] = "__pycache__/\n"  # Ansible compiles the plugins where they lie
        # The playbook goes first: it marks the directory as ours if the rest is cut short.
        _write_whole(directory / PLAYBOOK, files.pop(PLAYBOOK))
        _remove_earlier_export(directory)
        # The steps go last, so that nothing can run before the collection is complete.
        write_files(collection_files(), directory)
        for name in sorted(files.keys() - collection_files().keys()):
            _write_whole(directory / name, files[name])
    except OSError as error:
        raise StackfixError(
            "bad-output", f"Cannot write to {directory}: {error.strerror}. Name another directory."
        ) from None


def _remove_earlier_export(directory: Path) -> None:
    for path in directory.glob("plans/*"):
        if _PLAN_FILE_NAME.fullmatch(path.name):
            path.unlink()
    if (directory / DIRECTORY).is_symlink():
        (directory / DIRECTORY).unlink()
    elif (directory / DIRECTORY).exists():
        shutil.rmtree(directory / DIRECTORY)
    if (directory / _RELEASED_RUNTIME).exists():
        (directory / _RELEASED_RUNTIME).unlink()
        with contextlib.suppress(OSError):  # it holds the user's own modules
            (directory / _RELEASED_RUNTIME).parent.rmdir()


def _write_whole(path: Path, text: str) -> None:
    make_directory(path.absolute().parent)
    disk.write(str(path.absolute()), text.encode("utf-8", "replace"))


def read_plans(place: Path) -> list[Plan]:
    """Load saved plans. Refuse them if another user could have changed them."""
    plans = load_plans(place)
    path = place / PLAN_FILE if place.is_dir() else place
    if exposed := open_to_others(path):
        raise StackfixError(
            "untrusted-file",
            f"Others may write to {exposed}, so the plan in it is not safe to run as root. "
            "Keep the plan in a directory of your own.",
        )
    return plans


def _is_ours_or_empty(directory: Path) -> bool:
    if not directory.exists() or all(entry.name.startswith(".") for entry in directory.iterdir()):
        return True
    return _SIGNATURE in disk.read_text(str(directory / PLAYBOOK))[:100]
