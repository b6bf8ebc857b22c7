"""Every package version that a snapshot knows, and which of them dnf's settings leave available."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from functools import cached_property

from repair.backends.dnf import locks, naming, records
from repair.backends.dnf.graph import Graph
from repair.backends.dnf.records import Record
from repair.backends.dnf.settings import Settings
from repair.backends.dnf.streams import Streams
from repair.backends.package_index import BaseIndex
from repair.host.dnf import rpmdb
from repair.host.locations import KERNEL_GUARD_FILE
from repair.knowledge.components import DRIVER_CORE, KERNEL_MODULES, PackageKind
from repair.machine.kernels import read_kernels
from repair.machine.model import Kernel, System
from repair.machine.packages import Classification, Package, Packages
from repair.machine.snapshot import Snapshot
from repair.machine.system import read_system

_DESKTOPS = ("xorg-x11-server-Xorg", "xorg-x11-server-Xwayland", "gdm", "sddm", "lightdm", "gnome-shell", "kwin")


def newest(versions: Iterable[Record]) -> Record | None:
    return max(versions, key=lambda record: record.order, default=None)


def nevras_of(packages: Iterable[Record]) -> set[str]:
    return {record.nevra for record in packages}


def origins_of(packages: Iterable[Record]) -> set[str]:
    return {record.origin for record in packages}


def _packager_of(module: Classification) -> str:
    """Name a packager by its kind of kernel module."""
    if module.line:
        return "RPM Fusion"
    if module.kind == PackageKind.PREBUILT_MODULE and module.module == "open":
        return "Red Hat"
    return "NVIDIA"


class PackageIndex(BaseIndex[Record]):
    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        machine = snapshot.environment.get("machine", "")
        self.native = machine if re.fullmatch(r"\w{1,16}", machine, re.ASCII) else "x86_64"
        self.settings = settings = Settings(snapshot)
        self.streams = Streams(snapshot)
        self.locks = locks.obeyed(settings.lock_file, snapshot.files.get(settings.lock_file, ""))
        self._classifications: dict[Record, Classification | None] = {}

        self.excluded: set[Record] = set()
        self._everything: list[Record] = []
        for index in sorted(snapshot.indexes, key=lambda index: settings.priority(index.site)):
            available = list(records.parse(index.packages, self.native, settings.install_only, index.site))
            self._everything += available
            self.excluded |= settings.excluded_from(index.site, available)
        self.installed = {}
        self.doubled: set[str] = set()
        """The keys of the stack's packages that an interrupted transaction has left at two versions."""
        self._read_installed()

    def _read_installed(self) -> None:
        present = list(records.parse(self.snapshot.output("rpm"), self.native, self.settings.install_only))
        has_akmods = any(record.name.startswith("akmod-nvidia") for record in present)
        origins = {record.nevra: record.origin for record in reversed(self._everything)}
        for record in sorted(present, key=lambda record: record.order):
            if has_akmods and rpmdb.BUILT_BY_AKMODS.match(record.name):
                continue
            record.origin = origins.get(record.nevra, "")
            # Two versions of an unmanaged package may be kept on purpose, and are not stackfix's to erase.
            if record.key in self.installed and self.classify(self.installed[record.key]):
                self.doubled.add(record.key)
            self.installed[record.key] = record

    def classify(self, package: Record) -> Classification | None:
        if package not in self._classifications:
            self._classifications[package] = naming.classify(package, self.native)
        return self._classifications[package]

    def full_version(self, package: Record) -> str:
        return package.evr

    def dependencies(self, state: Mapping[str, Record]) -> Graph:
        return Graph(state.values())

    def suits(self, part: Classification, library: Classification) -> bool:
        """Count in the parts that name no CUDA, such as cuDNN's samples. The locks hold those with the library."""
        return part.built_for in (None, library.built_for)

    @cached_property
    def _heeded_locks(self) -> list[locks.Lock]:
        if not self.settings.heeds_locks:
            return []
        return self.locks

    @cached_property
    def admin_locks(self) -> list[locks.Lock]:
        """The administrator's locks, where dnf heeds them."""
        return [lock for lock in self._heeded_locks if not lock.ours]

    @cached_property
    def _own_locks(self) -> list[locks.Lock]:
        return [lock for lock in self._heeded_locks if lock.ours]

    def unfiltered(self, any_driver: bool) -> list[Record]:
        """Return what neither an `exclude` setting nor a module stream hides; with `any_driver`, in all its streams."""
        return self.streams.unfiltered(self._not_excluded, self.settings.module_hotfixes, any_driver)

    @cached_property
    def _not_excluded(self) -> list[Record]:
        return [record for record in self._everything if record not in self.excluded]

    @cached_property
    def visible(self) -> list[Record]:
        """What dnf would install today."""
        return locks.allowed(self.unfiltered(any_driver=False), self._heeded_locks)

    @cached_property
    def available(self) -> list[Record]:
        """What a plan may ask for. It sets the driver's stream; its end state says which locks on the stack stay."""
        every = self.unfiltered(any_driver=True)
        passing = set(locks.allowed(every, self.admin_locks))
        found = []
        for record in every:
            is_allowed = record in passing or self.classify(record) is not None
            if is_allowed and not self.is_of_an_unknown_driver(record):
                found.append(record)
        return found

    def is_of_an_unknown_driver(self, record: Record) -> bool:
        """Say whether it comes from a repository such as negativo17's, which has NVIDIA's names for other packages."""
        return record.origin in self._unknown_sources and self.kind(record) in (*DRIVER_CORE, PackageKind.HELPER)

    @cached_property
    def _unknown_sources(self) -> set[str]:
        modules = list(filter(naming.holds_a_module, self._everything))
        return origins_of(modules) - origins_of(self.among(modules))

    def packagers_of(self, names: frozenset[str]) -> set[str]:
        """Name the packagers whose builds of these packages the repositories hold."""
        origins = {record.origin for record in self._not_excluded if record.name in names}
        packagers = origins & self._unknown_sources
        for record, module in self.classified(self._everything, *KERNEL_MODULES):
            if record.origin in origins:
                packagers.add(_packager_of(module))
        return packagers

    def suits_source(self, helper: Record, line: str) -> bool:
        """Say whether a helper's repository has drivers of that line's source, NVIDIA or RPM Fusion, or none at all."""
        sources = self._sources_by_origin.get(helper.origin)
        return sources is None or bool(line) in sources

    @cached_property
    def _sources_by_origin(self) -> dict[str, set[bool]]:
        """For each repository that has a driver, whether its drivers are RPM Fusion's."""
        found: dict[str, set[bool]] = {}
        for record, classification in self.classified(self._everything, PackageKind.LIBCUDA):
            found.setdefault(record.origin, set()).add(bool(classification.line))
        return found

    @cached_property
    def helpers(self) -> list[tuple[Record, Classification]]:
        """Installed or available, and once for each repository: two sources build them under one name and version."""
        return self.classified([*self.installed.values(), *self.available], PackageKind.HELPER)

    @cached_property
    def excluded_and_installed(self) -> set[Record]:
        """The installed packages that dnf's main settings keep it from touching."""
        return self.settings.excluded_everywhere(self.installed.values())

    @cached_property
    def unlocked(self) -> list[Record]:
        """What stackfix's own locks leave of the available packages."""
        return locks.allowed(self.available, self._own_locks)

    @cached_property
    def versions(self) -> dict[str, dict[str, Record]]:
        """By key and version, available or installed."""
        found: dict[str, dict[str, Record]] = {}
        for record in (*self.available, *self.installed.values()):
            found.setdefault(record.key, {}).setdefault(record.evr, record)
        return found

    def available_versions(self, key: str) -> list[Record]:
        return list(filter(self.is_available, self.versions.get(key, {}).values()))

    def newest_available(self, key: str) -> Record | None:
        return newest(self.available_versions(key))

    def newest_allowed(self, key: str) -> Record | None:
        """Return the newest available version that the administrator's locks allow."""
        return newest(locks.allowed(self.available_versions(key), self.admin_locks))

    def is_available(self, record: Record) -> bool:
        return self.versions[record.key][record.evr] is not self.installed.get(record.key)

    def is_installed(self, package: Record) -> bool:
        return package.key in self.installed and self.installed[package.key].evr == package.evr

    def is_other_build(self, record: Record) -> bool:
        """Say whether it is another source's helper with the very name and version of an installed one."""
        is_namesake = self.is_installed(record) and self.kind(record) == PackageKind.HELPER
        return is_namesake and record.driver_requirements != self.installed[record.key].driver_requirements

    @cached_property
    def system(self) -> System:
        return read_system(self.snapshot)

    @cached_property
    def kernels(self) -> dict[str, Kernel]:
        return {kernel.release: kernel for kernel in read_kernels(self.snapshot)}

    @cached_property
    def unknown_modules(self) -> list[Record]:
        """A driver's module in a packaging that stackfix does not know."""
        return list(filter(naming.holds_a_module, self.unmanaged))

    @cached_property
    def automatic(self) -> frozenset[str]:
        """Never a kernel package: its versions share one mark, and autoremove spares them anyway."""
        marked = set(self.snapshot.output("dnf-automatic").split())
        keys = set()
        for key, record in self.installed.items():
            if f"{record.name}.{record.arch}" in marked and not record.install_only:
                keys.add(key)
        return frozenset(keys)

    @cached_property
    def _pinned_for(self) -> str | None:
        """The distribution's release that stackfix's locks are for; None without such locks."""
        if not self._own_locks:
            return None
        stated = locks.release_of(self.snapshot.files[self.settings.lock_file])
        # `dnf versionlock delete` drops the comment that says it. The guard then shows that the locks are recent.
        if not stated and KERNEL_GUARD_FILE in self.snapshot.files:
            return self.system.distribution_release
        return stated

    def packages(self, state: Mapping[str, Record] | None = None, unmet: tuple[str, ...] = ()) -> Packages:
        """Describe the packages as they are, or as they would be with `state` installed."""
        doubled, locked_by = set(), ""
        if state is None:
            state, doubled = self.installed, self.doubled
            locked_by = self.snapshot.environment.get("package-lock", "")
        installed = []
        for key, record in sorted(state.items()):
            package = Package(key, record.evr, self.classify(record), record.origin, automatic=key in self.automatic)
            if key in doubled:
                package = package._replace(state="half-installed")
            installed.append(package)
        return Packages(
            installed=tuple(installed),
            interrupted=bool(doubled),
            locked_by=locked_by,
            unmet=unmet,
            has_desktop=not state.keys().isdisjoint(_DESKTOPS),
            pinned=bool(self._own_locks),
            pinned_for=self._pinned_for,
        )
