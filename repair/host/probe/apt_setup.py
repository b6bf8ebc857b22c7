"""What the stack's packages have lost of their set-up, and which of their conffiles were edited or deleted."""

import re

from .. import lazy_re, package_setup
from ..text import decode
from .reader import Reader

_PACKAGE = lazy_re.compile(rb"(?m)^Package: (\S*(?:nvidia|cuda|cudnn|nccl)\S*)\n((?:.+\n)*)")
_CONFFILES = lazy_re.compile(r"(?m)^Conffiles:((?:\n .*)+)")


def read(reader: Reader, status: str) -> None:
    """Record a line for each: the package, then "user", "unit", "edited" or "deleted", then the name or the path."""
    lines = []
    for raw_name, raw_fields in _PACKAGE.findall(reader.raw(status) or b""):
        name, fields = decode(raw_name), decode(raw_fields)
        package = ":".join([name] + re.findall(r"(?m)^Architecture: (\S+)", fields))
        if re.search(r"(?m)^Status: .* installed$", fields):
            lines += ["{} {} {}".format(package, kind, thing) for kind, thing in package_setup.lost(package)]
        current = [row for row in "".join(_CONFFILES.findall(fields)).split("\n") if not row.endswith(" obsolete")]
        changed = package_setup.changed_conffiles("\n".join(current))
        lines += ["{} {} {}".format(package, changed[path], path) for path in sorted(changed)]
    if lines:
        reader.commands["package-setup"] = {"status": 0, "output": "\n".join(lines)}
