"""Ansible's sudo, taught the ways of sudo-rs, which is `sudo` on Ubuntu from 25.10.

Ansible loads this file from beside a playbook, in place of its own plugin; stackfix itself never imports it.
"""

from __future__ import annotations

import shlex
import sys
from typing import Any

from ansible.plugins.loader import become_loader  # type: ignore[import-untyped]

Builtin = become_loader.get("ansible.builtin.sudo", class_only=True)
# Ansible finds a plugin's options here.
DOCUMENTATION = sys.modules[Builtin.__module__].DOCUMENTATION
# `become` runs the command through sudo, whose name is $1. Descriptor 3 carries the status past the pipe.
_THROUGH_A_PIPE_FOR_SUDO_RS = (
    'if [ -t 1 ] && grep -qs sudo-rs "$(command -v "$1")"; '
    "then { status=$({ { become 3>&- 4>&-; echo $? >&3; } | cat >&4; } 3>&1); } 4>&1; exit $status; "
    "else become; fi"
)


class BecomeModule(Builtin):  # type: ignore[misc, valid-type]
    fail = (*Builtin.fail, "Authentication failed, try again.")
    missing = (*Builtin.missing, "interactive authentication is required")

    def check_password_prompt(self, b_output: bytes) -> bool:
        """sudo shows the prompt that it is given. sudo-rs shows `[sudo: PROMPT] Password: `."""
        return bool(super().check_password_prompt(b_output.replace(b"[sudo: ", b"")))

    def build_become_command(self, cmd: str, shell: Any) -> str:
        """sudo-rs may drop the end of what a command writes to a terminal. A pipe it hands on, and never reads."""
        command = str(super().build_become_command(cmd, shell))
        if not cmd:
            return command
        script = f"become() {{ {command}; }}; {_THROUGH_A_PIPE_FOR_SUDO_RS}"
        return shlex.join(["/bin/sh", "-c", script, "sh", self.get_option("become_exe") or "sudo"])
