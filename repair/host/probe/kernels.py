"""The running and the installed kernels: headers, the NVIDIA module on disk for each, and DKMS."""

import glob
import os
import re

from .. import lazy_re, locations
from ..module_index import unindexed_kernels
from ..text import decode
from . import logs
from .reader import Reader
from .settings import SHELL_WORD

# nvidia.ko, Debian's nvidia-current.ko and nvidia-tesla-470.ko, old Ubuntu's nvidia_361.ko; not nvidia-uvm.ko.
MAIN_MODULE = lazy_re.compile(
    r"^((?:\S*/)?nvidia(?:[-_](?:current|open|tesla|legacy|updates|[0-9]+(?:xx)?))*\.ko(?:\.[a-z]+)?):", re.M
)

# Where modules go that do not come with the kernel.
ADDED_MODULE = lazy_re.compile(r"^((?:extra|updates|weak-updates|misc)/(?:[^\s:]*/)?([\w-]+)\.ko(?:\.[a-z]+)?):", re.M)
MAX_ADDED_MODULES = 300

GRUB_SETTINGS = r"^\s*GRUB_(DEFAULT|TOP_LEVEL|FLAVOUR_ORDER|UPDATE_DEFAULT_KERNEL)=" + SHELL_WORD


def read(reader: Reader) -> None:
    reader.read_whole("/proc/sys/kernel/osrelease")
    running = reader.files.get("/proc/sys/kernel/osrelease", "").strip()
    reader.note("/boot/vmlinuz-*", "/lib/modules/*/vmlinuz", "/boot/initrd.img-*", "/boot/initramfs-*.img")
    reader.note("/lib/modules/*/modules.dep", "/lib/modules/*/build/Makefile")
    reader.read("/etc/default/grub", "/etc/default/grub.d/*.cfg", keep=GRUB_SETTINGS)
    reader.read("/etc/sysconfig/kernel", keep=r"^\s*UPDATEDEFAULT=" + SHELL_WORD)
    reader.read("/boot/grub/grubenv", "/boot/grub2/grubenv", keep=r"^(saved|next)_entry=.+")
    reader.read("/boot/config-*", keep=r"^CONFIG_GCC_VERSION=[0-9]+")
    _read_guard(reader)
    _read_modules(reader)
    _read_other_modules(reader, running)

    reader.note("/var/lib/dkms/nvidia*/[0-9]*/source", "/var/lib/dkms/nvidia*/[0-9]*/source/dkms.conf")
    reader.read("/var/lib/dkms/nvidia*/[0-9]*/build/make.log", keep=logs.build_log)


def _read_guard(reader: Reader) -> None:
    """Record stackfix's hooks, what they have decided, and whether they can steer this boot loader."""
    reader.read_editable(*locations.HOOK_FILES, keep=lambda text: "")
    reader.read_editable(locations.dkms_exclusion_file("nvidia*", "[0-9]*", "[0-9]*"), keep=_stackfixs_mark)
    reader.read_whole(locations.HELD_KERNEL_FILE, locations.FAILED_BUILDS_FILE, locations.UNATTENDED_KERNEL_FILE)
    reader.note(locations.GRUB_MENU, locations.GRUB_MENU + ".sig", "/usr/sbin/update-grub", "/usr/sbin/grubby")
    if reader.note("/etc/kernel/proxmox-boot-uuids"):  # its menus are on partitions that are not mounted
        reader.environment["boot-loader"] = "proxmox-boot-tool"
    for path in glob.glob("/sys/firmware/efi/efivars/LoaderInfo-*"):
        name = re.search(rb"[A-Za-z][A-Za-z-]{0,30}", (reader.raw(path) or b"").replace(b"\0", b""))
        if name and not name.group().startswith(b"GRUB"):
            reader.environment["boot-loader"] = name.group().decode("ascii")


def _stackfixs_mark(text: str) -> str:
    return "# Written by stackfix" if text.startswith("# Written by stackfix") else ""


def _read_modules(reader: Reader) -> None:
    """Record modinfo of each kernel's nvidia modules, and which kernels have no index that leads to them."""
    unindexed = unindexed_kernels(reader.raw)
    paths = []  # type: list[str]
    for index in glob.glob("/lib/modules/*/modules.dep"):
        if index.split("/")[3] not in unindexed:
            lines = decode(reader.raw(index) or b"").splitlines()
            listed = MAIN_MODULE.findall("\n".join(line for line in lines if "nvidia" in line))
            paths += [os.path.join(os.path.dirname(index), relative) for relative in listed]
    for release in unindexed:
        paths += _find_modules(release)
    if unindexed:
        reader.commands["unindexed-kernels"] = {"status": 0, "output": "\n".join(unindexed)}
    for path in reader.note(*map(glob.escape, paths)):
        reader.run("modinfo " + path, ["modinfo", path], keep=r"^(version|license|signer):.*")


def _find_modules(release: str) -> "list[str]":
    """Return the nvidia modules that depmod would list. Of two with one name, the earlier directory's wins."""
    by_name = {}  # type: dict[str, str]
    for directory in ("updates", "extra", "misc", "kernel", "weak-updates"):
        for depth in range(4):
            pattern = "/lib/modules/{}/{}/{}nvidia*.ko*".format(glob.escape(release), directory, "*/" * depth)
            for path in sorted(glob.glob(pattern)):
                if MAIN_MODULE.match(path + ":"):
                    by_name.setdefault(os.path.basename(path).partition(".ko")[0], path)
    return sorted(by_name.values())


def _read_other_modules(reader: Reader, release: str) -> None:
    """Record the kernel's out-of-tree modules, other than the driver's, with the loaded ones first."""
    index = decode(reader.raw("/lib/modules/{}/modules.dep".format(release)) or b"")
    others = [(path, name) for path, name in ADDED_MODULE.findall(index) if not re.match(r"nvidia(?![-_]fs)", name)]
    if not others:
        return
    built = glob.glob("/var/lib/dkms/*/*/{}/*/module/*.ko*".format(glob.escape(release)))
    by_dkms = {os.path.basename(path).partition(".ko")[0] for path in built}
    loaded = {os.path.basename(path) for path in glob.glob("/sys/module/*")}
    lines = []
    for path, name in others:
        words = [path]
        if name.replace("-", "_") in loaded:
            words.append("loaded")
        if name in by_dkms:
            words.append("dkms")
        lines.append(" ".join(words))
    lines.sort(key=lambda line: " loaded" not in line)
    reader.commands["other-modules " + release] = {"status": 0, "output": "\n".join(lines[:MAX_ADDED_MODULES])}
