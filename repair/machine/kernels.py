"""The kernels, and the NVIDIA module that each would load."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from posixpath import basename
from typing import NamedTuple

from repair.host.locations import GRUB_MENU, HELD_KERNEL_FILE, KERNEL_GUARD_FILE
from repair.knowledge.components import KERNEL_MODULES
from repair.machine import modprobe
from repair.machine.model import Kernel, Machine, Module
from repair.machine.packages import Packages
from repair.machine.snapshot import PathInfo, Snapshot
from repair.versions import ModuleFlavour, Version

RELEASE = r"[0-9][A-Za-z0-9._+~-]{0,63}"
MAX_KERNELS = 200
_IMAGES = rf"/boot/vmlinuz-{RELEASE}|/lib/modules/{RELEASE}/vmlinuz"
_KERNEL_PACKAGE = re.compile(r"linux-image-|(proxmox-|pve-)?kernel((-\w+)*-core|-uek|-ml|-lt)?(-[0-9]|$)")


class OtherModule(NamedTuple):
    """One that is neither the kernel's own nor the driver's: Lustre's, ZFS's, OFED's."""

    name: str
    loaded: bool
    by_dkms: bool


def release_order(release: str) -> list[tuple[int, str]]:
    """Return a sort key for a kernel release."""
    key = []
    for piece in re.findall(r"[0-9]+|[a-z]+", release):
        key.append((int(piece), "") if piece.isdigit() else (-1, piece))
    return key


def newest(releases: Iterable[str]) -> str:
    return max(releases, key=release_order, default="")


def numbers_of(release: str) -> tuple[int, ...]:
    """Return the numbers that a release begins with: (5, 14, 0, 570, 12, 1)."""
    leading = re.match(r"[0-9]{1,6}(?:[.-][0-9]{1,6}){0,7}", release)
    return tuple(map(int, re.split("[.-]", leading[0]))) if leading else ()


def series_of(release: str) -> tuple[int, ...]:
    """Return what kernels with one module interface share: (6, 15), or on EL a minor release's (5, 14, 0, 570)."""
    return numbers_of(release)[: 4 if is_backported(release) else 2]


def is_backported(release: str) -> bool:
    """Say whether it is EL's own kernel, whose version tells nothing about the modules that build for it."""
    return bool(re.search(r"\.el[0-9]+(_[0-9]+)?(\.|$)", release)) and "elrepo" not in release


def read_kernels(snapshot: Snapshot) -> tuple[Kernel, ...]:
    running = snapshot.text("/proc/sys/kernel/osrelease")
    images = snapshot.paths_matching(_IMAGES)
    found = [re.sub(r"^/boot/vmlinuz-|^/lib/modules/|/vmlinuz$", "", path) for path in images]
    bootable = {release for release in found[:MAX_KERNELS] if _has_modules(snapshot, release)}
    held, passed_over = _guards_choice(snapshot, bootable)
    next_boot = held or _next_boot(snapshot, bootable, running)
    releases = bootable | ({running} if re.fullmatch(RELEASE, running) else set())
    taken = modprobe.module_name(snapshot)
    dkms_versions = _version_of_dkms(snapshot)
    kernels = []
    for release in sorted(releases, key=release_order):
        module = _module_on_disk(snapshot, release, taken)
        kernel = Kernel(
            release=release,
            running=release == running,
            boots_next=release == next_boot,
            installed=_has_modules(snapshot, release),
            unindexed=_is_unindexed(snapshot, release),
            headers=snapshot.exists(f"/lib/modules/{release}/build/Makefile"),
            module=module,
            built_with_gcc=_gcc(snapshot, release),
            stale_initramfs=_stale_initramfs(snapshot, release, module),
            passed_over=release in passed_over,
            excluded=bool(exclusion_files(snapshot.files, release, dkms_versions)),
        )
        kernels.append(kernel)
    return tuple(kernels)


def comes_from_outside(snapshot: Snapshot, running: Kernel | None, loaded: Module | None, packages: Packages) -> bool:
    """Say whether the kernel that runs, and any module in it, are from outside this root: a microVM, or a sandbox.

    Images alone do not tell, since /boot may be closed to users, or not mounted.
    """
    if running is None or running.headers or running.module or snapshot.paths_matching(_IMAGES):
        return False
    if not packages.known:
        return not running.installed
    packaged = {member.version for _, member in packages.of_kind(*KERNEL_MODULES)}
    if packaged and (loaded is None or loaded.version in packaged):
        return False
    return not any(_KERNEL_PACKAGE.match(package.name) for package in packages.installed)


def _has_modules(snapshot: Snapshot, release: str) -> bool:
    return snapshot.exists(f"/lib/modules/{release}/modules.dep") or _is_unindexed(snapshot, release)


def _is_unindexed(snapshot: Snapshot, release: str) -> bool:
    return release in snapshot.output("unindexed-kernels").split()


def read_other_modules(snapshot: Snapshot) -> tuple[OtherModule, ...]:
    """Return the running kernel's out-of-tree modules, other than the driver's."""
    listing = snapshot.output(f"other-modules {snapshot.text('/proc/sys/kernel/osrelease')}")
    found = re.findall(r"(?m)/([\w-]{1,60})\.ko[.a-z]{0,5}( loaded)?( dkms)?$", listing, re.ASCII)
    return tuple(dict.fromkeys(OtherModule(name, bool(loaded), bool(dkms)) for name, loaded, dkms in found))


def next_is_guessed(machine: Machine) -> bool:
    """Say whether the next boot's kernel is a guess: on the RHEL family only root may read GRUB's saved choice."""
    choice_is_unreadable = any(path.endswith("/grubenv") for path in machine.unreadable)
    if "/etc/default/grub" in machine.files:
        may_boot_saved_choice = "saved" in machine.files["/etc/default/grub"]
    else:
        may_boot_saved_choice = "/etc/default/grub" in machine.unreadable
    has_several_kernels = sum(kernel.installed for kernel in machine.kernels) > 1
    return choice_is_unreadable and may_boot_saved_choice and has_several_kernels


def exclusion_files(files: Mapping[str, str], release: str, version: str = "[0-9.]+") -> list[str]:
    """Return the files with which stackfix has DKMS skip that kernel, for the driver versions that match."""
    name = re.compile(rf"/etc/dkms/nvidia[a-z0-9-]*-(?:{version})-{re.escape(release)}\.conf")
    return [path for path in filter(name.fullmatch, files) if files[path].startswith("# Written by stackfix")]


def _version_of_dkms(snapshot: Snapshot) -> str:
    """Return a pattern for the driver versions that are registered with DKMS."""
    sources = snapshot.paths_matching(r"/var/lib/dkms/nvidia[\w-]*/[0-9.]{1,20}/source")
    return "|".join(re.escape(path.split("/")[5]) for path in list(sources)[:MAX_KERNELS])


def can_be_held(snapshot: Snapshot) -> bool:
    """Say whether GRUB boots this machine, with a default that follows the newest kernel or that grubby sets."""
    has_grub = snapshot.exists(GRUB_MENU) and snapshot.exists("/usr/sbin/update-grub")
    is_steerable = "boot-loader" not in snapshot.environment and not snapshot.exists(f"{GRUB_MENU}.sig")
    settings = {name: re.sub("[\"' ]", "", value) for name, value in _grub_settings(snapshot).items()}
    default = settings.get("GRUB_DEFAULT", "")
    if snapshot.exists("/usr/sbin/grubby"):
        return is_steerable and default == "saved"
    choice = settings.get("saved_entry", "") if default == "saved" else default
    follows_first = bool(re.fullmatch(r"0?|gnulinux-simple-.*", choice))
    return has_grub and is_steerable and follows_first and not snapshot.exists(settings.get("GRUB_TOP_LEVEL", ""))


def _guards_choice(snapshot: Snapshot, bootable: set[str]) -> tuple[str, set[str]]:
    """Return the kernel that the guard has made the default, and those that it passes over; nothing if it has not."""
    held, *passed_over = snapshot.text(HELD_KERNEL_FILE).split() or [""]
    settings = _grub_settings(snapshot)
    has_moved_on = snapshot.exists("/usr/sbin/grubby") and held not in settings.get("saved_entry", held)
    is_outranked = "next_entry" in settings or has_moved_on or not can_be_held(snapshot)
    if held not in bootable or KERNEL_GUARD_FILE not in snapshot.files or is_outranked:
        return "", set()
    return held, bootable.intersection(passed_over) - {held}


def _grub_settings(snapshot: Snapshot) -> dict[str, str]:
    lines = "\n".join(snapshot.files_matching(r"/etc/default/grub(\.d/.*)?").values())
    stored = "\n".join(snapshot.files_matching(r"/boot/grub2?/grubenv").values())
    return dict(re.findall(r"(?m)^[ \t]*(\w+)=(.*)", f"{lines}\n{stored}"))


def _next_boot(snapshot: Snapshot, bootable: set[str], running: str) -> str:
    """Return the kernel that GRUB's settings name, else the newest of the flavour that they favour."""
    settings = _grub_settings(snapshot)
    default = settings.get("GRUB_DEFAULT", "")
    choice = settings.get("next_entry") or (settings.get("saved_entry", "") if "saved" in default else default)
    if not any(release in choice for release in bootable):
        choice += settings.get("GRUB_TOP_LEVEL", "")
    named = [release for release in bootable if release in choice]
    if named:
        return max(named, key=len)
    if running in bootable and re.fullmatch(r"[0-9>]*[1-9][0-9>]*", choice.strip("'\" ")[:20]):
        return running  # a place in the menu: only the last boot shows where that leads
    for flavour in re.findall(r"[a-z0-9-]+", settings.get("GRUB_FLAVOUR_ORDER", "")[:200]):
        if favoured := newest(release for release in bootable if release.endswith(f"-{flavour}")):
            return favoured
    return newest(bootable) or running


def _module_on_disk(snapshot: Snapshot, release: str, taken: str) -> Module | None:
    """Return the module that `modprobe nvidia`, which leads to the name `taken`, would load for a kernel."""
    prefix = f"modinfo /lib/modules/{release}/"
    keys = sorted(key for key in (*snapshot.commands, *snapshot.unreadable) if key.startswith(prefix))
    paths = [key.removeprefix("modinfo ") for key in keys]
    named = [path for path in paths if basename(path).partition(".ko")[0].replace("-", "_") == taken]
    # Where modprobe's settings name a module that is not there, another flavour's is no substitute.
    if not named and taken == "nvidia":
        named = paths
    if not named:
        return None
    path = named[0]
    info = dict(re.findall(r"(?m)^(\w+):[ \t]*(.*)$", snapshot.output("modinfo " + path)))
    flavour: ModuleFlavour | None = None
    if licence := info.get("license"):
        flavour = "open" if "GPL" in licence else "proprietary"
    return Module(
        version=Version.find(info.get("version", "")),
        flavour=flavour,
        path=path,
        signer=info.get("signer", ""),
        package=snapshot.paths.get(path, PathInfo()).owner,
    )


def _gcc(snapshot: Snapshot, release: str) -> int | None:
    match = re.search(r"CONFIG_GCC_VERSION=([0-9]{5,6})\b", snapshot.text(f"/boot/config-{release}"))
    return int(match[1]) // 10000 if match else None


def _stale_initramfs(snapshot: Snapshot, release: str, module: Module | None) -> str:
    """Return how the kernel's initramfs disagrees with the disk; empty if it does not."""
    listing = snapshot.output(f"initramfs {release}")
    image = next(iter(snapshot.paths_matching(rf"/boot/init\w+(\.img)?-{re.escape(release)}(\.img)?").values()), None)
    if not listing or not image or not module:
        return ""
    packed = [basename(line) for line in listing.splitlines()]
    built = snapshot.paths.get(module.path, PathInfo()).changed
    if built > image.changed and any(re.match(r"nvidia[\w-]*\.ko", name) and "wmi" not in name for name in packed):
        return "holds an NVIDIA module from before the installed one"
    blacklists = {basename(line.path) for line in modprobe.nouveau_blacklist(snapshot)}
    lacks_blacklist = blacklists and blacklists.isdisjoint(packed)
    has_nouveau = any(name.startswith("nouveau.ko") for name in packed)
    if has_nouveau and lacks_blacklist and not modprobe.nouveau_blacklisted_at_boot(snapshot):
        return "holds nouveau without the blacklist that keeps it out"
    return ""
