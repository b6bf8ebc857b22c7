"""The packages of a rollback: what is removed, what is restored, and what stays for the sake of later changes."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from repair.backends import rollback
from repair.backends.registry import is_part_of_kernel
from repair.backends.reverse_depends import Dependencies, still_needed
from repair.host.transaction import journal
from repair.knowledge.components import PackageKind
from repair.machine.kernels import newest, release_order
from repair.machine.model import Machine
from repair.model.package_change import Change
from repair.model.steps import ChangePackages, RestorePackages
from repair.planner.rollback.context import RollbackContext
from repair.planner.rollback.resume import plan_of
from repair.planner.wording import capitalised, some
from repair.versions import Version

if TYPE_CHECKING:
    from repair.host.schema import JournalEntry


@dataclass(frozen=True)
class PackageRollback:
    install: tuple[Change, ...] = ()
    remove: tuple[Change, ...] = ()
    later_modules: tuple[str, ...] = ()
    """Those of `remove` that came after the change."""
    kept: Mapping[str, str] = field(default_factory=dict)
    """Unmanaged packages of the change that stay as they are, each with a package that needs it."""
    claimed: tuple[str, ...] = ()
    """Packages of the change that someone has upgraded, held or installed by name since. They stay as they are."""
    running_kernel: str = ""
    """It came with the change, and stays."""
    leaving_kernel: str = ""
    """It came with the change, and is removed although it is running."""


def roll_back_packages(context: RollbackContext, spared: Iterable[str], remove_running_kernel: bool) -> PackageRollback:
    """Work out the transaction that returns to the backup's packages, less those that are still needed."""
    machine = context.machine
    install, remove = _differences(context)
    claimed = _claimed(context, [*install, *remove])
    for name in claimed:
        install.pop(name, None)
        remove.pop(name, None)
    running = ""
    in_use: set[str] = set()
    if machine.running_kernel and not remove_running_kernel:
        running = machine.running_kernel.release
        in_use = _packages_of_kernel(running, install.keys(), remove.keys())

    dependencies: Dependencies = {}
    if context.snapshot and context.was_consistent:
        old_versions = {name: change.version for name, change in install.items()}
        dependencies = context.backend.dependencies(context.snapshot, old_versions)
    later = _later_modules(context)
    later += _parts_of_modules(context, later, dependencies)
    for name in later:
        remove[name] = Change(name, machine.packages.by_name[name].version)
    leaving = remove.keys() - in_use - set(spared)
    kept = _kept(machine, dependencies, leaving, set(install))
    for name in kept:
        install.pop(name, None)
        leaving.discard(name)
    return PackageRollback(
        install=tuple(install.values()),
        remove=tuple(change for name, change in remove.items() if name in leaving),
        later_modules=tuple(later),
        kept=kept,
        claimed=tuple(claimed),
        running_kernel=running if in_use else "",
    )


def restore_step(context: RollbackContext, packages: PackageRollback, plugins: Iterable[str]) -> RestorePackages:
    """Build the transaction's step, with a note on each package that does not simply go back."""
    actions = []
    for verb, changes in (("restore", packages.install), (context.original.removal, packages.remove)):
        if changes:
            actions.append(f"{verb} {some([change.name for change in changes])}")
    notes = []
    if packages.later_modules:
        notes.append(f"Also removed, as later modules of this driver: {some(packages.later_modules, 3)}.")
    if kept := sorted(packages.kept):
        notes.append(f"Kept for {some(sorted(set(packages.kept.values())))}: {some(kept, len(kept))}.")
    if packages.claimed:
        notes.append(f"Kept, as upgraded, held or installed by name since: {some(packages.claimed, 10)}.")
    if added_plugins := [name for name in plugins if name in context.backup["packages"]]:
        notes.append(f"Kept for your locks: {some(added_plugins)}.")
    if packages.running_kernel:
        notes.append(f"Kernel {packages.running_kernel} stays, as it is running.")
    if packages.leaving_kernel:
        notes.append(f"Kernel {packages.leaving_kernel} goes too, and can load no more modules until the reboot.")
    return RestorePackages(
        title=capitalised("; ".join(actions) or "restore the packages' configuration"),
        note=" ".join(notes),
        install=packages.install,
        remove=packages.remove,
        kept=(*kept, *packages.claimed),
        left_alone=context.backend.left_alone(context.snapshot) if context.snapshot else (),
    )


def _differences(context: RollbackContext) -> tuple[dict[str, Change], dict[str, Change]]:
    """Return the packages to install and to remove for the backup's state.

    In the middle of a transaction no reading of the database is reliable, so then every package is listed.
    """
    packages = context.machine.packages
    planned = {change.name: change.version for change in context.original.install}
    is_unreliable = context.is_midway or bool(packages.interrupted)
    install, remove = {}, {}
    for name, saved in context.backup["packages"].items():
        package = packages.by_name.get(name)
        now = package.version if package else None
        if saved["version"] is None:
            if now or is_unreliable:
                remove[name] = Change(name, now or planned.get(name, "0"))
        elif now != saved["version"]:
            install[name] = Change(name, saved["version"], now, installed_bytes=saved["bytes"])
        elif is_unreliable:
            install[name] = Change(name, saved["version"], installed_bytes=saved["bytes"])
    return install, remove


def _packages_of_kernel(release: str, install: Set[str], remove: Set[str]) -> set[str]:
    """Return those of `remove` that a kernel needs if it stays."""
    needed = {name for name in remove if is_part_of_kernel(name, release)}
    restores_source = any(map(rollback.is_module_source, install))
    removes_source = any(map(rollback.is_module_source, remove))
    if needed and (restores_source or not removes_source):
        # DKMS builds the old driver for it too, and each later release.
        needed |= {name for name in remove if rollback.is_headers_of(name, release)}
    return needed


def _claimed(context: RollbackContext, names: list[str]) -> list[str]:
    """Find the packages outside the stack that someone has upgraded, held or installed by name since the change."""
    entry = context.entry
    ours = set(context.backup.get("incoming", {}).items())
    unsure = _unsure_marks(entry)
    for attempt in context.attempts:
        plan = plan_of(attempt)
        for change in (*plan.install, *plan.remove):
            ours.add((change.name, change.version))
        if attempt["undoes"] == entry["id"]:
            unsure |= _unsure_marks(attempt)
    planned = {name for name, _ in ours}
    claimed = []
    for name in names:
        package, was = context.machine.packages.by_name.get(name), context.backup["packages"][name]["version"]
        if package is None or package.classification or package.version == was or package.state == "half-installed":
            continue
        came_as_dependency = was is None and entry["marks"].get(name) is True
        named_since = came_as_dependency and not package.automatic and name not in unsure
        upgraded_since = was is not None and name in planned and (name, package.version) not in ours
        if named_since or upgraded_since or package.held:
            claimed.append(name)
    return sorted(claimed)


def _unsure_marks(entry: JournalEntry) -> set[str]:
    """Find the packages that may count as installed by name only because this run was killed."""
    began_transaction = ChangePackages.kind in entry["touched"] or RestorePackages.kind in entry["touched"]
    if entry["state"] in journal.FINISHED or not began_transaction:
        return set()
    return set(entry.get("unsure_marks", entry["before"]["packages"]))


def _kept(machine: Machine, dependencies: Dependencies, leaving: set[str], restored: set[str]) -> dict[str, str]:
    """Return the unmanaged packages that have to stay as they are, each with a package that needs it."""
    unmanaged = {package.name for package in machine.packages.installed if package.classification is None}
    kept = still_needed(dependencies, leaving, restored, unmanaged)
    # A kernel stays whole or not at all: its core alone would boot without most drivers.
    for kernel in machine.kernels:
        parts = {name for name in leaving & unmanaged if is_part_of_kernel(name, kernel.release)}
        if needed := parts & kept.keys():
            kept = dict.fromkeys(sorted(parts), kept[min(needed)]) | kept
    return still_needed(dependencies, leaving - kept.keys(), restored - kept.keys(), unmanaged) | kept


def _later_modules(context: RollbackContext) -> list[str]:
    """Find the new driver's prebuilt modules that upgrades have brought. Left behind, one would load at boot."""
    target, recorded, was = context.original.target, context.backup["packages"], context.backup["stack"]
    if target is None or not (version := Version.find(target.driver or "")):
        return []
    kept_its_driver = (was["driver"], was["module"]) == (target.driver, target.module)
    was_built_here = any(rollback.is_module_source(change.name) for change in context.original.remove)
    if kept_its_driver and not was_built_here:
        return []
    modules = {}
    for package, module in context.machine.packages.of_kind(PackageKind.PREBUILT_MODULE):
        if module.kernel:
            modules[package.name] = module
    last_kernel = newest(module.kernel for name, module in modules.items() if name in recorded)
    later = []
    for name, module in modules.items():
        if name in recorded or module.module != target.module or not module.version:
            continue
        is_of_this_driver = module.version.major == version.major and module.version >= version
        is_later = module.version > version or release_order(module.kernel) > release_order(last_kernel)
        if is_of_this_driver and is_later:
            later.append(name)
    return later


def _parts_of_modules(context: RollbackContext, modules: list[str], dependencies: Dependencies) -> list[str]:
    """Find what only these modules need. Ubuntu packages a module's objects and signatures apart from it."""
    required: set[str] = set()
    for module in modules:
        for dependency in dependencies.get(module, ()):
            required |= dependency.met_by
    side_by_side = {package.name for package, _ in context.machine.packages.of_kind(PackageKind.SIDE_BY_SIDE)}
    parts = (side_by_side & required) - context.backup["packages"].keys()
    return sorted(parts - still_needed(dependencies, {*modules, *parts}, set(), parts).keys())
