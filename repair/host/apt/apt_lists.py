"""A transaction that was planned against other sources, or fresher lists, than the machine has."""

import os
import shutil

from ..text import without_url_paths
from . import apt_view

MYPY = False
if MYPY:
    from ..package_manager import Transaction
    from ..system.shell import Shell

SECONDS = 900


def private_view(shell: "Shell", transaction: "Transaction", scratch: str, keep: bool) -> apt_view.View:
    """Fetch private package lists, and return the sources that they belong to.

    With `keep` the lists stay for the later steps, which then need no network and meet no newer index.
    """
    folder, kept = scratch + "/view", transaction.private_lists
    os.mkdir(folder)
    if os.path.isdir(kept):
        return apt_view.View(folder, transaction.source_edits, kept)
    view = apt_view.View(folder, transaction.source_edits)
    transaction.list_problems = [without_url_paths(problem) for problem in view.refresh(SECONDS)]
    for problem in transaction.list_problems:
        shell.log(problem)
    if keep:
        shutil.rmtree(kept + ".draft", ignore_errors=True)
        os.makedirs(os.path.dirname(kept), 0o700, exist_ok=True)
        shutil.move(view.lists, kept + ".draft")
        os.rename(kept + ".draft", kept)
        view.lists = kept
    return view


def refresh() -> "list[str]":
    return [without_url_paths(problem) for problem in apt_view.update([], SECONDS)]
