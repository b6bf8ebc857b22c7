"""The edits of daemon.json and of containerd's TOML."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

from repair.checks.containers import engines as checks
from repair.host.engines.cdi import SPEC_DIRS
from repair.host.engines.documents import starts_with
from repair.host.engines.settings import IS_EMPTY, needs_restart, runtime_of
from repair.host.engines.toml_syntax import assignment
from repair.host.text import fingerprint
from repair.machine.containers import containerd, docker, runtimes
from repair.machine.containers.model import CTK, RUNTIME, Engine, Key, SettingsFile
from repair.machine.model import Machine
from repair.model.steps import EditSettings, Step

_RUNC_SHIM = "io.containerd.runc.v2"


@dataclass
class _Edits:
    """One engine's changes so far, and the engine as they leave it. A value of None removes its key."""

    engine: Engine
    changes: dict[str, dict[Key, Any]] = field(default_factory=dict)
    reasons: list[str] = field(default_factory=list)

    def set(self, path: str, key: Key, value: Any) -> None:
        files = []
        for file in self.engine.files:
            if file.path == path and file.values.get(key) != value:
                self.changes.setdefault(path, {})[key] = value
                file = _with_value(file, key, value)
            files.append(file)
        self.engine = replace(self.engine, files=tuple(files))


def _with_value(file: SettingsFile, key: Key, value: Any) -> SettingsFile:
    if value is None:
        gone = runtime_of(key) or key
        return replace(file, values={name: old for name, old in file.values.items() if not starts_with(name, gone)})
    values = {**file.values, key: value}
    values.pop((IS_EMPTY,), None)
    if key[0] == "plugins":
        values[key[0], key[1], "present"] = True
    return replace(file, values=values, exists=True)


def fix(machine: Machine) -> tuple[Machine, list[Step]]:
    engines, steps = [], []
    for engine in machine.containers.engines:
        edits = _Edits(engine)
        if engine.files and engine.settings_are_known:
            _repair_runtimes(machine, edits)
            if engine.name == "docker" and runtimes.is_editable(docker.settings(engine)):
                _set_up_docker(machine, edits)
            if engine.name == "containerd" and containerd.has_cri(engine) and machine.wants_containers:
                _set_up_containerd(machine, edits)
        engines.append(edits.engine)
        steps += [_step(machine, file, edits) for file in engine.files if file.path in edits.changes]
    return replace(machine, containers=replace(machine.containers, engines=tuple(engines))), steps


def _step(machine: Machine, file: SettingsFile, edits: _Edits) -> Step:
    changes = edits.changes[file.path]
    notes = list(edits.reasons)
    if edits.engine.running and not machine.wants_containers and any(map(needs_restart, changes)):
        notes.append(f"{edits.engine.title} takes this up at its next restart.")
    return EditSettings(
        title=f"Edit {file.path}" if file.exists else f"Create {file.path}",
        note=" ".join(notes),
        path=file.path,
        before=fingerprint(machine.files[file.path]) if file.exists else None,
        removed=tuple(assignment(key, file.values[key]) for key in changes if key in file.values),
        added=tuple(assignment(key, value) for key, value in changes.items() if value is not None),
    )


def _repair_runtimes(machine: Machine, edits: _Edits) -> None:
    """Point each dead runtime at the toolkit. Without a toolkit remove it, so that other containers start again."""
    programs = machine.containers.programs
    for runtime in runtimes.nvidia_runtimes(edits.engine):
        is_dead = runtimes.points_at_nothing(runtime, programs)
        if not (is_dead and runtime.file and checks.can_repair(machine, edits.engine, runtime)):
            continue
        if RUNTIME not in programs:
            if runtime.is_default and (default := runtimes.default_setting(edits.engine)):
                edits.set(default[0].path, default[1], None)
            edits.set(runtime.file.path, runtime.key, None)
            edits.reasons.append(f"The runtime {runtime.name} goes, since no container toolkit is installed.")
            if runtime.is_default and edits.engine.name == "containerd":
                _keep_runc(edits, runtime.file)
        elif edits.engine.name == "containerd" and not runtime.program:
            _add_cri_runtime(machine, edits, runtime.file)
        else:
            edits.set(runtime.file.path, runtime.key, _program(machine, edits.engine))


def _program(machine: Machine, engine: Engine) -> str:
    """Name the toolkit's runtime as nvidia-ctk does: by its name for Docker, and by its path for containerd."""
    path = f"/usr/bin/{RUNTIME}"
    return path if engine.name == "containerd" and path in machine.containers.programs else RUNTIME


def _set_up_docker(machine: Machine, edits: _Edits) -> None:
    containers, engine = machine.containers, edits.engine
    file = docker.settings(engine)
    has_runtime = ("runtimes", "nvidia", "path") in file.values or any(
        runtime.name == "nvidia" for runtime in runtimes.nvidia_runtimes(engine)
    )
    if machine.wants_containers and RUNTIME in containers.programs and not has_runtime:
        edits.set(file.path, ("runtimes", "nvidia", "path"), RUNTIME)

    is_exposed = checks.loses_gpus_on_reload(machine, engine)
    can_use_cdi = checks.can_turn_cdi_on(machine, engine)
    cdi_fixes_it = can_use_cdi and engine.is_at_least(29, 2)
    cgroups_stay = bool(docker.why_systemd_cgroups_stay(engine, containers))
    if is_exposed and not cdi_fixes_it and not cgroups_stay:
        others = [option for option in file.texts("exec-opts") if not option.startswith("native.cgroupdriver=")]
        edits.set(file.path, ("exec-opts",), [*others, docker.CGROUPFS])
        edits.reasons.append("With cgroupfs, `systemctl daemon-reload` leaves containers the GPUs of --gpus.")
        is_exposed = False
    if can_use_cdi and (machine.wants_containers or is_exposed) and not docker.has_cdi_on(engine):
        edits.set(file.path, ("features", "cdi"), True)
    if machine.wants_containers and docker.has_cdi_on(edits.engine):
        _add_spec_directory(machine, edits, file, ("cdi-spec-dirs",))


def _set_up_containerd(machine: Machine, edits: _Edits) -> None:
    programs, engine = machine.containers.programs, edits.engine
    file = containerd.deciding_files(engine)[-1]
    if RUNTIME not in programs or not runtimes.is_editable(file):
        return
    section = containerd.section(engine, file)
    if not file.exists:
        edits.set(file.path, ("version",), 2)
    if not runtimes.nvidia_runtimes(engine):
        _add_cri_runtime(machine, edits, file)
    # `containerd config default` writes enable_cdi = false, so that is no decision of the administrator's.
    settings = containerd.cri_settings(engine)
    is_on = containerd.cri_value(engine, "enable_cdi")
    if engine.is_at_least(1, 7) and CTK in programs:
        if is_on is False or (is_on is None and not engine.is_at_least(2)):
            edits.set(file.path, (*section, "enable_cdi"), True)
        if found := settings.get(("cdi_spec_dirs",)):
            _add_spec_directory(machine, edits, found[0], (*containerd.section(engine, found[0]), "cdi_spec_dirs"))


def _add_cri_runtime(machine: Machine, edits: _Edits, file: SettingsFile) -> None:
    """Add the runtime `nvidia`, with the cgroup driver of the default one: the kubelet needs the same for both."""
    engine = edits.engine
    default = containerd.cri_value(engine, "containerd", "default_runtime_name")
    model = default if isinstance(default, str) and default != "nvidia" else "runc"
    uses_systemd = containerd.cri_value(engine, "containerd", "runtimes", model, "options", "SystemdCgroup")
    if default in (None, "", "runc"):
        _keep_runc(edits, file)
    runtime = (*containerd.section(engine, file), "containerd", "runtimes", "nvidia")
    edits.set(file.path, (*runtime, "runtime_type"), _RUNC_SHIM)
    edits.set(file.path, (*runtime, "options", "BinaryName"), _program(machine, engine))
    if isinstance(uses_systemd, bool):
        edits.set(file.path, (*runtime, "options", "SystemdCgroup"), uses_systemd)


def _keep_runc(edits: _Edits, file: SettingsFile) -> None:
    """Spell out the built-in runtime. Before containerd 2, a file's table of runtimes replaces the built-in one."""
    key = ("containerd", "runtimes", "runc", "runtime_type")
    if not edits.engine.is_at_least(2) and not containerd.cri_value(edits.engine, *key):
        edits.set(file.path, (*containerd.section(edits.engine, file), *key), _RUNC_SHIM)


def _add_spec_directory(machine: Machine, edits: _Edits, file: SettingsFile, key: Key) -> None:
    """Add the spec's directory, where the administrator lists others in place of the usual two."""
    directory = next(place for place in SPEC_DIRS if machine.containers.spec_path.startswith(place))
    listed = file.texts(*key)
    has_it = any(place.rstrip("/") in (directory, directory.removeprefix("/var")) for place in listed)
    if any(listed) and not has_it and runtimes.is_editable(file):
        edits.set(file.path, key, [*listed, directory])
