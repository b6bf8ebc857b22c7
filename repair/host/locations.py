"""The files that stackfix keeps on a host."""

import re

STATE_DIR = "/var/lib/stackfix"
DESIRED_STATE_FILE = STATE_DIR + "/wish.json"
JOURNAL_DIR = STATE_DIR + "/journal"
LOG_DIR = STATE_DIR + "/logs"
# Only root reads this one: a saved source list may hold a password.
PRIVATE_DIR = STATE_DIR + "/private"
RUN_DIR = "/run/stackfix"
WAITING_LOG = RUN_DIR + "/waiting.log"

LOCK_TIMEOUT = 300
"""Seconds to wait for another package manager."""

# apt takes the first file that matches a package, hence the zeros.
APT_PIN_FILE = "/etc/apt/preferences.d/00-stackfix.pref"
PIN_FILES = (APT_PIN_FILE,)
# The hooks that go with the pins, and the settings that call them.
HOOK_DIR = "/etc/stackfix/hooks"
KERNEL_GUARD_FILE = HOOK_DIR + "/kernel-guard"
APT_HOOK_FILE = HOOK_DIR + "/apt"
GRUB_HOOK_FILE = "/etc/grub.d/99_stackfix"
DPKG_SETTINGS_FILE = "/etc/dpkg/dpkg.cfg.d/stackfix"
APT_SETTINGS_FILE = "/etc/apt/apt.conf.d/90stackfix"
DNF4_PLUGIN_FILES = "/usr/lib/python3*/*-packages/dnf-plugins/stackfix.py"
DNF5_HOOK_FILE = HOOK_DIR + "/dnf"
DNF5_ACTIONS_FILE = "/etc/dnf/libdnf5-plugins/actions.d/stackfix.actions"
# One before the module's build, since a hook that fails stops the later ones; and one after GRUB's default is set.
KERNEL_INSTALL_FILES = ("/etc/kernel/install.d/25-stackfix.install", "/etc/kernel/install.d/99-stackfix.install")
AKMODS_SETTINGS_FILES = (
    "/etc/systemd/system/akmods.service.d/stackfix.conf",
    "/etc/systemd/system/akmods@.service.d/stackfix.conf",
)
# As patterns for glob, and those that call a script before the script.
HOOK_FILES = (
    (APT_SETTINGS_FILE, DPKG_SETTINGS_FILE, GRUB_HOOK_FILE, APT_HOOK_FILE)
    + (DNF4_PLUGIN_FILES, DNF5_ACTIONS_FILE, DNF5_HOOK_FILE)
    + KERNEL_INSTALL_FILES
    + AKMODS_SETTINGS_FILES
    + (KERNEL_GUARD_FILE,)
)
HOOK_PATTERN = "|".join(r"[a-z0-9.]*".join(map(re.escape, path.split("*"))) for path in HOOK_FILES)
GRUB_MENU = "/boot/grub/grub.cfg"
# What the hooks write, each only while it is needed. The first names the default kernel, then those passed over.
HELD_KERNEL_FILE = STATE_DIR + "/default-kernel"
KEPT_KERNEL_FILE = "/etc/apt/apt.conf.d/90stackfix-keep-kernel"
UNATTENDED_KERNEL_FILE = "/etc/apt/apt.conf.d/90stackfix-unattended"
APT_WAITING_PIN_FILE = "/etc/apt/preferences.d/00-stackfix-waiting.pref"
HOOK_OUTPUT = (HELD_KERNEL_FILE, KEPT_KERNEL_FILE, UNATTENDED_KERNEL_FILE, APT_WAITING_PIN_FILE)
# A line for each trial build that failed: the driver package's version, and the kernel.
FAILED_BUILDS_FILE = STATE_DIR + "/failed-builds"
# dnf has one file of locks, which stackfix shares with the administrator.
DNF4_LOCK_FILE = "/etc/dnf/plugins/versionlock.list"
DNF4_LOCK_SETTINGS = "/etc/dnf/plugins/versionlock.conf"
DNF5_LOCK_FILE = "/etc/dnf/versionlock.toml"
LOCK_FILES = (DNF4_LOCK_FILE, DNF5_LOCK_FILE)
DRIVER_STREAM_FILE = "/etc/dnf/modules.d/nvidia-driver.module"
PROFILE_FILE = "/etc/profile.d/stackfix-cuda.sh"
LOADER_FILE = "/etc/ld.so.conf.d/stackfix-cuda.conf"
NOUVEAU_FILE = "/etc/modprobe.d/stackfix-nouveau.conf"
MODESET_FILE = "/etc/modprobe.d/stackfix-modeset.conf"
NVLINK_MODULES_FILE = "/etc/modules-load.d/stackfix-nvlink.conf"
SYSTEM_LIBRARIES = ("/lib", "/usr/lib")
CUDA_LINK = "/usr/local/cuda"
# The script that prepares the GPUs for containers and writes their CDI spec, and all that starts it.
CDI_SCRIPT_FILE = HOOK_DIR + "/cdi-refresh"
CDI_SERVICE_FILE = "/etc/systemd/system/stackfix-cdi.service"
CDI_WATCH_FILE = "/etc/systemd/system/stackfix-cdi.path"
CDI_BOOT_FILE = "/etc/systemd/system/multi-user.target.d/stackfix-cdi.conf"
CDI_UDEV_FILE = "/etc/udev/rules.d/99-stackfix-cdi.rules"
CDI_VENDOR_FILE = "/etc/systemd/system/nvidia-cdi-refresh.service.d/stackfix.conf"
PODMAN_HOOK_FILE = "/etc/containers/oci/hooks.d/stackfix-nvidia.json"
CDI_FILES = (
    CDI_SCRIPT_FILE,
    CDI_SERVICE_FILE,
    CDI_WATCH_FILE,
    CDI_BOOT_FILE,
    CDI_UDEV_FILE,
    CDI_VENDOR_FILE,
    PODMAN_HOOK_FILE,
)

# The certificates that DKMS and akmods sign modules with.
SIGNING_KEYS = ("/var/lib/shim-signed/mok/MOK.der", "/var/lib/dkms/mok.pub", "/etc/pki/akmods/certs/public_key.der")


def dkms_exclusion_file(module: str, version: str, kernel: str) -> str:
    """Where DKMS looks for settings that concern one version of a module on one kernel."""
    return "/etc/dkms/{}-{}-{}.conf".format(module, version, kernel)
