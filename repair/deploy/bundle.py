"""Gathers the files that a playbook needs beside it, and the part of repair/host that answers a question."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from functools import cache
from importlib.util import resolve_name
from pathlib import Path
from typing import Any

from repair.deploy.collection import collection_files

ROOT = Path(__file__).resolve().parents[2]
# repair/host imports its own modules only so. Parsing the files would take a tenth of a second.
_IMPORT = re.compile(r"(?m)^ *from (\.[\w.]*) import (\([^)]*\)|.*)")


def support_files() -> dict[str, str]:
    """Return the collection, and the plugin that becomes root, as files of a playbook's directory."""
    return {**collection_files(), **sudo_plugin()}


def sudo_plugin() -> dict[str, str]:
    return {"become_plugins/sudo.py": Path(__file__).with_name("sudo_plugin.py").read_text(encoding="utf-8")}


def import_support() -> dict[str, str]:
    """Return the files by which a playbook finds its collection when another playbook imports it."""
    lookup = Path(__file__).with_name("lookup_plugin.py").read_text(encoding="utf-8")
    (tasks,) = fixed_play("collection.yml").values()
    return {"lookup_plugins/stackfix_collection.py": lookup, "plans/collection.yml": tasks}


def fixed_play(name: str) -> dict[str, str]:
    """Return one of the plays in repair/playbooks, as a file of a playbook's directory."""
    return {name: (ROOT / "repair" / "playbooks" / name).read_text(encoding="utf-8")}


def asking_program(question: Mapping[str, Any]) -> str:
    """Return a Python program that prints a host's reply to the question, and needs nothing installed there."""
    launch = (ROOT / "repair/host/launch.py").read_text(encoding="utf-8")
    # As ASCII: before 3.10, Python reads a long line in blocks, and refuses a character that lies across two.
    return f"{launch}\nrun_question(json.loads({json.dumps(question)!a}), {asking_sources()!a})\n"


@cache
def asking_sources() -> dict[str, str]:
    """Return the text of each file that a reply may import, by its path."""
    sources = {"repair/__init__.py": ""}
    pending = ["repair.host.ask", "repair.host.cache"]
    while pending:
        name = pending.pop()
        path = _path_of(name)
        if path and path not in sources:
            sources[path] = (ROOT / path).read_text(encoding="utf-8")
            pending += [name.rpartition(".")[0], *_imports(path, sources[path])]
    return sources


def _path_of(name: str) -> str | None:
    """Return the file of a module of repair.host, or None for any other name."""
    if not f"{name}.".startswith("repair.host."):
        return None
    stem = name.replace(".", "/")
    paths = (f"{stem}.py", f"{stem}/__init__.py")
    return next((path for path in paths if (ROOT / path).is_file()), None)


def _imports(path: str, source: str) -> Iterator[str]:
    package = path.rpartition("/")[0].replace("/", ".")
    for relative, names in _IMPORT.findall(source):
        module = resolve_name(relative, package)
        yield module
        yield from (f"{module}.{name}" for name in re.findall(r"\w+", names))
