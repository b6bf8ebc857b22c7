"""apt's package lists as files: reading one, and copying the part of them that one transaction needs."""

import glob
import mmap
import os
import re

from ..probe.reader import execute

COMPRESSIONS = ("", ".lz4", ".gz", ".xz", ".zst", ".bz2", ".lzma")
# apt trusts a source's packages if one of the signed two is there.
_RELEASE_FILES = ("Release", "Release.gpg")


def text_of(path: str) -> "bytes | mmap.mmap":
    """Return a list's text. Raises OSError."""
    if not path.endswith("Packages"):
        status, text, _ = execute(["/usr/lib/apt/apt-helper", "cat-file", path])
        if status:  # what it has printed is only a part of the list
            raise OSError("apt could not unpack it")
        return text
    if not os.path.getsize(path):
        return b""
    with open(path, "rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


def stanza_around(text: "bytes | mmap.mmap", offset: int) -> "tuple[int, int]":
    """Return the start and the end of the stanza that holds this offset."""
    end = text.find(b"\n\n", offset)
    return text.rfind(b"\n\n", 0, offset) + 1, len(text) if end < 0 else end


def narrow(lists: str, names: "list[str]", folder: str) -> "list[str]":
    """Copy the directory `lists` to `folder`, with only these packages. Return the settings that make apt use it.

    apt then cannot install anything else, and starts in a tenth of the time.
    """
    os.mkdir(folder, 0o711)  # a list's name may hold a token
    os.mkdir(folder + "/partial")
    for path in filter(os.path.isfile, glob.glob(glob.escape(lists) + "/*")):
        name = os.path.basename(path)
        if name.endswith(_RELEASE_FILES):
            os.symlink(path, os.path.join(folder, name))
    choices = "|".join(re.escape(name.partition(":")[0]) for name in names)
    wanted = re.compile(r"Package:[ \t]*(?:{})\s".format(choices).encode())
    for ending in COMPRESSIONS if names else ():
        for path in glob.glob(glob.escape(lists) + "/*Packages" + ending):
            copy = os.path.join(folder, os.path.basename(path[: len(path) - len(ending)]))
            if os.path.isfile(path) and not os.path.exists(copy):
                with open(copy, "wb") as file:
                    file.write(_stanzas_with(wanted, path))
    return [
        "Dir::State::Lists=" + folder,
        # The machine's own caches stay those of its whole lists.
        "Dir::Cache::pkgcache=",
        "Dir::Cache::srcpkgcache=",
        "APT::Cache-HashTableSize=10007",  # apt walks its whole table many times
        "APT::Default-Release=",  # apt refuses one that no list offers
    ]


def _stanzas_with(line: "re.Pattern[bytes]", path: str) -> bytes:
    try:
        text = text_of(path)
    except OSError:  # apt will name any package that is missing for it
        return b""
    stanzas = []
    match = line.search(text)
    while match:
        start, end = stanza_around(text, match.start())
        stanzas.append(text[start:end].strip(b"\n") + b"\n\n")
        match = line.search(text, end)
    return b"".join(stanzas)
