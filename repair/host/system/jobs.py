"""Who holds a GPU."""

import glob
import os

from .. import lazy_re
from . import processes
from .failure import Failure

# As the kernel reports them: cut to 15 characters.
_DISPLAY = lazy_re.compile(
    r"X|Xorg(\.bin)?|Xwayland|gnome-shell|gnome-remote-de|kwin_.*|mutter.*|sway|Hyprland|cosmic-comp"
)
_MONITORS = lazy_re.compile(
    r"nvidia-(persist|powerd|smi|gridd|imex|cuda-mps).*|nv-(fabricman|hosteng).*|dcgm-exporter|nvtop"
    r"|nvidia-device-p|gpu-feature-dis"
)
MAX_NAMED = 20


def is_display(pid: int) -> bool:
    return bool(_DISPLAY.fullmatch(processes.name_of(pid)))


def holders() -> "tuple[list[int], bool]":
    """Return the jobs, and whether a desktop session holds a GPU.

    Every CUDA program opens nvidia-uvm. Beside a display server, one that does not is a window and not a job.
    """
    devices = {}  # type: dict[int, set[str]]
    for link in glob.iglob("/proc/[0-9]*/fd/*"):
        try:
            target = os.readlink(link)
        except OSError:
            continue
        if target.startswith("/dev/nvidia"):
            devices.setdefault(int(link.split("/")[2]), set()).add(target)
    display = {pid for pid in devices if is_display(pid)}
    jobs = []
    for pid in sorted(devices.keys() - display):
        is_monitor = _MONITORS.fullmatch(processes.name_of(pid))
        uses_cuda = any(path.startswith("/dev/nvidia-uvm") for path in devices[pid])
        if not is_monitor and (uses_cuda or not display):
            jobs.append(pid)
    return jobs, bool(display)


def refuse_if_busy(consequence: str) -> bool:
    """Raise `gpu-busy` if jobs hold a GPU. Otherwise say whether a desktop session does."""
    jobs, desktop = holders()
    if jobs:
        raise Failure(
            "gpu-busy",
            "The GPU is in use, and {}. Wait for these jobs, or go ahead with --ignore-jobs.".format(consequence),
            [processes.describe(pid) for pid in jobs[:MAX_NAMED]],
        )
    return desktop
