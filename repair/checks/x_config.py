"""Does the X server's configuration name only drivers and devices that are there?"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from repair.checks.graphics_parts import has_x_driver, has_x_package
from repair.machine import xorg
from repair.machine.model import Machine
from repair.machine.xorg import Section, Statement
from repair.model.codes import Code
from repair.model.findings import Finding
from repair.model.remedy import Remedy, stackfix

_BY_HAND = "Correct that line, or move the file away."
_MAY_DRIVE_NVIDIA = ("nvidia", "nouveau", "modesetting", "fbdev", "vesa")


class Defect(NamedTuple):
    """A statement that keeps X from starting the screen of its Device section."""

    device: Section
    statement: Statement

    @property
    def is_bus_id(self) -> bool:
        return self.statement.keyword == "busid"

    def __str__(self) -> str:
        keyword = "BusID" if self.is_bus_id else "Driver"
        return f'{self.device.path}:{self.statement.line}: {keyword} "{self.statement.value}"'


def defect_of(machine: Machine, device: Section) -> Defect | None:
    driver, bus_id = device.find("driver"), device.find("busid")
    if driver and not has_x_driver(machine, driver.value):
        return Defect(device, driver)
    addresses = _addresses_for(machine, device)
    if bus_id and addresses and not any(xorg.names_device(bus_id.value, address) for address in addresses):
        return Defect(device, bus_id)
    return None


def _addresses_for(machine: Machine, device: Section) -> list[str]:
    """List the PCI devices that a section's driver could serve."""
    only_nvidia = device.values("driver") in (["nvidia"], ["nouveau"])
    return [found.address for found in machine.display.devices if found.is_nvidia or not only_nvidia]


def _defects(machine: Machine) -> list[Defect]:
    devices = xorg.active_devices(machine.display.x_sections)
    return [defect for device in devices if (defect := defect_of(machine, device))]


def avoids_nvidia(machine: Machine) -> bool:
    """Say whether the configuration works, and puts every screen on a driver that needs no NVIDIA GPU, as dummy."""
    drivers = [device.find("driver") for device in xorg.active_devices(machine.display.x_sections)]
    are_others = all(driver and driver.value not in _MAY_DRIVE_NVIDIA for driver in drivers)
    return machine.display.uses_x and bool(drivers) and are_others and not _defects(machine)


def _leave_no_screen(machine: Machine, defects: list[Defect]) -> bool:
    return len(defects) == len(xorg.active_devices(machine.display.x_sections))


def fatal_defects(machine: Machine) -> list[Defect]:
    """Return the defects if they leave the graphical login without any screen, else none."""
    display, defects = machine.display, _defects(machine)
    login_needs_x = display.has_login and display.uses_x and not display.runs_wayland
    return defects if login_needs_x and _leave_no_screen(machine, defects) else []


def is_repairable(machine: Machine, defect: Defect) -> bool:
    """Say whether commenting lines out is the right repair, and would touch no other section."""
    if _has_lost_its_file(machine, defect) or _may_be_unplugged(machine, defect):
        return False
    sections = machine.display.x_sections
    for leaving in xorg.with_dependants(sections, [defect.device]):
        for other in sections:
            overlaps = other.first_line <= leaving.last_line and leaving.first_line <= other.last_line
            if other != leaving and other.path == leaving.path and overlaps:
                return False
    return True


def _has_lost_its_file(machine: Machine, defect: Defect) -> bool:
    return not defect.is_bus_id and defect.statement.value == "nvidia" and has_x_package(machine)


def _may_be_unplugged(machine: Machine, defect: Defect) -> bool:
    """Say whether the bus id is meant for an external GPU, for which it may be right."""
    return defect.is_bus_id and any(section.find("external") for section in machine.display.x_sections)


def check(machine: Machine) -> Iterator[Finding]:
    display, defects = machine.display, _defects(machine)
    if not (defects and display.uses_x):
        return
    first, evidence = defects[0], tuple(map(str, defects))
    if first.is_bus_id:
        cause = f"{first.device.path} names a bus id at which there is no such GPU"
        right = [xorg.bus_id_of(address) for address in _addresses_for(machine, first.device)]
        evidence += (f"there is {', '.join(right[:4])} (X counts in decimal)",)
    else:
        cause = f"{first.device.path} names the X driver {first.statement.value}, which is missing"
    remedy = Remedy(_BY_HAND)
    if _has_lost_its_file(machine, first):
        remedy = Remedy("Its package is installed. To restore its files", stackfix("plan", "--desktop", "--reinstall"))
    elif _may_be_unplugged(machine, first):
        remedy = Remedy("If that is the external GPU, plug it in and reboot, or move the file away until you do.")

    if not display.has_login:
        is_on_purpose = machine.wants_headless or not machine.nvidia_has_screen
        if not is_on_purpose:
            yield Finding(Code.DISPLAY_CONFIG, "note", f"{cause}. That matters if you start X.", evidence, remedy)
    elif not _leave_no_screen(machine, defects):
        yield Finding(Code.DISPLAY_CONFIG, "warning", f"X leaves a screen out: {cause}.", evidence, remedy)
    elif display.runs_wayland:
        message = f"The desktop runs on Wayland, but no X session can start: {cause}."
        yield Finding(Code.DISPLAY_CONFIG, "warning", message, evidence, remedy)
    elif all(is_repairable(machine, defect) for defect in defects):
        yield Finding(Code.DISPLAY_CONFIG, "fault", f"X cannot start: {cause}.", evidence)
    else:
        yield Finding(Code.DISPLAY_CONFIG, "fault", f"X cannot start: {cause}.", evidence, remedy, live=True)
