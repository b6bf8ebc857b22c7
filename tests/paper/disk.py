"""The files of a paper machine: those of its packages, and what their scripts, DKMS and ldconfig would add."""

import fnmatch
import glob
import re
from functools import partial
from posixpath import basename, dirname, join, normpath

from repair.host.locations import HELD_KERNEL_FILE
from tests.paper import hooks
from tests.standins import driver
from tests.standins.elf import TRIPLETS
from tests.standins.new_layout import SIGNER
from tests.standins.package import Link

_ALTERNATIVE = re.compile(r"update-alternatives --install (\S+) (\S+) (\S+) (\d+)(.*)")
_ABIS = {"amd64": "libc6,x86-64", "arm64": "libc6,AArch64", "i386": "libc6"}


class Disk:
    def __init__(self):
        self.entries, self.owners, self.children = {}, {}, {"/": set()}

    def put(self, path, content, owner=""):
        self.entries[path], self.owners[path] = content, owner
        while path != "/":
            folder = dirname(path)
            known = folder in self.children
            self.children.setdefault(folder, set()).add(basename(path))
            path = "/" if known else folder

    def delete(self, path):
        self.entries.pop(path, None)
        self.children.pop(path, None)
        self.children.get(dirname(path), set()).discard(basename(path))

    def real(self, path):
        """With every link followed; empty if nothing is there."""
        here = "/"
        for name in filter(None, path.split("/")):
            if name not in self.children.get(here, ()):
                return ""
            step = join(here, name)
            entry = self.entries.get(step)
            here = self.real(normpath(join(here, entry.target))) if isinstance(entry, Link) else step
        return here

    def link(self, path):
        entry = self.entries.get(join(self.real(dirname(path)), basename(path)))
        return entry.target if isinstance(entry, Link) else ""

    def read(self, path):
        content = self.entries.get(self.real(path))
        return content.encode() if isinstance(content, str) else content

    def text(self, path):
        return (self.read(path) or b"").decode()

    def glob(self, pattern):
        found = ["/"]
        for piece in filter(None, pattern.split("/")):
            matching = fnmatch.filter if glob.has_magic(piece) else set.intersection
            wanted = piece if glob.has_magic(piece) else {piece}
            found = [
                join(folder, name)
                for folder in found
                for name in sorted(matching(self.children.get(self.real(folder), set()), wanted))
            ]
        return found


def disk_of(machine):
    disk = Disk()
    disk.put("/etc/os-release", machine.os_release)
    disk.put("/etc/ld.so.conf", "include /etc/ld.so.conf.d/*.conf\n")
    for arch in machine.architectures:
        disk.put(f"/etc/ld.so.conf.d/{TRIPLETS[arch]}.conf", f"/usr/lib/{TRIPLETS[arch]}\n")
    for repository in machine.repositories:
        line = repository.source_line(repository.address, "trusted=yes")
        disk.put(f"/etc/apt/sources.list.d/{repository.name}.list", line)
    for package in machine.installed.values():
        owner = f"{package.name}:{package.arch}" if package.multi_arch == "same" else package.name
        for path, content in package.files.items():
            disk.put(path, content, owner)
    _run_linking_scripts(disk, machine)
    for path in ("/boot/grub/grub.cfg", "/usr/sbin/update-grub") if machine.grub else ():
        disk.put(path, "")
    for path, content in machine.files.items():
        if content is None:
            disk.delete(path)
        else:
            disk.put(path, content)
    for release in machine.kernels:
        _make_modules(disk, machine, release)
    if machine.grub and (held := fallback_kernel(disk, machine)):
        disk.put(HELD_KERNEL_FILE, hooks.held_kernel_file(machine, held))
    disk.put("/var/lib/dpkg/status", machine.status())
    disk.put("/var/lib/apt/extended_states", machine.extended_states())
    return disk


def fallback_kernel(disk, machine):
    return hooks.fallback_kernel(machine, partial(module_for, disk), libcuda_version(disk, machine))


def libcuda_version(disk, machine):
    paths = (
        path for name, abi, path in loader_cache(disk, machine.architectures) if name == "libcuda.so.1" and "64" in abi
    )
    return next((disk.real(path).partition(".so.")[2] for path in paths), "")


def _run_linking_scripts(disk, machine):
    scripts = "\n".join(package.scripts.get("postinst", "") for package in machine.installed.values())
    for target, link in re.findall(r"ln -sfn (\S+) (\S+)", scripts):
        disk.put(link, Link(target))
    for link, name, target, _, slaves in sorted(_ALTERNATIVE.findall(scripts), key=lambda found: int(found[3])):
        disk.put(f"/var/lib/dpkg/alternatives/{name}", "auto\n")
        for path, group, place in [(link, name, target), *re.findall(r"--slave (\S+) (\S+) (\S+)", slaves)]:
            disk.put(path, Link(f"/etc/alternatives/{group}"))
            disk.put(f"/etc/alternatives/{group}", Link(place))


def _make_modules(disk, machine, release):
    """A module's content is what modinfo says of it."""
    modules = {}
    for script in disk.glob(f"/lib/modules/{release}/kernel/nvidia-*/bits/BUILD"):
        path = join(dirname(dirname(script)), "nvidia.ko")
        if any(f" {path} " in package.scripts.get("postinst", "") for package in machine.installed.values()):
            modules[path] = _modinfo(disk.text(script), SIGNER)
    for package in machine.installed.values():
        for name, version in re.findall(r"common\.postinst (\S+) (\S+)", package.scripts.get("postinst", "")):
            source = f"/usr/src/{name}-{version}"
            disk.put(f"/var/lib/dkms/{name}/{version}/source", Link(source))
            if not disk.real(source) or release in machine.unbuilt or not _can_compile(disk, release):
                continue
            if hooks.is_skipped_by_dkms(machine, name, version, release):
                continue
            if driver.is_too_new(release, version):
                log = f"DKMS make.log for {name}-{version} for kernel {release} (x86_64)\nos-mlock.c:42:12: error: x\n"
                disk.put(f"/var/lib/dkms/{name}/{version}/build/make.log", log)
            else:
                module = re.search(r'DEST_MODULE_NAME\[0\]="(.*)"', disk.text(f"{source}/dkms.conf"))[1]
                info = _modinfo(disk.text(f"{source}/link-module"), "DKMS module signing key")
                modules[f"/lib/modules/{release}/updates/dkms/{module}.ko"] = info
    for path, info in modules.items():
        disk.put(path, info)
    # depmod lets a module in updates/ hide one of the same name.
    visible = {basename(path): path.removeprefix(f"/lib/modules/{release}/") for path in modules}
    for name, index in (("dep", "".join(f"{path}:\n" for path in visible.values())), ("dep.bin", "index")):
        path = f"/lib/modules/{release}/modules.{name}"
        if machine.files.get(path, True):  # a test may have deleted or emptied it
            disk.put(path, index)
    disk.put(f"/boot/initrd.img-{release}", "")


def _can_compile(disk, release):
    compiler = re.search(r"CC = (\S+)", disk.text(f"/lib/modules/{release}/build/Makefile"))
    return bool(compiler and disk.real(f"/usr/bin/{compiler[1]}"))


def _modinfo(link_script, signer):
    version, licence = re.search(r'version=(\S+) "license=(.*?)"', link_script).groups()
    return f"version:        {version}\nlicense:        {licence}\nsigner:         {signer}\n"


def module_for(disk, release):
    """The version of the module that `modprobe nvidia` would load, and whether it is open."""
    settings = "\n".join(disk.text(path) for path in disk.glob("/etc/modprobe.d/*.conf"))
    alias = re.search(r"(?m)^(?:alias nvidia|install nvidia modprobe -i) (\S+)", settings)
    for line in disk.text(f"/lib/modules/{release}/modules.dep").splitlines():
        if basename(line) == f"{alias[1] if alias else 'nvidia'}.ko:":
            info = disk.text(f"/lib/modules/{release}/{line[:-1]}")
            return info.split()[1], "GPL" in info
    return None


def loader_cache(disk, architectures):
    """Each library's name, ABI and path, in ldconfig's order."""
    named = [line for path in disk.glob("/etc/ld.so.conf.d/*.conf") for line in disk.text(path).split()]
    found = {}
    for folder in [*named, "/usr/lib"]:
        for path in disk.glob(f"{folder}/lib*.so.*"):
            if disk.link(path) and disk.real(path):
                abi = _ABIS["i386" if "i386" in disk.real(path) else architectures[0]]
                found.setdefault((disk.real(folder), basename(path)), (basename(path), abi, path))
    return list(found.values())
