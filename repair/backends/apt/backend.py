"""apt behind the Backend seam. What only a plan needs is imported late, so that `verify` starts sooner."""

from __future__ import annotations

from collections.abc import Container, Iterable, Mapping
from contextlib import suppress
from functools import cached_property, partial
from typing import TYPE_CHECKING, Literal, cast

from repair.backends import container_toolkit
from repair.backends.apt import candidates, kernels, preferences, rival_builds, source_health
from repair.backends.apt.families import Family
from repair.backends.apt.graph import Graph
from repair.backends.apt.package_index import PackageIndex, by_version, newest
from repair.backends.apt.sandbox import Sandbox
from repair.backends.apt.stanzas import Stanza
from repair.backends.base import (
    USUAL_PRIORITY,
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
from repair.knowledge.components import PackageKind
from repair.machine.model import Machine
from repair.machine.packages import Packages
from repair.machine.snapshot import Snapshot
from repair.model.findings import Finding
from repair.model.package_change import Change
from repair.model.remedy import HostCommand, Remedy

if TYPE_CHECKING:
    from repair.backends.apt.sources import AptSources


class AptBackend(Backend):
    name = "apt"

    def __init__(self, snapshot: Snapshot) -> None:
        self._index = rival_builds.without_outranked(PackageIndex(snapshot))
        self._driver_candidates: list[DriverCandidate] | None = None

    @cached_property
    def packages(self) -> Packages:  # type: ignore[override]
        return self._index.packages()

    @cached_property
    def _sandbox(self) -> Sandbox:
        return Sandbox(self._index)

    def close(self) -> None:
        if "_sandbox" in vars(self):
            self._sandbox.close()

    def findings(self, machine: Machine) -> list[Finding]:
        return source_health.findings(self._index.snapshot)

    def how_to_get_more(self, machine: Machine) -> Remedy:
        return self.sources(machine).how_to_get_more()

    def how_to_get_container_toolkit(self, machine: Machine) -> Remedy:
        return self.sources(machine).how_to_get_container_toolkit()

    def sources(self, machine: Machine) -> AptSources:
        from repair.backends.apt.sources import AptSources

        return AptSources(self._index.snapshot, machine)

    def driver_candidates(self, machine: Machine) -> list[DriverCandidate]:
        if self._driver_candidates is None:
            priorities = self._priorities([stanza.key for stanza, _ in self._index.of_kind(PackageKind.LIBCUDA)])
            self._driver_candidates = list(candidates.driver_candidates(self._index, machine, priorities))
        return self._driver_candidates

    def toolkit_candidates(self) -> list[ToolkitCandidate]:
        return list(candidates.toolkit_candidates(self._index))

    def library_candidates(self, kind: PackageKind) -> list[LibraryCandidate]:
        return list(candidates.library_candidates(self._index, kind))

    def container_toolkit_candidates(self) -> list[ContainerToolkitCandidate]:
        return self._container_toolkit_candidates

    @cached_property
    def _container_toolkit_candidates(self) -> list[ContainerToolkitCandidate]:
        return container_toolkit.candidates(self._index, self._preferred)

    def gcc_candidates(self) -> list[int]:
        compilers = []
        for key in self._index.versions:
            if key.startswith("g++") and self._index.available_versions(key):
                compilers.append(key)
        return candidates.gcc_majors(compilers)

    def simulate(self, request: Request) -> Simulation:
        from repair.backends.apt import admin_pins
        from repair.backends.apt.resolution import Resolution, changes_nothing
        from repair.backends.apt.selection import select
        from repair.backends.marks import marks_needed, with_marks

        index = self._index
        selection, after = select(index, request, self._preferred), index.installed
        stack_is_whole = not (self.packages.unmet or self.packages.interrupted)
        if not changes_nothing(index, selection, stack_is_whole):
            family = cast("Family | None", request.driver and request.driver.key)
            admin_pins.require_allowed(index, self._sandbox, selection.install)
            after = Resolution(index, self._sandbox, selection, family).end_state()
            self._require_configurable(after)
            admin_pins.require_allowed(index, self._sandbox, after)

        simulation = self._simulation(after, selection.reinstall)
        simulation = with_marks(index, simulation, marks_needed(index, selection, after))
        if any(change.name == candidates.DEBIAN_CUDNN for change in simulation.install):
            simulation = simulation._replace(answers=candidates.DEBIAN_CUDNN_ANSWERS)
        left_alone = []
        for key in index.left_alone:
            if key in after and index.is_installed(after[key]):
                left_alone.append(key)
        return simulation._replace(
            left_alone=tuple(left_alone),
            edited_files=self._conffiles(simulation.remove, "edited"),
            restored_files=self._restored_files(request, simulation),
        )

    def _require_configurable(self, after: Mapping[str, Stanza]) -> None:
        """Refuse a package that would wait for one that has failed, unless a build of the driver may be why it did."""
        index = self._index
        if not index.failed or index.installed_of_kind(PackageKind.DKMS_MODULE):
            return

        def stays_failed(stanza: Stanza) -> bool:
            return stanza.key in index.failed and index.is_installed(stanza)

        graph = Graph(after.values())
        for stanza in index.not_installed(after.values()):
            for group in stanza.depends:
                meeting = graph.meeting(group, stanza)
                if meeting and all(map(stays_failed, meeting)):
                    raise Unsolvable(
                        f"{stanza.key} needs {meeting[0].key}, whose own installation has failed.",
                        Remedy("Fix what dpkg reports, and plan again", HostCommand("sudo dpkg --configure -a")),
                    )

    def _conffiles(self, changes: Iterable[Change], state: Literal["edited", "deleted"]) -> tuple[str, ...]:
        paths = []
        for change in changes:
            paths += self._index.conffiles(change.name, state)
        return tuple(paths)

    def _restored_files(self, request: Request, simulation: Simulation) -> tuple[str, ...]:
        """Return the deleted conffiles that come back. dpkg brings back either all of them or none.

        Deleting one of an installed package is a setting, and deleting one of a removed package only tidying.
        """
        new = [change for change in simulation.install if change.previous is None]
        if not (request.restore_conffiles or self._conffiles(new, "deleted")):
            return ()
        return tuple(dict.fromkeys(self._conffiles((*simulation.install, *simulation.remove), "deleted")))

    def begin_upgrade(self) -> None:
        index = self._index
        if index.among(index.installed.values()) and self._upgrades:
            with suppress(CannotSimulate):  # simulate_upgrade will say so
                self._sandbox.begin(index.start_state, self._pins_now, index.held, self._upgrades[0])

    def simulate_upgrade(self) -> Simulation:
        if not self._upgrades:
            return Simulation(self.packages)
        simulate = partial(self._sandbox.simulate, self._index.start_state, self._pins_now, self._index.held)
        *preferred, plain = self._upgrades
        for arguments in preferred:
            with suppress(Unsolvable):
                return self._simulation(simulate(arguments))
        return self._simulation(simulate(plain))

    @property
    def _pins_now(self) -> list[str]:
        files = self._index.snapshot.files
        return [files[path] for path in preferences.paths_in_order(files)]

    @cached_property
    def _upgrades(self) -> list[list[str]]:
        """apt's arguments for the next upgrade, in the order to try them. Empty if nothing that matters can change."""
        index = self._index
        if not any(map(self._may_be_upgraded, index.installed.values())):
            return []
        # apt may happen to keep a driver's metapackage back, and then people install it by name.
        behind = []
        for key, stanza in index.installed.items():
            known = index.versions[key]
            is_metapackage = index.kind(known[stanza.version]) == PackageKind.DRIVER_METAPACKAGE
            if is_metapackage and key not in index.held and newest(known.values()) is not known[stanza.version]:
                behind.append(key)
        return [["dist-upgrade", *behind], ["dist-upgrade"]] if behind else [["dist-upgrade"]]

    def _may_be_upgraded(self, stanza: Stanza) -> bool:
        """Say whether a package is of the stack or a kernel, and has another version."""
        matters = self._index.classify(stanza) is not None or stanza.key.startswith("linux-image-")
        return matters and len(self._index.versions[stanza.key]) > 1

    def _simulation(self, after: Mapping[str, Stanza], reinstall: Container[str] = ()) -> Simulation:
        index, before = self._index, self._index.installed
        install, downgraded = [], []
        for key, stanza in sorted(after.items()):
            if index.is_installed(stanza) and key not in reinstall:
                continue
            install.append(self._change(stanza))
            if key in before and by_version(stanza) < by_version(before[key]):
                downgraded.append(key)
        new = sorted(after.keys() - before.keys())
        return Simulation(
            after=index.packages(after),
            install=tuple(install),
            remove=index.removals(after),
            downgraded=tuple(downgraded),
            new_kernels=kernels.releases_of("image", new),
            new_headers=kernels.releases_of("headers", new),
            new_gccs=tuple(candidates.gcc_majors(new)),
        )

    def _change(self, stanza: Stanza) -> Change:
        available = self._index.versions[stanza.key][stanza.version]
        if not available.origin:
            raise Unsolvable(f"{stanza.key} {stanza.version} has to be installed again, and no source has it.")
        previous = self._index.installed.get(stanza.key)
        return Change(
            name=stanza.key,
            version=stanza.version,
            previous=previous.version if previous else None,
            download_bytes=available.number("Size"),
            installed_bytes=available.number("Installed-Size") * 1024,
        )

    def pins(self, after: Packages, scope: PinScope) -> Pins:
        from repair.backends.apt import pinning

        return pinning.pins_for(self._index, self._sandbox, self._index.state_of(after), scope, self._preferred)

    def newer_kernels(self) -> list[str]:
        return self._newer_kernels

    @cached_property
    def _newer_kernels(self) -> list[str]:
        index = self._index
        if index.held.intersection(kernels.metapackages(index.installed)):
            return []
        releases: list[str] = []
        for installed in kernels.image_metapackages(index).values():
            releases += map(kernels.kernel_of, self._upgrades_of(installed))
        return list(filter(None, releases))

    def _upgrades_of(self, installed: Stanza) -> list[Stanza]:
        """Return the later versions of the highest priority, unless the site's pins favour the installed one."""
        available = self._index.available_versions(installed.key)
        later = [stanza for stanza in available if by_version(stanza) > by_version(installed)]
        if not later:
            return []
        priorities = self._priorities([installed.key])
        ranks = _ranks(later, priorities)
        best = max(1, priorities.get((installed.key, installed.version), 0), *ranks.values())
        return [stanza for stanza in later if ranks[stanza] == best]

    def trial_needs(self, simulation: Simulation, release: str) -> TrialNeeds | None:
        from repair.backends.rollback import holds_source

        state = self._index.state_of(simulation.after)
        changes = {change.name: change for change in simulation.install}
        tools = []
        for key in changes:
            if key == "dkms" or key.endswith(f"-headers-{release}") or key.startswith("gcc-"):
                tools.append(state[key])
        needed = sorted(Graph(state.values()).needed_keys(tools, recommends=False) & changes.keys())
        for key in needed:
            if changes[key].previous or self._index.classify(state[key]):
                return None  # it could not simply be removed again
        return TrialNeeds(tuple(needed), tuple(filter(holds_source, changes)))

    def _preferred(self, key: str) -> Stanza | None:
        """Return the newest version of the highest priority; None where there is none, or the site forbids them all."""
        versions = self._index.candidates(key)
        if not versions:
            return None
        ranks = _ranks(versions, self._priorities([key]))
        best = max(versions, key=lambda stanza: (ranks[stanza], by_version(stanza)))
        if ranks[best] <= 0:
            return None
        return best

    def _priorities(self, keys: list[str]) -> dict[tuple[str, str], int]:
        """Return each version's priority under the site's own settings. Where there are none, apt is not asked."""
        package_index = self._index
        site = preferences.of_the_site(package_index.snapshot.files)
        has_backports = any("NotAutomatic" in index.release for index, _ in package_index.indexes)
        if keys and (site or has_backports or package_index.setting("APT::Default-Release", ".+")):
            return self._sandbox.priorities(keys, site)
        return {}


def _ranks(versions: list[Stanza], priorities: Mapping[tuple[str, str], int]) -> dict[Stanza, int]:
    return {stanza: priorities.get((stanza.key, stanza.version), USUAL_PRIORITY) for stanza in versions}
