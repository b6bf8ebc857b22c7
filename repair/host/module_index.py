"""The index that depmod writes for each kernel. Without it modprobe finds no module, and DKMS no longer runs depmod."""

import glob

MYPY = False
if MYPY:
    from typing import Callable


def unindexed_kernels(read: "Callable[[str], bytes | None]") -> "list[str]":
    """Return the releases whose image and modules are installed, and whose index is missing or empty.

    modules.order comes with a kernel's own modules, so it tells them from what a removed kernel has left.
    """
    releases = []
    for path in sorted(glob.glob("/lib/modules/*/modules.order")):
        release = path.split("/")[3]
        directory = "/lib/modules/" + release
        has_image = _exists("/boot/vmlinuz-" + release) or _exists(directory + "/vmlinuz")
        has_index = _exists(directory + "/modules.dep") and _exists(directory + "/modules.dep.bin")
        if has_image and (not has_index or read(directory + "/modules.dep.bin") == b""):
            releases.append(release)
    return releases


def _exists(path: str) -> bool:
    return bool(glob.glob(glob.escape(path)))
