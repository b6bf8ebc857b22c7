"""Lets the graphical login start: comments out X configuration that cannot work, and turns modesetting on."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from repair.checks import x_config
from repair.checks.display import MODESET_OPTION, can_set_modeset, lacks_modeset
from repair.checks.x_config import Defect
from repair.host.locations import MODESET_FILE
from repair.machine import xorg
from repair.machine.model import ConfigLine, Machine
from repair.machine.xorg import Section
from repair.model.steps import Step
from repair.planner.fixes import edits
from repair.planner.wording import listed

_MODESET_SETTINGS = f"# Written by stackfix: Wayland needs kernel modesetting.\n{MODESET_OPTION}\n"


def fix_x_config(machine: Machine) -> tuple[Machine, list[Step]]:
    """Comment out what keeps X from starting, and with --driver none every device that names NVIDIA's driver."""
    lines: list[ConfigLine] = []
    reasons: list[str] = []
    # Another section may become the one that X uses, so look again after each round.
    while defects := _to_repair(machine):
        defect = defects[0]
        reasons.append(str(defect))
        machine, disabled = _without(machine, defect)
        lines += disabled
    steps = edits.comment_out(machine, lines, "what X cannot use")
    if steps:
        steps[0] = replace(steps[0], note=f"Because of {listed(reasons)}. X then finds the GPU and a driver by itself.")
    return machine, steps


def _to_repair(machine: Machine) -> list[Defect]:
    defects = x_config.fatal_defects(machine) if machine.owns_driver else []
    if machine.wants_no_driver:
        for section in machine.display.x_sections:
            driver = section.find("driver")
            if driver and driver.value == "nvidia":
                defects.append(Defect(section, driver))
    return [defect for defect in defects if x_config.is_repairable(machine, defect)]


def _without(machine: Machine, defect: Defect) -> tuple[Machine, list[ConfigLine]]:
    """Return the machine without a defect, and the lines to comment out for that."""
    device, sections = defect.device, machine.display.x_sections
    if defect.is_bus_id and device.has_own_line(defect.statement) and len(machine.display.devices) == 1:
        # X cannot choose the wrong one of one GPU, so the section's options can stay.
        others = tuple(statement for statement in device.statements if statement != defect.statement)
        kept = [device._replace(statements=others) if section == device else section for section in sections]
        return _with_sections(machine, kept), [ConfigLine(device.path, defect.statement.line, "")]

    leaving = xorg.with_dependants(sections, [device])
    lines = []
    for section in leaving:
        lines += [ConfigLine(section.path, line, "") for line in range(section.first_line, section.last_line + 1)]
    for section in sections:
        for statement in section.statements:
            if any(map(statement.refers_to, leaving)):  # as a second GPU, or as the default layout
                lines.append(ConfigLine(section.path, statement.line, ""))
    return _with_sections(machine, [section for section in sections if section not in leaving]), lines


def _with_sections(machine: Machine, sections: Sequence[Section]) -> Machine:
    return replace(machine, display=machine.display._replace(x_sections=tuple(sections)))


def fix_modeset(machine: Machine) -> tuple[Machine, list[Step]]:
    """Turn nvidia-drm.modeset on where the desktop has only Wayland. Where X works, it stays as it is."""
    if machine.display.uses_x or not (lacks_modeset(machine) and can_set_modeset(machine)):
        return machine, []
    steps = edits.set_file(machine, MODESET_FILE, _MODESET_SETTINGS, f"Turn nvidia-drm.modeset on in {MODESET_FILE}")
    options = (*machine.display.modeset_options, ConfigLine(MODESET_FILE, 2, MODESET_OPTION))
    return replace(machine, display=machine.display._replace(modeset_options=options)), steps
