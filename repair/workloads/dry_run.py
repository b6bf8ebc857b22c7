"""Has uv resolve the command that a plan is about to print, and corrects the command by the answer."""

from __future__ import annotations

import time
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import date

from packaging.requirements import Requirement

from repair.knowledge import arguments
from repair.knowledge.frameworks import Build
from repair.machine.model import Machine
from repair.versions import Version
from repair.workloads import age, doubts, files, limits, pip_command, pythons, uv
from repair.workloads.model import Choice, DryRun, Versions
from repair.workloads.wanted import is_of_a_build

_YEARS_TRIED = 3
_MOST_WITHOUT_WHEELS = 15
_OLDEST_PYTHON = Version.parse("3.6")
_YEARLY_PYTHONS_FROM = Version.parse("3.8")
_HAS_WHEELS_IN = 2012  # plus its minor: Python 3.9 came out late in 2020, and most packages had wheels by mid-2021


def checked(choice: Choice, machine: Machine) -> Choice:
    """Return the choice with the result of its dry run. What the tables settle needs none."""
    workload = choice.workload
    names_only_builds = all(is_of_a_build(one.name) for one in workload.requirements)
    if workload.listing.is_typed and (workload.resolution or names_only_builds):
        return choice
    if names_only_builds and not age.of_old_framework(choice):
        return choice
    key = choice.options, pythons.of_system(machine), *pip_command.of_builds(choice, machine)
    if key not in workload.dry_runs:
        workload.dry_runs[key] = _Resolving(choice, machine).result()
    return replace(choice, dry_run=workload.dry_runs[key])


def _is_on_jaxs_page(build: Build) -> bool:
    """Say whether it is a JAX whose jaxlib no index has."""
    return build.framework == "jax" and bool(build.pip_options)


class _Resolving:
    def __init__(self, choice: Choice, machine: Machine) -> None:
        self._choice, self._machine = choice, machine
        self._workload, self._project = choice.workload, choice.workload.listing.project
        self._requirements = pip_command.from_the_index(choice, machine)
        self._deadline = time.monotonic() + uv.SECONDS
        self._from_elsewhere = {package.name for package in self._project.conda_packages}
        if any(option.part.is_from_conda for option in choice.options):
            self._from_elsewhere |= {"torch", "numpy", "pillow"}
        self._from_elsewhere -= {one.name for one in self._requirements}
        if any(map(_is_on_jaxs_page, choice.builds)):
            others = [one for one in self._requirements if one.name not in ("jax", "jaxlib")]
            self._requirements = [
                *others,
                *(Requirement(f"jax=={one.version}") for one in filter(_is_on_jaxs_page, choice.builds)),
            ]
            self._from_elsewhere.add("jaxlib")

    def result(self) -> DryRun:
        if not self._requirements:
            return DryRun(unchecked="it installs nothing from a Python index")
        released = age.of_old_framework(self._choice)
        try:
            if released and (run := self._of_its_time(released)):
                return run
            question, versions = self._with_best_python()
        except uv.Unresolved as failure:
            if failure.is_conflict:
                return DryRun(failure=str(failure), is_certain=self._is_whole(failure))
            return DryRun(unchecked=str(failure))
        return DryRun(question.python, is_old=bool(released), doubts=self._doubts(question, versions))

    def _of_its_time(self, released: date) -> DryRun | None:
        """Resolve as of the project's day, or the first anniversary on which its packages existed. None if none did."""
        days = limits.days_of(self._workload, self._requirements, released)
        search = limits.Search(self._requirements, self._ask, self._newest)
        for years in range(_YEARS_TRIED):
            day = days.of_code + years * age.YEAR
            try:
                dated, resolved = self._with_best_python(day)
                found, answer = search.limits(self._question(dated.python), resolved, replace(days, of_code=day))
            except uv.Unresolved as failure:
                if not failure.is_conflict:
                    raise
            else:
                found += tuple(limits.of_compiled(self._workload, day))
                return DryRun(dated.python, is_old=True, as_of=day, limits=found, doubts=self._doubts(*answer))
        return None

    def _doubts(self, question: uv.Question, versions: Versions) -> tuple[str, ...]:
        built = [name for name in question.excluded if name not in self._from_elsewhere]
        return tuple(doubts.of(self._project, self._workload.parts, versions, built))

    def _is_whole(self, failure: uv.Unresolved) -> bool:
        """Say whether uv saw all that the installer will, in one step and from the same indexes."""
        project = self._project
        is_one_step = project.idiom in ("pip", "uv", "poetry") and not project.is_locked
        has_other_sources = doubts.has_own_index(project) or any(map(is_of_a_build, failure.absent))
        return is_one_step and not (has_other_sources or failure.without_wheels)

    def _pythons(self) -> list[str]:
        """List the Python that the command would name, then the older ones that will do, then the newer."""
        first = pythons.for_choice(self._choice, pythons.at_hand_for(self._choice, self._machine))
        if self._project.idiom in ("conda", "dockerfile") and len(self._workload.pythons) == 1:
            return list(self._workload.pythons)
        allowed = pythons.common(*map(arguments.pythons_for, self._choice.builds), self._workload.pythons)
        released = age.of_old_framework(self._choice)
        if released and self._workload.age:
            first = _of_that_time(first, allowed, max(released, self._workload.age.day))
        elif released and self._project.idiom == "conda":  # its other pins, which uv does not see, are of that time
            first = _of_that_time(first, allowed, released)
        older = [one for one in reversed(allowed) if _OLDEST_PYTHON <= Version.parse(one) < Version.parse(first)]
        return [first, *older, *(one for one in allowed if Version.parse(one) > Version.parse(first))]

    def _question(self, python: str, as_of: date | None = None) -> uv.Question:
        constraints, overrides = (
            uv.plain(files.applicable(given, "x86_64", python))
            for given in (self._project.constraints, self._project.overrides)
        )
        constraints = tuple(one for one in constraints if not is_of_a_build(pip_command.name_in(one)))
        excluded = tuple(sorted(self._from_elsewhere))
        question = uv.Question(python, uv.plain(self._requirements), constraints, overrides, excluded, as_of)
        if as_of:  # old packages import pkg_resources without requiring the setuptools that has it
            return replace(question, requirements=(*question.requirements, "setuptools>=0"))
        known = [one.resolution for one in self._choice.options if one.resolution and one.resolution.python == python]
        return replace(question, preferred=uv.pins(known[0].versions) if known else ())

    def _with_best_python(self, as_of: date | None = None) -> tuple[uv.Question, Versions]:
        """Resolve for the first of the Pythons for which the fewest packages lack a wheel."""
        best, failures = None, []
        for python in self._pythons():
            lacking = set(best[0].excluded) - self._from_elsewhere if best else set()
            if best and not any(self._has_wheel(name, python, as_of) for name in sorted(lacking)):
                continue
            try:
                best = self._ask(self._question(python, as_of), fewer_than=len(best[0].excluded) if best else None)
            except uv.Unresolved as failure:
                if not (failure.is_conflict or best):
                    raise
                failures.append(failure)
            if best and self._from_elsewhere.issuperset(best[0].excluded):
                break
        if best is None:
            # A pin that no Python can have says more than one that only this Python cannot.
            raise max(failures, key=lambda one: (bool(one.without_wheels), bool(one.absent), one.is_contradiction))
        return best

    def _newest(self, names: Collection[str], python: str, as_of: date | None = None) -> Versions:
        """Return the newest wheel of each package that the command's own requirements allow."""
        own = [one for one in self._requirements if one.name in names]
        asked = uv.plain([*own, *map(Requirement, sorted(names))])
        return self._resolve(uv.Question(python, asked, as_of=as_of, is_shallow=True))

    def _has_wheel(self, name: str, python: str, as_of: date | None) -> bool:
        with suppress(uv.Unresolved):
            return bool(self._newest([name], python, as_of))
        return False

    def _resolve(self, question: uv.Question) -> Versions:
        if time.monotonic() > self._deadline:
            raise uv.Unresolved(f"uv found no answer in {uv.SECONDS} s")
        return self._workload.resolve(question)

    def _ask(self, question: uv.Question, fewer_than: int | None = None) -> tuple[uv.Question, Versions]:
        """Resolve, leaving out each package that pip would build from source."""
        limit = fewer_than or len(question.excluded) + _MOST_WITHOUT_WHEELS
        while True:
            try:
                return question, self._resolve(question)
            except uv.Unresolved as failure:
                # An indirect one whose old releases were deleted is no reason to take a later day.
                deleted = failure.absent - {one.name for one in self._requirements} if question.as_of else set()
                lacking = {name for name in (*failure.without_wheels, *deleted) if not is_of_a_build(name)}
                excluded = tuple(sorted({*question.excluded, *lacking}))
                if excluded == question.excluded or len(excluded) >= limit:
                    raise
                question = replace(question, excluded=excluded)


def _of_that_time(preferred: str, allowed: list[str], day: date) -> str:
    """Return the preferred Python, or the newest older one for which most packages had wheels on that day."""
    series = [Version.parse(one) for one in allowed]
    had_wheels = [
        one for one in series if date(_HAS_WHEELS_IN + one.parts[1], 7, 1) <= day or one <= _YEARLY_PYTHONS_FROM
    ]
    return str(min(Version.parse(preferred), max(had_wheels or series[:1], default=Version.parse(preferred))))


def account(choice: Choice) -> Iterator[str]:
    """Say what the dry run found, and what it did not check."""
    run, project = choice.dry_run, choice.workload.listing.project
    if run is None:
        return
    if run.failure:
        yield f"The command may fail, since its packages do not resolve through your index: {run.failure}."
        return
    if run.unchecked:
        yield f"Not checked: whether its packages can be installed together: {run.unchecked}."
        return
    subject = "the command's packages" if project.idiom in ("pip", "uv", "poetry") else "the packages that pip installs"
    yield f"uv resolved {subject} for Python {run.python} through your index, from metadata. Nothing was installed."
    from_pip = [option.build for option in choice.options if not option.part.is_from_conda]
    if any(not build.is_default and arguments.torch_index(build) for build in from_pip):
        yield "Not checked: PyTorch's own index. The default build of that release stood in for it."
    if any(map(_is_on_jaxs_page, from_pip)):
        yield "Not checked: jaxlib, which comes from JAX's own page."
    if python := pythons.to_pin_in_conda(choice):
        yield (
            f"The file leaves Python open, so the command pins {python}. "
            "Not checked: whether conda has the file's own packages for it."
        )
    if run.limits:
        yield (
            f"It is old, so the command keeps what it leaves open at the releases of {run.as_of}. "
            "Drop a `<=` if the project needs something later."
        )
        if run.doubts:
            yield "Not checked: what packages from source require. That gets today's release, which may not import."
    elif age.lacks_limits(choice):
        yield (
            "Not checked: whether today's releases of what it leaves open work with so old a framework. "
            "Only the commands for pip and conda hold them back."
        )
    elif run.is_old and not run.as_of:
        yield (
            "Not checked: whether today's releases of what it leaves open work with so old a framework. "
            "Your index gives no dates, or its pins are years apart, so only the limits in stackfix's tables apply."
        )
