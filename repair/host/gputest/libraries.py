"""Which cuBLAS and which cuDNN to test, where several are installed."""

import glob
import os
import re

from ..locations import CUDA_LINK
from ..probe.reader import execute

# cuBLAS had the minor in its soname up to 10.0. So had cuDNN up to 3, which the test cannot drive.
_SONAMES = {"cublas": r"libcublas\.so\.(\d+|\d\.\d|10\.0)$", "cudnn": r"libcudnn\.so\.(\d+)$"}


def choose() -> "dict[str, str]":
    """Return the path of each library to test, or "" for none.

    The major is the default toolkit's, else the newest. Of that, the copy is the one that the loader takes.
    """
    directories = [
        directory for directory in os.environ.get("LD_LIBRARY_PATH", "").split(":") if directory.startswith("/")
    ]
    default = _libraries_in([CUDA_LINK + "/lib64", CUDA_LINK + "/lib"])
    copies = _libraries_in(directories) + _cached() + default
    chosen = {}
    for name in _SONAMES:
        sonames = _sonames(name, default) or _sonames(name, copies)
        if sonames:
            chosen[name] = next(path for path in copies if os.path.basename(path) == sonames[-1])
        else:
            chosen[name] = ""
    return chosen


def _libraries_in(directories: "list[str]") -> "list[str]":
    found = []
    for directory in directories:
        found += sorted(glob.glob(glob.escape(directory) + "/libcu*.so.*"))
    return [path for path in found if os.path.exists(path)]


def _cached() -> "list[str]":
    try:
        listing = os.fsdecode(execute(["ldconfig", "-p"])[1])
    except OSError:
        return []
    return [path for path in re.findall(r"\(libc6,[^)]*64[^)]*\) => (/.*/libcu.*)", listing) if os.path.exists(path)]


def _sonames(name: str, paths: "list[str]") -> "list[str]":
    """Return the sonames of library `name` among the paths, oldest first."""
    numbered = []
    for path in paths:
        match = re.match(_SONAMES[name], os.path.basename(path))
        if match:
            numbered.append((float(match.group(1)), match.group()))
    return [soname for _, soname in sorted(numbered)]
