"""The user's package index for one run: uv's resolutions, with what source archives require, and release dates.

uv may build nothing, so it refuses a release without a wheel. If that is plain Python and its archive lists its
requirements, uv is given an empty wheel with those in its place.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date
from functools import cached_property

from packaging.requirements import Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet

from repair.workloads import identify, retries, sdists, uv
from repair.workloads.files import applicable
from repair.workloads.index_pages import File, IndexPages
from repair.workloads.model import Versions

_MOST_ROUNDS = 30
_MOST_LOOKED_UP = 50


class PackageIndex:
    def __init__(self) -> None:
        self._has_answered = False
        self._unreachable: uv.Unresolved | None = None
        self._archives: dict[str, list[File]] = {}
        """Of each package that lacked a wheel, the releases that an empty one may stand in for."""
        self._required: dict[File, list[Requirement]] = {}
        """Of the archives that were read."""
        self._failures: dict[str, uv.Unresolved] = {}
        """What uv said of each package that lacked a wheel."""

    @cached_property
    def _addresses(self) -> tuple[str, ...]:
        return tuple(uv.index_addresses())

    @cached_property
    def _pages(self) -> IndexPages:
        return IndexPages(self._addresses, uv.certificates())

    def resolve(self, question: uv.Question) -> Versions:
        """Return the version of each package that would be installed. Raise Unresolved if there is no answer."""
        named = _specifiers(question)
        taken: dict[str, File] = {}  # offered alone, or uv would go back through the releases that are still unread
        distrusted: set[str] = set()
        for _ in range(_MOST_ROUNDS):
            offered = self._offered(question, named, taken, distrusted)
            self._raise_if_known_to_fail(named, offered)
            stand_ins = tuple(self._stand_in(name, file) for name, files in offered.items() for file in files)
            try:
                versions = self._ask(replace(question, stand_ins=stand_ins))
            except uv.Unresolved as failure:
                if (
                    question.preferred
                    and failure.is_conflict
                    and not (failure.is_contradiction or failure.without_wheels)
                ):
                    # uv takes a preferred release from the first index that has it, even without a wheel that fits.
                    question = replace(question, preferred=())
                    continue
                if len(failure.without_wheels) == 1:
                    self._failures[min(failure.without_wheels)] = failure
                # An archive lists what it required on its author's machine, which is too little to block a plan.
                blamed = set() if failure.without_wheels else offered.keys() & failure.words
                distrusted |= blamed
                if not (blamed or self._find_archives(failure.without_wheels, named)):
                    raise
                continue
            taken |= {name: one for name in offered for one in offered[name] if str(one.version) == versions.get(name)}
            unread = {name: file for name, file in taken.items() if name in offered and file not in self._required}
            for name, file in unread.items():
                self._read(name, file)
            if all(_are_met(self._required.get(file), versions, question.python) for file in unread.values()):
                return versions
            question = replace(question, preferred=uv.pins(versions))
        raise uv.Unresolved("too many of its packages have no wheel")

    def _offered(
        self, question: uv.Question, named: dict[str, SpecifierSet], taken: dict[str, File], distrusted: set[str]
    ) -> dict[str, list[File]]:
        """Return the archives that get a stand-in. Of a package that is named, that is the one which pip would take."""
        offered, day = {}, question.as_of
        for name in sorted(self._archives.keys() - distrusted - set(question.excluded)):
            files = [one for one in self._archives[name] if day is None or (one.uploaded and one.uploaded <= day)]
            if name in named:
                allowed = set(named[name].filter(file.version for file in files))
                files = [file for file in files if file.version in allowed][-1:]
                if files and files[0] not in self._required:
                    self._read(name, files[0])
            if files and self._archives[name]:
                offered[name] = [taken[name]] if name in taken else files
        return offered

    def _raise_if_known_to_fail(self, named: dict[str, SpecifierSet], offered: dict[str, list[File]]) -> None:
        """Spare uv a run for another Python, where a named package has no wheel for any."""
        for name in sorted(named.keys() & self._failures.keys() - offered.keys()):
            files = [file for file in self._pages.files_of([name])[name] if named[name].contains(file.version, True)]
            if files and not any(file.is_wheel for file in files):
                raise self._failures[name]

    def _ask(self, question: uv.Question) -> Versions:
        """Run uv. Its retries take seconds, so an index that has not answered yet gets none for being unreachable."""
        if self._unreachable:
            raise self._unreachable
        is_first, self._has_answered = not self._has_answered, True
        try:
            return uv.resolve(replace(question, cached_indexes=self._addresses), retries=not is_first)
        except uv.Unresolved as failure:
            if failure.is_unreachable:
                self._unreachable = failure
            elif is_first and failure.is_failed_request:
                return self._ask(question)
            raise

    def _stand_in(self, name: str, file: File) -> uv.StandIn:
        python = ""
        with suppress(InvalidSpecifier):
            python = str(SpecifierSet(file.requires_python))
        return uv.StandIn(name, str(file.version), python, tuple(map(str, self._required.get(file, ()))))

    def _find_archives(self, lacking: frozenset[str], named: dict[str, SpecifierSet]) -> bool:
        """Look up the releases without a wheel of packages that are new here. Say whether there are any."""
        names = sorted(filter(_may_be_plain_python, lacking - self._archives.keys()))
        if not names:
            return False
        # uv names one such package a run. Looking at the pins now spares it the other runs.
        pins = [name for name in named if "==" in str(named[name]) and name not in self._archives]
        pins = list(filter(_may_be_plain_python, pins))[:_MOST_LOOKED_UP]
        for name, files in self._pages.files_of([*names, *pins]).items():
            archives = _without_wheels(files)
            if name in names or any(named[name].contains(file.version) for file in archives):
                self._archives[name] = archives
        return any(map(self._archives.get, names))

    def _read(self, name: str, file: File) -> None:
        """Read what an archive requires, or else give its package up."""
        required = None
        with suppress(OSError, ValueError):
            required = sdists.requirements_in(self._pages.download(file.address), name)
        if required is None:
            self._archives[name] = []
        else:
            self._required[file] = required

    def release_days(self, names: Sequence[str]) -> dict[str, dict[str, date]]:
        """Return the day of each release of each package, where the index tells."""
        if self._unreachable or not names:
            return {}
        found = {}
        for name, files in self._pages.files_of(names[:_MOST_LOOKED_UP]).items():
            uploads = sorted(((file.uploaded, str(file.version)) for file in files if file.uploaded), reverse=True)
            found[name] = {version: day for day, version in uploads}  # the first upload is the last to be written
        return found


def _are_met(required: list[Requirement] | None, versions: Versions, python: str) -> bool:
    return required is not None and all(
        one.name in versions and not one.extras and one.specifier.contains(versions[one.name], prereleases=True)
        for one in applicable(required, "x86_64", python)
    )


def _specifiers(question: uv.Question) -> dict[str, SpecifierSet]:
    """Return the releases that the question allows of each package that it names, and does not override."""
    found: dict[str, SpecifierSet] = {}
    for requirement in map(Requirement, question.requirements):
        found[requirement.name] = found.get(requirement.name, SpecifierSet()) & requirement.specifier
    for constraint in map(Requirement, question.constraints):
        if constraint.name in found:
            found[constraint.name] &= constraint.specifier
    left_out = {*question.excluded, *(Requirement(one).name for one in question.overrides)}
    return {name: specifier for name, specifier in found.items() if name not in left_out}


def _may_be_plain_python(name: str) -> bool:
    """Say whether its archive can be believed. That of a GPU package often only downloads the real thing."""
    is_for_gpu = retries.bears_on_gpu(name) or name.startswith("nvidia-") or identify.unjudged_packages([name])
    return name == "jax" or not is_for_gpu  # jaxlib holds its GPU code


def _without_wheels(files: list[File]) -> list[File]:
    """List an archive of each release that has no wheel, oldest first. None, if any release is compiled."""
    wheels = [file for file in files if file.is_wheel]
    if not all(file.name.endswith("-any.whl") for file in wheels):
        return []
    with_wheel = {file.version for file in wheels}
    archives = {file.version: file for file in files if file.version not in with_wheel}
    return [archives[version] for version in sorted(archives)]
