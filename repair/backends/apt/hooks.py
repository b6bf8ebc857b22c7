"""The hooks that go with apt's pins: the kernel guard, the notices, and what unattended-upgrades leaves alone."""

from __future__ import annotations

import re
from collections.abc import Mapping
from posixpath import basename

from repair.backends.apt import kernels
from repair.backends.apt.families import Family
from repair.backends.apt.stanzas import Stanza
from repair.host import locations
from repair.knowledge.components import PackageKind
from repair.rendering import compile_ahead, render


def prepare() -> None:
    """Compile the long templates ahead of `files`."""
    compile_ahead("kernel-guard.sh.j2", "apt-hook.sh.j2", "apt.conf.j2")


def files(family: Family, state: Mapping[str, Stanza], prebuilt: bool) -> dict[str, str]:
    """Map each path to its text. The scripts come before the settings that call them."""
    guard, hook = locations.KERNEL_GUARD_FILE, locations.APT_HOOK_FILE
    members = family.set_names
    return {
        guard: render(
            "kernel-guard.sh.j2",
            guard=guard,
            grub_hook=locations.GRUB_HOOK_FILE,
            menu=locations.GRUB_MENU,
            held_kernel_file=locations.HELD_KERNEL_FILE,
            kept_kernel_file=locations.KEPT_KERNEL_FILE,
        ),
        hook: render(
            "apt-hook.sh.j2",
            hook=hook,
            libcuda=family.libcuda.name,
            members=sorted(members),
            vital=_vital(family, state, prebuilt),
            modules=kernels.prebuilt_stem(family) if prebuilt else "",
            metapackages=kernels.metapackages(state),
            pin_file=locations.APT_PIN_FILE,
            pin_name=basename(locations.APT_WAITING_PIN_FILE),
            unattended_name=basename(locations.UNATTENDED_KERNEL_FILE),
        ),
        locations.GRUB_HOOK_FILE: render("grub-hook.sh.j2", guard=guard),
        locations.DPKG_SETTINGS_FILE: render("dpkg.cfg.j2", guard=guard),
        locations.APT_SETTINGS_FILE: render("apt.conf.j2", guard=guard, hook=hook, driver_patterns=_patterns(members)),
    }


def _vital(family: Family, state: Mapping[str, Stanza], prebuilt: bool) -> list[str]:
    """Return patterns for the packages that no upgrade may remove. Those of one kernel's module come and go."""
    vital = family.of_kind(PackageKind.DKMS_MODULE, PackageKind.DISPLAY)
    patterns = sorted(stanza.name for stanza in vital if stanza.key in state)
    if not prebuilt:
        return patterns
    stem = kernels.prebuilt_stem(family)
    has_metapackage = any(re.match(f"{stem}-[a-z]", key) for key in state)
    if has_metapackage:
        return [*patterns, f"{stem}-[a-z][^ ]*"]
    return [*patterns, f"{stem}-[^ ]*"]


def _patterns(names: set[str]) -> list[str]:
    """Write names for unattended-upgrades, which matches from the start. An i386 library follows its native twin."""
    return [f"{name.replace('+', '.')}$" for name in sorted(names)]
