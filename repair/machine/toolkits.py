"""CUDA toolkits and copies of cuDNN, from their files and their packages."""

from __future__ import annotations

import re
from posixpath import basename, dirname

from repair.host.locations import CUDA_LINK
from repair.knowledge.components import PackageKind
from repair.machine import loader
from repair.machine.model import Cudnn, Toolkit
from repair.machine.packages import DISTRIBUTION_LINE, Packages
from repair.machine.snapshot import PathInfo, Snapshot
from repair.versions import Version

DISTRIBUTION_ROOT = "/usr"
_ROOT = r"/usr/local/cuda(-[0-9]{1,2}\.[0-9]{1,2})?|/opt/cuda"
_MAX_COPIES = 200


def read_toolkits(snapshot: Snapshot, packages: Packages) -> tuple[Toolkit, ...]:
    default = snapshot.paths.get(CUDA_LINK, PathInfo()).real
    roots = snapshot.paths_matching(_ROOT)
    # A link to another root is that toolkit again; a link to another disk is a toolkit of its own.
    own = [root for root, info in roots.items() if info.real and (info.real == root or info.real not in roots)]
    found = [_from_files(snapshot, root, roots[root].real == default) for root in own[:_MAX_COPIES]]
    toolkits = [toolkit for toolkit in found if toolkit]
    for packaged in from_packages(packages):
        places = [(toolkit.root, toolkit.version) for toolkit in toolkits]
        if (packaged.root, packaged.version) in places:
            position = places.index((packaged.root, packaged.version))
            toolkits[position] = toolkits[position]._replace(packaged=True)
        elif packaged.root == DISTRIBUTION_ROOT:
            toolkits.append(packaged)
        else:
            toolkits.append(packaged._replace(present=False, has_nvcc=False, found_by_loader=True))
    return tuple(sorted(toolkits, key=lambda toolkit: toolkit.version))


def from_packages(packages: Packages) -> list[Toolkit]:
    """Return the toolkits that the packages promise. The distribution's own installs under /usr."""
    roots = set()
    for _, classification in packages.of_kind(PackageKind.TOOLKIT):
        version = classification.version
        if version and classification.line == DISTRIBUTION_LINE:
            roots.add((version, DISTRIBUTION_ROOT))
        elif version:
            roots.add((version, f"/usr/local/cuda-{version}"))
    return [
        Toolkit(version, root, on_path=root == DISTRIBUTION_ROOT, found_by_loader=root == DISTRIBUTION_ROOT)
        for version, root in sorted(roots)
    ]


def _from_files(snapshot: Snapshot, root: str, default: bool) -> Toolkit | None:
    runtimes = snapshot.paths_matching(rf"{re.escape(root)}/lib(64)?/libcudart\.so\..*")
    nvcc = snapshot.paths.get(f"{root}/bin/nvcc", PathInfo())
    version = _version(snapshot, root)
    if version is None or not (nvcc.real or runtimes):
        return None  # what an uninstall left, or only a compat directory
    on_path = "\n".join(snapshot.files_matching(r"/etc/(environment|profile|profile\.d/.*)").values())
    uninstallers = snapshot.paths_matching(rf"{re.escape(root)}/bin/(cuda-uninstaller|uninstall_cuda_[0-9.]+pl)")
    # Of two toolkits with one soname the loader takes the first, and that serves programs built with either.
    cached = {copy.soname for copy in loader.copies(snapshot, "cudart") if copy.found_by != loader.USER_PATH}
    return Toolkit(
        version=version,
        root=root,
        packaged=bool(nvcc.owner) or any(info.owner for info in runtimes.values()),
        default=default,
        has_nvcc=bool(nvcc.real),
        max_gcc=_max_gcc(snapshot, root),
        on_path=f"{root}/bin" in on_path or (default and f"{CUDA_LINK}/bin" in on_path),
        found_by_loader=not runtimes or not cached.isdisjoint(map(basename, runtimes)),
        uninstaller=next(iter(uninstallers), ""),
    )


def _version(snapshot: Snapshot, root: str) -> Version | None:
    """Return the toolkit's series. The directory's name counts last: people rename them."""
    coded = cuda_from_number(snapshot.text(f"{root}/include/cuda.h"))
    if coded:
        return coded
    stated = snapshot.text(f"{root}/version.json").partition('"cuda"')[2] or snapshot.text(f"{root}/version.txt")
    version = Version.find(stated or basename(root))
    return version.series if version and len(version.parts) > 1 else None


def cuda_from_number(text: str) -> Version | None:
    """Return 12.4 for 12040."""
    coded = re.search(r"\b[1-9][0-9]{3,4}\b", text)
    return Version.parse(f"{int(coded[0]) // 1000}.{int(coded[0]) % 1000 // 10}") if coded else None


def _max_gcc(snapshot: Snapshot, root: str) -> Version | None:
    """Return the newest gcc that the toolkit's host_config.h accepts."""
    error = snapshot.text(f"{root}/include/crt/host_config.h") or snapshot.text(f"{root}/include/host_config.h")
    return Version.find(error.partition("later than")[2])


def dangling_cuda_link(snapshot: Snapshot) -> str:
    """Return where /usr/local/cuda points, if nothing is there."""
    link = snapshot.paths.get(CUDA_LINK, PathInfo())
    return "" if link.real else link.link


def read_cudnns(snapshot: Snapshot, packages: Packages) -> tuple[Cudnn, ...]:
    """Return every copy of cuDNN, in the loader's order, and then the packages whose library is missing."""
    seen_by_loader = {copy.real: copy.found_by for copy in reversed(list(loader.copies(snapshot, "cudnn")))}
    files = {
        info.real: info.owner for info in snapshot.paths_matching(r".*/libcudnn\.so\.[0-9.]+").values() if info.real
    }
    in_order = dict.fromkeys([*reversed(seen_by_loader), *files])
    packaged = {cudnn.package: cudnn for cudnn in cudnns_from_packages(packages)}
    cudnns, unmatched = [], dict(packaged)
    for path in list(in_order)[:_MAX_COPIES]:
        numbered = Version.find(basename(path).partition(".so")[2])
        version = _cudnn_version(numbered)
        owner = files.get(path, "").partition(":")[0]
        promised = packaged.get(owner or _downloader_of(version, unmatched))
        if promised:
            unmatched.pop(promised.package, None)
            cudnns.append(promised._replace(path=path, found_by=seen_by_loader.get(path, "")))
        elif version and numbered:
            cudnn = Cudnn(version.cut(3), None, path, owner, seen_by_loader.get(path, ""))
            loose = () if owner else _unpacked_files(snapshot, path, numbered.major)
            cudnns.append(cudnn._replace(seen_by_loader=path in seen_by_loader, files=loose))
    # Tarballs copied without their links hold one library three times, under ever shorter names.
    return (*_without_repeats(cudnns), *(cudnn._replace(present=False) for cudnn in unmatched.values()))


def _downloader_of(version: Version | None, packaged: dict[str, Cudnn]) -> str:
    """Return the package behind a library that none owns: Debian's only downloads it."""
    for name, cudnn in packaged.items():
        if version and cudnn.version.series == version.series:
            return name
    return ""


def _cudnn_version(in_file_name: Version | None) -> Version | None:
    """Return the version for the number in a file's name.

    cuDNN 2 and 3 bore their CUDA's number: libcudnn.so.6.5.48 and libcudnn.so.7.0.64, where 7.0 ended at 7.0.5.
    """
    parts = in_file_name.parts if in_file_name else ()
    if parts[:2] == (6, 5):
        return Version.parse("2")
    if parts == (7, 0) or (7, 0, 50) < parts < (7, 1):
        return Version.parse("3")
    return in_file_name


def _without_repeats(cudnns: list[Cudnn]) -> list[Cudnn]:
    by_soname: dict[tuple[str, int, str], Cudnn] = {}
    for cudnn in cudnns:
        key = (dirname(cudnn.path), cudnn.version.major, cudnn.package)
        first = by_soname.setdefault(key, cudnn)
        if len(cudnn.version.parts) > len(first.version.parts):
            by_soname[key] = first._replace(version=cudnn.version)
    return list(by_soname.values())


def _unpacked_files(snapshot: Snapshot, library: str, major: int) -> tuple[str, ...]:
    """Return the libraries of that major beside `library`, under /usr/local, with their links and headers."""
    found = snapshot.paths_matching(r"/usr/local/(cuda[0-9.-]*/)?lib(64)?/libcudnn\w*\.so[0-9.]*")
    ours = re.compile(rf"{re.escape(dirname(library))}/libcudnn\w*\.so\.{major}(\.[0-9.]+)?").fullmatch
    libraries = [path for path, info in found.items() if ours(info.real) and not info.owner]
    if not libraries:
        return ()
    # Under one root only, though /usr/local/cuda repeats it.
    root = max(sorted({dirname(dirname(path)) for path in libraries}), key=len)
    headers = snapshot.paths_matching(rf"{re.escape(root)}/include/cudnn\w*\.h")
    return (*(path for path in libraries if dirname(dirname(path)) == root), *headers)


def cudnns_from_packages(packages: Packages) -> list[Cudnn]:
    return [
        Cudnn(classification.version.cut(3), classification.built_for, package=package.name)
        for package, classification in packages.of_kind(PackageKind.CUDNN)
        if classification.version
    ]
