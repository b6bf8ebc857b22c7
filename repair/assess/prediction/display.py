"""Predicts the display side after a transaction."""

from __future__ import annotations

from repair.assess.prediction.changes import touches
from repair.backends.base import Simulation
from repair.knowledge.components import DRIVER_CORE, KERNEL_MODULES
from repair.machine.model import Display, GraphicsDevice, Machine


def predict_display(machine: Machine, simulation: Simulation) -> Display:
    """Return the display side without the settings of the outgoing packages. Those of new packages are not known."""
    display = machine.display
    removed = {change.name for change in simulation.remove}

    def stays(package: str, path: str) -> bool:
        return package.partition(":")[0] not in removed or path in simulation.edited_files

    blacklist = tuple(line for line in display.nouveau.blacklist if stays(line.package, line.path))
    display = display._replace(
        x_sections=tuple(section for section in display.x_sections if stays(section.package, section.path)),
        modeset_options=tuple(line for line in display.modeset_options if stays(line.package, line.path)),
        nouveau=display.nouveau._replace(blacklist=blacklist),
    )
    if touches(machine, simulation, *DRIVER_CORE) and not machine.driver.unpackaged:
        display = display.without_driver_files()
    if touches(machine, simulation, *KERNEL_MODULES):  # another module may have another default
        display = display._replace(devices=tuple(map(_before_its_driver_loads, display.devices)))
        display = display._replace(runs_wayland=False)  # gdm chooses between Wayland and X by the driver
    return display


def _before_its_driver_loads(device: GraphicsDevice) -> GraphicsDevice:
    if device.is_nvidia and device.has_monitor:
        return device._replace(does_modesetting=False)
    return device
