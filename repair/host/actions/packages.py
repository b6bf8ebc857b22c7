"""Steps that go through the package manager."""

import contextlib

from .. import package_setup
from ..system import memberships
from ..system.failure import Failure
from ..system.shell import using_compiler
from ..transaction import journal
from . import boot, docker_settings, forms, kernel, saved_files, saved_packages
from .action import RESTORES_BACKUP, Action

MYPY = False
if MYPY:
    from typing import Iterator, TypeVar

    from .. import schema
    from .context import Context

    P = TypeVar("P", bound=schema.PackageStep)

STALE = "The machine has changed since the plan was made."
_TRANSACTION_FIELDS = {
    "install": forms.CHANGES,
    "remove": forms.CHANGES,
    "wanted": forms.WORDS,
    "answers": forms.list_of(forms.matching(r"[A-Za-z0-9][^\x00-\x1f]*")),
    "compiler": forms.COMPILER,
    "unpurged": forms.WORDS,
    "left_alone": forms.WORDS,
    "restored_files": forms.PATHS,
}


def inspect_downloads(context: "Context") -> None:
    """Refuse a conflict between files, and record what the packages' files show. It unpacks them all, so only once."""
    entry = context.entry
    if not context.package_steps or "superseded" in entry:
        return
    contents = context.manager.inspect(context.transaction())
    superseded = set(contents.superseded)
    # An earlier attempt may have removed a package already, and with it the list of its files.
    for attempt in journal.read_all():
        if attempt["store"] == entry["store"]:
            superseded.update(attempt.get("superseded", ()))
    entry["superseded"] = sorted(superseded)
    entry["units"] = contents.units


class Download(Action["schema.Download"]):
    kind = "download"
    fields = {"packages": forms.CHANGES, "refresh": forms.FLAG}
    no_backup = "It only fills the package manager's cache."
    changes_machine = False
    uses_manager = True

    def run(self, context: "Context", step: "schema.Download") -> None:
        context.manager.download(context.transaction())


class ReleaseHolds(Action["schema.ReleaseHolds"]):
    kind = "release-holds"
    fields = {"packages": forms.WORDS}
    backup = (saved_packages.record,)
    uses_manager = True

    def missing(self, context: "Context", step: "schema.ReleaseHolds") -> "list[str]":
        return [name + " is held" for name in sorted(context.manager.holds() & set(step["packages"]))]

    def run(self, context: "Context", step: "schema.ReleaseHolds") -> None:
        context.manager.hold(dict.fromkeys(step["packages"], False))


class KeepPackages(Action["schema.KeepPackages"]):
    kind = "keep-packages"
    fields = {"packages": forms.WORDS}
    backup = (saved_packages.record,)
    uses_manager = True

    def missing(self, context: "Context", step: "schema.KeepPackages") -> "list[str]":
        return _wrong_marks(context, dict.fromkeys(step["packages"], False))

    def run(self, context: "Context", step: "schema.KeepPackages") -> None:
        context.manager.mark(dict.fromkeys(step["packages"], False))


class TransactionAction(Action["P"]):
    """A step that installs and removes packages in one transaction."""

    uses_manager = True

    def missing(self, context: "Context", step: "P") -> "list[str]":
        packages = context.manager.packages()
        missing = []
        for change in step["remove"]:
            name = change["name"]
            if name not in packages:
                continue
            may_keep_configuration = name in step["unpurged"] or context.manager.may_stay_configured(name)
            if packages[name].state != "leftover" or not may_keep_configuration:
                missing.append(name + " is still there")
        if docker_settings.is_set_aside():
            missing.append(package_setup.DOCKER_SETTINGS + " is not back in place")
        good_states = ["installed"]
        if context.transaction().as_found:
            good_states.append("unconfigured")
        for change in step["install"]:
            package = packages.get(change["name"])
            if not package or package.version != change["version"] or package.state not in good_states:
                missing.append("{} {} is not fully installed".format(change["name"], change["version"]))
        return missing

    def execute(self, context: "Context", step: "P", kept: "list[str]") -> None:
        """Run the transaction, unless a last simulation shows more than the plan. `kept` packages keep their marks."""
        manager, transaction = context.manager, context.transaction(step)
        unplanned = manager.dry_run(transaction)
        if unplanned:
            raise Failure("stale-plan", STALE, unplanned)
        removed = [change["name"] for change in step["remove"]]
        kernel.index_modules(context)  # or DKMS would leave what it builds out of the index
        with _keeping_marks(context, step, kept), using_compiler(step["compiler"]), docker_settings.kept(removed):
            manager.execute(transaction)
        kernel.index_modules(context)  # DKMS 3.2 deletes an index that is empty for a moment
        context.notes += manager.notes


class ChangePackages(TransactionAction["schema.ChangePackages"]):
    kind = "change-packages"
    fields = _TRANSACTION_FIELDS
    backup = (saved_packages.record, kernel.record_modules, boot.record_default_kernel)

    def drift(self, context: "Context", step: "schema.ChangePackages", resuming: bool) -> "list[str]":
        packages = context.manager.packages()
        versions = {name: package.version for name, package in packages.items() if package.state != "leftover"}
        # A half-finished database reads differently to different programs, so there only the end state counts.
        is_midway = resuming or any(package.is_unfinished for package in packages.values())
        expected = []  # type: list[tuple[str, str | None, str | None]]
        for change in step["install"]:
            expected.append((change["name"], change["previous"], change["version"]))
        for change in step["remove"]:
            expected.append((change["name"], change["version"], None))
        differences = []
        for name, before, after in expected:
            now = versions.get(name)
            only_needs_purge = after is None and now is None and name in packages
            is_on_its_way = is_midway and now in (after, None)
            if now != before and not only_needs_purge and not is_on_its_way:
                absent = "not installed"
                differences.append("{} is {}, and was {}".format(name, now or absent, before or absent))
        held = context.manager.holds() & {name for name, _, _ in expected}
        for release in context.steps["release-holds"]:
            held.difference_update(release["packages"])
        return differences + [name + " is now on hold" for name in sorted(held)]

    def run(self, context: "Context", step: "schema.ChangePackages") -> None:
        self.execute(context, step, kept=[])


class ReconfigurePackages(Action["schema.ReconfigurePackages"]):
    kind = "reconfigure-packages"
    fields = {"packages": forms.WORDS}
    no_backup = "The plan says that it cannot be rolled back."
    uses_manager = True

    def missing(self, context: "Context", step: "schema.ReconfigurePackages") -> "list[str]":
        missing = []
        for package in step["packages"]:
            for kind, name in package_setup.lost(package):
                missing.append("{} lacks its {} {}".format(package, kind, name))
        return missing

    def run(self, context: "Context", step: "schema.ReconfigurePackages") -> None:
        if self.missing(context, step):
            context.manager.reconfigure(step["packages"])


class RestorePackages(TransactionAction["schema.RestorePackages"]):
    kind = "restore-packages"
    fields = dict(_TRANSACTION_FIELDS, kept=forms.WORDS)
    no_backup = RESTORES_BACKUP

    def run(self, context: "Context", step: "schema.RestorePackages") -> None:
        backup = context.entry["before"]
        saved = backup["packages"]
        staying_upgraded = [name for name in step["kept"] if name in saved and saved[name]["version"]]
        paths = sorted(set(backup["config_files"]) - set(context.manager.config_files(staying_upgraded)))
        saved_files.keep_later_edits(context, paths)
        saved_files.keep_edits_of_packages(context, [change["name"] for change in step["remove"]])
        self.execute(context, step, step["kept"])
        saved_files.restore(context, paths)
        saved_files.remove_added_unit_links(context)
        memberships.restore(context.shell, backup.get("groups", []))


class RestoreMarks(Action["schema.RestoreMarks"]):
    kind = "restore-marks"
    fields = {"automatic": forms.WORDS, "manual": forms.WORDS, "held": forms.WORDS}
    no_backup = RESTORES_BACKUP
    uses_manager = True

    def missing(self, context: "Context", step: "schema.RestoreMarks") -> "list[str]":
        unheld = sorted(set(step["held"]) - context.manager.holds())
        return _wrong_marks(context, _marks(step)) + [name + " is not held" for name in unheld]

    def run(self, context: "Context", step: "schema.RestoreMarks") -> None:
        context.manager.mark(_marks(step))
        context.manager.hold(dict.fromkeys(step["held"], True))


@contextlib.contextmanager
def _keeping_marks(context: "Context", step: "schema.PackageStep", kept: "list[str]") -> "Iterator[None]":
    """Set the auto marks after a transaction, since the package manager marks whatever is named as manual.

    Until they are set, the journal lists them as unsure. Any other manual mark is the administrator's.
    """
    entry = context.entry
    marks = {name: package.automatic for name, package in context.manager.present_packages().items()}
    unsure = set(entry.get("unsure_marks", ()))
    by_name = set()  # type: set[str]
    follows_an_attempt = "unsure_marks" in entry and not context.is_rollback
    if follows_an_attempt:
        by_name = {name for name in marks if not marks[name]} - unsure
    planned = {name: mark for name, mark in entry["marks"].items() if name not in by_name and name not in kept}
    marks.update(planned)
    moving = {change["name"] for change in step["install"] + step["remove"]}
    entry["unsure_marks"] = sorted(unsure | (moving - by_name))
    journal.save(entry)

    def set_marks() -> None:
        context.manager.mark(marks)
        # apt-mark passes over a package that only the journal of a killed dpkg knows.
        entry["unsure_marks"] = sorted(unsure.difference(planned).union(_wrongly_marked(context, marks)))

    try:
        yield
    except Failure as failure:
        try:
            set_marks()
        finally:
            raise failure
    set_marks()


def _marks(step: "schema.RestoreMarks") -> "dict[str, bool]":
    return {name: name in step["automatic"] for name in step["automatic"] + step["manual"]}


def _wrongly_marked(context: "Context", automatic: "dict[str, bool]") -> "list[str]":
    present = context.manager.present_packages()
    return [name for name in automatic if name in present and present[name].automatic != automatic[name]]


def _wrong_marks(context: "Context", automatic: "dict[str, bool]") -> "list[str]":
    lines = []
    for name in sorted(_wrongly_marked(context, automatic)):
        actual = "manual" if automatic[name] else "automatic"
        lines.append("{} is marked {}".format(name, actual))
    return lines
