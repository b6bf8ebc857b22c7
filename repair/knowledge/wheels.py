"""What goes with a release of a Python package: its Pythons, its companions, and the packages that extend torch."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import date
from functools import cache
from typing import Literal

from repair.knowledge.table import Row, read_table
from repair.versions import Version

TORCH_COMPANIONS = ("torchvision", "torchaudio", "torchcodec")
Kind = Literal["prebuilt", "compiled", "per-cuda"]
_KINDS: tuple[Kind, ...] = ("prebuilt", "compiled", "per-cuda")


@dataclass(frozen=True)
class Release:
    package: str
    version: Version
    pythons: tuple[str, ...]
    """The series that it has wheels for, oldest first."""
    min_glibc: Version | None
    companions: tuple[tuple[str, str], ...]
    """The name and version of each package that is compiled against this very release."""
    caps: tuple[str, ...]
    """Limits that its own metadata lacks, such as numpy<2."""
    released: date | None


@dataclass(frozen=True)
class Extension:
    """A package with GPU code of its own that is linked to torch."""

    package: str
    kind: Kind
    min_capability: Version | None
    min_capability_confirmed: bool
    requirement: str
    """What to give pip, where the package's name will not do."""
    variables: tuple[str, ...]
    """The settings that make its build include the GPU code."""
    torch: tuple[Version, ...]
    """The releases of torch of which it requires one. Empty where that is not known."""
    cudas: tuple[Version, ...]
    """The CUDAs for which a per-cuda package holds a library."""
    asks_system: bool
    """It picks that library by the system's CUDA, and not by torch's."""


@dataclass(frozen=True)
class OtherBuild:
    """The build for another CUDA that some releases of a prebuilt package have."""

    package: str
    first: Version
    last: Version
    torch: tuple[Version, ...]
    """The series that those releases require."""
    label: str
    packages: tuple[str, ...]
    """Those that hold its GPU code."""
    replaces: bool
    """Its metadata requires the default CUDA all the same, so pip cannot install it in one command."""
    template: str

    @property
    def is_wheel(self) -> bool:
        """Whether the address is that of the file, and not of an index."""
        return self.template.endswith(".whl")

    def address(self, version: str) -> str:
        return self.template.replace("{version}", version)

    def holds_for(self, version: Version) -> bool:
        return self.first <= version <= self.last


def _release(row: Row) -> Release:
    oldest, newest = row.series("oldest_python"), row.series("newest_python")
    pythons = tuple(f"3.{minor}" for minor in range(oldest.parts[1], newest.parts[1] + 1))
    pins = [word.partition("==") for word in row.get("companions").split()]
    companions = tuple((name, version) for name, _, version in pins)
    return Release(
        package=row.text("package"),
        version=row.version("version"),
        pythons=pythons,
        min_glibc=row.optional(row.series, "glibc"),
        companions=companions,
        caps=tuple(row.get("caps").split()),
        released=row.convert("released", date.fromisoformat, "a date such as 2024-10-17")
        if row.get("released")
        else None,
    )


@cache
def _rows() -> tuple[Row, ...]:
    return tuple(read_table("wheels"))


@cache
def releases_of(package: str) -> tuple[Release, ...]:
    """List a package's releases, oldest first."""
    found = {row.version("version"): _release(row) for row in _rows() if row.text("package") == package}
    return tuple(found[version] for version in sorted(found))


def last_release_date() -> date:
    """Return the day of torch's newest release, which stands for today."""
    return max(release.released for release in releases_of("torch") if release.released)


def release_for(package: str, version: Version) -> Release | None:
    """Return the row that holds for a version. A bare series, such as 2.5, stands for its newest release."""
    series = [release for release in releases_of(package) if release.version.series == version.series]
    if not series:
        return None
    is_bare_series = len(version.parts) < 3
    if is_bare_series:
        return series[-1]
    return next((release for release in series if release.version >= version), series[-1])


@cache
def _companion_rows(package: str) -> dict[Version, Row]:
    return {row.series("torch"): row for row in read_table("companions") if row.text("package") == package}


def omits_its_torch(package: str) -> bool:
    """Say whether a companion's metadata requires no torch, so that an installer puts any release beside any."""
    return bool(_companion_rows(package))


def matching_releases(package: str, torch: Version) -> str:
    """Return the specifier for the releases of such a companion that load beside a torch. Empty if none does."""
    rows = _companion_rows(package)
    reached = [series for series in rows if series <= torch.series]
    if not reached:
        return ""
    row = rows[max(reached)]
    return f">={row.text('first')}" + (f",<{row.get('before')}" if row.get("before") else "")


@cache
def _extensions() -> dict[str, dict[Version, Extension]]:
    found: dict[str, dict[Version, Extension]] = {}
    for row in read_table("extensions"):
        found.setdefault(row.text("package"), {})[row.version("first")] = Extension(
            package=row.text("package"),
            kind=row.choice("kind", _KINDS),
            min_capability=row.optional(row.series, "min_capability"),
            min_capability_confirmed="min_capability" not in row.get("unconfirmed"),
            requirement=row.get("requirement"),
            variables=tuple(row.get("variables").split()),
            torch=row.optional(row.versions, "torch") or (),
            cudas=row.optional(row.versions, "cudas") or (),
            asks_system=row.flag("asks_system"),
        )
    return found


def extension(package: str, version: Version | None = None) -> Extension | None:
    """Return what is known of a package that extends torch. Without a version, of its newest."""
    rows = _extensions().get(package, {})
    reached = [first for first in rows if version is None or first <= version]
    return rows[max(reached)] if reached else None


def extension_packages() -> list[str]:
    return list(_extensions())


def compiled_packages() -> list[str]:
    """List the packages that compile GPU code as they are installed, or on first use."""
    return [package for package, rows in _extensions().items() if rows[max(rows)].kind == "compiled"]


@cache
def other_builds(package: str) -> tuple[OtherBuild, ...]:
    found = {}
    for row in read_table("other_builds"):
        if row.text("package") == package:
            found[row.version("first"), row.text("label")] = OtherBuild(
                package=package,
                first=row.version("first"),
                last=row.version("last"),
                torch=row.versions("torch"),
                label=row.text("label"),
                packages=tuple(row.text("packages").split()),
                replaces=row.flag("replaces"),
                template=row.text("address"),
            )
    return tuple(found.values())
