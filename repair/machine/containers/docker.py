"""How dockerd reads daemon.json and its command line. It refuses to start if both set the same thing."""

from __future__ import annotations

from repair.host.engines.settings import HAS_BYTE_ORDER_MARK, IS_EMPTY
from repair.machine.containers.model import Containers, Engine, SettingsFile

CGROUPFS, SYSTEMD_CGROUPS = "native.cgroupdriver=cgroupfs", "native.cgroupdriver=systemd"


def settings(engine: Engine) -> SettingsFile:
    return engine.files[0] if engine.files else SettingsFile("", unreadable=True)


def refuses_empty_file(engine: Engine) -> bool:
    return _is_before_23(engine) and (IS_EMPTY,) in settings(engine).values


def refuses_byte_order_mark(engine: Engine) -> bool:
    return _is_before_23(engine) and (HAS_BYTE_ORDER_MARK,) in settings(engine).values


def _is_before_23(engine: Engine) -> bool:
    return engine.version is not None and not engine.is_at_least(23)


def cdi_choice(engine: Engine) -> bool | None:
    """Return what the administrator has set the feature `cdi` to, if anything."""
    for feature in engine.flags.get("feature", ()):
        name, _, value = feature.partition("=")
        if name == "cdi":
            return value != "false"
    choice = settings(engine).values.get(("features", "cdi"))
    return choice if isinstance(choice, bool) else None


def has_cdi_on(engine: Engine) -> bool:
    """Say whether `--device nvidia.com/gpu=all` is understood. Docker 25 can do it, and 28.2 does by default."""
    choice = cdi_choice(engine)
    return engine.is_at_least(28, 2) if choice is None else choice and engine.is_at_least(25)


def gpus_flag_uses_cdi(engine: Engine) -> bool:
    """Say whether `--gpus` takes the devices of a CDI spec, where there is one, and not NVIDIA's hook."""
    return engine.is_at_least(29, 2) and has_cdi_on(engine)


def exec_options(engine: Engine) -> list[str]:
    return [*settings(engine).texts("exec-opts"), *engine.flags.get("exec-opt", ())]


def uses_systemd_cgroups(engine: Engine, containers: Containers) -> bool:
    """Say whether systemd owns the containers' cgroups: by choice, or by the default on cgroup v2."""
    chosen = [option for option in exec_options(engine) if option in (CGROUPFS, SYSTEMD_CGROUPS)]
    if chosen:
        return chosen[-1] == SYSTEMD_CGROUPS
    return engine.is_at_least(20, 10) and containers.has_systemd and containers.has_unified_cgroups


def why_systemd_cgroups_stay(engine: Engine, containers: Containers) -> str:
    """Say in a clause what rules out the cgroupfs driver; empty if nothing does."""
    if containers.has_kubernetes:
        return "Kubernetes depends on it"
    if ("cgroup-parent",) in settings(engine).values or "cgroup-parent" in engine.flags:
        return "cgroup-parent names a slice of systemd"
    if "exec-opt" in engine.flags:
        return "dockerd's command line sets it"
    if SYSTEMD_CGROUPS in exec_options(engine) and engine.is_at_least(25) and cdi_choice(engine) is not False:
        return f"{settings(engine).path} asks for it"
    return ""
