"""Writes files that root will run."""

from __future__ import annotations

import grp
import os
import pwd
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from repair.host.system import disk


def write_files(files: Mapping[str, str], directory: Path) -> None:
    """Write the files so that nobody else may change them, whatever the umask."""
    for name, text in files.items():
        path = directory.absolute() / name
        make_directory(path.parent)
        path.unlink(missing_ok=True)
        with open(path, "xb", opener=partial(os.open, mode=0o644)) as file:
            os.fchmod(file.fileno(), 0o644)
            file.write(text.encode("utf-8", "replace"))


def make_directory(path: Path) -> None:
    """Make the directory and its missing parents, none of them writable by others."""
    if not path.is_dir():
        make_directory(path.parent)
        path.mkdir(0o755)


def open_to_others(path: Path) -> str:
    """Return where someone other than root and the invoking user could replace `path`, or "" if nowhere."""
    sudo_uid = os.environ.get("SUDO_UID", "")
    users, groups = {0, os.geteuid()}, {0}
    if sudo_uid.isdigit():
        users.add(int(sudo_uid))
    for user in users:
        groups.update(_private_group(user))
    return disk.open_to_others(str(path), users, groups)


def _private_group(uid: int) -> list[int]:
    """Return the user's primary group, if it is named after them and has no other member."""
    try:
        user = pwd.getpwuid(uid)
        group = grp.getgrgid(user.pw_gid)
    except KeyError:
        return []
    is_private = group.gr_name == user.pw_name and set(group.gr_mem) <= {user.pw_name}
    return [group.gr_gid] if is_private else []
