"""The course of a run: begin, back up, each step, finish. Every phase is one task of the playbook."""

import contextlib
import json
import os

from .. import booting
from ..actions import saved_files
from ..actions.context import PACKAGE_STEPS, Context
from ..actions.packages import STALE, inspect_downloads
from ..actions.registry import ACTIONS, check_plan
from ..engines import systemd
from ..locations import DESIRED_STATE_FILE, LOG_DIR, PRIVATE_DIR, STATE_DIR, WAITING_LOG
from ..system import disk, jobs
from ..system.failure import Failure, as_failure
from . import backup, inputs, journal, lease, preflight, tasks
from .detach import INTERRUPTED
from .diffs import diffs_of

MYPY = False
if MYPY:
    from typing import Iterator

    from ..schema import Arguments, JournalEntry, Plan, Result  # noqa: F401

_IDENTITY = ("action", "undoes", "manager", "gpus", "steps", "remember")
_RUN_PACKAGE_SCRIPTS = PACKAGE_STEPS + ("trial-build", "reconfigure-packages", "run-uninstaller")
_PULLS_DRIVER = "this change would take the driver or the toolkit from under it"
# After these the same plan would fail again. The next one is made afresh, and inherits the backup.
_NOT_RESUMABLE = ("stale-plan", "missing-download", "not-as-planned", "file-conflict", "trial-build-failed")


def dry_run(arguments: "Arguments") -> "Result":
    """Do the checks of `begin` for check mode, write nothing, and return the numbers of the steps still to do."""
    context, resuming = _context_for(arguments)
    pending, diffs = [], {}
    if _check(context, arguments, resuming):
        for number, planned in enumerate(context.plan["steps"], 1):
            missing = ACTIONS[planned["kind"]].missing(context, planned)
            if missing != []:
                pending.append(number)
                diffs[str(number)] = diffs_of(planned, missing) if arguments["diff"] else []
    return {"run": "", "tasks": tasks.digests(context.plan), "pending": pending, "diffs": diffs}


def begin(arguments: "Arguments") -> "Result":
    """Take the lease, check that the plan fits the machine, and open or reopen its journal entry."""
    with lease.taking(arguments["controller"], arguments["rollout"], arguments["lock_timeout"]) as token:
        context, resuming = _context_for(arguments)
        entry = context.entry
        context.shell.log_path = WAITING_LOG
        try:
            needed = _check(context, arguments, resuming)
        except Failure as failure:
            if resuming and failure.code == "stale-plan":
                _record_failure(entry, failure)
            raise
        finally:
            disk.remove(WAITING_LOG)
        if not needed:
            lease.release()
            return {"run": "", "tasks": tasks.digests(context.plan)}
        for folder, mode in ((STATE_DIR, 0o755), (LOG_DIR, 0o755), (PRIVATE_DIR, 0o700)):
            os.makedirs(folder, mode, exist_ok=True)
        rebooted_since = resuming and entry["boot"] != journal.boot_id()
        if rebooted_since and booting.runs_new_driver(entry, disk.read_text):
            entry["reboot"] = False
        entry.update({"state": "open", "error": {}, "boot": journal.boot_id()})
        journal.save(entry)
    log = journal.log_path(entry["id"])
    return {"run": token, "tasks": tasks.digests(context.plan), "entry": entry["id"], "resumed": resuming, "log": log}


def prepare(arguments: "Arguments") -> "Result":
    """Finish the downloads and create the backup. This is the phase `secure`, the last that changes nothing."""
    with _running(arguments) as context:
        entry = context.entry
        if _uses_manager(context):
            preflight.wait_for_package_manager(context)
        if context.installs and not context.is_rollback and not context.steps["download"]:
            context.manager.download(context.transaction())
        inspect_downloads(context)
        if not context.is_rollback and not entry["secured"]:
            backup.create_backup(context)
        preflight.check_space(context, downloaded=True)
        _check_jobs(context, arguments)  # again, since a download can take an hour
        if not entry["secured"]:
            _refuse_drift(context, resuming=bool(entry["touched"]))
        context.shell.flush_disks()
        entry["secured"] = True
    return {"changed": False, "notes": context.notes}


def step(arguments: "Arguments") -> "Result":
    """Run one step of the plan, unless an earlier run has finished it."""
    with _running(arguments) as context:
        entry, number = context.entry, arguments["number"]
        planned = dict(enumerate(context.plan["steps"], 1)).get(number)
        if not planned or tasks.digest_of(number, planned) != arguments["digest"]:
            raise Failure("bad-plan", "Step {} of the playbook differs from its plan. Export it again.".format(number))
        action = ACTIONS[planned["kind"]]
        if action.changes_machine and (not entry["secured"] or number > entry["steps_done"] + 1):
            raise Failure("bad-plan", "A task before step {} was skipped. Run the whole playbook.".format(number))
        missing = action.missing(context, planned)
        if number <= entry["steps_done"] and action.changes_machine and not missing:
            return {"changed": False}
        diffs = diffs_of(planned, missing) if arguments["diff"] else []
        if action.uses_manager:
            preflight.wait_for_package_manager(context)
        entry["steps_begun"] = max(number, entry["steps_begun"])
        if action.changes_machine:
            _add_touched(entry, [action.kind] + action.changed_files(planned))
        journal.save(entry)
        context.shell.log("== {} {}. {}".format(journal.now(), number, planned["title"]))
        runs_package_scripts = planned["kind"] in _RUN_PACKAGE_SCRIPTS
        with systemd.without_harmful_reloads(context.notes) if runs_package_scripts else contextlib.ExitStack():
            action.run(context, planned)
        if planned["kind"] in PACKAGE_STEPS:
            context.shell.flush_disks()
        entry["steps_done"] = max(number, entry["steps_done"])
    return {"changed": missing != [] or planned["kind"] in PACKAGE_STEPS, "notes": context.notes, "diff": diffs}


def finish(arguments: "Arguments") -> "Result":
    """Check the result, store the desired state, close the journal entry and release the lease."""
    arguments = arguments.copy()
    arguments["stop"] = False  # nothing is left to stop
    with _running(arguments) as context:
        entry = context.entry
        missing = preflight.missing(context)
        if missing or entry["steps_done"] < len(context.plan["steps"]):
            raise Failure("not-as-planned", "The machine did not end up as planned.", missing)
        changed = not _has_desired_state(context)
        if changed:
            _add_touched(entry, [DESIRED_STATE_FILE])
            journal.save(entry)
            disk.write_json(DESIRED_STATE_FILE, {"format": 1, "wish": context.plan["remember"]})
        if not context.is_rollback:
            saved_files.record_final_contents(context)
        entry["state"] = "awaiting-reboot" if entry["reboot"] else "done"
        entry["boot"] = journal.boot_id()
        journal.save(entry)
        with contextlib.suppress(OSError):  # the change stands, and the next one prunes again
            _close_entries_after_reload(context)
            journal.prune()
        lease.release()
    return {"changed": changed, "reboot": entry["reboot"], "finished": True}


def _close_entries_after_reload(context: Context) -> None:
    """End earlier changes' wait for a reboot if the whole driver was reloaded, unless they enrol a key."""
    reloaded_driver = any(not reload["only_uvm"] for reload in context.steps["reload-modules"])
    if context.entry["reboot"] or not reloaded_driver:
        return
    for earlier in journal.read_all():
        waits = earlier["state"] == "awaiting-reboot" and earlier["boot"] == context.entry["boot"]
        if waits and "prepare-key-enrolment" not in earlier["touched"]:
            earlier["state"] = "done"
            journal.save(earlier)


def _context_for(arguments: "Arguments") -> "tuple[Context, bool]":
    """Return the plan's context, and whether it resumes an entry that the same plan left unfinished."""
    plan = json.loads(arguments["plan"])  # type: Plan
    check_plan(plan)
    entries = journal.read_all()
    number = 1
    if entries:
        last = entries[-1]
        is_same_plan = all(last["plan"].get(key) == plan.get(key) for key in _IDENTITY)
        if is_same_plan and journal.is_resumable(last) and last["secured"]:
            return Context(last, arguments["lock_timeout"]), True
        number = last["id"] + 1
    entry = journal.new_entry(number, plan)
    unfinished = journal.half_done(entries)
    if plan["action"] == "rollback":
        _use_backup_to_restore(entry, journal.standing(entries))
    elif unfinished:
        _continue(entry, unfinished)
    return Context(entry, arguments["lock_timeout"]), False


def _use_backup_to_restore(entry: "JournalEntry", standing: "list[JournalEntry]") -> None:
    """Give a rollback's entry the backup of the change that it undoes, which has to be the newest."""
    if not standing or standing[-1]["id"] != entry["undoes"] or not standing[-1]["store"]:
        raise Failure("stale-plan", "Change {} is no longer the one to roll back.".format(entry["undoes"]))
    entry["store"] = standing[-1]["store"]
    entry["before"] = standing[-1]["before"].copy()
    entry["before"].setdefault("consistent", True)
    for name, mark in entry["before"].get("marks", {}).items():
        if mark["automatic"] is not None:
            entry["marks"][name] = mark["automatic"]


def _continue(entry: "JournalEntry", unfinished: "JournalEntry") -> None:
    """Make `entry` the successor of an unfinished change, so that a rollback returns to the state before both."""
    entry["continues"] = unfinished["id"]
    if unfinished["touched"] and unfinished["store"]:
        entry["store"] = unfinished["store"]
        entry["before"] = unfinished["before"]
        entry["touched"] = unfinished["touched"]
        entry["marks"] = unfinished["marks"]
        if "unsure_marks" in unfinished:
            entry["unsure_marks"] = unfinished["unsure_marks"]


def _check(context: Context, arguments: "Arguments", resuming: bool) -> bool:
    """Run the preflight checks, and say whether there is anything to do."""
    if context.plan["manager"]:
        context.manager.require_usual_places()
    if _uses_manager(context):
        preflight.wait_for_package_manager(context)
    try:
        if not resuming:
            inputs.refuse_unread(context)
        _refuse_drift(context, resuming or bool(context.entry["touched"]))
    except Failure as failure:
        # A playbook that has already run here is not stale: it has nothing left to do.
        is_outdated = failure.code in ("stale-plan", "needs-root")
        settled = not resuming and is_outdated and preflight.gpus() == context.plan["gpus"]
        if settled and _has_desired_state(context) and preflight.is_settled(context):
            return False
        raise
    preflight.check_space(context, downloaded=False)
    _check_jobs(context, arguments)
    return True


def _refuse_drift(context: Context, resuming: bool) -> None:
    differences = preflight.drift(context, resuming)
    write_file = ACTIONS["write-file"]
    file_was_edited = any(write_file.drift(context, planned, resuming) for planned in context.steps["write-file"])
    if differences and context.is_rollback and not file_was_edited:
        message = "Packages that were installed or upgraded since then block the rollback. Remove or downgrade them."
        raise Failure("rollback-blocked", message, differences)
    if differences:
        raise Failure("stale-plan", STALE, differences)


def _check_jobs(context: Context, arguments: "Arguments") -> None:
    """Refuse to change the driver under running jobs. Under a desktop session, a new driver needs a reboot."""
    is_past_the_change = booting.is_installed(context.entry) and booting.runs_new_driver(context.entry, disk.read_text)
    if not context.plan["disturbs_gpu"] or is_past_the_change:
        return
    has_desktop = jobs.holders()[1] if arguments["ignore_jobs"] else jobs.refuse_if_busy(_PULLS_DRIVER)
    target = context.plan["target"]
    new_driver = target["driver"] if target else None
    if has_desktop and context.plan["now"]["driver"] != new_driver:
        context.entry["reboot"] = True


def _uses_manager(context: Context) -> bool:
    return any(ACTIONS[planned["kind"]].uses_manager for planned in context.plan["steps"])


def _has_desired_state(context: Context) -> bool:
    """Say whether the host already stores the plan's desired state, or the plan has none."""
    desired = context.plan["remember"]
    try:
        return not desired or bool(disk.read_json(DESIRED_STATE_FILE)["wish"] == desired)
    except (ValueError, KeyError, TypeError):
        return False


def _add_touched(entry: "JournalEntry", things: "list[str]") -> None:
    entry["touched"] = sorted(set(entry["touched"] + things))


@contextlib.contextmanager
def _running(arguments: "Arguments") -> "Iterator[Context]":
    """Hold the lease around one phase, and save its journal entry with the result or the failure."""
    with lease.holding(arguments["run"]):
        context = Context(journal.read_all()[-1], arguments["lock_timeout"])
        context.shell.log_path = journal.log_path(context.entry["id"])
        try:
            if arguments["stop"]:
                raise INTERRUPTED
            yield context
            journal.save(context.entry)
        except Exception as error:
            failure = as_failure(error)
            context.shell.log("== " + failure.message)
            _record_failure(context.entry, failure)
            raise failure from None


def _record_failure(entry: "JournalEntry", failure: Failure) -> None:
    entry["state"] = "abandoned" if failure.code in _NOT_RESUMABLE else "failed"
    entry["error"] = {"code": failure.code, "message": failure.message}
    with contextlib.suppress(OSError):  # on a full disk the entry stays open, which means the same
        journal.save(entry)
