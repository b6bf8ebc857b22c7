"""Build the single file, the .deb, the .rpm and the wheel. `make dist` runs this."""

import argparse
import fcntl
import hashlib
import os
import platform
import shutil
import sys
import tempfile
import zipfile
from email import message_from_bytes
from pathlib import Path

import packages
import runtime
from common import CHECKOUT, FILES, HERE, INTERPRETER, SITE, run

from repair import __version__

KINDS = ("file", "deb", "rpm", "wheel")
_TOOLS = {
    "file": ("micromamba", "strip", "makeself"),
    "deb": ("micromamba", "strip", "dpkg-deb"),
    "rpm": ("micromamba", "strip", "rpmbuild"),
    "wheel": (),
}
_RUNTIME_RECIPE = (
    *("common.py", "runtime.py", "binaries.py", "constraints.txt", "files/certifi_core.py"),
    *("licenses.py", "license_sources.py", "crates.py"),
)
# Ansible loads the plugins among these, and they cannot be imported on their own.
_IMPORT_EVERYTHING = """
import importlib, pkgutil, ansible.cli.playbook, ansible_runner, repair, requests, solv, ssl, subprocess, uv
for module in pkgutil.walk_packages(repair.__path__, "repair."):
    if not module.name.endswith(("__main__", "_plugin")):
        importlib.import_module(module.name)
subprocess.run([uv.find_uv_bin(), "--version"], check=True)
from ansible.parsing.vault import VaultAES256, VaultSecret
assert VaultAES256.decrypt(VaultAES256.encrypt(b"text", VaultSecret(b"key")), VaultSecret(b"key")) == b"text"
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=KINDS, action="append", help="build just this; repeatable")
    parser.add_argument("--output", type=Path, default=CHECKOUT / "dist")
    parser.add_argument("--cache", type=Path, default=CHECKOUT / "build/bundle", help="keeps Python and the libraries")
    args = parser.parse_args()
    kinds, output, cache = args.only or KINDS, args.output.resolve(), args.cache.resolve()
    _check_machine(kinds)

    os.umask(0o022)
    output.mkdir(parents=True, exist_ok=True)
    cache.mkdir(parents=True, exist_ok=True)
    with open(cache / "lock", "w") as lock, tempfile.TemporaryDirectory(dir=cache) as name:
        fcntl.flock(lock, fcntl.LOCK_EX)
        scratch = Path(name)
        wheel = _wheel(scratch)
        if "wheel" in kinds:
            print(shutil.copy(wheel, output))
        if set(kinds) == {"wheel"}:
            return
        bundle = _bundle(_runtime(wheel, cache, scratch), wheel, scratch / "bundle")
        if "file" in kinds:
            print(_single_file(bundle, output))
        if "deb" in kinds:
            print(packages.deb(bundle, scratch, output))
        if "rpm" in kinds:
            print(packages.rpm(bundle, scratch, output))


def _check_machine(kinds: tuple[str, ...]) -> None:
    tools = {tool for kind in kinds for tool in _TOOLS[kind]}
    if tools and (sys.platform, platform.machine()) != ("linux", "x86_64"):
        raise SystemExit("The bundle can be built only on Linux for x86_64.")
    if missing := sorted(tool for tool in tools if not shutil.which(tool)):
        raise SystemExit(f"The build needs {', '.join(missing)}. docs/install.md says where they come from.")


def _wheel(scratch: Path) -> Path:
    """Build it from a copy, since setuptools would add the files that an earlier build left in build/."""
    source = scratch / "source"
    shutil.copytree(CHECKOUT / "repair", source / "repair", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(CHECKOUT / name, source)
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", scratch, source)
    return next(scratch.glob("stackfix-*.whl"))


def _runtime(wheel: Path, cache: Path, scratch: Path) -> Path:
    """Return Python and the wheel's dependencies, built anew when their recipe has changed."""
    with zipfile.ZipFile(wheel) as archive:
        metadata = message_from_bytes(archive.read(f"stackfix-{__version__}.dist-info/METADATA"))
    requirements = [line for line in metadata.get_all("Requires-Dist", []) if "extra ==" not in line]
    recipe = repr([requirements, *((HERE / name).read_bytes() for name in _RUNTIME_RECIPE)])
    tree = cache / f"runtime-{hashlib.sha256(recipe.encode()).hexdigest()[:10]}"
    if not tree.exists():
        for outdated in cache.glob("runtime-*"):
            shutil.rmtree(outdated)
        runtime.build(scratch / "runtime", scratch, requirements)
        (scratch / "runtime").rename(tree)
    return tree


def _bundle(runtime_tree: Path, wheel: Path, tree: Path) -> Path:
    shutil.copytree(runtime_tree, tree, copy_function=os.link)
    shutil.unpack_archive(wheel, tree / SITE, "zip")
    shutil.copyfile(FILES / "start.py", tree / "lib/start.py")
    runtime.compile_all(tree, tree / SITE / "repair", "-x", "/repair/collection/")
    run("chmod", "-R", "u+w,go-w,a+rX", tree)
    run(tree / INTERPRETER, "-I", "-B", "-c", _IMPORT_EVERYTHING)
    return tree


def _single_file(bundle: Path, output: Path) -> Path:
    file = output / f"stackfix-{__version__}-linux-x86_64"
    kilobytes = run("du", "-sk", bundle).split()[0]
    variables = {**os.environ, "LAUNCHER": str(FILES / "launcher.sh"), "UNPACKED_KB": kilobytes}
    # Debian does not always have xz, but every system has gzip.
    packing = ("--gzip", "--complevel", 6, "--tar-format", "gnu", "--tar-extra", "--owner=0 --group=0")
    checks = ("--sha256", "--nomd5", "--nocrc")
    header = ("--header", FILES / "makeself-header.sh")
    operands = (bundle, file, __version__, INTERPRETER)
    run("makeself", "--quiet", "--tar-quietly", *packing, *checks, *header, *operands, env=variables)
    return file


if __name__ == "__main__":
    main()
