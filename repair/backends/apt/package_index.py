"""Every package version that a snapshot knows: installed, available, or both."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Set
from dataclasses import replace
from functools import cached_property
from typing import Literal, NamedTuple

from repair.backends.apt import bystanders, graph, patterns, stanzas
from repair.backends.apt.naming import classify, upstream
from repair.backends.apt.stanzas import Stanza
from repair.backends.apt.version_order import SortKey, sort_key
from repair.backends.package_index import BaseIndex
from repair.host.apt.places import FIXED, MARKS, STATUS
from repair.host.locations import APT_PIN_FILE
from repair.knowledge.components import PackageKind
from repair.machine.packages import Classification, Package, Packages
from repair.machine.snapshot import Index, Snapshot
from repair.versions import Version

_DESKTOPS = ("xserver-xorg-core", "xwayland", "gdm3", "sddm", "lightdm", "gnome-shell", "kwin-wayland", "cosmic-comp")
_NEEDS_UNPACKING = re.compile("half-installed|reinstreq")
_SETUP_LINE = re.compile(r"(?m)^([^\s:]+):(\S+) (user|unit|edited|deleted) ([\w@./+-]{1,200})$", re.ASCII)
_PRESENT = ("installed", "half-installed", "unpacked", "half-configured", "triggers-awaited", "triggers-pending")


def origin_of(index: Index) -> str:
    release = next(stanzas.paragraphs(index.release), {})
    return release.get("Origin") or release.get("Label") or index.site or "a local repository"


def by_version(stanza: Stanza) -> SortKey:
    return sort_key(stanza.version)


def newest(versions: Iterable[Stanza]) -> Stanza | None:
    return max(versions, key=by_version, default=None)


class Offer(NamedTuple):
    """A version of a package in one index, which `number` counts in the snapshot's order."""

    number: int
    key: str
    version: str


class PackageIndex(BaseIndex[Stanza]):
    def __init__(self, snapshot: Snapshot, hidden: Set[Offer] = frozenset()) -> None:
        self.snapshot = snapshot
        self.native = next(iter(self.setting("APT::Architecture", stanzas.ARCHITECTURE)), "amd64")
        self.with_other_builds = {(offer.key, offer.version) for offer in hidden}
        self.indexes: list[tuple[Index, list[Stanza]]] = []
        self._versions: dict[str, dict[str, Stanza]] = {}
        for number, index in enumerate(snapshot.indexes):
            available = stanzas.parse_index(index.packages, self.native, origin_of(index))
            if hidden:
                available = [stanza for stanza in available if Offer(number, stanza.key, stanza.version) not in hidden]
            self.indexes.append((index, available))
            for stanza in available:
                self._versions.setdefault(stanza.key, {}).setdefault(stanza.version, stanza)

        patterns.refuse_costly(snapshot.name, snapshot.files_matching("/etc/apt/preferences.*").values())
        self.updates = snapshot.files_matching(r"/var/lib/dpkg/updates/[0-9]+")
        records = "\n\n".join([snapshot.files[STATUS], *self.updates.values()])
        latest = {stanza.key: stanza for stanza in stanzas.parse(records, self.native)}
        self.installed = {}
        for key, stanza in latest.items():
            if stanza.state in _PRESENT:
                self.installed[key] = stanza
                stanza.origin = self._versions.setdefault(key, {}).setdefault(stanza.version, stanza).origin
        self.failed = bystanders.failed(self.installed) | self._stuck
        self._setup = _setup_of(snapshot, self.native)

    @property
    def versions(self) -> dict[str, dict[str, Stanza]]:
        return self._versions

    def setting(self, name: str, form: str) -> list[str]:
        """Return those values of one of apt's settings that fit the regular expression `form`."""
        return re.findall(rf'(?m)^{name} "({form})";$', self.snapshot.output("apt-config"))

    def classify(self, package: Stanza) -> Classification | None:
        return classify(package)

    def full_version(self, package: Stanza) -> str:
        return package.version

    def is_installed(self, package: Stanza) -> bool:
        return package.key in self.installed and self.installed[package.key].version == package.version

    def dependencies(self, state: Mapping[str, Stanza]) -> graph.Graph:
        return graph.Graph(state.values())

    @cached_property
    def stack_stanzas(self) -> list[Stanza]:
        """Every known version of the stack's packages."""
        return [stanza for stanza, _ in self.stack]

    def successor(self, stanza: Stanza) -> Stanza | None:
        """Return the package itself if a source has it, and else a later build by the same makers, if one is known."""
        if stanza.origin:
            return stanza
        if self.kind(stanza) == PackageKind.PREBUILT_MODULE:  # its name goes with its kernel
            for other, _ in self.of_kind(PackageKind.PREBUILT_MODULE):
                if other.origin:
                    return other
            return None
        form, branch = _revision_form(stanza), stanza.version.partition(".")[0]
        alike = [other for other in self.available_versions(stanza.key) if _revision_form(other) == form]
        return min(alike, key=lambda other: other.version.partition(".")[0] != branch, default=None)

    def maker_of(self, stanza: Stanza) -> str:
        """Return the origin of a libcuda or a prebuilt module, even where no source has this build any more."""
        is_traced = self.kind(stanza) in (PackageKind.LIBCUDA, PackageKind.PREBUILT_MODULE)
        if is_traced and (successor := self.successor(stanza)):
            return successor.origin
        return ""

    def prebuilt_up_to(self, driver: Version | None) -> Version | None:
        """Return the newest kernel series with a prebuilt module of that release: it has the same source code."""
        series = []
        for _, module in self.of_kind(PackageKind.PREBUILT_MODULE):
            if module.version == driver and (kernel := Version.find(module.kernel)):
                series.append(kernel.series)
        return max(series, default=None)

    def candidates(self, key: str) -> list[Stanza]:
        """Return the available versions. Backports count only where one is installed, or there is nothing else."""
        available, installed = self.available_versions(key), self.installed.get(key)
        usual = [stanza for stanza in available if (stanza.key, stanza.version) in self._outside_backports]
        newest_usual = newest(usual)
        if newest_usual is None:
            return available
        has_backport = installed is not None and by_version(installed) > by_version(newest_usual)
        if has_backport:
            return available
        return usual

    @cached_property
    def _outside_backports(self) -> set[tuple[str, str]]:
        found: set[tuple[str, str]] = set()
        for index, available in self.indexes:
            if "NotAutomatic" in index.release:
                continue
            for stanza in available:
                found.add((stanza.key, stanza.version))
        return found

    def available_versions(self, key: str) -> list[Stanza]:
        return [stanza for stanza in self.versions.get(key, {}).values() if stanza.origin]

    def newest_available(self, key: str) -> Stanza | None:
        return newest(self.candidates(key))

    @cached_property
    def automatic(self) -> frozenset[str]:
        marked = set()
        for mark in stanzas.paragraphs(self.snapshot.text(MARKS)):
            if mark.get("Auto-Installed") == "1":
                marked.add(stanzas.key_of(mark.get("Package", ""), mark.get("Architecture", self.native), self.native))
        return frozenset(marked & self.installed.keys())

    @cached_property
    def held(self) -> frozenset[str]:
        return frozenset(key for key, stanza in self.installed.items() if stanza.fields["Status"].startswith("hold"))

    @cached_property
    def half_installed(self) -> list[Stanza]:
        """The packages that a plan has to install again."""
        return [stanza for stanza in self._not_unpacked if stanza.key not in self._stuck]

    @cached_property
    def _not_unpacked(self) -> list[Stanza]:
        return list(filter(_needs_unpacking, self.installed.values()))

    @cached_property
    def _stuck(self) -> set[str]:
        if not self._not_unpacked:
            return set()
        return bystanders.stuck(self._not_unpacked, self.installed, self.stack_stanzas)

    @cached_property
    def _eased(self) -> dict[str, Stanza]:
        return bystanders.without_unmet_needs(self.installed, lambda: self.stack_stanzas)

    @property
    def left_alone(self) -> tuple[str, ...]:
        """The packages outside the stack that are broken for reasons of their own."""
        return tuple(sorted(self.failed | self._eased.keys()))

    @cached_property
    def start_state(self) -> dict[str, Stanza]:
        """The installed packages as the host shows them to apt, with those left alone seeming sound."""
        return self.installed | self._eased

    @cached_property
    def sound_state(self) -> dict[str, Stanza]:
        """The start state without what is broken. Simulations start here: on a broken system apt resolves nothing."""
        return graph.without_broken(self.start_state)

    def conffiles(self, key: str, change: Literal["edited", "deleted"]) -> list[str]:
        """Return the configuration files that someone has changed, of an installed or removed package of the stack."""
        return [path for kind, path in self._setup.get(key, ()) if kind == change]

    def packages(self, state: Mapping[str, Stanza] | None = None) -> Packages:
        """Describe the packages as they are, or as they would be with `state` installed and configured."""
        if state is not None:
            return self._described(state, now=False)
        packages = self._described(self.installed, now=True)
        environment = self.snapshot.environment
        moved = tuple(setting for setting in FIXED if setting in environment.get("apt-moved", "").split())
        return replace(packages, locked_by=environment.get("package-lock", ""), moved_settings=moved)

    def _described(self, state: Mapping[str, Stanza], now: bool) -> Packages:
        installed = tuple(self._package(stanza, now) for stanza in state.values())
        unfinished = {package.name for package in installed if package.state != "installed"}
        stack = self.among(state.values())
        libcudas = self.among(stack, PackageKind.LIBCUDA)
        unmet = []
        for stanza, group in graph.unmet(stack, state.values()):
            unmet.append(f"{stanza.key} {stanza.version} needs {' or '.join(map(str, group))}")
        pinned = APT_PIN_FILE in self.snapshot.files
        return Packages(
            installed=installed,
            interrupted=now and bool(self.updates or unfinished - self.failed),
            failed=tuple(sorted(self.failed & unfinished)),
            unmet=tuple(unmet),
            has_desktop=not state.keys().isdisjoint(_DESKTOPS),
            pinned=pinned,
            pinned_for=self.snapshot.environment.get("pinned-for", "") if pinned else None,
            branch_is_retired=any(map(self._is_retired, libcudas)),
            prebuilt_up_to=self.prebuilt_up_to(upstream(libcudas[0].version)) if libcudas else None,
        )

    def _is_retired(self, libcuda: Stanza) -> bool:
        """Say whether the latest build of this libcuda by its own makers leads to another branch."""
        maker = self.maker_of(libcuda)
        latest = newest(other for other in self.available_versions(libcuda.key) if other.origin == maker)
        return latest is not None and self.kind(latest) == PackageKind.TRANSITIONAL

    def _package(self, stanza: Stanza, now: bool) -> Package:
        state: Literal["installed", "unconfigured", "half-installed"] = "installed"
        if now and _needs_unpacking(stanza):
            state = "half-installed"
        elif now and stanza.state != "installed":
            state = "unconfigured"
        lost = []
        for kind, name in self._setup.get(stanza.key, ()):
            if kind in ("user", "unit") and self.is_installed(stanza):
                lost.append(f"the {kind} {name}")
        return Package(
            name=stanza.key,
            version=stanza.version,
            classification=self.classify(stanza),
            origin=stanza.origin,
            maker=self.maker_of(stanza),
            automatic=stanza.key in self.automatic,
            held=stanza.key in self.held,
            state=state,
            lost=tuple(lost),
        )


def _needs_unpacking(stanza: Stanza) -> bool:
    return bool(_NEEDS_UNPACKING.search(stanza.fields["Status"]))


def _revision_form(stanza: Stanza) -> str:
    """Return a revision's shape: Ubuntu's 0ubuntu0.24.04.1, NVIDIA's 0ubuntu1 and the PPA's 0ubuntu0~gpu24 differ."""
    return re.sub(r"[0-9]+", "0", re.sub(r"[+~]deb[0-9]+u[0-9]+", "", stanza.version.rpartition("-")[2]))


def _setup_of(snapshot: Snapshot, native: str) -> dict[str, list[tuple[str, str]]]:
    found: dict[str, list[tuple[str, str]]] = {}
    for name, architecture, kind, thing in _SETUP_LINE.findall(snapshot.output("package-setup")):
        found.setdefault(stanzas.key_of(name, architecture, native), []).append((kind, thing))
    return found
