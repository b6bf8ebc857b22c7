"""What a step works with: its plan, the journal entry, the shell and the package manager."""

import collections

from ..package_manager import Transaction
from ..system.shell import Shell
from ..transaction import journal
from ..transaction.managers import manager_for

MYPY = False
if MYPY:
    from typing import Any

    from .. import schema
    from ..package_manager import Manager

PACKAGE_STEPS = ("change-packages", "restore-packages")
_EDIT_STEPS = ("write-file", "disable-lines", "extend-lines")


class Context:
    """One plan on this host. `entry` is its journal entry, saved only once the run has begun."""

    def __init__(self, entry: "schema.JournalEntry", lock_timeout: float) -> None:
        self.entry = entry
        self.plan = entry["plan"]
        self.lock_timeout = lock_timeout
        self.shell = Shell()
        self.notes = []  # type: list[str]
        self._manager = None  # type: Manager | None

        by_kind = collections.defaultdict(list)  # type: Any
        for step in self.plan["steps"]:
            by_kind[step["kind"]].append(step)
        self.steps = by_kind  # type: schema.StepsByKind
        self.package_steps = self._steps_among(PACKAGE_STEPS)  # type: list[schema.PackageStep]
        self.edit_steps = self._steps_among(_EDIT_STEPS)  # type: list[schema.EditStep]
        self.file_steps = self._steps_among(_EDIT_STEPS + ("remove-file",))  # type: list[schema.FileStep]
        self.installs = []  # type: list[schema.Change]
        self.removals = []  # type: list[schema.Change]
        for package_step in self.package_steps:
            self.installs += package_step["install"]
            self.removals += package_step["remove"]

    @property
    def manager(self) -> "Manager":
        self._manager = self._manager or manager_for(self.plan["manager"], self.shell)
        return self._manager

    @property
    def is_rollback(self) -> bool:
        return self.plan["action"] == "rollback"

    @property
    def backup_dir(self) -> str:
        """The directory of this change's backup, or of the one that a rollback restores."""
        return journal.backup_path(self.entry["store"])

    @property
    def private_lists(self) -> str:
        return "{}/lists-{}".format(self.backup_dir, self.entry["id"])

    @property
    def changed_packages(self) -> "list[str]":
        """The names of the packages that the plan installs or removes."""
        return [change["name"] for change in self.installs + self.removals]

    def transaction(self, *steps: "schema.PackageStep") -> Transaction:
        """Build the transaction of these steps, or else of the whole plan."""
        transaction = Transaction({}, [])
        for step in steps or self.package_steps:
            for change in step["install"]:
                transaction.install[change["name"]] = change["version"]
                transaction.sizes[change["name"]] = change["download_bytes"], change["installed_bytes"]
                if change["previous"] == change["version"]:
                    transaction.reinstall.add(change["name"])
            transaction.remove += [change["name"] for change in step["remove"]]
            transaction.answers += step["answers"]
            transaction.left_alone.update(step["left_alone"])
            transaction.unpurged.update(step["unpurged"])
            if step["restored_files"]:
                transaction.restores_deleted = True
        transaction.superseded = set(self.entry.get("superseded", ()))
        transaction.attempted = self.entry["before"].get("incoming", {})
        if any(download["refresh"] for download in self.steps["download"]):
            transaction.private_lists = self.private_lists
            transaction.source_edits = self.edit_steps
        if self.is_rollback:
            transaction.is_rollback = True
            transaction.as_found = not self.entry["before"]["consistent"]
            if transaction.install:
                transaction.saved_in = self.backup_dir + "/packages"
        return transaction

    def _steps_among(self, kinds: "tuple[str, ...]") -> "list[Any]":
        return [step for step in self.plan["steps"] if step["kind"] in kinds]
