"""uv.lock, pylock.toml and poetry.lock.

A lock holds the packages of every platform. Each is reduced to the Linux processors and the Pythons that get it.
"""

from __future__ import annotations

import os
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

from packaging.markers import Marker
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from repair.workloads.files import extras, markers, poetry, pyproject, requirement
from repair.workloads.files.draft import MAX_LOCK_BYTES, Draft, bad_project, shown
from repair.workloads.files.markers import Target

Table = dict[str, Any]
Targets = frozenset[Target]


class _Lock:
    """Evaluates a lock's markers, and adds its packages to the project."""

    def __init__(self, draft: Draft, path: Path, python: str, chosen: Collection[str]) -> None:
        self._draft, self._place, self._chosen = draft, draft.place(path), chosen
        self._path = path
        self.default_index = ""
        draft.is_locked = True
        draft.set_python(python, self._place)
        pyproject.read_python_version(draft, path)
        self.every = frozenset(markers.targets(draft.python))
        if not self.every:
            raise bad_project(f"{path} requires Python {draft.python}, and there is none that stackfix knows.")
        self._evaluated: dict[str, Targets] = {"": self.every}

    def where(self, text: str) -> Targets:
        """Return the targets for which a marker holds."""
        if text not in self._evaluated:
            self._draft.count()
            marker = Marker(requirement.with_extras(text, self._chosen))
            self._evaluated[text] = frozenset(target for target in self.every if markers.holds(marker, target))
        return self._evaluated[text]

    def add(self, package: Table, targets: Targets, index: str = "", location: str = "") -> None:
        """Add a package from an index, or the wheel or the source at a location."""
        if not targets:
            return
        name, marker = canonicalize_name(package["name"]), markers.marker_for(targets, self.every)
        if location:
            text = f"{location} ; {marker or ''}"
            requirement.add_location(self._draft, text, self._place, self._draft.requirements, name)
            return
        text = f"{name}=={package['version']}"
        locked = requirement.parse(text)
        if locked is None:
            raise bad_project(f"{self._path} locks {shown(text)}, which is not a package at a version.")
        locked.marker = marker
        self._draft.requirements.append(locked)
        # A local version, such as +cu126, exists only on its own index.
        if index and (index != self.default_index or "+" in package["version"]):
            self._draft.package_indexes.append((locked, index))


def _commonest(indexes: Iterable[str]) -> str:
    """Return the index of most packages. It is the project's default, for which the user's own settings stand."""
    counts = Counter(indexes)
    return max(counts, key=counts.__getitem__, default="")


def _packages(
    draft: Draft, path: Path, document: Table, key: str, version: object, major: tuple[str, ...]
) -> list[Table]:
    if version is not None and str(version).partition(".")[0] not in major:
        raise bad_project(f"{path} is a lock of version {shown(version)}, which stackfix does not know.")
    if key not in document:
        raise bad_project(f"{path} locks no package.")
    draft.count(len(document[key]))
    return list(document[key])


def read_uv(draft: Draft, path: Path) -> None:
    """Follow the dependencies from the project's own package, as `uv sync` does."""
    draft.idiom = "uv"
    document = draft.read_toml(path, MAX_LOCK_BYTES)
    packages = _packages(draft, path, document, "package", document.get("version"), ("1",))
    members = [one for one in packages if one["source"].keys() & {"editable", "virtual"}]
    roots = [one for one in members if "." in one["source"].values()] or members
    chosen = _uv_extras(draft, path, roots)
    # Where extras conflict, the markers name them as extra-8-nanochat-gpu.
    encoded = {
        f"{kind}-{len(root['name'])}-{root['name']}-{name}"
        for root in roots
        for name in chosen
        for kind in ("extra", "group")
    }
    lock = _Lock(draft, path, document.get("requires-python", ""), encoded)
    lock.default_index = _commonest(package.get("source", {}).get("registry", "") for package in packages)
    by_name = defaultdict(list)
    for package in packages:
        by_name[package["name"]].append(package)

    # A script's lock has no package of its own.
    starts = [{"name": root["name"], "extra": chosen} for root in roots]
    starts = starts or document.get("manifest", {}).get("requirements", [])
    pending = [(edge, lock.every) for edge in starts]
    reached: dict[tuple[int, str], Targets] = defaultdict(frozenset)
    while pending:
        edge, targets = pending.pop()
        for package in by_name[edge["name"]]:
            if any(edge[key] != package.get(key) for key in ("version", "source") if key in edge):
                continue
            for extra in ("", *edge.get("extra", ())):
                new = (targets & lock.where(edge.get("marker", ""))) - reached[id(package), extra]
                if new:
                    reached[id(package), extra] |= new
                    pending += [(one, new) for one in _uv_dependencies(package, extra)]

    for package in packages:
        source = package["source"]
        if not source.keys() & {"editable", "virtual", "directory"}:
            location = source.get("url") or source.get("git") or source.get("path") or ""
            lock.add(package, reached[id(package), ""], source.get("registry", ""), location)


def _uv_extras(draft: Draft, path: Path, roots: list[Table]) -> list[str]:
    """Return the extras that are meant, and the default groups."""
    groups = [name for root in roots for name in root.get("dev-dependencies", {})]
    available = {
        name: [edge["name"] for edge in _uv_dependencies(root, name)]
        for root in roots
        for name in (*root.get("optional-dependencies", {}), *root.get("dev-dependencies", {}))
    }
    required = [edge["name"] for root in roots for edge in _uv_dependencies(root, "")]
    settings = path.with_name("pyproject.toml")
    defaults = pyproject.default_groups(draft.read_toml(settings) if os.path.isfile(settings) else {}, groups)
    draft.groups += groups
    return [*extras.choose(draft, available, required), *(name for name in defaults if name in groups)]


def _uv_dependencies(package: Table, extra: str) -> list[Table]:
    if not extra:
        return list(package.get("dependencies", []))
    return [
        edge for key in ("optional-dependencies", "dev-dependencies") for edge in package.get(key, {}).get(extra, [])
    ]


def read_pylock(draft: Draft, path: Path) -> None:
    """Read the standard lock, in which each package has its own marker."""
    document = draft.read_toml(path, MAX_LOCK_BYTES)
    packages = _packages(draft, path, document, "packages", document.get("lock-version"), ("1",))
    available: dict[str, list[str]] = {}
    for name in map(canonicalize_name, (*document.get("extras", []), *document.get("dependency-groups", []))):
        mentions = re.compile(rf"""['"]{re.escape(name)}['"] in""")
        available[name] = [one["name"] for one in packages if mentions.search(one.get("marker", ""))]
    chosen = extras.choose(draft, available, [one["name"] for one in packages if "extras" not in one.get("marker", "")])
    lock = _Lock(draft, path, document.get("requires-python", ""), [*chosen, *document.get("default-groups", [])])
    lock.default_index = _commonest(package.get("index", "") for package in packages)
    for package in packages:
        if "directory" not in package:
            source = package.get("vcs") or package.get("archive") or {}
            targets = lock.where(package.get("marker", ""))
            lock.add(package, targets, package.get("index", ""), source.get("url") or source.get("path") or "")


def read_poetry(draft: Draft, path: Path) -> None:
    """Read poetry's lock. Before format 2.1 a package has no marker, and those of its dependents decide."""
    document = draft.read_toml(path, MAX_LOCK_BYTES)
    metadata = document.get("metadata", {})
    packages = _packages(draft, path, document, "package", metadata.get("lock-version"), ("1", "2"))
    declared = Draft(draft.path, requested_extras=draft.requested_extras)
    if os.path.isfile(path.with_name("pyproject.toml")):
        pyproject.read(declared, path.with_name("pyproject.toml"))
    else:
        available = poetry.optional_dependencies(document)
        extras.choose(declared, available, [one["name"] for one in packages if not one.get("optional")])
    draft.idiom, draft.extras, draft.other_extras = "poetry", declared.extras, declared.other_extras
    draft.other_cuda_extras, draft.groups = declared.other_cuda_extras, declared.groups
    lock = _Lock(draft, path, poetry.specifier(metadata.get("python-versions", "")), draft.extras)
    needed = _needed_by_poetry(packages, declared, document, lock)

    taken: dict[str, Targets] = defaultdict(frozenset)
    for package in sorted(packages, key=lambda one: _preference(one, declared, lock), reverse=True):
        name, source = canonicalize_name(package["name"]), package.get("source", {})
        own = package.get("markers", "")
        if isinstance(own, dict):  # one for each group, or none for a group that always has it
            own = " or ".join(f"({own[group]})" for group in own) if set(package["groups"]) <= set(own) else ""
        pythons = markers.pythons(SpecifierSet(poetry.specifier(package.get("python-versions", ""))))
        targets = frozenset(one for one in needed[name] & lock.where(own) if one.python in pythons) - taken[name]
        if _is_for_linux(package) and source.get("type") != "directory":
            taken[name] |= targets
            url = source.get("url", "")
            is_index = source.get("type", "legacy") == "legacy"
            lock.add(package, targets, url if is_index else "", "" if is_index else url)
    draft.requirements.sort(key=lambda one: one.name)


def _needed_by_poetry(packages: list[Table], declared: Draft, document: Table, lock: _Lock) -> dict[str, Targets]:
    """Return the targets that need each package, starting from what the project declares."""
    edges: dict[str, list[tuple[str, Targets]]] = defaultdict(list)
    for package in packages:
        for name, value in package.get("dependencies", {}).items():
            for table in poetry.alternatives(value):
                # The lock lists an optional dependency only if its extra is asked for.
                condition = re.sub(r"""extra == ["'][^"']*["']""", "os_name == 'posix'", poetry.marker(table))
                edges[canonicalize_name(package["name"])].append((canonicalize_name(name), lock.where(condition)))
    pending = [(one.name, lock.where(str(one.marker or ""))) for one in declared.requirements]
    pending += [(canonicalize_name(name), lock.every) for name in declared.source_packages]
    if not pending:
        dependencies = {name for found in edges.values() for name, _ in found}
        names: set[str] = {canonicalize_name(one["name"]) for one in packages if not one.get("optional")}
        names -= dependencies
        names.update(*(poetry.optional_dependencies(document).get(extra, ()) for extra in declared.extras))
        pending = [(name, lock.every) for name in names]
    needed: dict[str, Targets] = defaultdict(frozenset)
    while pending:
        name, targets = pending.pop()
        if new := targets - needed[name]:
            needed[name] |= new
            pending += [(dependency, new & where) for dependency, where in edges[name]]
    return needed


def _preference(package: Table, declared: Draft, lock: _Lock) -> tuple[bool, bool, Version]:
    """Rank the forks of one package: from the index that Linux is tied to, within the declared versions, the newest."""
    name, url = canonicalize_name(package["name"]), package.get("source", {}).get("url", "").rstrip("/")

    def accepts(one: Requirement) -> bool:
        is_for_linux = one.name == name and bool(lock.where(str(one.marker or "")))
        return is_for_linux and one.specifier.contains(package["version"], prereleases=True)

    is_tied = any(accepts(one) and index.rstrip("/") == url for one, index in declared.package_indexes)
    return is_tied, any(map(accepts, declared.requirements)), Version(package["version"])


def _is_for_linux(package: Table) -> bool:
    files = [one["file"] for one in package.get("files", [])]
    return not files or not all(re.search(r"-(?:macosx|win)[\w.]*\.whl$", name) for name in files)
