"""Which GPU a PCI id or a Jetson's system-on-chip is."""

from __future__ import annotations

import re
from functools import cache
from typing import Literal, NamedTuple

from repair.knowledge.table import Row, read_table, site_files
from repair.versions import Version

OpenModules = Literal["no", "yes", "required"]
_OPEN_MODULES: tuple[OpenModules, ...] = ("no", "yes", "required")
_BRIDGE_CLASS = 0x0680
_NVSWITCH_IDS = frozenset({0x1AC2, 0x1AE8, *range(0x1AF0, 0x1B00), *range(0x22A0, 0x22B0)})


class GpuModel(NamedTuple):
    name: str
    chip: str
    architecture: str
    capability: Version
    first_branch: int | None
    """A lower bound, never a choice. None where it is not known, and on a Jetson."""
    last_branch: int | None
    """None while the newest driver still supports it."""
    open_modules: OpenModules
    confirmed_branch: int | None = None
    """Set where `first_branch` is uncertain: only a driver below this one is surely too old."""
    integrated: bool = False
    """A Jetson: its driver comes with L4T, and it runs only cubins made for its very capability."""
    confirmed: bool = True
    """False where the capability is only recalled."""
    retail: bool = False
    """A GeForce or workstation card from Turing on."""
    listed_from: tuple[Version, ...] = ()
    """The first release of each branch that lists it, oldest first. Every branch after the last lists it throughout."""


@cache
def chips() -> dict[str, GpuModel]:
    """Return a model for each chip, by the chip's name. A board takes from it whatever its own row leaves empty."""
    models = {}
    for row in read_table("chips"):
        model = GpuModel(
            name=f"NVIDIA {row.text('chip')}",
            chip=row.text("chip").upper(),
            architecture=row.text("architecture"),
            capability=row.series("capability"),
            first_branch=row.optional(row.number, "first_branch"),
            last_branch=row.optional(row.number, "last_branch"),
            open_modules=row.choice("open_modules", _OPEN_MODULES),
            confirmed_branch=row.optional(row.number, "confirmed_branch"),
            integrated=row.flag("integrated"),
            confirmed=not row.flag("unconfirmed"),
        )
        models[model.chip] = model
    return models


def _chip(row: Row) -> GpuModel:
    chip = chips().get(row.text("chip").upper())
    if chip is None:
        raise row.error(f"the chip {row.get('chip')!r} is not in chips.csv; add it there")
    return chip


def _board(row: Row) -> GpuModel:
    """Parse a row of devices.csv, taking from its chip whatever it leaves empty."""
    chip = _chip(row)
    return chip._replace(
        name=row.get("name") or chip.name,
        first_branch=row.optional(row.number, "first_branch") or chip.first_branch,
        confirmed_branch=row.optional(row.number, "confirmed_branch") or chip.confirmed_branch,
        last_branch=row.optional(row.number, "last_branch") or chip.last_branch,
        open_modules=row.choice("open_modules", _OPEN_MODULES) if row.get("open_modules") else chip.open_modules,
        retail=row.flag("retail"),
        listed_from=tuple(sorted(row.optional(row.versions, "listed_from") or ())),
    )


def _device_id(cell: str) -> int:
    match = re.fullmatch(r"(?:10de:|0x)?([0-9a-f]{1,4})", cell.lower())
    if not match:
        raise ValueError(cell)
    return int(match[1], 16)


@cache
def _device_rows() -> dict[int, Row]:
    return {row.convert("id", _device_id, "a PCI id such as 10de:1eb8"): row for row in read_table("devices")}


@cache
def devices() -> dict[int, GpuModel]:
    return {device_id: _board(row) for device_id, row in _device_rows().items()}


@cache
def jetsons() -> dict[str, GpuModel]:
    return {row.text("soc").lower(): _chip(row)._replace(name=row.text("name")) for row in read_table("jetsons")}


def identify(device_id: int) -> GpuModel | None:
    """Return the GPU with that PCI device id, or None if the tables do not have it."""
    if site_files("devices.csv"):
        return devices().get(device_id)  # which names a site's bad row, whichever GPU it is for
    row = _device_rows().get(device_id)
    if row is None:
        return None
    return _board(row)


def is_nvswitch(device_id: int, pci_class: int) -> bool:
    """Say whether a PCI device is an NVSwitch. The class alone is not enough: nForce Ethernet shares it."""
    return pci_class == _BRIDGE_CLASS and device_id in _NVSWITCH_IDS


def jetson_gpu(soc: str) -> GpuModel | None:
    """Return a Jetson's GPU. `soc` is tegra124, or as the device tree has it, nvidia,tegra124."""
    return jetsons().get(soc.lower().removeprefix("nvidia,"))
