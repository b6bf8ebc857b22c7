"""The kernel's arguments in GRUB's settings, and those of them that keep the kernel's own NVIDIA drivers out."""

import re

from .. import lazy_re

SETTINGS_FILES = ("/etc/default/grub", "/etc/default/grub.d/*.cfg")
ARGUMENT_LINE = lazy_re.compile(r"([ \t]*(?:export[ \t]+)?GRUB_CMDLINE_LINUX(?:_DEFAULT)?\+?=)([^#]*)")
_BLACKLIST = lazy_re.compile(r"((?:modprobe\.|rd\.driver\.|rd\.?|module_)blacklist=)(.*)")
_KERNELS_OWN = ("nouveau", "nova_core", "nova-core")


def without_blacklist(argument: str) -> str:
    """Return what is left of one argument once it lets nouveau in; empty if nothing is."""
    if argument in ("nouveau.modeset=0", "nouveau.blacklist=1"):
        return ""
    blacklist = _BLACKLIST.fullmatch(argument)
    if not blacklist:
        return argument
    others = [module for module in blacklist.group(2).split(",") if module not in _KERNELS_OWN]
    return blacklist.group(1) + ",".join(others) if others else ""


def without_blacklists(content: bytes) -> bytes:
    """Return a file of GRUB's settings without those arguments. Every other byte stays."""

    def argument(found: "re.Match[str]") -> str:
        left = without_blacklist(found.group(2))
        return found.group(1) + left if left else ""

    lines = content.decode("latin-1").split("\n")
    for number, line in enumerate(lines):
        assignment = ARGUMENT_LINE.match(line)
        if assignment:
            value = re.sub(r"""( ?)([^\s"']+)""", argument, assignment.group(2))
            lines[number] = assignment.group(1) + value + line[assignment.end() :]
    return "\n".join(lines).encode("latin-1")
