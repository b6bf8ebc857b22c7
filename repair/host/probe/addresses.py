"""A repository's address, cut down to its host and the directory names that planning knows.

Any other directory name may be a token, so it becomes a label. Equal names get equal labels, which keeps two sources
apart, and lets the planner look for an address by hiding it in the same way. A saved snapshot numbers the labels anew.
"""

import hashlib
import re
from urllib.parse import unquote

from .. import lazy_re

HASHED_LABEL = lazy_re.compile(r"hidden-[0-9a-f]{16}")
LABEL = lazy_re.compile(r"hidden-(?:[0-9a-f]{16}|[0-9]{1,5})")
_SCHEME = lazy_re.compile(r"(?:(?:tor|mirror)\+)?(?:https?|ftp|file|copy|cdrom|mirror|s3|ssh|rsh):|ar\+https:")
_HOST = lazy_re.compile(r"(?:[A-Za-z0-9][A-Za-z0-9._-]{0,252}|\[[0-9A-Fa-f:.]{2,45}\])(?::[0-9]{1,5})?")
_ARCHITECTURE = r"amd64|arm64|armhf|i386|ppc64el|ppc64le|x86_64|aarch64|sbsa|all|\$\(ARCH\)|\$basearch"
_KNOWN = lazy_re.compile(
    r"|\.|dists|Packages|InRelease|Release|repodata|repomd\.xml|deb|rpm|repos|stable|experimental|ppa|graphics-drivers|epel|pub|Everything|\$releasever"
    r"|main|contrib|non-free(?:-firmware)?|restricted|universe|multiverse|updates"
    r"|compute|cuda|machine-learning|libnvidia-container|nvidia(?:-container-runtime|-docker)?"
    r"|(?:ubuntu|debian|rhel|fedora)(?:[0-9]{1,2}(?:\.?[0-9]{2})?)?|wsl-ubuntu|ubuntu-ports|debian-security"
    r"|(?:binary-)?(?:" + _ARCHITECTURE + ")|" + HASHED_LABEL.pattern
)
_LOCAL_INSTALLER = lazy_re.compile(
    r"/var/(?:cuda|cudnn|nccl|nvidia-driver|nv-tensorrt)(?:-local)?-repo-[\w.-]{1,99}(?=/|$)"
)
_SUITE = lazy_re.compile(r"([a-z]+)(?:-(?:updates|security|backports|proposed|proposed-updates))?")
_ALIASES = ("oldoldstable", "oldstable", "stable", "testing", "unstable", "sid")
# A mirror is known for the distribution's own by how its last directory begins.
_FAMILY = lazy_re.compile(r"(?:ubuntu|debian)(?=.)")


def label(secret: str) -> str:
    return "hidden-" + hashlib.sha256(secret.encode("utf-8", "replace")).hexdigest()[:16]


def codenames(os_release: str) -> "frozenset[str]":
    """Return the names that the suites of this machine's release can have."""
    values = re.findall(r"(?m)^(?:VERSION|\w+_CODENAME)=(.*)", os_release)
    return frozenset(re.findall("[a-z]+", " ".join(values).lower()))


def hidden_address(address: str, own_codenames: "frozenset[str]") -> str:
    """Return an address as a source spells it, without credentials and with labels for unknown directories."""
    scheme = _SCHEME.match(address)
    if scheme is None:
        return "other:" + label(address)
    rest = address[scheme.end() :]
    if scheme.group() == "cdrom:":
        return "cdrom:[{}]/".format(label(rest))
    if not rest.startswith("//"):
        return scheme.group() + hidden_path(unquote(rest), own_codenames)
    authority, slash, path = rest[len("//") :].partition("/")
    place = authority.rpartition("@")[2] + slash + unquote(path)
    return scheme.group() + "//" + hidden_place(place, own_codenames)


def hidden_place(place: str, own_codenames: "frozenset[str]") -> str:
    """Do the same for HOST/PATH, or for a path alone."""
    host, slash, path = place.partition("/")
    if not host:
        return hidden_path(place, own_codenames)
    may_be_credentials = "@" in path  # a password with a slash in it begins where the host should be
    if may_be_credentials or not _HOST.fullmatch(host):
        host = label(host)
    return host + slash + hidden_path(path, own_codenames)


def hidden_path(path: str, own_codenames: "frozenset[str]") -> str:
    """Do the same for a path, a suite or a component."""
    installer = _LOCAL_INSTALLER.match(path)
    kept = installer.group() if installer else ""
    return kept + "/".join(_hidden_directory(name, own_codenames) for name in path[len(kept) :].split("/"))


def _hidden_directory(name: str, own_codenames: "frozenset[str]") -> str:
    suite = _SUITE.fullmatch(name)
    is_own_suite = suite is not None and (suite.group(1) in own_codenames or suite.group(1) in _ALIASES)
    if is_own_suite or _KNOWN.fullmatch(name):
        return name
    family = _FAMILY.match(name)
    if family is None:
        return label(name)
    is_hidden_already = HASHED_LABEL.fullmatch(name[family.end() + 1 :])
    return name if is_hidden_already else "{}-{}".format(family.group(), label(name))
