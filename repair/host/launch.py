"""Starts the runtime on a host that has neither stackfix nor Ansible.

This file is sent as a program, followed by a call of `run_sent` or `run_question` with what is needed of repair/host.
A run keeps those files under /run from its first task to its last, so that they are sent only once.
"""

import contextlib
import gc
import glob
import importlib
import importlib.machinery
import json
import marshal
import os
import shutil
import sys

MYPY = False
if MYPY:
    from types import CodeType, ModuleType  # noqa: F401 (a type comment uses CodeType)
    from typing import Any

    Message = dict[str, Any]

# Followed by the run's token.
KEPT = "/run/stackfix/runtime-"
_FILES = "files"
# A transaction may replace Python itself, and the next one cannot run this one's code.
_COMPILED = "compiled-{}".format(sys.hexversion)
# Compiling and the probe make many small objects and hardly any cycles.
_OBJECTS_BETWEEN_COLLECTIONS = 100000


class Sources:
    """Imports modules from source texts, given by their paths."""

    def __init__(self, files: "dict[str, str]") -> None:
        self.files = files
        self.compiled = {}  # type: dict[str, CodeType]

    def activate(self) -> None:
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        sys.meta_path.insert(0, self)

    def find_spec(self, name: str, path: object = None, target: object = None) -> "Any":
        stem = name.replace(".", "/")
        loader = self  # type: Any
        for file, is_package in ((stem + ".py", False), (stem + "/__init__.py", True)):
            if file in self.files:
                return importlib.machinery.ModuleSpec(name, loader, origin=file, is_package=is_package)
        return None

    def create_module(self, spec: object) -> None:
        return None

    def exec_module(self, module: "ModuleType") -> None:
        assert module.__spec__ and module.__spec__.origin
        file = module.__spec__.origin
        if file not in self.compiled:
            self.compiled[file] = compile(self.files[file], file, "exec")
        exec(self.compiled[file], vars(module))


def run_sent(message: str) -> None:
    """Answer the `request` of a JSON message that also holds the runtime's `files`."""
    sent = json.loads(message)
    if "question" in sent["request"]:
        run_question(sent["request"]["question"], sent["files"])
    sources = Sources(sent["files"])
    sources.activate()
    result = _answer(sent["request"])
    if result.get("run"):
        _keep(sources, KEPT + result["run"])
    _exit_with(result)


def run_kept(directory: str, request: str) -> None:
    """Answer a JSON request from the files that are kept in `directory`."""
    with open(directory + "/" + _FILES, "rb") as file:
        sources = Sources(marshal.loads(file.read()))
    with contextlib.suppress(FileNotFoundError), open(directory + "/" + _COMPILED, "rb") as file:
        sources.compiled = marshal.loads(file.read())
    sources.activate()
    _exit_with(_answer(json.loads(request)))


def run_question(question: "Message", files: "dict[str, str]") -> None:
    """Reply to a question, and exit. Compiling takes as long as the probe, so the login user's cache keeps the code."""
    sources = Sources(files)
    sources.activate()
    cache = importlib.import_module("repair.host.cache").Cache("\0".join(map("\0".join, sorted(files.items()))))
    earlier = cache.read("runtime", "") or {}
    sources.compiled.update(earlier)
    result = importlib.import_module("repair.host.ask").reply(question, cache.cached)
    if len(sources.compiled) > len(earlier):
        cache.write("runtime", "", sources.compiled)
    _exit_with(result)


def _exit_with(result: "Message") -> None:
    """Print it on a line of its own, even after a login script that left its line unfinished, and exit."""
    print("\n" + json.dumps(result), flush=True)
    os._exit(0)  # taking the interpreter down would add a tenth


def _answer(request: "Message") -> "Message":
    result = importlib.import_module("repair.host.transaction.main").main(request, marker=sys.argv[1])  # type: Message
    has_ended = result.get("finished") or result.get("failed")
    if has_ended and request.get("run"):
        shutil.rmtree(KEPT + request["run"], ignore_errors=True)
    return result


def _keep(sources: Sources, directory: str) -> None:
    """Store the runtime whole or not at all, in place of those of runs that were cut short.

    Without it, the controller sends the runtime with each task.
    """
    for earlier in glob.glob(KEPT + "*"):
        shutil.rmtree(earlier, ignore_errors=True)
    contents = {
        "launch.py": sources.files["repair/host/launch.py"].encode("utf-8"),
        _FILES: marshal.dumps(sources.files),
        _COMPILED: marshal.dumps(sources.compiled),
    }
    draft = directory + ".new"
    with contextlib.suppress(OSError):
        os.mkdir(draft, 0o700)
        for name, content in contents.items():
            with open(draft + "/" + name, "wb") as file:
                file.write(content)
        os.rename(draft, directory)
    shutil.rmtree(draft, ignore_errors=True)
