"""The driver around its modules: the kernel's log, modprobe's settings, the libraries, and the .run installer."""

import functools
import glob
import os
import re
import sys

from ..locations import LOADER_FILE, SIGNING_KEYS, SYSTEM_LIBRARIES
from . import caching, logs, settings
from .reader import Reader

MODPROBE_DIRS = ("/etc/modprobe.d", "/run/modprobe.d", "/lib/modprobe.d", "/usr/lib/modprobe.d")
LIBRARY_DIRS = ("/usr/lib/*-linux-gnu*", "/usr/lib64", "/usr/lib")
USER_LIBRARIES = ("/libcuda.so.1", "/libcudnn.so.[0-9]", "/libcudnn.so.[0-9].[05]")
CACHED_LIBRARIES = r"^\s*lib(cuda|nvidia-ml|cudart|cudnn)\.so\b.*"
KEY_STATES = r"not enrolled|already in the enrollment request|already|request"
IN_INITRAMFS = r"(nvidia|nouveau)[^/\s]*\.ko[.a-z]*|modprobe\.d/\S+"
# In a child, because a broken library can crash. It needs no GPU and loads no module.
ASK_LIBCUDA = "import ctypes as c; v = c.c_int(); c.CDLL('libcuda.so.1').cuDriverGetVersion(c.byref(v)); print(v.value)"
LIBCUDA_ANSWER = r"^[0-9]+$|(?<=libcuda\.so\.1: )(file too short|invalid ELF header)"


def read(reader: Reader, cache: "caching.Cache") -> None:
    """The reader must have the loaded modules already."""
    reader.read("/proc/cmdline", keep=settings.boot_options)
    _read_modprobe(reader)
    reader.run("dmesg", ["dmesg"], keep=logs.kernel_log)

    _read_libraries(reader)
    known = reader.commands.get("ldconfig", {}).get("output", "")
    if "libcuda.so.1" in known:
        files = ["/etc/ld.so.cache"] + list(map(glob.escape, re.findall(r"libcuda\.so\.1 .*=> (/.*)", known)))
        if os.path.exists("/dev/dxg"):  # WSL's libcuda only passes the question on to Windows's driver
            cache = caching.no_cache
        caching.remembered(reader, cache, "libcuda", files, None, _ask_libcuda)
    reader.note("/usr/bin/nvidia-uninstall", "/usr/bin/nvidia-installer")
    if any("SecureBoot" in path and text == "1" for path, text in reader.files.items()):
        for key in reader.note(*SIGNING_KEYS):
            reader.run("mokutil " + key, ["mokutil", "--test-key", key], keep=KEY_STATES)
    _read_initramfs(reader)


def _ask_libcuda(reader: Reader) -> None:
    reader.run("cuDriverGetVersion", [sys.executable, "-I", "-S", "-c", ASK_LIBCUDA], keep=LIBCUDA_ANSWER)


def _read_modprobe(reader: Reader) -> None:
    """Record the files about the two drivers, and those that hide one of them by having its name."""
    patterns = [directory + "/*.conf" for directory in MODPROBE_DIRS]
    names = {os.path.basename(path) for path, text in reader.texts(*patterns) if re.search("nvidia|nouveau", text)}
    paths = []
    for directory in MODPROBE_DIRS:
        for name in sorted(names):
            paths += reader.note(directory + "/" + glob.escape(name))
    for path in paths:
        was_read = reader.read_editable(glob.escape(path), keep=settings.modprobe)
        if not was_read and path not in reader.unreadable:
            reader.files[path] = ""  # a link to /dev/null


def _read_libraries(reader: Reader) -> None:
    """Record the copies of the stack's libraries that the loader knows, and the settings that lead to them."""
    reader.run("ldconfig", ["ldconfig", "-p"], keep=CACHED_LIBRARIES)
    cached = re.findall(r"=> (/.*)", reader.commands.get("ldconfig", {}).get("output", ""))
    reader.note_with_target(*map(glob.escape, cached))
    for path in cached:
        if re.search(r"/lib(cuda|nvidia-ml)\.so\.1$", path) and not path.startswith(SYSTEM_LIBRARIES):
            reader.note(glob.escape(path[: -len(".1")]) + "*")  # all of a copy that someone has made
    keep = functools.partial(settings.loader_directories, wanted=set(map(os.path.dirname, cached)))
    for path, text in reader.texts("/etc/ld.so.conf", "/etc/ld.so.conf.d/*.conf"):
        if path == LOADER_FILE or keep(text).strip():
            reader.read_editable(glob.escape(path), keep=keep)
            reader.note(glob.escape(path))
    for name in ("/libcuda.so.[0-9]*.*", "/libnvidia-ml.so.[0-9]*.*"):
        reader.note(*[directory + name for directory in LIBRARY_DIRS])
    _read_user_library_path(reader)


def _read_user_library_path(reader: Reader) -> None:
    """Record only those entries of LD_LIBRARY_PATH that hold libcuda or cuDNN."""
    directories = [
        directory for directory in os.environ.get("LD_LIBRARY_PATH", "").split(":") if directory.startswith("/")
    ]
    relevant = []
    for directory in map(os.path.normpath, directories):
        patterns = [glob.escape(directory) + name for name in USER_LIBRARIES]
        if any(glob.glob(pattern) for pattern in patterns):
            reader.note_with_target(*patterns)
            relevant.append(directory)
    reader.environment["LD_LIBRARY_PATH"] = ":".join(relevant)


def _read_initramfs(reader: Reader) -> None:
    """Record what each initramfs holds, but only while the wrong module is loaded: listing one takes seconds."""
    loaded = reader.files.get("/sys/module/nvidia/version", "").strip()
    for image in glob.glob("/boot/initrd.img-*") + glob.glob("/boot/initramfs-*.img"):
        release = re.sub(r"^/boot/(initrd\.img|initramfs)-|\.img$", "", image)
        prefix = "modinfo /lib/modules/{}/".format(release)
        on_disk = [result["output"] for key, result in reader.commands.items() if key.startswith(prefix)]
        differs = loaded and not any(loaded in info.split() for info in on_disk)
        if on_disk and (differs or "/sys/module/nouveau" in reader.paths):
            lister = "lsinitramfs" if "initrd.img" in image else "lsinitrd"
            if not os.access(image, os.R_OK):
                reader.unreadable[image] = "only root may read it"
                continue
            reader.run("initramfs " + release, [lister, image], keep=IN_INITRAMFS)
