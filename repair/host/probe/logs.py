"""The known messages in the kernel's log and in DKMS's. Other lines quote command lines, and programs' names."""

import re

from .. import lazy_re

MAX_KERNEL_LINES = 200
MAX_BUILD_LINES = 20

_SLOT = r"(?:PCI:)?[0-9a-f]{4,8}:[0-9a-f]{2}:[0-9a-f]{2}(?:\.[0-9])?"
_VERSION = r"[0-9]{2,3}\.[0-9]+(?:\.[0-9]+)?"
_STAMP = lazy_re.compile(r"\[ *[0-9]+\.[0-9]+\] ")
_KERNEL_MESSAGES = (
    r"Xid \({slot}\): [0-9]+,",
    r"(?:GPU (?:at )?{slot}:? )?(?:GPU )?has fallen off the bus",
    r"fallen off the bus",
    r"(?:GPU {slot}: )?RmInitAdapter failed!(?: \([0-9a-fx:]+\))?",
    r"(?:GPU {slot}: )?rm_init_adapter failed",
    r"loading NVIDIA UNIX (?:\w+ Kernel Module|Open Kernel Module for \w+) +{version}",
    r"API mismatch",
    r"this kernel module has the version {version}",
    r"No NVIDIA (?:GPU|graphics adapter|PCI devices|devices) (?:found|probed)",
    r"None of the NVIDIA (?:devices|graphics adapters) were initialized",
    r"The NVIDIA probe routine (?:failed|was not called) for [0-9]+ device\(s\)",
    r"obtained ownership of the NVIDIA device\(s\)",
    r"This PCI I/O region assigned to your NVIDIA device is invalid",
    r"request_mem_region failed",
    r"Can't find an IRQ for your NVIDIA card",
    r"ignoring the legacy GPU",
    r"installed in this system (?:is not supported by|requires use of the NVIDIA open kernel modules)",
    r"supported through the NVIDIA [0-9]+\.xx Legacy drivers",
    r"Open nvidia\.ko is only ready for use on Data Center GPUs",
)
_DRIVER_MESSAGE = lazy_re.compile("|".join(_KERNEL_MESSAGES).replace("{slot}", _SLOT).replace("{version}", _VERSION))
_OTHER_MESSAGE = lazy_re.compile(
    r"nvidia-uvm: (?:Loaded|Unloaded) the UVM driver|uvm encountered global fatal error(?: 0x[0-9a-f]+)?"
    r"|nvidia\w*: (?:module verification failed|disagrees about version of symbol \w+|Unknown symbol \w+"
    r"|probe of " + _SLOT + r" failed with error -?[0-9]+)"
)
_LOCKDOWN = lazy_re.compile(r"Lockdown: .*unsigned module")

_BUILD_HEADER = lazy_re.compile(r"DKMS (?:\([\w.-]+\) )?make\.log for [\w./-]+ for kernel [\w.+~-]+")
_BUILD_ERROR = lazy_re.compile(
    r"(?<![\w.-])[\w.-]+\.[ch]:[0-9]+(?::[0-9]+)?: (?:fatal )?error: .{0,200}"
    r"|\b(?:cc1?|gcc(?:-[0-9]+)?): error: unrecognized command.line option(?: .-[fmW][a-z0-9=-]+.)?"
    r"|\b(?:gcc|cc|clang|make|ld|flex|bison|pahole)(?:-[0-9]+)?: (?:command )?not found"
    r"|modpost: GPL-incompatible module [\w.-]+ uses GPL-only symbol '\w+'"
    r"|modpost: \"\w+\" \[[\w./-]+\] undefined"
    r"|No space left on device"
)


def kernel_log(text: str) -> str:
    """Return the driver's known messages in dmesg's output."""
    kept = [_kernel_line(line) for line in text.splitlines() if re.search("NVRM|nvidia|Lockdown", line)]
    return "\n".join(list(filter(None, kept))[-MAX_KERNEL_LINES:])


def _kernel_line(line: str) -> str:
    stamp = _STAMP.match(line)
    start = stamp.group() if stamp else ""
    messages = _DRIVER_MESSAGE.findall(line) if "NVRM: " in line else []
    other = _OTHER_MESSAGE.search(line)
    if messages:
        return start + "NVRM: " + " ".join(messages)
    if _LOCKDOWN.search(line):
        return start + "Lockdown: unsigned module loading is restricted"
    return start + other.group() if other else ""


def build_log(text: str) -> str:
    """Return the line that names the kernel, then the first errors."""
    header = _BUILD_HEADER.match(text)
    if header is None:
        return ""
    kept = [header.group()]
    for line in text.splitlines():
        may_be_an_error = re.search("(?i)error|not found|space", line)  # far quicker than the full pattern
        error = may_be_an_error and _BUILD_ERROR.search(line)
        if error:
            kept.append(error.group())
    return "\n".join(kept[:MAX_BUILD_LINES])
