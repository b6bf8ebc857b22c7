"""The distribution, the kind of machine, its compilers and stackfix's own state."""

import glob
import os
import re

from ..locations import DESIRED_STATE_FILE, JOURNAL_DIR
from ..text import decode, decode_settings
from .reader import Reader, kept_of
from .settings import SHELL_WORD

SECURE_BOOT = "/sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c"
PLATFORM_SIGNS = (
    "/.dockerenv",
    "/run/.containerenv",
    "/run/systemd/container",
    "/.singularity.d",
    "/run/secrets/kubernetes.io",
    "/dev/dxg",
    "/run/nvidia/driver/usr",
    "/usr/bin/nvidia-gridd",
    "/usr/bin/nvidia-vgpu-mgr",
    "/etc/dgx-release",
    "/run/ostree-booted",
    "/run/live/medium",
    "/run/initramfs/live",
    "/warewulf",
    "/xcatpost",
    "/cm/node-installer",
)
SWITCHERS = ("/usr/bin/prime-select", "/usr/bin/system76-power", "/usr/bin/envycontrol", "/usr/local/bin/envycontrol")
ENVYCONTROL_RULE = "/etc/udev/rules.d/50-remove-nvidia.rules"
OS_RELEASE = r"^(ID|ID_LIKE|NAME|VERSION|VERSION_ID|(VERSION|UBUNTU|DEBIAN)_CODENAME)=" + SHELL_WORD
JOURNAL_ENTRIES = 3


def read(reader: Reader) -> None:
    reader.environment["machine"] = os.uname().machine
    read_os_release(reader)
    reader.read("/etc/prime-discrete", keep=r"^(on-demand|on|off|intel|nvidia)\b")
    reader.read("/proc/device-tree/compatible", keep=lambda text: " ".join(re.findall(r"nvidia,tegra[0-9]*", text)))
    for path, text in reader.texts("/etc/nv_tegra_release"):
        reader.files[path] = kept_of(text, r"^# R[0-9]+\b")
    reader.note(*PLATFORM_SIGNS)
    reader.note(ENVYCONTROL_RULE, *SWITCHERS)
    _read_root_mount(reader)

    flag = reader.raw(SECURE_BOOT)
    if flag:
        reader.files[SECURE_BOOT] = str(flag[-1])  # the bytes before it are the variable's attributes

    reader.note("/usr/bin/gcc-[0-9]*")
    reader.run("gcc", ["gcc", "-dumpfullversion", "-dumpversion"], keep=r"^[0-9.]+$")

    reader.read_whole(DESIRED_STATE_FILE, *sorted(glob.glob(JOURNAL_DIR + "/*.json"))[-JOURNAL_ENTRIES:])


def read_os_release(reader: Reader) -> None:
    """Record the distribution's name and release, from the first file that states them."""
    for path in ("/etc/os-release", "/usr/lib/os-release"):
        kept = kept_of(decode_settings(reader.raw(path) or b""), OS_RELEASE)
        if kept:
            reader.files[path] = kept
            return


def os_release(reader: Reader) -> str:
    return reader.files.get("/etc/os-release") or reader.files.get("/usr/lib/os-release", "")


def is_like_fedora(reader: Reader) -> bool:
    return bool(re.search(r"(?m)^ID(_LIKE)?=.*\b(rhel|centos|fedora)\b", os_release(reader)))


def _read_root_mount(reader: Reader) -> None:
    """Record the root's file system type and whether it is writable, but not its options: one may be a password."""
    for line in decode(reader.raw("/proc/mounts") or b"").splitlines():
        fields = line.split()
        if fields[1:2] == ["/"]:
            source = "overlayroot" if fields[0] == "overlayroot" else "-"
            reader.files["/proc/mounts"] = " ".join([source, "/", fields[2], fields[3].split(",")[0]])
