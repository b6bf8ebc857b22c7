"""dnf's own settings, and its repositories as a plan would leave them."""

import glob
import os
import re

from ..edits import edited
from ..text import decode_settings

MYPY = False
if MYPY:
    from typing import Any

MAIN = "/etc/dnf/dnf.conf"
REPOSITORIES, KEYS = "/etc/yum.repos.d", "/etc/pki/rpm-gpg"
OVERRIDES = ("/usr/share/dnf5/repos.override.d", "/etc/dnf/repos.override.d")
_DROP_INS = ("/usr/share/dnf5/libdnf.conf.d", "/etc/dnf/libdnf5.conf.d")
_ADDING_UP = ("exclude", "excludepkgs", "includepkgs", "installonlypkgs", "exclude_from_weak")


def is_dnf5() -> bool:
    return "dnf5" in os.path.basename(os.path.realpath("/usr/bin/dnf"))


def is_on(value: str) -> bool:
    return value.strip().lower() in ("1", "true", "yes", "on")


def sections(raw: bytes) -> "dict[str, dict[str, str]]":
    """Return the settings in each section of an INI file. Raises ValueError."""
    import configparser  # a machine without dnf needs this module too, but never this function

    parser = configparser.RawConfigParser(strict=False, delimiters=("=",))
    try:
        parser.read_string(decode_settings(raw))
    except configparser.Error as error:
        raise ValueError(error) from None
    return {name: dict(parser.items(name)) for name in parser.sections()}


def main_files() -> "list[str]":
    """Return dnf's settings files in the order of reading."""
    drop_ins = {}  # of two with one name, the administrator's hides the distribution's
    if is_dnf5():
        for drop_in_dir in _DROP_INS:
            for path in glob.glob(drop_in_dir + "/*.conf"):
                drop_ins[os.path.basename(path)] = path
    return [drop_ins[name] for name in sorted(drop_ins)] + [MAIN]


def main() -> "dict[str, str]":
    """Return the [main] settings of all those files together."""
    settings = {}  # type: dict[str, str]
    for path in main_files():
        try:
            with open(path, "rb") as file:
                own = sections(file.read()).get("main", {})
        except (OSError, ValueError):
            continue
        for name, value in own.items():
            adds = name in _ADDING_UP and value and name in settings
            settings[name] = settings[name] + " " + value if adds else value
    return settings


def listed(settings: "dict[str, str]", name: str) -> "list[str]":
    """Return the words of a setting that is a list."""
    return re.findall(r"[^\s,]+", settings.get(name, ""))


def repository_dirs() -> "list[str]":
    """Return the directories that dnf reads .repo files from."""
    usual = [REPOSITORIES, "/etc/distro.repos.d", "/usr/share/dnf5/repos.d" if is_dnf5() else "/etc/yum/repos.d"]
    return listed(main(), "reposdir") or usual


def planned_repository_dirs(edits: "list[dict[str, Any]]", scratch: str) -> "list[str]":
    """Write the plan's new repositories and keys into `scratch`. Return the directories to read repositories from."""
    files = {step["path"]: edited(b"", step) for step in edits if step["kind"] == "write-file"}
    keys = [path for path in files if os.path.dirname(path) == KEYS]
    new_repositories = [path for path in files if path.endswith(".repo") and not os.path.exists(path)]

    def in_scratch(path: str) -> str:
        return os.path.join(scratch, os.path.basename(path))

    for path in new_repositories:
        for key in keys:
            files[path] = files[path].replace(os.fsencode(key), os.fsencode(in_scratch(key)))
    for path in keys + new_repositories:
        with open(in_scratch(path), "wb") as file:
            file.write(files[path])
    if new_repositories:
        return repository_dirs() + [scratch]
    return repository_dirs()
