"""Builds the part of the bundle that seldom changes: conda-forge's Python, and stackfix's dependencies from wheels."""

import os
import shutil
from pathlib import Path

import binaries
import licenses
from common import CONDA_OPTIONS, FILES, GLIBC, HERE, INTERPRETER, PREFIX, PYTHON, SITE, STDLIB, run, write
from license_sources import Sources

_UNUSED_IN_STDLIB = (
    *("site-packages", "test", "idlelib", "tkinter", "turtle*", "ensurepip", "venv", "lib2to3", "pydoc_data", "curses"),
    *("config-3*", "__pycache__", "*.orig", "_test*", "_xx*", "xx*", "_ctypes_test*"),
    # Each of these would bring a library along. Without curses and readline, nothing looks for terminfo.
    *("_tkinter.*", "_curses*", "readline.*", "nis.*", "_crypt.*", "_uuid.*"),
)
# Ansible's own tests, and what only ansible-runner's command line imports.
_UNUSED_IN_SITE = ("ansible_test", "daemon", "python_daemon-*", "lockfile", "lockfile-*")
_EXTENSION = f"cpython-{PYTHON.replace('.', '')}-x86_64-linux-gnu.so"
# These wheels hold Rust crates and C libraries without their licences. conda-forge's builds of the same releases bring
# the crates' texts and link to its own libraries, so their binaries replace the wheels'.
_FROM_CONDA = {
    "uv": "bin/uv",
    "cryptography": f"{SITE}/cryptography/hazmat/bindings/_rust.abi3.so",
    "cffi": f"{SITE}/_cffi_backend.{_EXTENSION}",
    "pyyaml": f"{SITE}/yaml/_yaml.{_EXTENSION}",
}
_WITHOUT_LEGACY_CIPHERS = """
# stackfix's bundle has no legacy provider, and Ansible's vault needs none.
import warnings
warnings.filterwarnings("ignore", "OpenSSL 3's legacy provider failed to load")
"""
_ANSIBLE_COMMANDS = ("ansible-playbook", "ansible-inventory", "ansible-galaxy", "ansible-config", "ansible-vault")
# A shebang cannot be relative, so the shell starts the Python beside it.
_SCRIPT_HEAD = f"""#!/bin/sh
'''exec' "${{0%/*}}/{Path(INTERPRETER).name}" -I -B "$0" "$@"
'''
"""
# The user's settings are written for the system's OpenSSL, and must still reach ssh and apt.
_IGNORED_VARIABLES = {"OPENSSL_CONF": "STACKFIX_SSL", "OPENSSL_MODULES": "STACKFIX_SSLMOD"}


def build(tree: Path, scratch: Path, requirements: list[str]) -> None:
    environment = scratch / "conda"
    _create_environment(environment)
    from_conda = _copy_python(environment, tree)
    _install_wheels(environment, tree, requirements)
    for name in _FROM_CONDA.values():
        (tree / name).unlink()
        from_conda[Path(shutil.copy(environment / name, tree / name))] = environment / name
    from_conda |= _copy_libraries(environment, tree, list(from_conda))
    for path in binaries.elf_files(tree):
        if path.name != "uv":
            binaries.rename_strings(path, _IGNORED_VARIABLES)
    if problems := list(binaries.problems(tree)):
        raise SystemExit("\n".join([f"The bundle would not run everywhere from glibc {GLIBC} on:", *problems]))
    write(tree / "lib/LICENSES.txt", licenses.text(tree, environment, from_conda, Sources(scratch)))
    compile_all(tree, tree / STDLIB)


def compile_all(tree: Path, directory: Path, *options: str) -> None:
    """Write the byte code now, in a form that holds whatever times the files get. The bundle never writes any."""
    paths = ("-s", tree, "-p", PREFIX)
    fixed = ("-f", "--invalidation-mode", "unchecked-hash")
    run(tree / INTERPRETER, "-I", "-B", "-m", "compileall", "-q", "-j0", *fixed, *paths, *options, directory)


def _create_environment(environment: Path) -> None:
    pinned = [
        line for line in (HERE / "constraints.txt").read_text().splitlines() if line.split("==")[0] in _FROM_CONDA
    ]
    options = (*CONDA_OPTIONS, "--prefix", environment, "--relocate-prefix", PREFIX)
    variables = {**os.environ, "CONDA_OVERRIDE_GLIBC": GLIBC}
    run("micromamba", "create", *options, f"python={PYTHON}", "pip", *pinned, env=variables)


def _copy_python(environment: Path, tree: Path) -> dict[Path, Path]:
    """Copy the interpreter and its library. Return each binary with the file that it came from."""
    shutil.copytree(environment / STDLIB, tree / STDLIB, ignore=shutil.ignore_patterns(*_UNUSED_IN_STDLIB))
    origins = {path: environment / path.relative_to(tree) for path in binaries.elf_files(tree)}
    origins[tree / INTERPRETER] = environment / f"bin/python{PYTHON}"
    (tree / "bin").mkdir()
    run("strip", "-o", tree / INTERPRETER, origins[tree / INTERPRETER])
    return origins


def _copy_libraries(environment: Path, tree: Path, users: list[Path]) -> dict[Path, Path]:
    """Copy what these binaries link to, under private names. Return each copy with the file that it came from."""
    names, origins, pending = {}, {}, list(users)
    while pending:
        for name in binaries.needs_of(pending.pop()).libraries:
            # libgcc_s must be the only one in a process, and the system's libraries want their own.
            if name not in names and name != "libgcc_s.so.1" and (environment / "lib" / name).exists():
                names[name] = binaries.private_name(name)
                copy = Path(shutil.copy(environment / "lib" / name, tree / "lib" / names[name]))
                origins[copy] = environment / "lib" / name
                pending.append(copy)
    for path in [*users, *origins]:
        binaries.rename_strings(path, names)
    return origins


def _install_wheels(environment: Path, tree: Path, requirements: list[str]) -> None:
    site = tree / SITE
    # In order of preference. Only libsolv needs the second.
    platforms = ("--platform", "manylinux2014_x86_64", "--platform", "manylinux_2_28_x86_64")
    options = ("--no-compile", "--only-binary", ":all:", "--constraint", HERE / "constraints.txt", "--target", site)
    run(environment / "bin/python3", "-I", "-m", "pip", "install", *platforms, *options, *requirements)
    (site / "bin/uv").rename(tree / "bin/uv")
    for name in _ANSIBLE_COMMANDS:
        write(tree / "bin" / name, _SCRIPT_HEAD + (site / "bin" / name).read_text().partition("\n")[2], 0o755)
    for pattern in ("bin", *_UNUSED_IN_SITE):
        for directory in site.glob(pattern):
            shutil.rmtree(directory)
    for path in [*site.glob("charset_normalizer/*.so"), *site.glob("*__mypyc.*.so")]:  # it has the same in Python
        path.unlink()
    shutil.copyfile(FILES / "certifi_core.py", site / "certifi/core.py")
    package = site / "cryptography/__init__.py"
    write(package, package.read_text() + _WITHOUT_LEGACY_CIPHERS)
    for path in [*binaries.elf_files(site / "solv"), *binaries.elf_files(site / "solv.libs")]:
        binaries.use_old_fcntl(path)
