"""The part of an engine's configuration that concerns GPUs. The rest may hold passwords, and never leaves the host.

Both formats are reduced to the same lines of `dotted.key = value`. A plan's edits are spelt in such lines too.
"""

import re

from .. import lazy_re
from . import json_file, toml_file
from .documents import Unparsable, leaves, lookup
from .toml_syntax import assignment

MYPY = False
if MYPY:
    from typing import Any, Iterable, Iterator

    from .documents import Key

DOCKER_CONFIG = "/etc/docker/daemon.json"
CONTAINERD_CONFIG = "/etc/containerd/config.toml"
EDITABLE = r"/etc/docker/[\w.-]+\.json|/etc/containerd/(?:[\w.-]+/)?[\w.-]+\.toml"
# The name of the CRI plugin's section in versions 1, 2 and 3 of containerd's configuration.
CRI_SECTIONS = ("cri", "io.containerd.grpc.v1.cri", "io.containerd.cri.v1.runtime")
HIDDEN = "?"
SYNTAX_ERROR = "syntax-error-in-line"
# Marks of what only Docker 23 and later can read.
IS_EMPTY, HAS_BYTE_ORDER_MARK = "file-is-empty", "file-has-byte-order-mark"

_PLAIN = lazy_re.compile(r"[A-Za-z0-9_./*+-]{0,200}")
_CGROUP_DRIVER = lazy_re.compile(r"\s*native\.cgroupdriver\s*=\s*([a-z]+)\s*", re.IGNORECASE)
# Each key with its type. An engine does not start with a value of another.
_DOCKER_KEYS = (
    (("default-runtime",), str),
    (("features", "cdi"), bool),
    (("exec-opts",), list),
    (("cdi-spec-dirs",), list),
)
_CONTAINERD_KEYS = ((("version",), int), (("imports",), list), (("disabled_plugins",), list))
_CRI_KEYS = (("enable_cdi",), ("cdi_spec_dirs",), ("containerd", "default_runtime_name"))
_CRI_RUNTIME_KEYS = (("runtime_type",), ("options", "BinaryName"), ("options", "SystemdCgroup"))


def editor_for(path: str) -> "Any":
    """Return the module that parses and edits this file."""
    return json_file if path.endswith(".json") else toml_file


def reduced(path: str, text: str) -> str:
    """Return the settings that concern GPUs, or the line of the file's first syntax error."""
    try:
        settings = _of_docker(text) if engine_of(path) == "docker" else _of_containerd(text)
        return as_lines((key, plain(value)) for key, value in settings if value is not None)
    except Unparsable as error:
        return as_lines([((SYNTAX_ERROR,), error.line)])


def as_lines(settings: "Iterable[tuple[Key, Any]]") -> str:
    return "".join(assignment(key, value) + "\n" for key, value in settings)


def from_lines(lines: "Iterable[str]") -> "list[tuple[Key, Any]]":
    """Return the key and the value of each line. Raises Unparsable."""
    settings = []  # type: list[tuple[Key, Any]]
    for line in lines:
        settings += leaves(toml_file.parse(line))
    return settings


def runtime_of(key: "Key") -> "Key":
    """Return the key of the runtime that a key belongs to; empty if there is none."""
    return key[: key.index("runtimes") + 2] if "runtimes" in key[:-1] else ()


def engine_of(path: str) -> str:
    return "docker" if path.endswith(".json") else "containerd"


def needs_restart(key: "Key") -> bool:
    """Say whether a reload is not enough. It is only for Docker's runtimes: it does not forget a default one."""
    return key[0] != "runtimes"


def _of_docker(text: str) -> "Iterator[tuple[Key, Any]]":
    values = json_file.parse(text)
    if text.startswith("\ufeff"):
        yield (HAS_BYTE_ORDER_MARK,), True
    elif not text.strip():
        yield (IS_EMPTY,), True
    _table(json_file, text, values, ("features",))
    for key, kind in _DOCKER_KEYS:
        yield key, _of_type(json_file, text, values, key, kind)
    if values.get("cgroup-parent"):
        yield ("cgroup-parent",), True
    for name in sorted(_table(json_file, text, values, ("runtimes",))):
        program = _table(json_file, text, values, ("runtimes", name)).get("path")
        if "nvidia" in "{} {}".format(name, program) and _PLAIN.fullmatch(name):
            yield ("runtimes", name, "path"), program or ""


def _of_containerd(text: str) -> "Iterator[tuple[Key, Any]]":
    values = toml_file.parse(text)
    for key, kind in _CONTAINERD_KEYS:
        yield key, _of_type(toml_file, text, values, key, kind)
    for section in CRI_SECTIONS:
        cri = ("plugins", section)
        runtimes = _table(toml_file, text, values, cri + ("containerd", "runtimes"))
        if lookup(values, cri) is not None:
            yield cri + ("present",), True
        for inner in _CRI_KEYS:
            yield cri + inner, lookup(values, cri + inner)
        for name in filter(_PLAIN.fullmatch, sorted(runtimes)):
            runtime = cri + ("containerd", "runtimes", name)
            _table(toml_file, text, values, runtime + ("options",))
            for option in _CRI_RUNTIME_KEYS:
                yield runtime + option, lookup(values, runtime + option)


def _table(editor: "Any", text: str, values: "dict[str, Any]", key: "Key") -> "dict[str, Any]":
    """Return the table at a key, or an empty one. Anything else on the way to it is an error, for the engine too."""
    for size in range(1, len(key) + 1):
        _of_type(editor, text, values, key[:size], dict)
    return lookup(values, key) or {}


def _of_type(editor: "Any", text: str, values: "dict[str, Any]", key: "Key", kind: type) -> "Any":
    """Return the value at a key, or None if it is not set. Raises Unparsable if it has another type."""
    found = lookup(values, key)
    if found is not None and not isinstance(found, kind):
        raise Unparsable(editor.line_of(text, key))
    return found


def plain(value: "Any") -> "Any":
    """Return a flag, a number, a word or a path as it is, and hide anything else."""
    if isinstance(value, list):
        return [plain(item) if isinstance(item, str) else HIDDEN for item in value]
    driver = _CGROUP_DRIVER.fullmatch(value) if isinstance(value, str) else None
    if driver:  # Docker ignores the spaces, and the case of the name
        return "native.cgroupdriver=" + driver.group(1)
    is_plain = isinstance(value, int) or (isinstance(value, str) and _PLAIN.fullmatch(value))
    return value if is_plain else HIDDEN
