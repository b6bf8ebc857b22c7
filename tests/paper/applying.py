"""What a plan's steps do to a paper machine."""

import base64
import json
from dataclasses import replace

from repair.host.edits import edited
from repair.host.engines import editing
from repair.host.locations import CUDA_LINK, DESIRED_STATE_FILE, FAILED_BUILDS_FILE
from repair.host.system.grub_defaults import without_blacklists
from repair.model import steps
from repair.model.plan_storage import to_data
from tests.paper.containers import after_cdi_refresh
from tests.paper.disk import module_for
from tests.standins.driver import is_too_new
from tests.standins.package import Link

_LEAVE_NO_TRACE = (
    steps.Download, steps.RefreshLists, steps.RefreshLoader, steps.RefreshInitramfs, steps.PrepareKeyEnrolment,
    steps.RefreshBootMenu, steps.RestartEngine,
)  # fmt: skip
_AS_THE_HOST_RUNS_IT = (
    "--purge", "--reinstall", "--no-install-recommends", "--allow-downgrades", "--allow-change-held-packages",
    "--ignore-hold",
)  # fmt: skip


class TrialFails(Exception):
    """The run ends, and leaves this machine."""

    def __init__(self, machine):
        super().__init__("The trial build fails.")
        self.machine = machine


def execute(machine, plan):
    assert not plan.blocked, plan.blocked
    for step in plan.steps:
        machine = _after(machine, step)
    return (
        machine.write(DESIRED_STATE_FILE, json.dumps({"format": 1, "wish": plan.remember}))
        if plan.remember
        else machine
    )


def _after(machine, step):
    match step:
        case steps.WriteFile():
            return machine.write(step.path, base64.b64decode(step.content) if step.base64 else step.content)
        case steps.WriteFiles():
            return machine.but(files=machine.files | dict(zip(step.paths, step.contents, strict=True)))
        case steps.RunHooks():
            return machine.updated()
        case steps.TrialBuild():
            if is_too_new(step.kernel, step.version):
                failed = f"{machine.files.get(FAILED_BUILDS_FILE) or ''}{step.package} {step.kernel}\n"
                raise TrialFails(machine.write(FAILED_BUILDS_FILE, failed))
            return machine
        case steps.RemoveFile():
            return machine.write(step.path, None)
        case steps.DisableLines():
            return machine.write(step.path, edited(machine.disk.read(step.path), to_data(step)).decode())
        case steps.RemoveBootArguments():
            edits = {path: without_blacklists(machine.disk.read(path)).decode() for path in step.paths}
            return machine.but(files=machine.files | edits)
        case steps.SetAside():
            return machine.but(files=machine.files | dict.fromkeys(step.paths))
        case steps.RemoveStaleDkms():
            return machine.write(f"/var/lib/dkms/{step.module}/{step.version}", None)
        case steps.ReleaseHolds():
            return machine.but(held=machine.held - set(step.packages))
        case steps.KeepPackages():
            return machine.but(automatic=machine.automatic - set(step.packages))
        case steps.ChangePackages():
            return _change_packages(machine, step)
        case steps.EnsureModule():
            index = f"/lib/modules/{step.kernel}/modules.dep"
            files = {path: text for path, text in machine.files.items() if text or not path.startswith(index)}
            machine = machine.but(unbuilt=machine.unbuilt - {step.kernel}, files=files)
            module = module_for(machine.disk, step.kernel)
            assert module and module[0] == step.version, f"{step.kernel} has the module {module}, not {step.version}"
            return machine
        case steps.LinkToolkit():
            return machine.write(CUDA_LINK, Link(step.target) if step.target else None)
        case steps.EditSettings():
            return machine.write(
                step.path, editing.edited(step.path, machine.disk.text(step.path), step.removed, step.added)
            )
        case steps.RefreshCdi():
            return after_cdi_refresh(machine)
        case steps.ReloadModules():
            return machine.rebooted(machine.running)
    assert isinstance(step, _LEAVE_NO_TRACE), f"A paper machine cannot do {step.kind}"
    return machine


def _change_packages(machine, step):
    shown = {change.name: change.version for change in step.install} | {change.name: None for change in step.remove}
    words = [f"{name}={version}" if version else f"{name}-" for name, version in shown.items()]
    pins = "".join(f"Package: {c.name}\nPin: version {c.version}\nPin-Priority: 1001\n\n" for c in step.install)
    eased = {name: replace(machine.installed[name], depends="") for name in step.left_alone}
    seen = machine.but(installed=machine.installed | eased)
    changes = machine.apt.simulate(seen, [*_AS_THE_HOST_RUNS_IT, "install", *words], {"/etc/apt/preferences": pins})
    done = {name: package and package.version for name, package in changes.items()}
    assert done == shown, f"apt does not do what the plan shows: {set(done.items()) ^ set(shown.items())}"

    unpacked = {path for package in changes.values() if package for path in package.files}
    purged = {path for change in step.remove for path in machine.installed[change.name].files}
    files = {
        path: content
        for path, content in machine.files.items()
        if path not in purged and not (path in unpacked and content is None)
    }
    new = changes.keys() - machine.installed.keys() - set(step.wanted)
    return machine.changed(changes, automatic=machine.automatic | new).but(files=files)
