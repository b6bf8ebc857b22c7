"""Ansible loads this file as the action behind `stackfix_ask`; stackfix itself never imports it.

Copying a program takes several SSH commands. Piping it takes one.
"""

from __future__ import annotations

import hashlib
import json
import os
import shlex
import signal
import threading
import time
from pathlib import Path
from typing import Any

from ansible.plugins.action import ActionBase  # type: ignore[import-untyped]

PROJECT = Path(__file__).parent.parent
NO_PYTHON = {"failed": True, "code": "no-python", "msg": "This host has no Python 3. Install its python3 package."}
RESULT_KEYS = ("answer", "failed", "code", "msg")
# Python spells the names of files by the locale, and a snapshot has them in UTF-8.
_IN_UTF8 = "/usr/bin/env LC_ALL=C.UTF-8"
START_PYTHON = (
    'for python in /usr/bin/python3 /usr/libexec/platform-python /usr/local/bin/python3 "$(command -v python3)"; do '
    f'[ -x "$python" ] && exec {_IN_UTF8} "$python" -I -S "$1"; done; echo; echo {shlex.quote(json.dumps(NO_PYTHON))}'
)


def _end_with(parent: int) -> None:
    """End this worker once Ansible has been killed. In a session of its own, it would wait on for its host."""
    while os.getppid() == parent:
        time.sleep(1)
    os.kill(os.getpid(), signal.SIGTERM)


def _end_children() -> None:
    """End this worker's ssh, which Ansible leaves waiting for a host that has run out of time."""
    if os.getpgrp() == os.getpid():  # an older Ansible's workers share one group
        handler = signal.signal(signal.SIGTERM, signal.SIG_IGN)
        os.killpg(os.getpid(), signal.SIGTERM)
        signal.signal(signal.SIGTERM, handler)


class ActionModule(ActionBase):  # type: ignore[misc]
    def run(self, tmp: None = None, task_vars: Any = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        threading.Thread(target=_end_with, args=(os.getppid(),), daemon=True).start()
        try:
            result = self._ask(task_vars.get("stackfix_remote_tmp", "/tmp"))
        except BaseException:  # Ansible's time limit is no Exception
            _end_children()
            raise
        if "answer" in result:
            # An answer is too large for an event, and has no place in the user's Ansible log.
            digest = hashlib.sha256(task_vars["inventory_hostname"].encode()).hexdigest()
            (PROJECT / f"answer-{digest}").write_text(str(result.pop("answer")), encoding="utf-8")
        return result

    def _ask(self, remote_tmp: str) -> dict[str, Any]:
        program = (PROJECT / "question.py").read_bytes()
        # Some ways of becoming root need the terminal that a pipe takes away.
        if not self._connection.become and (result := _result_in(self._start("-", program))):
            return result
        done = self._start_copy(program, remote_tmp)
        said = f"{done['stderr']} {done['stdout']}".strip()[-2000:]
        return _result_in(done) or {"failed": True, "msg": said or f"Python ended with status {done['rc']}."}

    def _start(self, path: str, feed: bytes | None = None) -> dict[str, Any]:
        command = shlex.join(["/bin/sh", "-c", START_PYTHON, "stackfix", path])
        return dict(self._low_level_execute_command(command, in_data=feed))

    def _start_copy(self, program: bytes, place: str) -> dict[str, Any]:
        """Copy the program to the host, and run it there. Ansible deletes the copy when the task ends."""
        # Root cannot read a home directory on NFS, which is Ansible's own choice.
        self._connection._shell.set_option("remote_tmp", self._templar.template(place))
        directory = self._make_tmp_path()
        path = self._connection._shell.join_path(directory, "stackfix.py")
        self._transfer_data(path, program)
        self._fixup_perms2([directory, path], execute=False)
        return self._start(path)


def _result_in(done: dict[str, Any]) -> dict[str, Any]:
    for line in reversed(done["stdout"].splitlines()):
        try:
            result = {key: value for key, value in json.loads(line).items() if key in RESULT_KEYS}
        except (ValueError, AttributeError, RecursionError):
            continue  # a login script's greeting
        if result:
            return result
    return {}
