"""What Debian packages set up beside their files: system users, enabled units, and conffiles that people change."""

import glob
import hashlib
import os
import pwd

from . import lazy_re

# The driver's own scripts and triggers run these, so their failure is never someone else's matter.
SERVES_THE_STACK = lazy_re.compile(r"dkms|libc-bin|initramfs-tools.*|dracut.*|kmod")
INFO = "/var/lib/dpkg/info"
# nvidia-docker2 ships it, yet it is Docker's and the administrator's: see actions/docker_settings.py.
DOCKER_SETTINGS = "/etc/docker/daemon.json"
UNIT_FILE = lazy_re.compile(r"(?:/usr)?/lib/systemd/system/([^/]+\.(?:service|socket|timer|path))")
_HELPER_STATE = "/var/lib/systemd/deb-systemd-helper-"
_ENABLED_BY_SCRIPT = lazy_re.compile(r"""deb-systemd-helper enable ['"]?([\w@.-]+)""")
_UNIT_USER = lazy_re.compile(r"(?m)^(?:User=|ExecStart=.* (?:--user[ =]|-u ))([a-z_][\w-]*)")
_CONFFILE = lazy_re.compile(r"(?m)^\s*(/.*) ([0-9a-f]{32})(?: [a-z-]+)*$")


def info_path(package: str, member: str) -> str:
    """Return where dpkg keeps a script or the file list of NAME:ARCH. Only some paths have the architecture."""
    qualified = "{}/{}.{}".format(INFO, package, member)
    return qualified if os.path.exists(qualified) else "{}/{}.{}".format(INFO, package.partition(":")[0], member)


def changed_conffiles(field: str) -> "dict[str, str]":
    """Map the paths in a Conffiles field that differ from the package's to "edited" or "deleted"."""
    changed = {}
    for path, digest in _CONFFILE.findall(field):
        try:
            with open(path, "rb") as file:
                if hashlib.md5(file.read()).hexdigest() != digest:
                    changed[path] = "edited"
        except FileNotFoundError:
            changed[path] = "deleted"
        except (OSError, ValueError):  # only root may read it, or FIPS mode forbids MD5
            continue
    return changed


def lost(package: str) -> "list[tuple[str, str]]":
    """Return the ("user", NAME) and ("unit", NAME) that an installed package set up, and that are gone.

    A unit that the administrator disabled is not lost: deb-systemd-helper still has its record of it.
    """
    script = _text(info_path(package, "postinst"))
    files = _text(info_path(package, "list")).split("\n") if script else []
    units = {os.path.basename(path): _text(path) for path in files if UNIT_FILE.fullmatch(path)}
    users = set()
    for text in units.values():
        users.update(_UNIT_USER.findall(text))
    found = [("user", user) for user in sorted(users) if user in script and not _user_exists(user)]
    for unit in sorted(set(_ENABLED_BY_SCRIPT.findall(script))):
        if "WantedBy=" in units.get(unit, "") and not unit_state_files(unit):
            found.append(("unit", unit))
    return found


def unit_state_files(unit: str) -> "list[str]":
    """Return the links that enable or mask a unit, and deb-systemd-helper's records of them."""
    name = glob.escape(unit)
    patterns = ["/etc/systemd/system/*.{}/{}".format(kind, name) for kind in ("wants", "requires")]
    patterns += [_HELPER_STATE + place + name for place in ("enabled/*/", "masked/")]
    patterns.append(_HELPER_STATE + "enabled/" + name + ".dsh-also")
    mask = "/etc/systemd/system/" + unit
    paths = []
    for pattern in patterns:
        paths += glob.glob(pattern)
    if os.path.islink(mask):
        paths.append(mask)
    return paths


def _user_exists(name: str) -> bool:
    try:
        return bool(pwd.getpwnam(name))
    except KeyError:
        return False


def _text(path: str) -> str:
    try:
        with open(path, encoding="utf-8", errors="replace") as file:
            return file.read()
    except OSError:
        return ""
