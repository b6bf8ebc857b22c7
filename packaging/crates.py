"""The Rust code inside a binary, and the crates' licence texts, which conda-forge gathers as it compiles them."""

import re
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import yaml

# Rust keeps the paths of source files for its panic messages.
_CRATE_PATH = re.compile(rb"/registry/src/[^/]+/([\w-]+?)-(\d+\.\d+\.\d+[\w.+-]*)/")
_COMPILER = re.compile(rb"rustc version (\d+\.\d+\.\d+)")
_NO_FILE = "NOT FOUND"

Crate = dict[str, Any]


def compilers(binary: bytes) -> set[str]:
    """Return the releases of Rust whose standard library is linked in."""
    return {version.decode() for version in _COMPILER.findall(binary)}


def named_in(binary: bytes) -> set[tuple[str, str]]:
    """Return the name and version of each crate that has left a trace."""
    return {(name.decode(), version.decode()) for name, version in _CRATE_PATH.findall(binary)}


def gathered(package: Path) -> dict[tuple[str, str], Crate]:
    """Return the crates of an unpacked conda package, by name and version."""
    crates = {}
    for path in package.glob("info/licenses/THIRDPARTY.yml"):
        for crate in yaml.load(path.read_bytes(), yaml.CSafeLoader)["third_party_libraries"]:
            crates[crate["package_name"], crate["package_version"]] = crate
    return crates


def texts(crates: list[Crate], standard: Callable[[str], list[str]]) -> list[str]:
    """Return each text once, after the crates that it is for."""
    users = defaultdict(list)
    for crate in crates:
        title = f"{crate['package_name']} {crate['package_version']}"
        own = _texts_of(crate, standard)
        if not own:
            raise SystemExit(f"No licence text was found for the crate {title} ({crate['license']}).")
        for text in dict.fromkeys(own):
            users[text.strip("\n")].append(f"  {title} ({crate['license']}) {crate.get('repository') or ''}".rstrip())
    return ["\n".join(["-" * 79, *titles, "-" * 79, "", text]) for text, titles in users.items()]


def _texts_of(crate: Crate, standard: Callable[[str], list[str]]) -> list[str]:
    """Return the crate's own texts, and the standard ones where those are not enough. Empty if one is lacking."""
    own = [one["text"] for one in crate["licenses"] if one["text"] != _NO_FILE]
    absent = [one["license"] for one in crate["licenses"] if one["text"] == _NO_FILE]
    is_a_choice = " AND " not in crate["license"]
    if own and is_a_choice:
        return own
    note = "No file of this licence was found in the crate. This is the standard text."
    supplied = [f"{note}\n\n{text}" for name in absent for text in standard(name)]
    return own + supplied if is_a_choice or len(supplied) == len(absent) else []
