"""The NVIDIA runtimes that an engine's settings name."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from repair.host.engines.settings import EDITABLE, HIDDEN
from repair.machine.containers import containerd, docker
from repair.machine.containers.model import Engine, Key, SettingsFile


class Runtime(NamedTuple):
    name: str
    program: str
    """A path, or a name on PATH. Empty for a default runtime that nothing defines."""
    is_default: bool
    file: SettingsFile | None
    """None if the daemon's command line sets it."""
    key: Key = ()
    """Of the program, in that file."""


def is_editable(file: SettingsFile | None) -> bool:
    """Say whether a plan can change the file: it was read, it parses, and it lies in the engine's own directory."""
    if file is None or file.unreadable or file.error_line:
        return False
    return re.fullmatch(EDITABLE, file.path, re.ASCII) is not None


def nvidia_runtimes(engine: Engine) -> list[Runtime]:
    if not engine.settings_are_known:
        return []
    if engine.name == "docker":
        return list(_of_docker(engine))
    if engine.name == "containerd" and containerd.has_cri(engine):
        return list(_of_containerd(engine))
    return []


def default_setting(engine: Engine) -> tuple[SettingsFile, Key] | None:
    """Return the file and the key that name the default runtime, if a file does."""
    if engine.name == "docker":
        file = docker.settings(engine)
        return (file, ("default-runtime",)) if file.text("default-runtime") else None
    key = ("containerd", "default_runtime_name")
    if found := containerd.cri_settings(engine).get(key):
        return found[0], (*containerd.section(engine, found[0]), *key)
    return None


def _of_docker(engine: Engine) -> Iterator[Runtime]:
    file = docker.settings(engine)
    default = file.text("default-runtime") or "".join(engine.flags.get("default-runtime", ())[-1:])
    found = {}
    for key in file.values:
        if len(key) == 3 and key[0] == "runtimes":
            found[key[1]] = Runtime(key[1], file.text(*key), key[1] == default, file, key)
    for flag in engine.flags.get("add-runtime", ()):
        name, _, program = flag.partition("=")
        if "nvidia" in flag:
            found[name] = Runtime(name, program, name == default, None)
    if default == "nvidia" and default not in found:
        yield Runtime(default, "", True, file, ("runtimes", default, "path"))
    # One without a path is a shim, named by its runtimeType.
    yield from (runtime for runtime in found.values() if runtime.program)


def _of_containerd(engine: Engine) -> Iterator[Runtime]:
    default = containerd.cri_value(engine, "containerd", "default_runtime_name")
    settings = containerd.cri_settings(engine)
    for key, (file, program) in settings.items():
        is_program = len(key) == 5 and key[-1] == "BinaryName" and isinstance(program, str) and program
        if is_program and "nvidia" in key[2] + program:
            yield Runtime(key[2], program, key[2] == default, file, (*containerd.section(engine, file), *key))
    if default == "nvidia" and not any(key[:3] == ("containerd", "runtimes", default) for key in settings):
        file = containerd.deciding_files(engine)[-1]
        key = (*containerd.section(engine, file), "containerd", "runtimes", default, "options", "BinaryName")
        yield Runtime(default, "", True, file, key)


def points_at_nothing(runtime: Runtime, programs: frozenset[str]) -> bool:
    is_hidden = runtime.program == HIDDEN  # the probe did not record so odd a path
    return runtime.program not in programs and not is_hidden
