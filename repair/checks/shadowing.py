"""Does the loader take the driver's own libcuda?"""

from __future__ import annotations

from collections.abc import Iterator
from posixpath import dirname

from repair.machine.loader import USER_PATH
from repair.machine.model import Library, Machine
from repair.model.codes import Code
from repair.model.findings import Finding
from repair.model.remedy import HostCommand, Remedy


def _why_harmful(machine: Machine, library: Library) -> str:
    """Describe a copy of a driver library that programs must not load. Empty for a good one."""
    driver = machine.driver_version
    if library.kind == "stub":
        return "a stub that is only for linking"
    if library.is_stray and driver and library.version != driver and not _may_be_for_compatibility(machine, library):
        return f"a copy of {library.version} that no package owns, while the driver is {driver}"
    if library.kind != "compat" or not library.version or not driver:
        return ""
    if library.version < driver:
        return f"a compatibility library of {library.version}, older than driver {driver}"
    is_geforce = ["GeForce" in model.name for model in machine.models]
    # A container sees all of its host's GPUs, and may have been given one that is no GeForce.
    may_have_another = machine.system.platform == "container" and not all(is_geforce)
    if library.version.major != driver.major and any(is_geforce) and not may_have_another:
        return "a compatibility library, which works only on data-centre GPUs"
    return ""


def _may_be_for_compatibility(machine: Machine, stray: Library) -> bool:
    """Say whether it is what NVIDIA's compatibility package has: a later branch's libcuda without NVML."""
    driver = machine.driver_version
    if not (stray.version and driver and stray.version.major > driver.major):
        return False
    sonames = {library.soname for library in machine.driver.libraries if library.version == stray.version}
    return sonames == {"libcuda.so.1"} and not any("GeForce" in model.name for model in machine.models)


def shadows(machine: Machine) -> list[Library]:
    """List the harmful copies that come before a good one of the same name."""
    found, has_good_copy = [], set()
    for library in machine.driver.libraries:
        if library.soname not in has_good_copy and _why_harmful(machine, library):
            found.append(library)
        elif library.found_by != USER_PATH:
            has_good_copy.add(library.soname)
    return found


def can_be_set_aside(library: Library) -> bool:
    """Say whether a plan may remove a stray copy. Another directory may be shared with other machines."""
    is_local = all(path.startswith("/usr/local/") for path in library.stray_files)
    return library.is_stray and library.found_by != USER_PATH and is_local


def not_to_be_touched(machine: Machine, library: Library) -> Finding:
    """Report a stray copy that only the administrator can judge."""
    advice = f"Move it out of {dirname(library.listed_as)}"
    if library.found_by:
        advice += f", or take that directory out of {library.found_by}"
    remedy = Remedy(f"{advice}. Then run", HostCommand("sudo ldconfig"))
    return Finding(Code.LIBRARY_SHADOWED, "fault", _message(machine, library), remedy=remedy)


def _message(machine: Machine, library: Library) -> str:
    return f"The loader takes {library.path} for {library.soname}: {_why_harmful(machine, library)}."


def check(machine: Machine) -> Iterator[Finding]:
    for library in shadows(machine):
        message = _message(machine, library)
        if library.found_by == USER_PATH:
            remedy = Remedy(f"Take that directory out of your {USER_PATH}; nothing on the machine has to change.")
            yield Finding(Code.LIBRARY_SHADOWED, "warning", message, (USER_PATH,), remedy, live=True)
        elif machine.system.platform == "container" and library.kind == "compat" and not library.found_by:
            remedy = Remedy("Take /usr/local/cuda/compat out of the image, or upgrade the host's driver.")
            yield Finding(Code.LIBRARY_SHADOWED, "fault", message, ("mounted by NVIDIA's hook",), remedy, live=True)
        elif library.is_stray and not can_be_set_aside(library):
            yield not_to_be_touched(machine, library)
        elif library.found_by:
            yield Finding(Code.LIBRARY_SHADOWED, "fault", message, (f"named in {library.found_by}",))
        else:
            yield Finding(Code.LIBRARY_SHADOWED, "fault", message)
