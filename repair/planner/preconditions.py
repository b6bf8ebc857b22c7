"""Machines and requests that stackfix does not plan for, and what to do instead."""

from __future__ import annotations

from dataclasses import replace

from repair.backends.registry import SUPPORTED
from repair.host.apt import places
from repair.machine.model import Machine
from repair.machine.system import READ_ONLY_ROOT
from repair.model.codes import Code
from repair.model.desired_state import DesiredState
from repair.model.errors import ResolutionError
from repair.model.remedy import HostCommand, Remedy, stackfix

_DRIVER_OWNERS = {
    "wsl": "Under WSL the driver belongs to Windows: update it there.",
    "container": "In a container the driver is the host's: run stackfix there.",
    "native": "Every GPU here is passed through to a guest: run stackfix there.",
}


def unsupported(machine: Machine) -> ResolutionError:
    """Return the error for a distribution that no backend supports."""
    message = f"There is no plan for {machine.system.name}: stackfix changes packages only on {SUPPORTED}."
    hint = Remedy("The findings still hold; fix them with its own package manager.")
    return ResolutionError(Code.UNSUPPORTED_DISTRIBUTION, message, hint)


def require_usual_places(machine: Machine) -> None:
    """Raise ResolutionError if apt would not read the pins that a plan writes, or reads files that no plan has seen."""
    if moved := machine.packages.moved_settings:
        raise ResolutionError(Code.APT_FILES_MOVED, places.complaint(moved), Remedy(places.WAY_OUT))


def require_plannable(machine: Machine, desired: DesiredState) -> None:
    """Raise ResolutionError for a machine without a GPU, a Jetson, or a request for a driver that is not ours."""
    platform = machine.system.platform
    if desired.driver == "none" and platform == "native" and not machine.system.driver_manager:
        return  # a driver can go also where its GPU has gone, or is a guest's
    if platform == "native" and not machine.gpus:
        hint = Remedy("For other machines, add -i INVENTORY or --snapshot FILE; in a lab, leave this one out with -l.")
        raise ResolutionError(Code.NO_GPU, "There is no NVIDIA GPU here to plan for.", hint)
    if platform == "jetson":
        message = "A Jetson's driver, CUDA and cuDNN belong to its JetPack release, and stackfix changes none of them."
        hint = Remedy("Install nvidia-jetpack, or flash another JetPack; never a desktop driver.")
        raise ResolutionError(Code.JETSON, message, hint)
    changes_driver = desired.driver not in (None, "keep") or desired.module or desired.desktop is not None
    if changes_driver and not machine.owns_driver:
        hint = Remedy("Here, use only --cuda, --cudnn or --for.")
        raise ResolutionError(Code.DRIVER_ELSEWHERE, _who_owns_driver(machine), hint)
    if desired.containers and not (machine.owns_driver or platform == "wsl"):
        message = f"{_who_owns_driver(machine)} The same goes for GPU containers."
        raise ResolutionError(Code.DRIVER_ELSEWHERE, message, Remedy("Plan without --containers."))


def require_driver_for_the_rest(desired: DesiredState, asked: DesiredState) -> None:
    """Raise ResolutionError if --driver none, asked for or remembered, goes with a request that needs a driver."""
    needs_driver = asked.module or asked.desktop or asked.framework or asked.containers
    if desired.driver == "none" and needs_driver:
        source = "you ask for" if asked.driver else "this machine remembers"
        message = f"--module, --desktop, --containers and --for need a driver, and {source} --driver none."
        command = stackfix("plan", *replace(asked, driver="latest").as_flags())
        raise ResolutionError(Code.NOT_AVAILABLE, message, Remedy("To install one", command))


def _who_owns_driver(machine: Machine) -> str:
    if machine.system.driver_manager:
        return f"The driver belongs to {machine.system.driver_manager}: change it there."
    return _DRIVER_OWNERS[machine.system.platform]


def require_persistent_root(machine: Machine) -> None:
    """Raise ResolutionError if the machine boots from an image, where a change would be lost or shared."""
    if machine.system.image_managed and machine.system.platform == "native":
        message = f"A change here would not last, or would reach other machines: {machine.system.image_managed}."
        remedy = Remedy("Make it in the image that this machine boots from.")
        if machine.system.image_managed == READ_ONLY_ROOT:
            remount = HostCommand("sudo mount -o remount,rw /")
            remedy = Remedy(f"{remedy.text} If it is only in recovery mode, make the root writable", remount)
        raise ResolutionError(Code.IMAGE_MANAGED, message, remedy)
