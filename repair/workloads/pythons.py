"""Which Python to install a workload with."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from repair.knowledge import arguments, wheels
from repair.machine.model import Machine
from repair.versions import Version
from repair.workloads import conda
from repair.workloads.listing import Listing
from repair.workloads.model import Choice
from repair.workloads.wanted import Wanted, exact_pin

# Of the maintained series, the one for which the most GPU packages have wheels.
USUAL = "3.12"


def common(*lists: Sequence[str]) -> list[str]:
    """Return the series that are in every list. An empty list, or one that would leave none, is passed over."""
    left: list[str] = []
    for series in lists:
        left = [one for one in left if one in series] or left or list(series)
    return left


def preferred(allowed: Sequence[str], at_hand: Iterable[str] = ()) -> str:
    """Pick a series that is at hand, else the usual one, else the nearest to it."""
    for series in (*at_hand, USUAL):
        if series and (series in allowed or not allowed):
            return series
    older = [series for series in allowed if Version.parse(series) < Version.parse(USUAL)]
    return older[-1] if older else allowed[0]


def of_system(machine: Machine) -> str:
    """Return the series of the distribution's python3. Empty if that is not known, or it cannot make environments."""
    packages = machine.packages.by_name
    lacks_venv = "dpkg" in packages and "python3-venv" not in packages
    if "python3" not in packages or lacks_venv:
        return ""
    version = Version.find(packages["python3"].version.rpartition(":")[2])
    return str(version.series) if version else ""


def of_pinned_numpy(listing: Listing) -> tuple[str, ...]:
    """List the Pythons that a pinned NumPy has wheels for. They date a project that does not name its Python."""
    requirements = [*listing.project.requirements, *conda.requirements_of(listing.project)]
    version = Version.find(exact_pin(one for one in requirements if one.name == "numpy" and not one.marker))
    release = wheels.release_for("numpy", version) if version else None
    return release.pythons if release else ()


def of_settled(wanted: Wanted) -> tuple[str, ...]:
    """List the Pythons for which a release that the requirements allow is published, if they set an upper limit."""
    version = wanted.settled_version()
    if version:
        release = wheels.release_for(wanted.framework, version)
        return release.pythons if release else ()
    releases = wanted.releases()
    is_capped = releases and releases[-1] != wheels.releases_of(wanted.framework)[-1]
    return releases[-1].pythons if is_capped else ()


def for_choice(choice: Choice, at_hand: Sequence[str] = ()) -> str:
    """Pick a Python for which every chosen build is published. The project's own wish comes second."""
    workload = choice.workload
    if choice.dry_run and choice.dry_run.python:
        return choice.dry_run.python
    resolved = [[option.resolution.python] for option in choice.options if option.resolution]
    published = map(arguments.pythons_for, choice.builds)
    return preferred(common(*published, workload.pythons, *resolved, of_pinned_numpy(workload.listing)), at_hand)


def at_hand_for(choice: Choice, machine: Machine) -> list[str]:
    """List the Pythons that pip's command need not fetch: the active environment's, and the system's."""
    workload = choice.workload
    if workload.listing.project.idiom != "pip":
        return []
    return [workload.destination.python if workload.destination else "", of_system(machine)]


def to_pin_in_conda(choice: Choice) -> str:
    """Return the Python that a conda project's limits were found for, if its file would let conda take another."""
    workload, run = choice.workload, choice.dry_run
    is_open = workload.listing.project.idiom == "conda" and len(workload.pythons) != 1
    return run.python if is_open and run and run.as_of else ""
