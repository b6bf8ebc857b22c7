"""The X server's configuration, cut down to what chooses a graphics device and its driver."""

import glob
import re

from .. import lazy_re
from ..edits import DISABLED
from .reader import Reader

MYPY = False
if MYPY:
    from typing import Iterator

# X reads every file of these directories, in this order, and then the first of the main files that exists.
CONFIG_DIRS = ("/usr/share/X11/xorg.conf.d", "/etc/X11/xorg.conf.d")
MAIN_FILES = ("/etc/X11/xorg.conf", "/etc/xorg.conf")
SERVERS = ("/usr/bin/Xorg", "/usr/lib/xorg/Xorg", "/usr/libexec/Xorg")
_MODULE_DIRS = (
    "/usr/lib*/xorg/modules",
    "/usr/lib*/xorg/extra-modules",
    "/usr/lib/*-linux-gnu*/xorg/extra-modules",
)
_ALWAYS_SOUGHT = ("modesetting", "nouveau", "nvidia")
_SECTIONS = ("device", "screen", "serverlayout", "serverflags")
_TOKEN = lazy_re.compile(r'"[^"]*"?|#.*|[^\s"#]+')
_DRIVER = lazy_re.compile(r"[A-Za-z0-9_-]{1,30}")
_PCI_ID = lazy_re.compile(r"(?i)(?:pci:|agp:|(?=[0-9]))[0-9a-fx@:. ]{1,24}")


def read(reader: Reader) -> None:
    """Record the X server, its configuration, and which of the drivers that it names are installed."""
    reader.note(*SERVERS)
    names = {}  # type: dict[str, str]
    drivers, directories = set(_ALWAYS_SOUGHT), list(_MODULE_DIRS)
    for path, text in _config_files(reader):
        kept = reduced(text, names)
        if re.search('Section "(?!other)', kept) or DISABLED.decode() in text:
            reader.read_editable(glob.escape(path), keep=lambda text: reduced(text, names))
            reader.note(glob.escape(path))
        drivers.update(re.findall(r'Driver "(.*?)"', kept))
        for _, keyword, values in statements(text):
            if keyword == "modulepath" and values:
                directories += [glob.escape(name) for name in values[0].split(",") if name.startswith("/")]
    for directory in directories:
        for driver in sorted(drivers):
            reader.note(*[directory + below + driver + "_drv.so" for below in ("/", "/*/", "/*/drivers/")])


def _config_files(reader: Reader) -> "list[tuple[str, str]]":
    files = list(reader.texts(*[directory + "/*.conf" for directory in CONFIG_DIRS]))
    return files + list(reader.texts(*MAIN_FILES))[:1]


def statements(text: str) -> "Iterator[tuple[int, str, list[str]]]":
    """Yield the line, the normalised keyword and the quoted values of each statement. Several may share a line."""
    for number, line in enumerate(text.split("\n"), 1):
        found = []  # type: list[tuple[int, str, list[str]]]
        for token in _TOKEN.findall(line):
            if token.startswith('"') and found:
                found[-1][2].append(token.strip('"'))
            elif token[0].isalpha():
                found.append((number, _normalised(token), []))
        yield from found


def reduced(text: str, names: "dict[str, str]") -> str:
    """Return the statements that planning reads, each at its own line. `names` gives each identifier a number."""
    lines = [[] for _ in text.split("\n")]  # type: list[list[str]]
    section = ""
    for number, keyword, values in statements(text):
        kept = ""
        if keyword == "section" and values:
            section = _normalised(values[0])
            kept = 'Section "{}"'.format(section if section in _SECTIONS else "other")
        elif keyword == "endsection":
            section, kept = "", "EndSection"
        elif section in _SECTIONS and values:
            kept = _reduced_statement(section, keyword, values, names)
        if kept:
            lines[number - 1].append(kept)
    return "\n".join(" ".join(line) for line in lines)


def _reduced_statement(section: str, keyword: str, values: "list[str]", names: "dict[str, str]") -> str:
    def numbered(word: str, name: str) -> str:
        return '{} "{}"'.format(word, names.setdefault(_normalised(name), str(len(names) + 1)))

    if keyword in ("identifier", "device", "gpudevice", "screen", "inactive"):
        return numbered(keyword.capitalize(), values[0])
    if keyword == "option" and len(values) > 1 and _normalised(values[0]) == "defaultserverlayout":
        return numbered("Layout", values[1])
    if keyword == "option" and _normalised(values[0]) == "allowexternalgpus":
        return 'External "gpu"'
    if section == "device" and keyword == "driver" and _DRIVER.fullmatch(values[0]):
        return 'Driver "{}"'.format(values[0].lower())
    if section == "device" and keyword == "busid" and _PCI_ID.fullmatch(values[0]):
        return 'BusID "{}"'.format(values[0])
    return ""


def _normalised(name: str) -> str:
    """Spell a name as X compares it: without case, blanks and underscores."""
    return re.sub(r"[\s_]", "", name).lower()
