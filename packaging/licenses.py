"""Gathers the licences of all that is bundled into one text, and stops the build if a part has none."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.metadata import Distribution, distributions
from pathlib import Path

import crates
from binaries import elf_files
from common import SITE, CondaPackage, conda_packages
from license_sources import NEAREST, Sources, package_texts, read

_INTRODUCTION = f"""\
stackfix's single file and its packages hold the programs and libraries below, each under its own licence.
Those written in Python, Ansible among them, are there as source, in {SITE}.
A Rust crate's source is at the address beside its name. Some of the crates are compiled in only on other systems.

These changes were made for the bundle: unused modules are left out; certifi/core.py is replaced; cryptography hides
one warning; the names of the libraries, of two of OpenSSL's variables and of one symbol that libsolv imports are
changed in the binaries.
"""
_LICENSE_FILE = re.compile(r"licen[sc]e|copying|notice", re.IGNORECASE)
# In the public domain, so its package has no text.
_WITHOUT_TEXT = {"libsqlite"}
# Wheels whose own text only refers to their licence.
_REFERS_TO = {"certifi": "MPL-2.0"}
# Nothing in a binary tells what C code was linked into it. These were looked at, and hold only what is listed here.
_KNOWN_NATIVE_WHEELS = {"markupsafe", "pyahocorasick", "solv"}
# The libraries that auditwheel has put beside a wheel's code, and conda-forge's package of each.
_COPIED_LIBRARY = re.compile(r"(\w+)-[0-9a-f]{8}\.so\.([\d.]+)")
_PACKAGE_OF = {"libxml2": "libxml2", "liblzma": "xz"}


@dataclass(frozen=True)
class Part:
    name: str
    label: str
    texts: list[str]


def text(tree: Path, environment: Path, from_conda: dict[Path, Path], sources: Sources) -> str:
    """Return the listing. `from_conda` has each binary of the tree that is conda's, with the file that it came from."""
    owners = _conda_owners(environment, from_conda)
    wheels = list(distributions(path=[str(tree / SITE)]))
    found = [*_conda_parts(owners, wheels), *_rust_parts(owners, sources)]
    found += [*_wheel_parts(wheels, sources), *_parts_inside_wheels(tree, wheels, set(owners), sources)]
    parts = sorted(found, key=lambda part: (part.name.lower(), part.label))
    if lacking := [part.name for part in parts if not part.texts and part.name not in _WITHOUT_TEXT]:
        raise SystemExit(f"No licence text was found for {', '.join(lacking)}.")
    sections = ["\n\n".join([f"{'=' * 79}\n{part.name} {part.label}\n{'=' * 79}", *part.texts]) for part in parts]
    contents = "\n".join(f"  {part.name} {part.label}" for part in parts)
    return "\n\n".join([_INTRODUCTION.rstrip(), contents, *sections]) + "\n"


def _conda_owners(environment: Path, from_conda: dict[Path, Path]) -> dict[Path, CondaPackage]:
    packages = conda_packages(environment).values()
    by_file = {environment / name: package for package in packages for name in package["files"]}
    return {path: by_file[origin] for path, origin in from_conda.items() if origin in by_file}


def _conda_parts(owners: dict[Path, CondaPackage], wheels: list[Distribution]) -> Iterator[Part]:
    """Yield conda's packages, except those that are listed as the wheel of the same release."""
    as_wheels = {(wheel.name.lower(), wheel.version) for wheel in wheels}
    for name, package in {package["name"]: package for package in owners.values()}.items():
        if (name, package["version"]) not in as_wheels:
            texts = package_texts(Path(package["extracted_package_dir"]))
            yield Part(name, f"{package['version']} ({package['license']})", texts)


def _rust_parts(owners: dict[Path, CondaPackage], sources: Sources) -> Iterator[Part]:
    """Yield the crates and the standard library of each binary that Rust compiled."""
    users = defaultdict(list)
    for path, package in owners.items():
        binary, name = path.read_bytes(), package["name"]
        compilers = crates.compilers(binary)
        if not compilers:
            continue
        gathered = crates.gathered(Path(package["extracted_package_dir"]))
        if unknown := sorted(crates.named_in(binary) - set(gathered)):
            raise SystemExit(f"No licence text was found for {', '.join(map(' '.join, unknown))} in {name}.")
        yield Part(name, "(its Rust crates)", crates.texts(list(gathered.values()), sources.standard))
        for crate, version in gathered:
            if crate == "tikv-jemalloc-sys":  # its texts are for the binding; 0.6.1+5.3.0-1 holds jemalloc 5.3.0
                yield _library("libjemalloc", re.split("[+-]", version)[1], name, sources)
        for compiler in compilers:
            users[compiler].append(name)
    by_release = defaultdict(list)
    for compiler, names in sorted(users.items()):
        by_release[NEAREST.get(("rust", compiler), compiler)].append(_label("rust", compiler, " and ".join(names)))
    for release, labels in by_release.items():
        yield Part("Rust's standard library", "; ".join(labels), sources.rust(release))


def _wheel_parts(wheels: list[Distribution], sources: Sources) -> Iterator[Part]:
    for wheel in wheels:
        own = [file for file in wheel.files or () if file.parts[0].endswith(".dist-info")]
        texts = read(Path(file.locate()) for file in own if _LICENSE_FILE.search(str(file)))
        yield Part(wheel.name, wheel.version, texts)
        if licence := _REFERS_TO.get(wheel.name):
            yield Part(wheel.name, f"({licence})", sources.standard(licence))


def _parts_inside_wheels(tree: Path, wheels: list[Distribution], conda: set[Path], sources: Sources) -> Iterator[Part]:
    """Yield the libraries in the binaries that are not conda's. Stop at a binary whose contents are not known."""
    owners = {Path(file.locate()): wheel.name.lower() for wheel in wheels for file in wheel.files or ()}
    for path in sorted(set(elf_files(tree)) - conda):
        wheel, copied = owners.get(path), _COPIED_LIBRARY.fullmatch(path.name)
        is_unknown_copy = path.parent.suffix == ".libs" and not (copied and copied[1] in _PACKAGE_OF)
        if wheel not in _KNOWN_NATIVE_WHEELS or is_unknown_copy or crates.compilers(path.read_bytes()):
            raise SystemExit(f"No licence text is known for what is compiled into {path.relative_to(tree)}.")
        if copied:
            yield _library(_PACKAGE_OF[copied[1]], copied[2], wheel, sources)


def _library(name: str, version: str, holder: str, sources: Sources) -> Part:
    return Part(name, _label(name, version, holder), sources.library(name, version))


def _label(name: str, version: str, holder: str) -> str:
    nearest = NEAREST.get((name, version))
    return f"{version} in {holder}" + (f", with the texts of {nearest}" if nearest else "")
