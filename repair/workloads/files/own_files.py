"""Finds and reads a project's own source files, within limits."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

MOST_FILES = 300
_MOST_DIRECTORIES = 200
_BYTES_OF_EACH = 32 << 10
_NOT_ITS_OWN = re.compile(r"\..*|docs?|tests?|examples?|third.?party|node_modules|site-packages|build|__pycache__")

Texts = dict[str, bytes]
"""The start of each file after a line end, by its path within the project."""


def own_files(directory: Path, endings: tuple[str, ...]) -> Iterator[str]:
    """Yield the files with these endings, but for tests, examples and environments."""
    for parent, directories, names in islice(os.walk(directory), _MOST_DIRECTORIES):
        is_environment = "pyvenv.cfg" in names or "conda-meta" in directories
        if is_environment and parent != str(directory):
            directories.clear()
            continue
        directories[:] = sorted(name for name in directories if not _NOT_ITS_OWN.fullmatch(name.lower()))
        paths = (os.path.join(parent, name) for name in sorted(names) if name.endswith(endings))
        yield from filter(os.path.isfile, paths)


def texts_of(directory: Path, endings: tuple[str, ...], most: int = MOST_FILES) -> Texts:
    texts = {}
    for path in islice(own_files(directory, endings), most):
        with suppress(OSError), open(path, "rb") as file:
            start = file.read(_BYTES_OF_EACH).removeprefix(b"\xef\xbb\xbf")
            texts[os.path.relpath(path, directory)] = b"\n" + start.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return texts
