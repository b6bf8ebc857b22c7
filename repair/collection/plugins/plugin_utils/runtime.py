"""Runs stackfix's runtime, module_utils/host, on a task's host.

It needs only Python 3.4 there, which is too old for Ansible's own way of running a module.
"""

from __future__ import annotations

import contextlib
import json
import re
import secrets
import shlex
from abc import abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ansible.errors import AnsibleError  # type: ignore[import-untyped]
from ansible.module_utils.parsing.convert_bool import boolean  # type: ignore[import-untyped]
from ansible.plugins.action import ActionBase  # type: ignore[import-untyped]
from ansible.utils.unsafe_proxy import wrap_var  # type: ignore[import-untyped]

Message = dict[str, Any]

HOST = Path(__file__).parents[1] / "module_utils" / "host"
LOCK_TIMEOUT = 300
_KEPT = "/run/stackfix/runtime-"
_TOKEN = re.compile("[0-9a-f]{16}")
_NO_PYTHON = {"failed": True, "code": "no-python", "msg": "This host has no Python 3. Install its python3 package."}
_PYTHONS = '/usr/bin/python3 /usr/libexec/platform-python /usr/local/bin/python3 "$(command -v python3)"'
# Python spells the names of files by the locale, and a plan has them in UTF-8.
_IN_UTF8 = "/usr/bin/env LC_ALL=C.UTF-8"
_IS_WHOLE = '"$python" -I -S -c "import ctypes, json, lzma, subprocess, tempfile" 2>/dev/null'
_RUN_KEPT = "import sys; sys.path.insert(0, sys.argv[2]); import launch; launch.run_kept(*sys.argv[2:])"
_NOT_KEPT = "stackfix: the runtime is not here"
# Ansible acts on some other keys of a result, such as ansible_facts, and a host has no say in those.
_RESULT_KEYS = (
    "answer", "boot", "changed", "code", "diff", "diffs", "entry", "failed", "finished", "journal", "lines", "log",
    "midway", "msg", "notes", "pending", "reboot", "resumed", "run", "starting", "tasks",
)  # fmt: skip


class Failed(Exception):
    """Ends the task with this result."""

    def __init__(self, result: Message) -> None:
        super().__init__(result.get("msg"))
        self.result = {**result, "failed": True}


def failure(code: str, message: str) -> Failed:
    return Failed({"code": code, "msg": message})


class RuntimeAction(ActionBase):  # type: ignore[misc]
    """The base of the collection's action plugins."""

    @abstractmethod
    def act(self) -> Message:
        """Do the task, and return its result."""

    def run(self, tmp: None = None, task_vars: Any = None) -> Message:
        super().run(tmp, task_vars)
        self.variables = task_vars
        if remote_tmp := self.variable("stackfix_remote_tmp"):
            self._connection._shell.set_option("remote_tmp", remote_tmp)
        try:
            result = self.act()
        except Failed as failed:
            result = failed.result
        # No later task may take a host's text for a template.
        return dict(wrap_var({"changed": False, **result}))

    @property
    def module(self) -> str:
        """The task's module, without the collection's name."""
        return str(self._task.action).rpartition(".")[2]

    def variable(self, name: str, default: Any = None) -> Any:
        """Return one of the host's variables, rendered if it is a template."""
        if name not in self.variables:
            return default
        return self._templar.template(self.variables[name])

    def seconds(self, name: str, default: float) -> float:
        try:
            return float(self.variable(name, default))
        except (TypeError, ValueError):
            raise failure("bad-variable", f"{name} takes a number of seconds.") from None

    def run_options(self) -> Message:
        """Return what every phase of a run takes from the variables. The last three are `stackfix apply`'s own."""
        controller, stop_file = self.variable("stackfix_controller", ""), self.variable("stackfix_stop_file", "")
        return {
            "lock_timeout": self.seconds("stackfix_lock_timeout", LOCK_TIMEOUT),
            "ignore_jobs": boolean(self.variable("stackfix_ignore_jobs", False), strict=False),
            "check": bool(self._task.check_mode),
            "diff": bool(self._task.diff),
            "rollout": self.variable("stackfix_rollout", ""),
            "controller": controller,
            "stop": bool(stop_file) and Path(stop_file).exists(),
            # Only a host that is the controller sees the file.
            "stop_file": stop_file if controller else "",
        }

    def send(self, request: Mapping[str, Any]) -> Message:
        """Send the runtime with a request, and return its answer. Raise Failed if that is a failure."""
        files = {f"repair/host/{path.relative_to(HOST)}": path.read_text("utf-8") for path in HOST.rglob("*.py")}
        message = json.dumps({"request": request, "files": {"repair/__init__.py": "", **files}})
        program = f"{files['repair/host/launch.py']}\nrun_sent({message!a})\n"
        if self._is_pipelining_enabled("new"):
            return _answer_in(self._start(["-", _marker()], program.encode()))
        try:
            directory = self._make_tmp_path()
            path = self._connection._shell.join_path(directory, "stackfix.py")
            self._transfer_data(path, program)
            self._fixup_perms2([directory, path], execute=False)
            return _answer_in(self._start([path, _marker()]))
        finally:
            with contextlib.suppress(AnsibleError):  # the link may be gone
                self._remove_tmp_path(self._connection._shell.tmpdir)
            self._connection._shell.tmpdir = None

    def call(self, request: Mapping[str, Any]) -> Message:
        """Do as `send` does with a single command, through the runtime that the request's run keeps on the host.

        The request travels on the command line, so it must be short and hold no secret.
        """
        if not _TOKEN.fullmatch(request["run"]):
            raise failure("bad-answer", "The host's answer to the first task is damaged.")
        directory = _KEPT + request["run"]
        guard = f"[ -d {directory} ] || {{ echo; echo {_NOT_KEPT}; exit; }}; "
        done = self._start(["-c", _RUN_KEPT, _marker(), directory, json.dumps(request)], guard=guard)
        if _NOT_KEPT in map(str.strip, done["stdout_lines"]):
            return self.send(request)
        return _answer_in(done)

    def _start(self, argv: list[str], feed: bytes | None = None, guard: str = "") -> Message:
        """Run the host's Python with these arguments, after the shell code in `guard`."""
        script = guard + _python_finder(self.variable("stackfix_single_file", ""))
        command = f"{self._compute_environment_string()} {shlex.join(['/bin/sh', '-c', script, 'stackfix', *argv])}"
        return dict(self._low_level_execute_command(command.strip(), in_data=feed))


def _python_finder(single_file: str) -> str:
    """Return a line of shell that starts Python. stackfix as a `single_file` has its own, for a machine without one."""
    condition, last_resort = '[ -x "$python" ]', ""
    if single_file:
        condition += f" && {_IS_WHOLE}"
        quoted = shlex.quote(single_file)
        last_resort = f'[ ! -r {quoted} ] || exec {_IN_UTF8} /bin/sh {quoted} --bundled-python -I -S "$@"; '
    search = f'for python in {_PYTHONS}; do {condition} && exec {_IN_UTF8} "$python" -I -S "$@"; done; '
    return f"{search}{last_resort}echo; echo {shlex.quote(json.dumps(_NO_PYTHON))}"


def _marker() -> str:
    """Return a word by which the runtime knows the processes that started it, to read their proxy variables."""
    return f"stackfix-{secrets.token_hex(8)}"


def _answer_in(done: Message) -> Message:
    for line in reversed(done["stdout"].split("\n")):
        try:
            answer = json.loads(line)
        except (ValueError, RecursionError):
            continue  # a login script's greeting
        if isinstance(answer, dict):
            result = {key: answer[key] for key in _RESULT_KEYS if key in answer}
            if result.get("failed"):
                raise Failed(result)
            return result
    said = f"{done['stderr']} {done['stdout']}".strip()[-2000:]
    raise Failed({"msg": said or f"The runtime ended with status {done['rc']}, and gave no answer."})
