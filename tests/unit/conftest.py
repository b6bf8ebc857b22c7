"""Unit tests cannot change this machine: any process that could is refused before it starts."""

import gc
import os
import sys
import threading

import pytest

SIMULATING = {"-s", "--simulate", "--print-uris"}
CHANGING = {
    "apt", "apt-get", "apt-mark", "dpkg", "dnf", "yum", "rpm", "dkms", "modprobe", "rmmod", "depmod", "ldconfig",
    "update-initramfs", "dracut", "grubby", "update-alternatives", "debconf-set-selections", "mokutil", "systemctl",
    "reboot", "shutdown", "sudo", "ansible-playbook", "nvidia-uninstall", "cuda-uninstaller",
}  # fmt: skip
READ_ONLY = {
    "apt-get": SIMULATING,
    "dpkg": {"--compare-versions", "--print-architecture", "--print-foreign-architectures"},
    "ldconfig": {"-p"},
    "mokutil": {"--test-key"},
    "ansible-playbook": {"--syntax-check", "--list-tasks"},
}
SYSTEM_FOLDERS = ("/etc/", "/boot/", "/lib/", "/usr/", "/var/lib/", "/var/cache/", "/run/", "/sys/")
guarding = threading.Event()


class WouldChangeThisMachine(BaseException):
    """Not an Exception, so that no handler in the product can swallow it."""


def refuse_changes(event, arguments):
    if not guarding.is_set():
        return
    if event in ("subprocess.Popen", "os.exec", "os.posix_spawn"):
        words = [os.fsdecode(word) for word in arguments[1]]
        program = os.path.basename(words[0])
        if program in CHANGING and not READ_ONLY.get(program, set()) & set(words):
            raise WouldChangeThisMachine(" ".join(words))
    elif event in ("os.remove", "os.mkdir", "os.rename", "os.symlink") or (
        event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
    ):
        path = arguments[1] if event in ("os.rename", "os.symlink") else arguments[0]
        if (
            not isinstance(path, int)
            and os.fsdecode(path).startswith(SYSTEM_FOLDERS)
            and "__pycache__" not in str(path)
        ):
            raise WouldChangeThisMachine(f"{event} {path}")


sys.addaudithook(refuse_changes)
gc.set_threshold(100_000)  # as the program does; the default spends a noticeable share of the suite collecting


@pytest.fixture(autouse=True)
def machine_is_guarded(monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", "none")  # a relative path, so nothing is cached
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setenv("UV_OFFLINE", "1")
    guarding.set()
    yield
    guarding.clear()
