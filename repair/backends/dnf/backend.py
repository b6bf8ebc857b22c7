"""dnf behind the Backend seam."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import closing, suppress
from dataclasses import replace
from functools import cached_property

from repair.backends import container_toolkit
from repair.backends.base import (
    Backend,
    CannotSimulate,
    ContainerToolkitCandidate,
    DriverCandidate,
    LibraryCandidate,
    Pins,
    PinScope,
    Request,
    Simulation,
    ToolkitCandidate,
    TrialNeeds,
    Unsolvable,
)
from repair.backends.dnf import candidates, dependants, hooks, kernel_hold, kernels, naming, pins
from repair.backends.dnf.families import family_in
from repair.backends.dnf.package_index import PackageIndex
from repair.backends.dnf.records import Record
from repair.backends.dnf.repositories import HIDDEN_BY_EXCLUDE, DnfSources, hidden_driver
from repair.backends.dnf.resolution import Resolution
from repair.backends.dnf.resolver import Resolver
from repair.backends.dnf.selection import precompiled_needs, select
from repair.backends.marks import marks_needed, with_marks
from repair.backends.package_index import keys_of
from repair.backends.package_sources import Sources
from repair.backends.selection import Selection
from repair.knowledge.components import PackageKind
from repair.machine.model import Machine
from repair.machine.packages import Packages
from repair.machine.snapshot import Snapshot
from repair.model.findings import Finding
from repair.model.package_change import Change
from repair.model.remedy import Remedy


class DnfBackend(Backend):
    name = "dnf"
    removal = "remove"

    def __init__(self, snapshot: Snapshot) -> None:
        self._index = index = PackageIndex(snapshot)
        try:
            with closing(Resolver(index, [])) as resolver:
                unmet = tuple(resolver.unmet(index.among(index.installed.values())))
        except CannotSimulate:
            unmet = ()  # the simulation of the next upgrade fails too, and says why
        self.packages = index.packages(unmet=unmet)
        self._driver_candidates: list[DriverCandidate] | None = None

    @cached_property
    def _resolver(self) -> Resolver:
        return Resolver(self._index, self._index.available)

    def close(self) -> None:
        if "_resolver" in vars(self):
            vars(self).pop("_resolver").close()

    def findings(self, machine: Machine) -> list[Finding]:
        index = self._index
        found = [*self.sources(machine).findings(), *hidden_driver(index), *kernel_hold.held_dependants(index)]
        if self.packages.pinned and not (self.packages.interrupted or self.packages.unmet):
            with suppress(CannotSimulate, Unsolvable):  # the simulation of the next upgrade says why
                found += dependants.stopped_upgrade(index, self._upgradable, self._upgraded)
        return found

    def how_to_get_more(self, machine: Machine) -> Remedy:
        return DnfSources(self._index, machine).how_to_get_more()

    def how_to_get_container_toolkit(self, machine: Machine) -> Remedy:
        return DnfSources(self._index, machine).how_to_get_container_toolkit()

    def sources(self, machine: Machine) -> Sources:
        return DnfSources(self._index, machine)

    def driver_candidates(self, machine: Machine) -> list[DriverCandidate]:
        if self._driver_candidates is None:
            self._driver_candidates = list(candidates.driver_candidates(self._index, machine))
        return self._driver_candidates

    def toolkit_candidates(self) -> list[ToolkitCandidate]:
        return list(candidates.toolkit_candidates(self._index))

    def library_candidates(self, kind: PackageKind) -> list[LibraryCandidate]:
        return list(candidates.library_candidates(self._index, kind))

    def container_toolkit_candidates(self) -> list[ContainerToolkitCandidate]:
        return container_toolkit.candidates(self._index, self._index.newest_allowed)

    def gcc_candidates(self) -> list[int]:
        return candidates.gcc_majors(self._index.available)

    def simulate(self, request: Request) -> Simulation:
        index = self._index
        selection = select(index, request)
        resolution = Resolution(index, self._resolver, request, selection)
        after = resolution.end_state()
        changes_stack = self._changes_stack(after, selection.reinstall)
        if (request.pinning or changes_stack) and not request.driverless:
            missing = [record for record in self._needed_by_pins(after) if record.key not in after]
            if missing:
                selection.add(*missing)
                after = resolution.end_state()
        for record in sorted(index.excluded_and_installed, key=str):
            if record.key not in after:
                raise Unsolvable(f"That would remove {record.name}. {HIDDEN_BY_EXCLUDE}")
        return with_marks(index, self._simulation(after, selection.reinstall), self._marks(selection, after))

    def _changes_stack(self, after: Mapping[str, Record], reinstall: set[str]) -> bool:
        index = self._index
        changed = self._arriving(after, reinstall)
        for key in index.installed.keys() - after.keys():
            changed.append(index.installed[key])
        return bool(index.among(changed))

    def _needed_by_pins(self, after: Mapping[str, Record]) -> list[Record]:
        """Return the packages without which the locks and hooks for this state would have no effect."""
        index, needed = self._index, []
        family = family_in(index, after)
        if family and family.prebuilt:
            needed += precompiled_needs(index, family)
        if not index.settings.heeds_locks:
            needed.append(self._lock_plugin())
        if family and index.settings.is_dnf5 and (plugin := index.installed_or_newest(hooks.ACTIONS_PLUGIN)):
            needed.append(plugin)
        return needed

    def _marks(self, selection: Selection[Record], after: Mapping[str, Record]) -> set[str]:
        """Return the keys to mark manual. A kernel package is, since its versions share one mark."""
        index = self._index
        kernel_packages = {key for key, record in after.items() if record.install_only}
        selection = replace(selection, manual=selection.manual | kernel_packages)
        # A precompiled module supplements its kernel, and dnf keeps it for as long as that.
        precompiled = keys_of(index.classified(after.values(), PackageKind.PREBUILT_MODULE))
        return marks_needed(index, selection, after, never_marked=precompiled)

    def _lock_plugin(self) -> Record:
        """Return dnf 4's versionlock plugin to install. Raises Unsolvable where that would not make locks work."""
        index = self._index
        if index.settings.why_locks_fail:
            raise Unsolvable(f"The stack cannot be pinned, because {index.settings.why_locks_fail}. Undo that setting.")
        if pins.PLUGIN in index.installed:
            raise Unsolvable(f"The stack cannot be pinned without the settings of {pins.PLUGIN}: reinstall it.")
        plugin = index.installed_or_newest(pins.PLUGIN)
        if plugin is None:
            raise Unsolvable(f"The pins need {pins.PLUGIN}, and no enabled repository has it.")
        return plugin

    def simulate_upgrade(self) -> Simulation:
        return self._simulation(self._upgraded, set())

    @cached_property
    def _upgraded(self) -> dict[str, Record]:
        with closing(Resolver(self._index, self._upgradable)) as resolver:
            return resolver.upgrade()

    @cached_property
    def _upgradable(self) -> list[Record]:
        """What dnf sees, less the kernels that NVIDIA's plugin or stackfix's hides."""
        index, visible = self._index, self._index.visible
        if naming.KERNEL_FILTER in index.installed and index.installed_of_kind(PackageKind.PREBUILT_MODULE):
            served = {classification.kernel for _, classification in index.classified(visible)}
            visible = kernels.without_unserved(visible, served)
        return hooks.let_through(index, visible)

    def _arriving(self, after: Mapping[str, Record], reinstall: set[str]) -> list[Record]:
        """Return the packages that rpm would unpack. Raises Unsolvable if no repository has one to reinstall."""
        index, arriving = self._index, []
        for key, record in sorted(after.items()):
            if index.is_installed(record):
                if key not in reinstall and not index.is_other_build(record):
                    continue
                if not index.is_available(record):
                    raise Unsolvable(f"{record} has to be installed again, and no repository has it.")
            arriving.append(record)
        return arriving

    def _simulation(self, after: Mapping[str, Record], reinstall: set[str]) -> Simulation:
        index, before = self._index, self._index.installed
        install, downgraded = [], []
        for record in self._arriving(after, reinstall):
            old = before.get(record.key)
            size = index.versions.get(record.key, {}).get(record.evr, record).download_bytes
            install.append(Change(record.key, record.evr, old.evr if old else None, size, record.installed_bytes))
            if old and record.order < old.order:
                downgraded.append(record.key)
        new = [after[key] for key in sorted(after.keys() - before.keys())]
        return Simulation(
            after=index.packages(after),
            install=tuple(install),
            remove=index.removals(after),
            downgraded=tuple(downgraded),
            new_kernels=kernels.releases_of(kernels.IMAGE, new),
            new_headers=kernels.releases_of(kernels.HEADERS, new),
            new_gccs=tuple(candidates.gcc_majors(new)),
            blacklists_nouveau=False,
            boots_new_kernels=index.settings.boots_new_kernels,
            has_boot_arguments="grubby" in after,
        )

    def pins(self, after: Packages, scope: PinScope) -> Pins:
        return pins.pins_for(self._index, self._index.state_of(after), scope)

    def newer_kernels(self) -> list[str]:
        return kernel_hold.newer_kernels(self._index)

    def trial_needs(self, simulation: Simulation, release: str) -> TrialNeeds | None:
        index, state = self._index, self._index.state_of(simulation.after)
        sources = [record.key for record in index.among(state.values(), PackageKind.DKMS_MODULE)]
        # Only DKMS builds outside the system's own directories, and a first DKMS would bring the kernel too.
        if "dkms" not in index.installed or any(key.startswith("akmod-") for key in sources):
            return None
        changes = {change.name: change for change in simulation.install}
        headers = [record for record in state.values() if record.provided(kernels.HEADERS) == release]
        needed = sorted(index.dependencies(state).needed_keys(headers) & changes.keys())
        for key in needed:
            if changes[key].previous or state[key].provided(kernels.IMAGE):
                return None  # it could not simply be removed again
        return TrialNeeds(tuple(needed), tuple(filter(changes.__contains__, sources)))
