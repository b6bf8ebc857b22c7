"""Is each engine set up to give GPUs, and to leave them with a running container?"""

from __future__ import annotations

from collections.abc import Iterator

from repair.checks.containers.cdi import SET_UP
from repair.checks.containers.scope import driver_is_running, has_toolkit, manages_spec
from repair.host.probe.containers import DOCKER_SNAP, TOOLKIT_CONFIG
from repair.knowledge.components import PackageKind
from repair.machine.containers import containerd, docker, runtimes, specs
from repair.machine.containers.model import CTK, HOOK, RUNTIME, Engine
from repair.machine.model import Machine
from repair.model.codes import Code
from repair.model.findings import Finding, Severity
from repair.model.remedy import HostCommand, Remedy, stackfix

_DAEMON_RELOAD = "`systemctl daemon-reload` takes the GPUs from running containers"
_USE_CDI = "Start containers with --device nvidia.com/gpu=all, and not with --gpus."
_NAME_DEVICES = "Beside --gpus, give each /dev/nvidia* file with --device."


def check(machine: Machine) -> Iterator[Finding]:
    for engine in machine.containers.needing_toolkit:
        yield from _syntax_errors(machine, engine)
        yield from _dead_runtimes(machine, engine)
        yield from _awaited_restart(machine, engine)
    for engine in machine.containers.engines:
        if engine.settings_are_known:
            yield from _BY_ENGINE[engine.name](machine, engine)
    yield from _incomplete_toolkit(machine)
    yield from _unmanaged_dockers(machine)


def _fault_if_wanted(machine: Machine) -> Severity:
    return "fault" if machine.wants_containers else "warning"


def syntax_errors(engine: Engine) -> Iterator[tuple[str, Remedy]]:
    """Yield each reason why the engine cannot read its settings, of those that no edit of stackfix's removes."""
    for file in engine.files:
        if file.error_line:
            message = f"{file.path} does not parse at line {file.error_line}, so {engine.title} cannot start with it."
            yield message, Remedy("Correct that line, or the one before it.")
    if docker.refuses_byte_order_mark(engine):
        message = f"{docker.settings(engine).path} begins with a byte-order mark, so {engine} cannot start with it."
        yield message, Remedy("Save it as UTF-8 without one.")


def _syntax_errors(machine: Machine, engine: Engine) -> Iterator[Finding]:
    if not (machine.wants_containers or has_toolkit(machine)):
        return
    errors = list(syntax_errors(engine))
    if docker.refuses_empty_file(engine):
        message = f"{docker.settings(engine).path} is empty, so {engine} cannot start with it."
        errors.append((message, Remedy("Delete it, or write {} into it.")))
    for message, remedy in errors:
        yield Finding(Code.CONTAINER_CONFIG, _fault_if_wanted(machine), message, remedy=remedy, live=True)


def _dead_runtimes(machine: Machine, engine: Engine) -> Iterator[Finding]:
    """Report each NVIDIA runtime whose program is not there. As the default it stops every container."""
    for runtime in runtimes.nvidia_runtimes(engine):
        if not runtimes.points_at_nothing(runtime, machine.containers.programs):
            continue
        place = runtime.file.path if runtime.file else "its command line"
        problem = f"points at {runtime.program}, which does not exist" if runtime.program else "is not defined"
        which = "default runtime" if runtime.is_default else "runtime"
        message = f"{engine.title}'s {which} {runtime.name}, in {place}, {problem}."
        severity: Severity = "fault" if runtime.is_default else _fault_if_wanted(machine)
        if can_repair(machine, engine, runtime):
            yield Finding(Code.CONTAINER_RUNTIME, severity, message)
        else:
            remedy = Remedy(f"Point it at the toolkit's {RUNTIME}, or remove it.")
            yield Finding(Code.CONTAINER_RUNTIME, severity, message, remedy=remedy, live=True)


def can_repair(machine: Machine, engine: Engine, runtime: runtimes.Runtime) -> bool:
    """Say whether a plan can point a runtime at the toolkit, or else remove it and the default that names it."""
    if not runtimes.is_editable(runtime.file):
        return False
    if RUNTIME in machine.containers.programs or not runtime.is_default:
        return True
    default = runtimes.default_setting(engine)
    return default is not None and runtimes.is_editable(default[0])


def _awaited_restart(machine: Machine, engine: Engine) -> Iterator[Finding]:
    if not engine.awaits_restart or not driver_is_running(machine):  # a reboot is due anyway
        return
    lacks_gpus = engine.predates_toolkit and machine.wants_containers
    consequence = "its containers get no GPU" if lacks_gpus else "it runs with its old settings"
    message = f"{engine.title} has not been restarted since stackfix changed its set-up, so {consequence}."
    remedy = Remedy("When its containers may stop", HostCommand(f"sudo systemctl restart {engine.name}"))
    severity: Severity = "fault" if lacks_gpus else "warning"
    yield Finding(Code.ENGINE_RESTART, severity, message, remedy=remedy, live=True, needs_person=True)


def loses_gpus_on_reload(machine: Machine, engine: Engine) -> bool:
    """Say whether `docker run --gpus` grants devices by NVIDIA's hook, which systemd knows nothing of and undoes."""
    containers = machine.containers
    has_spec = bool(containers.specs) or manages_spec(machine)
    uses_hook = HOOK in containers.programs and not (docker.gpus_flag_uses_cdi(engine) and has_spec)
    return uses_hook and docker.uses_systemd_cgroups(engine, containers)


def _docker(machine: Machine, engine: Engine) -> Iterator[Finding]:
    containers, file = machine.containers, docker.settings(engine)
    if containers.hook_skips_cgroups and HOOK in containers.programs and not containers.rootless_docker:
        message = f"{TOOLKIT_CONFIG} sets no-cgroups, so `docker run --gpus` gives no access to the GPUs."
        if not docker.gpus_flag_uses_cdi(engine):
            remedy = Remedy("Only rootless engines need it. If nobody uses one, set it to false.")
            yield Finding(Code.CONTAINER_CGROUPS, "warning", message, remedy=remedy, live=True)
    if not engine.files or not loses_gpus_on_reload(machine, engine):
        return
    message = f"Docker uses systemd's cgroup driver with NVIDIA's hook, so {_DAEMON_RELOAD}."
    reason = docker.why_systemd_cgroups_stay(engine, containers)
    if docker.has_cdi_on(engine) and reason and (containers.specs or manages_spec(machine)):
        remedy = Remedy(f"That driver stays, since {reason}. {_USE_CDI}")
        yield Finding(Code.CONTAINER_CGROUPS, "note", message, (file.path,), remedy)
    elif runtimes.is_editable(file) and (not reason or can_turn_cdi_on(machine, engine)):
        yield Finding(Code.CONTAINER_CGROUPS, "warning", message, (file.path,))
    else:
        remedy = Remedy(f"That driver stays, since {reason or 'stackfix does not edit that file'}. {_NAME_DEVICES}")
        yield Finding(Code.CONTAINER_CGROUPS, "warning", message, (file.path,), remedy, live=True)


def can_turn_cdi_on(machine: Machine, engine: Engine) -> bool:
    """Say whether Docker has CDI on or may get it, and a spec can be generated. The administrator's `false` stands."""
    may_be_set = engine.is_at_least(25) and docker.cdi_choice(engine) is None and "feature" not in engine.flags
    return CTK in machine.containers.programs and (docker.has_cdi_on(engine) or may_be_set)


def _containerd(machine: Machine, engine: Engine) -> Iterator[Finding]:
    if not (engine.files and containerd.has_cri(engine) and RUNTIME in machine.containers.programs):
        return
    file = containerd.deciding_files(engine)[-1]
    found = runtimes.nvidia_runtimes(engine)
    if not found and machine.wants_containers:
        message = f"containerd has no NVIDIA runtime in {file.path}."
        severity: Severity = "warning" if specs.reads_specs(engine) else "fault"
        if runtimes.is_editable(file):
            yield Finding(Code.CONTAINER_RUNTIME, severity, message)
        else:
            remedy = Remedy(f"stackfix edits only files in /etc/containerd. Add a runtime whose program is {RUNTIME}.")
            yield Finding(Code.CONTAINER_RUNTIME, severity, message, remedy=remedy, live=True)
    for runtime in found:
        option = ("containerd", "runtimes", runtime.name, "options", "SystemdCgroup")
        if containerd.cri_value(engine, *option) is True and not specs.reads_specs(engine):
            message = f"containerd uses systemd's cgroup driver without CDI, where {_DAEMON_RELOAD}."
            remedy = SET_UP
            if machine.wants_containers or not engine.is_at_least(1, 7):
                remedy = Remedy("Have NVIDIA's device plugin pass the device files, with PASS_DEVICE_SPECS.")
            yield Finding(Code.CONTAINER_CGROUPS, "note", message, (file.path,), remedy)


def needs_oci_hook(engine: Engine) -> bool:
    """Say whether it is a Podman from before CDI, which can only call NVIDIA's hook."""
    return engine.name == "podman" and engine.version is not None and specs.newest_format(engine) is None


def _podman(machine: Machine, engine: Engine) -> Iterator[Finding]:
    containers = machine.containers
    for path, program in containers.oci_hooks.items():
        if program not in containers.programs:
            message = f"Podman's hook in {path} points at {program}, which does not exist."
            yield Finding(Code.CONTAINER_RUNTIME, _fault_if_wanted(machine), message)
    if needs_oci_hook(engine) and HOOK in containers.programs and not containers.oci_hooks:
        message = f"{engine} is too old for CDI and has no hook for NVIDIA's toolkit, so its containers get no GPU."
        if machine.wants_containers:
            yield Finding(Code.CONTAINER_RUNTIME, "fault", message)
        else:
            yield Finding(Code.CONTAINER_RUNTIME, "note", message, remedy=SET_UP)


def _apptainer(machine: Machine, engine: Engine) -> Iterator[Finding]:
    if machine.wants_containers and not manages_spec(machine):
        message = f"{engine.title} cannot load nvidia_uvm, and stackfix's service that does so at boot is missing."
        yield Finding(Code.CONTAINER_RUNTIME, "warning", message)


_BY_ENGINE = {"docker": _docker, "containerd": _containerd, "podman": _podman, "apptainer": _apptainer}


def _incomplete_toolkit(machine: Machine) -> Iterator[Finding]:
    """Report a toolkit whose packages are installed and whose programs someone has deleted."""
    is_needed = machine.wants_containers and machine.containers.needing_toolkit
    installed = [package.name for package, _ in machine.packages.of_kind(PackageKind.CONTAINER_TOOLKIT)]
    if is_needed and "nvidia-container-toolkit-base" in installed and CTK not in machine.containers.programs:
        message = f"The container toolkit is installed, and its {CTK} is missing."
        remedy = Remedy("Reinstall nvidia-container-toolkit-base, and run", stackfix("apply"))
        yield Finding(Code.CONTAINER_RUNTIME, "fault", message, remedy=remedy, live=True)


def _unmanaged_dockers(machine: Machine) -> Iterator[Finding]:
    """Report the two kinds of Docker whose settings are not the system's."""
    containers = machine.containers
    if containers.docker_snap:
        message = "Docker is installed as a snap, which cannot use the system's container toolkit or daemon.json."
        remedy = Remedy(
            "Save its images and volumes, run `sudo snap remove docker`, install docker.io or docker-ce, and run",
            stackfix("plan", "--containers"),
        )
        is_all_there_is = machine.wants_containers and not containers.engines
        severity: Severity = "fault" if is_all_there_is else "warning"
        yield Finding(Code.CONTAINER_SNAP, severity, message, (DOCKER_SNAP,), remedy, live=True)
    if containers.rootless_docker:
        message = "A user runs rootless Docker, whose settings are that user's own and are left alone."
        remedy = Remedy(
            'From Docker 25 that user can set "features": {"cdi": true} in ~/.config/docker/daemon.json, restart it, '
            "and give GPUs with --device nvidia.com/gpu=all."
        )
        yield Finding(Code.CONTAINER_RUNTIME, "note", message, remedy=remedy, live=True)
