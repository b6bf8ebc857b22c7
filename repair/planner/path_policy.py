"""The paths that a plan may touch. A snapshot is untrusted, so every plan is checked against them."""

from __future__ import annotations

import re

from repair.backends.path_policy import NAME, NOTHING, PathPolicy, path_policy_for
from repair.host import locations
from repair.host.engines import cdi, settings
from repair.host.text import UNDECODED
from repair.model import steps
from repair.model.codes import Code
from repair.model.errors import StackfixError
from repair.model.plan import Blocked, Plan
from repair.model.remedy import Remedy, stackfix

_TOOLKIT = r"(?:/usr/local/cuda(?:-[0-9.]+)?|/opt/cuda)"
_OWN = "|".join(re.escape(path) for name, path in vars(locations).items() if name.endswith("_FILE"))
_DKMS_EXCLUSION = r"/etc/dkms/nvidia[a-z0-9-]*-[0-9.]+-[0-9][\w.+~-]*\.conf"
_SETTINGS = rf"/etc/ld\.so\.conf(?:\.d/{NAME})?|/(?:etc|run|lib|usr/lib)/modprobe\.d/{NAME}"
_X_CONFIG = rf"/etc/(?:X11/)?xorg\.conf|/(?:etc|usr/share)/X11/xorg\.conf\.d/(?=.*\.conf$){NAME}"
_UNPACKAGED = r"lib(?:cuda|cudnn\w*|nvidia-ml)\.so[0-9.]*|cudnn\w*\.h|nvidia[\w-]*\.ko(?:\.[a-z]+)?"
_CDI_FILES = "|".join(map(re.escape, locations.CDI_FILES))
_OCI_HOOKS = r"/(?:etc|usr/share)/containers/oci/hooks\.d/[\w.-]*nvidia[\w.-]*\.json"
_OF_CONTAINERS = f"{_CDI_FILES}|{cdi.SPEC_PATTERN}|{_OCI_HOOKS}"
_UNINSTALLERS = r"cuda-uninstaller|uninstall_cuda_[0-9.]+pl"


def _allowed_paths(backend: PathPolicy) -> dict[type[steps.Step], str]:
    """Return, for each kind of step, a regular expression for the paths that it may name."""
    keys = rf"(?:{backend.keyrings})/(?=.*(?i:cud|nccl|nv|stackfix)){NAME}"
    return {
        steps.WriteFiles: f"{locations.HOOK_PATTERN}|{_CDI_FILES}",
        steps.EditSettings: settings.EDITABLE,
        steps.RefreshCdi: cdi.SPEC_PATTERN,
        steps.RunHooks: _OWN,
        steps.WriteFile: f"{_OWN}|{_DKMS_EXCLUSION}|{backend.sources}|{keys}|{backend.written}",
        steps.RemoveFile: f"{_OWN}|{_DKMS_EXCLUSION}",
        steps.DisableLines: f"{backend.sources}|{_SETTINGS}|{_X_CONFIG}|{backend.commented}",
        steps.RemoveBootArguments: rf"/etc/default/grub(?:\.d/(?=.*\.cfg$){NAME})?",
        steps.ExtendLines: backend.sources,
        steps.SetAside: rf"(?:/{NAME}){{1,29}}/(?:{_UNPACKAGED})|{locations.HOOK_PATTERN}|{_OF_CONTAINERS}",
        steps.LinkToolkit: f"|{_TOOLKIT}",
        steps.RunUninstaller: rf"/usr/bin/nvidia-(?:uninstall|installer)|{_TOOLKIT}/bin/(?:{_UNINSTALLERS})",
    }


def require_allowed_paths(plan: Plan) -> None:
    """Raise StackfixError if a step names a path that its kind of step may not touch, or cannot spell."""
    allowed = _allowed_paths(path_policy_for(plan.manager))
    for step in plan.steps:
        for path in _paths_of(step):
            if UNDECODED in path:
                message = f"The plan for {plan.name} would change {path[:200]!r}, whose name is not UTF-8."
                raise StackfixError("not-utf-8", f"{message} Rename it, and plan again.")
            if not re.fullmatch(allowed.get(type(step), NOTHING), path, re.ASCII):
                message = f"What was read of {plan.name} would have stackfix touch {path[:200]!r}, which it never does."
                raise StackfixError("bad-snapshot", f"{message} Look at that path on the machine.")


def _paths_of(step: steps.Step) -> list[str]:
    single = [getattr(step, name) for name in ("path", "target") if hasattr(step, name)]
    return [*single, *getattr(step, "paths", ())]


def without_untrusted_steps(unfinished: Plan) -> Plan:
    """Block an interrupted plan that was read from a snapshot. Its steps are the snapshot's text, scripts and all."""
    remedy = Remedy("There, run", stackfix("apply"))
    blocked = Blocked(Code.UNFINISHED_CHANGE, "Only the machine itself can finish its change.", (remedy,))
    return Plan(unfinished.name, findings=unfinished.findings, blocked=blocked)
