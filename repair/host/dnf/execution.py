"""Running a transaction with dnf and rpm, and correcting what the packages' scriptlets do around it."""

import os

from ..locations import DNF4_LOCK_FILE
from ..stack_names import STACK_NAMES
from ..system import disk, grubby
from . import dnf_command, dnf_run, dnf_settings, recovery, rpm_contents, rpm_modules, rpm_setup, rpm_users
from .installed import read_installed
from .pending import PendingChanges

MYPY = False
if MYPY:
    from ..package_manager import Transaction
    from ..system.shell import Shell
    from .installed import Installed
    from .rpm_contents import File


def execute(shell: "Shell", transaction: "Transaction") -> "list[str]":
    """Run the transaction, from whatever state an interrupted one has left. Return notes for the user."""
    is_recovering, is_rollback = bool(recovery.unfinished()), transaction.is_rollback
    if is_recovering:
        recovery.clear(shell, read_installed(shell), transaction.install)
    else:
        rpm_setup.forget()  # what a kill at the very end left
    pending = PendingChanges(transaction, read_installed(shell))
    files = {key: (version, pending.readable_file(key)) for key, version in pending.arriving.items()}
    downloads = list(filter(None, map(pending.file, pending.arriving)))
    old, new = stack_files(shell, pending)
    kernels_with_module = rpm_modules.kernels_with_module()
    rpm_setup.record(old, new, transaction.reinstall)
    rpm_users.note_absence(pending.installed)

    notes = []  # type: list[str]
    if pending.arriving or pending.remove:
        recovery.begin(shell, files, transaction.remove, set(pending.installed))
        if any(file.package == "nvidia-kmod-common" for file in old + new):
            grubby.protect_blacklists(shell)
        rpm_modules.remove_renamed_sources(shell, old, new)
        notes += _change(shell, pending)
    if is_recovering:
        shell.run(["ldconfig"])  # rpm's trigger for it may never have run

    installed = read_installed(shell)
    rpm_setup.restore_units(shell, installed)
    if is_rollback:  # the backup has its files
        rpm_users.remove_if_added(shell, installed)
        rpm_modules.rebuild(shell, transaction.install, kernels_with_module)
    else:
        notes += rpm_setup.restore_files(new, installed)
        grubby.finish_kernels(shell, set(transaction.install.values()))
    if any(key.endswith("-versionlock") for key in transaction.install):
        disk.remove(DNF4_LOCK_FILE + ".rpmnew")  # the plugin's empty list, which came after the plan's
    recovery.end()
    rpm_setup.forget()
    keeps_downloads = transaction.saved_in or dnf_settings.is_on(dnf_settings.main().get("keepcache", ""))
    if not keeps_downloads:
        for path in downloads:
            disk.remove(path)
    return notes


def stack_files(shell: "Shell", pending: PendingChanges) -> "tuple[list[File], list[File]]":
    """Return the files of the stack's packages that are removed or replaced, and of those that are installed."""
    outgoing, paths = list(pending.remove), []
    for key in filter(STACK_NAMES.search, sorted(pending.arriving)):
        outgoing += pending.installed.get(key, [])
        paths.append(pending.readable_file(key))
    specs = [package.spec for package in outgoing if STACK_NAMES.search(package.name)]
    return rpm_contents.owned(shell, specs), rpm_contents.shipped(shell, list(filter(os.path.isfile, paths)))


def _change(shell: "Shell", pending: PendingChanges) -> "list[str]":
    """Change the packages. Return a note for each scriptlet of another package that failed."""
    if pending.duplicates():
        recovery.clear_library_drafts()
    first = pending.duplicates() + pending.to_remove_first()
    if first:
        _erase(shell, first)
        pending.remove = [package for package in pending.remove if package not in first]
        pending.installed = read_installed(shell)
    if pending.transaction.as_found and dnf_run.unplanned_changes(shell, pending):
        _force(shell, pending)
        return []
    notes = []  # type: list[str]
    for part in pending.runs():
        status, output = dnf_run.run(shell, part, ["-y"] + part.options())
        # dnf 5 fails for a scriptlet that dnf 4 only warns of, after it has installed every package.
        bystanders = dnf_command.failed_bystanders(output)
        if status and not (bystanders and part.is_done(read_installed(shell))):
            raise dnf_command.failure_of(shell, status, output)
        notes += bystanders
    return notes


def _force(shell: "Shell", pending: PendingChanges) -> None:
    """Run the transaction with rpm alone: dnf will not go to a broken state, even the one that it was found in."""
    if pending.remove:
        _erase(shell, pending.remove)
    replacing, beside = [], []
    for key in sorted(pending.arriving):
        is_install_only = pending.identity(key)[0] != key.partition(":")[0]  # its key has the version in it
        if is_install_only:
            beside.append(pending.file(key))
        else:
            replacing.append(pending.file(key))
    for verb, files in (("--upgrade", replacing), ("--install", beside)):
        if files:
            shell.run(["rpm", verb, "--nodeps", "--force", "--nosignature"] + files)


def _erase(shell: "Shell", packages: "list[Installed]") -> None:
    shell.run(["rpm", "--erase", "--nodeps"] + [package.spec for package in packages])
