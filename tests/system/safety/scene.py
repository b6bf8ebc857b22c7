"""A machine and a plan that between them use nearly every kind of step, and ways to look at the result."""

import json
from dataclasses import replace

from repair.host.locations import APT_PIN_FILE, PROFILE_FILE
from repair.host.text import fingerprint
from repair.model import steps
from repair.model.package_change import Change
from repair.model.plan import Plan
from repair.model.plan_storage import plans_to_text
from repair.model.stack import Stack
from tests.bed.ubuntu import founding_machine
from tests.standins.founding import NVIDIA_352, PPA_361
from tests.standins.package import Link, Package
from tests.standins.repository import Repository

KERNEL = "3.19.0-59-generic"
PLAN = "/srv/plan.json"
FOREIGN_PIN = "Package: nvidia-361\nPin: version *\nPin-Priority: -1\n"
OUTGOING = {
    "cuda": "7.5-18",
    "cuda-7-5": "7.5-18",
    "cuda-runtime-7-5": "7.5-18",
    "cuda-drivers": "352.93-1",
    **dict.fromkeys(("libcuda1-352", "nvidia-352", "nvidia-352-dev", "nvidia-352-uvm"), NVIDIA_352),
}
STATE = r"""
dpkg-query -Wf '${Package} ${Version} ${Status}\n' | grep -v not-installed; apt-mark showauto | sed 's/^/auto /'
ls /var/lib/dpkg/updates; cd /
find etc usr/local usr/bin usr/src usr/lib/nvidia* usr/lib/x86_64-linux-gnu/libcuda* usr/share/monitor boot \
    lib/modules/*/updates -printf '%p %y %m %u %l\n' 2>/dev/null || true
find etc usr/local usr/share/monitor var/lib/stackfix/wish.json -type f -exec md5sum {} + 2>/dev/null || true
"""


def monitor(version, **more):
    files = {
        "/etc/monitor.conf": f"version {version}\n",
        "/usr/bin/monitor": f"#!/bin/sh\necho {version}\n",
        "/usr/bin/gpu-monitor": Link("monitor"),
        "/usr/share/monitor/data": version * 1000,
    }
    return Package("monitor", version, **{"files": files, "scripts": {"postinst": "true", "prerm": "true"}, **more})


def site(*packages):
    return Repository("site", "site", "Site", "Site", {"": list(packages)})


def _make_awkward(machine, repository):
    machine.add_repositories(repository)
    machine.apt("install", "monitor=1:1.0")
    machine.run("apt-mark auto monitor; apt-mark hold monitor nvidia-352; echo edited >> /etc/monitor.conf")
    machine.run("mkdir -p /var/lib/dkms/nvidia-340/340.96 /usr/local/cuda-7.0; ln -sfn cuda-7.0 /usr/local/cuda")
    machine.write("/etc/apt/preferences.d/local", FOREIGN_PIN, 0o664)
    machine.write("/etc/modprobe.d/old.conf", "options nvidia NVreg_Old=1\n")
    machine.write("/usr/local/lib/libcudnn.so.4.0.7", "unpacked by hand", 0o755)
    machine.run("ln -s libcudnn.so.4.0.7 /usr/local/lib/libcudnn.so.4; ldconfig")


def awkward_machine():
    """Founding case 1, with holds, an edited conffile, a pin in the way and stray files."""
    return founding_machine().derive("awkward", _make_awkward, site(monitor("1:1.0"), monitor("1:2.0")))


def swap(*more):
    install = (Change("libcuda1-361", PPA_361), Change("nvidia-361", PPA_361), Change("monitor", "1:2.0", "1:1.0"))
    remove = tuple(Change(name, version) for name, version in OUTGOING.items())
    return steps.ChangePackages(title="Swap", install=install + more, remove=remove, wanted=("nvidia-361",))


def every_step_plan(change=None):
    change = change or swap()
    strays = ("/usr/local/lib/libcudnn.so.4", "/usr/local/lib/libcudnn.so.4.0.7")
    pin = f"Package: nvidia-361 libcuda1-361\nPin: version {PPA_361}\nPin-Priority: 1001\n"
    return plan_of(
        steps.Download(title="Download", packages=change.install),
        steps.ReleaseHolds(title="Release", packages=("monitor", "nvidia-352")),
        steps.KeepPackages(title="Keep", packages=("cuda-toolkit-7-5",)),
        steps.DisableLines(
            title="Disable", path="/etc/apt/preferences.d/local", before=fingerprint(FOREIGN_PIN), lines=(1, 2, 3)
        ),
        steps.WriteFile(title="Pin", path=APT_PIN_FILE, before=None, content=pin),
        steps.RemoveFile(title="Remove", path="/etc/modprobe.d/old.conf", before=""),
        steps.SetAside(title="Set aside", paths=strays),
        steps.RemoveStaleDkms(title="Tidy", module="nvidia-340", version="340.96"),
        change,
        steps.EnsureModule(title="Module", kernel=KERNEL, version="361.45.11", dkms=True),
        steps.LinkToolkit(title="Link", target="/usr/local/cuda-7.5"),
        steps.WriteFile(title="Path", path=PROFILE_FILE, before=None, content="PATH=/usr/local/cuda/bin:${PATH}\n"),
        steps.RefreshLoader(title="Loader"),
        steps.RefreshInitramfs(title="Initramfs", kernels=(KERNEL,)),
        steps.ReloadModules(title="Reload"),
        now=Stack("352.93"),
        target=Stack("361.45.11"),
        disturbs_gpu=True,
        remember={"driver": "361.45.11"},
    )


def plan_of(*chosen, **more):
    return replace(Plan("lab-01", manager="apt", gpus=("1401", "1401"), steps=chosen), **more)


def upgrade_plan(*more_steps, version="1:2.0"):
    """A small plan for the awkward machine, which leaves the driver alone."""
    install = (Change("monitor", version, "1:1.0", download_bytes=31_000),)
    return plan_of(
        steps.Download(title="Download", packages=install),
        steps.ReleaseHolds(title="Release", packages=("monitor",)),
        steps.WriteFile(title="Pin", path=APT_PIN_FILE, before=None, content="# pinned\n"),
        steps.ChangePackages(title="Upgrade", install=install, remove=()),
        *more_steps,
    )


def saved(machine, plan):
    """The words that apply it."""
    machine.write(PLAN, plans_to_text([plan]))
    return ("apply", "--yes", "--plan", PLAN)


def run(machine, *words, **options):
    """The one host of a command's JSON, with the text that went to standard error."""
    result = machine.stackfix(*words, "--json", **options)
    assert "Traceback" not in result.output, result
    (host,) = json.loads(result.stdout)["hosts"]
    return {**host, "exit": result.returncode, "said": result.stderr}


def finishes(machine, *words, **options):
    """The steps all ran. Whether the stack is then healthy is for the planner's tests."""
    host = run(machine, *words, **options)
    assert host["error"] is None, host["said"]
    return host


def state(machine):
    """Packages, marks, holds and files."""
    return set(machine.run(STATE).stdout.splitlines())


def journal(machine):
    return run(machine, "history", user="guest")["entries"]
