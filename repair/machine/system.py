"""The distribution and the kind of machine."""

from __future__ import annotations

import re
from collections.abc import Mapping

from repair.host.text import decode_settings
from repair.machine import kernels, switchers
from repair.machine.model import Platform, System
from repair.machine.snapshot import Snapshot
from repair.versions import Version

_CONTAINER_SIGNS = (
    "/.dockerenv",
    "/run/.containerenv",
    "/run/systemd/container",
    "/.singularity.d",
    "/run/secrets/kubernetes.io",
)
_OPERATORS_DRIVER, _VGPU_HOST = "/run/nvidia/driver/usr", "/usr/bin/nvidia-vgpu-mgr"
_DRIVER_MANAGERS = {
    _OPERATORS_DRIVER: "the GPU Operator's driver container",
    "/usr/bin/nvidia-gridd": "NVIDIA's vGPU software",
    _VGPU_HOST: "NVIDIA's vGPU software",
}
_IMAGE_SIGNS = {
    "/run/ostree-booted": "it boots from an OSTree image",
    "/run/live/medium": "it is a live system",
    "/run/initramfs/live": "it is a live system",
    "/warewulf": "Warewulf provisions it",
    "/xcatpost": "xCAT provisions it",
    "/cm/node-installer": "its cluster manager provisions it from an image",
}
READ_ONLY_ROOT = "its root file system is read-only"
_PASSING_ROOTS = ("nfs", "nfs4", "tmpfs", "ramfs", "rootfs", "squashfs")
_MAX_OS_RELEASE = 8192
_WELL_QUOTED_LINE = re.compile(r"""(?m)^([A-Z_]+)=("[^"\\\n]*"|'[^'\n]*'|[^\s"'\\]*)(?=\s*$)""")


def read_system(snapshot: Snapshot) -> System:
    named = _os_release(snapshot)
    own_id = named.get("ID", "").lower().replace(" ", "_")
    release, title = named.get("VERSION_ID", ""), named.get("NAME", "")
    if own_id != "arch":
        title = re.sub(r" (GNU/)?Linux$", "", title)
    gccs = [Version.find(path) for path in snapshot.paths_matching(r"/usr/bin/gcc-[0-9.]+")]
    return System(
        id=own_id,
        name=f"{title} {release}".strip() or "an unknown distribution",
        release=release,
        codename=_codename(named),
        like=tuple(named.get("ID_LIKE", "").split()),
        base_codename=named.get("UBUNTU_CODENAME") or named.get("DEBIAN_CODENAME", ""),
        architecture=snapshot.environment.get("machine", "x86_64"),
        platform=_platform(snapshot),
        dgx=snapshot.exists("/etc/dgx-release"),
        image_managed=_image_managed(snapshot),
        driver_manager=next((who for sign, who in _DRIVER_MANAGERS.items() if snapshot.exists(sign)), ""),
        serves_only_guests=any(map(snapshot.exists, (_OPERATORS_DRIVER, _VGPU_HOST))),
        secure_boot=_secure_boot(snapshot),
        switched_off_by=switchers.switched_off_by(snapshot),
        has_gpu_device=_has_gpu_device(snapshot),
        gcc=Version.find(snapshot.output("gcc")),
        can_hold_kernel=kernels.can_be_held(snapshot),
        other_gccs=tuple(sorted({gcc.major for gcc in gccs if gcc})),
    )


def _os_release(snapshot: Snapshot) -> dict[str, str]:
    text = snapshot.text("/etc/os-release") or snapshot.text("/usr/lib/os-release")
    lines = _WELL_QUOTED_LINE.findall(decode_settings(text[:_MAX_OS_RELEASE].encode()))
    return {name: value[1:-1] if value.startswith(('"', "'")) else value for name, value in lines}


def _codename(named: Mapping[str, str]) -> str:
    """Return the release's codename. Old releases have it only in VERSION: "8 (jessie)", "14.04 LTS, Trusty Tahr"."""
    for field in ("VERSION_CODENAME", "UBUNTU_CODENAME"):
        if field in named:
            return named[field]
    in_version = re.search(r"(?:\(|, *)([A-Za-z]+)", named.get("VERSION", ""))
    return in_version[1].lower() if in_version else ""


def _platform(snapshot: Snapshot) -> Platform:
    if "microsoft" in snapshot.text("/proc/sys/kernel/osrelease").lower() or snapshot.exists("/dev/dxg"):
        return "wsl"
    if snapshot.exists("/etc/nv_tegra_release") or "nvidia,tegra" in snapshot.text("/proc/device-tree/compatible"):
        return "jetson"
    # containerd leaves no sign of its own.
    layered = snapshot.text("/proc/mounts").split()[2:3] == ["overlay"] and not _image_managed(snapshot)
    without_kernel = not snapshot.paths_matching(r"/boot/vmlinuz-.*|/lib/modules/.*")
    if any(map(snapshot.exists, _CONTAINER_SIGNS)) or (layered and without_kernel):
        return "container"
    return "native"


def _has_gpu_device(snapshot: Snapshot) -> bool | None:
    """Say whether a container was given a GPU. Only /dev tells: sysfs shows it all of its host's."""
    if snapshot.format < 2 or _platform(snapshot) not in ("container", "wsl"):
        return None
    return bool(snapshot.paths_matching(r"/dev/(nvidia[0-9]+|dxg)"))


def _image_managed(snapshot: Snapshot) -> str:
    """Return why changes to this root would not last; empty if they would."""
    for sign, reason in _IMAGE_SIGNS.items():
        if snapshot.exists(sign):
            return reason
    source, _, kind, access = [*snapshot.text("/proc/mounts").split(), "", "", "", ""][:4]
    if kind in _PASSING_ROOTS or source == "overlayroot":
        return f"its root file system is {kind}"
    return READ_ONLY_ROOT if access == "ro" else ""


def _secure_boot(snapshot: Snapshot) -> bool | None:
    """Say whether Secure Boot is on; None if that cannot be read."""
    if any("/SecureBoot-" in path for path in snapshot.unreadable):
        return None
    return "1" in snapshot.files_matching(r"/sys/firmware/efi/efivars/SecureBoot-.*").values()
