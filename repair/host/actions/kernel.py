"""Steps about the kernel module: building it, the initramfs, reloading it and its signing key."""

import glob
import os
import random
import re
import shutil

from ..booting import same_version
from ..locations import CDI_SERVICE_FILE, PRIVATE_DIR, SIGNING_KEYS
from ..module_index import unindexed_kernels
from ..system import disk, jobs
from ..system.failure import Failure
from ..system.shell import using_compiler
from . import boot, forms
from .action import Action

MYPY = False
if MYPY:
    from .. import schema
    from .context import Context

# Users before what they use.
MODULES = ("nvidia_fs", "nvidia_peermem", "gdrdrv", "nvidia_uvm", "nvidia_drm", "nvidia_modeset", "nvidia")
SERVICES = ("nvidia-dcgm", "nvidia-fabricmanager", "nvidia-powerd", "nvidia-persistenced")
ENROLMENT_PASSWORD = PRIVATE_DIR + "/enrolment-password"
_NVIDIA_MODULE = re.compile(r"^((?:\S*/)?nvidia[\w-]*\.ko(?:\.[a-z]+)?):", re.M)
_HELPER_MODULE = re.compile(r"uvm|drm|modeset|peermem|nvidia[-_]?f[bs]|wmi")


def record_modules(context: "Context", backup: "schema.Backup") -> None:
    """Record whether each installed kernel has an NVIDIA module."""
    if "modules" in backup:
        return
    backup["modules"] = {}
    for index in glob.glob("/lib/modules/*/modules.dep"):
        release = index.split("/")[3]
        backup["modules"][release] = bool(_driver_modules(release))


def index_modules(context: "Context") -> None:
    """Run depmod for each kernel that has lost its index. The checks after the change report a failure."""
    for release in unindexed_kernels(disk.read_bytes):
        context.shell.attempt(["depmod", release])


def record_arguments_with_packages(context: "Context", backup: "schema.Backup") -> None:
    """Record the kernel arguments if packages change along with the module: a driver's packages edit them."""
    if context.package_steps:
        boot.record_arguments(context, backup)


def record_initramfs_kernels(context: "Context", backup: "schema.Backup") -> None:
    """Record the kernels whose initramfs a rollback has to rebuild."""
    for step in context.steps["refresh-initramfs"]:
        backup["kernels"] = sorted(set(backup["kernels"] + step["kernels"]))


class RemoveStaleDkms(Action["schema.RemoveStaleDkms"]):
    kind = "remove-stale-dkms"
    fields = {"module": forms.WORD, "version": forms.WORD}
    no_backup = "The plan says that it cannot be rolled back."

    def drift(self, context: "Context", step: "schema.RemoveStaleDkms", resuming: bool) -> "list[str]":
        folder = _dkms_folder(step)
        if not resuming and os.path.exists(folder + "/source/dkms.conf"):
            return [folder + " has its source again"]
        return []

    def run(self, context: "Context", step: "schema.RemoveStaleDkms") -> None:
        folder = _dkms_folder(step)
        if os.path.isdir(folder) and not os.path.exists(folder + "/source/dkms.conf"):
            shutil.rmtree(folder)
        for link in glob.glob(os.path.dirname(folder) + "/kernel-*"):
            if not os.path.exists(link):
                os.unlink(link)


class EnsureModule(Action["schema.EnsureModule"]):
    kind = "ensure-module"
    fields = {
        "kernel": forms.WORD,
        "version": forms.WORD,
        "dkms": forms.FLAG,
        "compiler": forms.COMPILER,
        "optional": forms.FLAG,
    }
    backup = (record_arguments_with_packages,)

    def missing(self, context: "Context", step: "schema.EnsureModule") -> "list[str] | None":
        return None if step["optional"] else self._lacking(context, step)

    def run(self, context: "Context", step: "schema.EnsureModule") -> None:
        try:
            self._build(context, step)
        except Failure as failure:
            if not step["optional"]:
                raise
            context.notes.append("The fallback kernel {} has no driver. {}".format(step["kernel"], failure.message))

    def _lacking(self, context: "Context", step: "schema.EnsureModule") -> "list[str]":
        kernel, version = step["kernel"], step["version"]
        if kernel in unindexed_kernels(disk.read_bytes):
            return ["Kernel {} has no index of its modules".format(kernel)]
        # Where two packages share a source's name, the one that leaves takes the other's entry with it.
        sources = _dkms_sources(step)
        if sources and not any(os.path.exists("/var/lib/dkms/{}/{}/source".format(*source)) for source in sources):
            return ["DKMS does not know driver {}, and would build it for no later kernel".format(version)]
        for path in _driver_modules(kernel):
            built = context.shell.attempt(["modinfo", "-F", "version", path], log=False)[1].strip()
            if same_version(built, version):
                return []
        return ["Kernel {} has no NVIDIA module of version {}".format(kernel, version)]

    def _build(self, context: "Context", step: "schema.EnsureModule") -> None:
        if self._lacking(context, step):
            context.shell.attempt(["depmod", step["kernel"]])
        if step["kernel"] in unindexed_kernels(disk.read_bytes):
            context.shell.run(["depmod", step["kernel"]])  # to fail with its reason, which no build would cure
        sources = _dkms_sources(step)
        for module, version in sources:
            if self._lacking(context, step):
                with using_compiler(step["compiler"]):
                    context.shell.run(["dkms", "install", "--force", "-m", module, "-v", version, "-k", step["kernel"]])
        reason = "no package provided one"
        if step["dkms"] and not sources:
            reason = "DKMS has no source for it"
            self._build_with_akmods(context, step)
        for missing in self._lacking(context, step):
            raise Failure("module-missing", "{}: {}.".format(missing, reason))

    def _build_with_akmods(self, context: "Context", step: "schema.EnsureModule") -> None:
        for source in sorted(glob.glob("/usr/src/akmods/nvidia*-kmod.latest")):
            if self._lacking(context, step):
                name = os.path.basename(source)[: -len("-kmod.latest")]
                context.shell.run(["akmods", "--force", "--kernels", step["kernel"], "--akmod", name])


class RefreshInitramfs(Action["schema.RefreshInitramfs"]):
    kind = "refresh-initramfs"
    fields = {"kernels": forms.WORDS}
    backup = (record_initramfs_kernels,)

    def run(self, context: "Context", step: "schema.RefreshInitramfs") -> None:
        for kernel in step["kernels"]:
            if not os.path.isdir("/lib/modules/" + kernel):
                continue
            if context.shell.has("update-initramfs"):
                verb = "-u" if os.path.exists("/boot/initrd.img-" + kernel) else "-c"
                context.shell.run(["update-initramfs", verb, "-k", kernel])
            else:
                context.shell.run(["dracut", "--force", "--kver", kernel])


class ReloadModules(Action["schema.ReloadModules"]):
    kind = "reload-modules"
    fields = {"only_uvm": forms.FLAG}
    no_backup = "It changes nothing on disk."

    def run(self, context: "Context", step: "schema.ReloadModules") -> None:
        if os.path.exists(CDI_SERVICE_FILE):  # an ldconfig of this run may have started it, and it holds the GPUs
            context.shell.attempt(["systemctl", "stop", os.path.basename(CDI_SERVICE_FILE)], log=False)
        busy, desktop = jobs.holders()
        is_in_use = busy or (desktop and not step["only_uvm"])
        reason = "the GPU is in use" if is_in_use else self._reload(context, step)
        if reason:
            context.entry["reboot"] = True
            context.notes.append("The driver was not reloaded, because {}. A reboot will load it.".format(reason))

    def _reload(self, context: "Context", step: "schema.ReloadModules") -> str:
        """Reload the modules. Return why that failed, or "" if it did not."""
        shell = context.shell
        if step["only_uvm"]:
            chosen, stopped = ["nvidia_uvm"], []
        else:
            chosen, stopped = list(MODULES), _running_services(context)
        loaded = [module for module in chosen if os.path.isdir("/sys/module/" + module)]
        try:
            for service in stopped:
                shell.run(["systemctl", "stop", service])
            for module in loaded:
                shell.run(["rmmod", module])
            for module in reversed(loaded or chosen[-1:]):
                shell.run(["modprobe", module])
        except Failure as failure:
            for module in reversed(loaded):
                shell.attempt(["modprobe", module])
            return "of this: " + (failure.lines or [failure.message])[0].rstrip(".")
        finally:
            for service in reversed(stopped):
                shell.attempt(["systemctl", "start", service])
        return ""


class PrepareKeyEnrolment(Action["schema.PrepareKeyEnrolment"]):
    kind = "prepare-key-enrolment"
    no_backup = "The plan says that it cannot be rolled back."

    def run(self, context: "Context", step: "schema.PrepareKeyEnrolment") -> None:
        key = next(filter(os.path.exists, SIGNING_KEYS), None)
        if not key:
            raise Failure("no-signing-key", "DKMS has made no signing key. Looked for: " + ", ".join(SIGNING_KEYS))
        status = context.shell.attempt(["mokutil", "--test-key", key])[1]
        if "already enrolled" in status:
            return
        context.entry["reboot"] = True
        if "already in the enrollment request" not in status:
            # Digits, because the firmware's keyboard layout is unknown.
            password = "{:08}\n".format(random.SystemRandom().randrange(10**8))
            disk.write(ENROLMENT_PASSWORD, password.encode("ascii"), 0o600)
            context.shell.run(["mokutil", "--import", key], feed=password * 2)
        where = "sudo cat " + ENROLMENT_PASSWORD if os.path.exists(ENROLMENT_PASSWORD) else "the one you chose earlier"
        context.notes.append(
            "At the next boot choose Enroll MOK at the console. Note its one-time password now: " + where
        )


def _driver_modules(release: str) -> "list[str]":
    """Return the paths of the driver's main module among those of a kernel."""
    folder = "/lib/modules/" + release
    modules = _NVIDIA_MODULE.findall(disk.read_text(folder + "/modules.dep"))
    return [os.path.join(folder, path) for path in modules if not _HELPER_MODULE.search(os.path.basename(path))]


def _dkms_folder(step: "schema.RemoveStaleDkms") -> str:
    return "/var/lib/dkms/{}/{}".format(step["module"], step["version"])


def _dkms_sources(step: "schema.EnsureModule") -> "list[tuple[str, str]]":
    """Return DKMS's name and version of each source in /usr/src that the step could build."""
    if not step["dkms"]:
        return []
    sources = []
    for path in sorted(glob.glob("/usr/src/nvidia*/dkms.conf")):
        module, _, version = path.split("/")[3].rpartition("-")
        if same_version(version, step["version"]):
            sources.append((module, version))
    return sources


def _running_services(context: "Context") -> "list[str]":
    running = []
    for name in SERVICES:
        status, _ = context.shell.attempt(["systemctl", "is-active", name], log=False)
        if status == 0:
            running.append(name)
    return running
