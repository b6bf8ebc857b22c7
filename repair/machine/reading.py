"""Puts the parsers together."""

from __future__ import annotations

from repair.host.locations import HOOK_PATTERN
from repair.machine import hardware, toolkits
from repair.machine.containers.reading import read_containers
from repair.machine.display import read_display
from repair.machine.driver import loaded_module, read_driver
from repair.machine.kernels import comes_from_outside, read_kernels
from repair.machine.model import KERNELS_HOST, Machine, System
from repair.machine.packages import Packages
from repair.machine.snapshot import Snapshot
from repair.machine.xorg import CONFIG_FILES
from repair.model.desired_state import DesiredState
from repair.model.errors import StackfixError

_EDITABLE = rf"/(etc|var/lib/stackfix|(run|lib|usr/lib)/modprobe\.d)/.*|{HOOK_PATTERN}|{CONFIG_FILES}"


def read_machine(snapshot: Snapshot, system: System, packages: Packages) -> Machine:
    kernels = read_kernels(snapshot)
    integrated = hardware.read_jetson_gpus(snapshot) if system.platform == "jetson" else ()
    gpus = integrated or hardware.read_gpus(snapshot)
    running = next((kernel for kernel in kernels if kernel.running), None)
    may_own_driver = gpus and system.platform == "native" and not system.driver_manager
    if may_own_driver and comes_from_outside(snapshot, running, loaded_module(snapshot), packages):
        system = system._replace(driver_manager=KERNELS_HOST)
    driver = read_driver(snapshot, system, kernels, packages)
    gpus = hardware.with_driver_state(gpus, snapshot, system, driver)
    nvlink5 = hardware.has_nvlink5(snapshot, gpus)
    remembered = _remembered(snapshot)
    return Machine(
        name=snapshot.name,
        system=system,
        gpus=hardware.with_console_cards(gpus, driver.library_version),
        has_nvswitch=nvlink5 or hardware.has_nvswitch(snapshot),
        has_nvlink5=nvlink5,
        lacks_ib_umad=nvlink5 and snapshot.output("ib_umad") == "absent",
        kernels=kernels,
        driver=driver,
        toolkits=toolkits.read_toolkits(snapshot, packages),
        dangling_cuda_link=toolkits.dangling_cuda_link(snapshot),
        cudnns=toolkits.read_cudnns(snapshot, packages),
        packages=packages,
        display=read_display(snapshot),
        containers=read_containers(snapshot, driver.library_version if system.platform == "native" else None),
        wants_containers=remembered.containers,
        wants_no_driver=remembered.driver == "none",
        wants_headless=remembered.desktop is False,
        files=snapshot.files_matching(_EDITABLE),
        today=snapshot.taken[:10],
        unreadable=snapshot.unreadable,
    )


def _remembered(snapshot: Snapshot) -> DesiredState:
    try:
        return DesiredState.remembered(snapshot.files)
    except StackfixError:
        return DesiredState()  # a plan reports the damage, and the checks can do without
