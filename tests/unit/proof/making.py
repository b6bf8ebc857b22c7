"""Machines, ELF files and fatbins for these tests. gcc links the files; tests/vendor has nvcc's own."""

import json
import os
import re
import struct
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

from repair.knowledge import gpus
from repair.machine.model import Driver, Gpu, Machine, Module
from repair.versions import Version

CHECKOUT = Path(__file__).resolve().parents[3]
K2200, P100, V100, T4, A100, H100, RTX_5090 = 0x13BA, 0x15F8, 0x1DB4, 0x1EB8, 0x20B0, 0x2330, 0x2B85
# The system's own toolkit and loader cache stay out of it, whatever this machine has.
RUN_GPU_TEST = """
import json, os, sys
from repair.host import gputest
gputest.libraries.CUDA_LINK, gputest.libraries._cached = "/nowhere", list
gputest.occupancy.UVM_USERS, gputest.fabric.POLL = os.environ.get("UVM_USERS", "/nowhere"), 0
print(json.dumps(gputest.run_all(float(sys.argv[1]))))
"""
READ_HEALTH = """
import json, sys
from repair.host.gputest import devices, health
health.PCI_DEVICES, health.DRIVER_GPUS, devices.DEVICE_FILES = sys.argv[1], sys.argv[1], sys.argv[1] + "/*/class"
health._PAUSES = (0,)
print(json.dumps(health.read_health(float(sys.argv[2]))))
"""


def machine_with(driver, *device_ids):
    cards = tuple(Gpu(f"0000:{10 + n:02x}:00.0", one, gpus.identify(one)) for n, one in enumerate(device_ids))
    return Machine("lab", gpus=cards, driver=Driver(loaded=driver and Module(Version.parse(driver))))


def run_gpu_test(*folders, timeout=30, python=sys.executable, **settings):
    environment = {"LD_LIBRARY_PATH": ":".join(map(str, folders)), "PYTHONDONTWRITEBYTECODE": "1", **settings}
    command = [python, "-c", RUN_GPU_TEST, str(timeout)]
    done = subprocess.run(command, cwd=CHECKOUT, env=environment, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)


def read_health(folder, sysfs, gpus, timeout=30, python=sys.executable, **settings):
    """Read the health of `gpus` from the NVML in `folder`. `sysfs` becomes their PCI bus."""
    for gpu in gpus:
        (sysfs / gpu.address).mkdir(parents=True, exist_ok=True)
        (sysfs / gpu.address / "class").write_text("0x030200\n")
        if gpu.bound_to:
            (sysfs / "drivers" / gpu.bound_to).mkdir(parents=True, exist_ok=True)
            (sysfs / gpu.address / "driver").symlink_to(sysfs / "drivers" / gpu.bound_to)
    environment = {"LD_LIBRARY_PATH": str(folder), "PYTHONDONTWRITEBYTECODE": "1", **settings}
    command = [python, "-S", "-c", READ_HEALTH, sysfs, str(timeout)]
    done = subprocess.run(command, cwd=CHECKOUT, env=environment, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)


def bound(machine):
    """The machine with its GPUs bound to the nvidia module."""
    return replace(machine, gpus=tuple(gpu._replace(bound_to="nvidia") for gpu in machine.gpus))


def build_standin(folder, *names):
    library = folder / "standin.so"
    subprocess.run(["gcc", "-shared", "-fPIC", "-o", library, Path(__file__).with_name("standin.c")], check=True)
    for name in names:
        (folder / name).symlink_to(library)
    return folder


def fatbin(targets, isa="6.0"):
    """`targets` as in "sm_60 sm_90a compute_70"."""
    entries = b""
    for kind, number, variant in re.findall(r"(sm|compute)_(\d+)([af]?)", targets):
        major, minor = map(int, isa.split(".")) if kind == "compute" else (1, 7)
        flags = {"": 0, "a": 1 << 20, "f": 1 << 21}[variant] | 0x11
        fields = (2 if kind == "sm" else 1, 0x101, 64, 8, minor, major, int(number), flags)
        entries += struct.pack("<HHIQ8xHHI8xQ16x", *fields) + bytes(8)
    return struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(entries)) + entries


def link(path, *needs, code=b"", source="", rpath=None, runpath=None, program=False):
    """A shared library named after its file, or a program. `needs` are libraries made earlier."""
    path.parent.mkdir(parents=True, exist_ok=True)
    source += "int main(void) { return 0; }" if program else ""
    if code:
        source += f'__attribute__((section(".nv_fatbin"), used)) static char code[] = {{{",".join(map(str, code))}}};'
    options = [] if program else ["-shared", "-fPIC", "-nostdlib", f"-Wl,-soname,{path.name}"]
    options += [f"-Wl,--disable-new-dtags,-rpath,{rpath}"] if rpath else []
    options += [f"-Wl,--enable-new-dtags,-rpath,{runpath}"] if runpath else []
    command = ["gcc", "-o", path, *options, "-xc", "-", "-xnone", "-Wl,--no-as-needed,--allow-shlib-undefined", *needs]
    subprocess.run(command, input=source.encode(), check=True, capture_output=True)
    return path


def really_loaded(program):
    """The files that ld.so itself takes for `program`, by the name asked for; None for one that it cannot find."""
    environment = {**os.environ, "LD_TRACE_LOADED_OBJECTS": "1"}
    listing = subprocess.run([program], env=environment, capture_output=True, text=True, check=True).stdout
    found = re.findall(r"^\t(lib\S+)(?: => (.+?))?(?: \(0x\w+\))?$", listing, re.MULTILINE)
    return {name: None if path == "not found" else Path(path or name).resolve() for name, path in found}
