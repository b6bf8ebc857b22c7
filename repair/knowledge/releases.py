"""Driver branches, CUDA series and cuDNN series."""

from __future__ import annotations

from functools import cache
from typing import Literal, NamedTuple

from repair.knowledge.table import read_table
from repair.versions import Version

TABLES_DATE = "2026-12-25"

BranchKind = Literal["lts", "production", "feature", "legacy", ""]
BranchModules = Literal["none", "optional", "default", "only"]
_KINDS: tuple[BranchKind, ...] = ("lts", "production", "feature", "legacy", "")
_MODULES: tuple[BranchModules, ...] = ("none", "optional", "default", "only")


class Branch(NamedTuple):
    number: int
    kind: BranchKind
    max_cuda: Version
    open_modules: BranchModules
    newest_kernel: Version | None = None
    """The newest that it is known to build on, with the distributions' patches."""
    ends: str = ""
    """The month of its last release, as in 2028-06."""


class CudaRelease(NamedTuple):
    series: Version
    min_driver: Version
    min_driver_compat: Version | None
    """The oldest driver that runs it by minor-version compatibility; None before CUDA 11."""
    targets: tuple[Version, ...]
    max_gcc: Version
    max_gcc_confirmed: bool = True


class CudnnRelease(NamedTuple):
    series: Version
    cuda: tuple[Version, ...]
    """Series before CUDA 11, and whole majors from then on."""
    min_capability: Version
    targets_of: Version
    """The newest CUDA whose GPUs it has code for."""
    unconfirmed: frozenset[str] = frozenset()


@cache
def driver_branches() -> tuple[Branch, ...]:
    """Return every branch, oldest first."""
    found = {}
    for row in read_table("drivers"):
        branch = Branch(
            number=row.number("branch"),
            kind=row.choice("kind", _KINDS),
            max_cuda=row.series("max_cuda"),
            open_modules=row.choice("open_modules", _MODULES),
            newest_kernel=row.optional(row.series, "newest_kernel"),
            ends=row.get("ends"),
        )
        found[branch.number] = branch  # a site's row replaces the built-in one
    return tuple(sorted(found.values(), key=lambda branch: branch.number))


def driver_branch(branch: int) -> Branch | None:
    return next((known for known in driver_branches() if known.number == branch), None)


@cache
def _cuda_releases() -> dict[Version, CudaRelease]:
    """Read cuda.csv, by series."""
    found = {}
    for row in read_table("cuda"):
        release = CudaRelease(
            series=row.series("series"),
            min_driver=row.version("min_driver"),
            min_driver_compat=row.optional(row.version, "min_driver_compat"),
            targets=tuple(sorted(row.versions("targets"))),
            max_gcc=row.version("max_gcc"),
            max_gcc_confirmed="max_gcc" not in row.get("unconfirmed"),
        )
        found[release.series] = release
    return found


def cuda_series() -> tuple[Version, ...]:
    return tuple(sorted(_cuda_releases()))


def cuda_release(version: Version) -> CudaRelease | None:
    """Return the table's row for a version's series. A bare major stands for its first release."""
    if len(version.parts) == 1:
        version = Version.parse(f"{version}.0")
    return _cuda_releases().get(version.series)


@cache
def all_cudnn_releases() -> tuple[CudnnRelease, ...]:
    """Return every cuDNN series, once for each set of CUDA versions that it is built for, oldest first."""
    found = {}
    for row in read_table("cudnn"):
        release = CudnnRelease(
            series=row.version("series"),
            cuda=row.versions("cuda"),
            min_capability=row.series("min_capability"),
            targets_of=row.series("targets_of"),
            unconfirmed=frozenset(row.get("unconfirmed").split()),
        )
        found[release.series, release.cuda] = release
    return tuple(found[key] for key in sorted(found))


def cudnn_series() -> tuple[Version, ...]:
    return tuple(sorted({release.series for release in all_cudnn_releases()}))


def cudnn_releases(version: Version) -> tuple[CudnnRelease, ...]:
    """Return the rows of a version's series. A bare major has those of all its series."""
    return tuple(
        known for known in all_cudnn_releases() if version.within(known.series) or known.series.within(version)
    )
