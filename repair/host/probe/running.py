"""The loaded modules and their device files. Starting NVML can change these, so they are read before it starts."""

from .reader import Reader

MODULES = ("nvidia", "nvidia_uvm", "nvidia_modeset", "nvidia_drm", "nvidia_peermem", "nouveau")


def read(reader: Reader) -> None:
    reader.note("/dev/nvidia[0-9]*")
    reader.read("/proc/driver/nvidia/version", keep=r"^NVRM version: .*? [0-9]{2,3}\.[0-9.]+(?= |$)")
    reader.read("/proc/driver/nvidia/params", keep=r"^OpenRmEnableUnsupportedGpus: [0-9]+")
    for module in MODULES:
        directory = "/sys/module/" + module
        if reader.note(directory):
            reader.note(directory + "/holders/*")
            reader.read_whole(*[directory + name for name in ("/version", "/refcnt", "/initstate", "/taint")])
