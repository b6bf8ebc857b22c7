"""Which keys apt trusts, and the keys that local installers bring."""

import base64
import glob

from .. import lazy_re, openpgp
from .reader import Reader

TRUSTED = ("/etc/apt/trusted.gpg", "/etc/apt/trusted.gpg.d/*.gpg", "/etc/apt/trusted.gpg.d/*.asc")
SHIPPED = ("/var/*-repo-*/*-keyring.gpg", "/var/*-repo-*/*.pub")
_NAMED = lazy_re.compile(r"(?i)signed-by[=:][ \t]*(/[^\s\]]+)")


def read(reader: Reader, sources: str) -> None:
    """Record a line for each keyring that exists: its path, then its fingerprints, or ? if they cannot be read."""
    named = {path for paths in _NAMED.findall(sources) for path in paths.split(",")}
    lines = []
    for path in sorted(named.union(*map(glob.glob, TRUSTED))):
        raw = reader.raw(path)
        try:
            if raw is not None:
                lines.append(" ".join([path] + openpgp.fingerprints(raw)))
            elif reader.unreadable.pop(path, None):
                lines.append(path + " ?")
        except ValueError:
            lines.append(path + " ?")
    reader.commands["apt-keys"] = {"status": 0, "output": "\n".join(lines)}

    shipped = [path for pattern in SHIPPED for path in glob.glob(pattern)]
    for path in sorted(shipped):
        raw = reader.raw(path) or b""
        try:
            if openpgp.fingerprints(raw):
                reader.files[path] = base64.b64encode(openpgp.dearmored(raw)).decode()
        except ValueError:
            continue
