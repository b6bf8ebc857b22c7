"""Turns what Ansible, ssh and sudo said into a cause, with what to do about it."""

from __future__ import annotations

import re
from dataclasses import dataclass

from repair.deploy.ansible import Event
from repair.host.text import redact


@dataclass(frozen=True)
class Cause:
    code: str
    message: str
    is_wrong_password: bool = False
    """sudo would let this user in, given another password. The code is `not-root`, as for its other refusals."""


LACKS_ROOT = ("password-needed", "not-root")
WRONG_PASSWORD = "sudo did not accept that password."
_OF_SUDO = {
    r"not in the sudoers|not allowed to (execute|run)|I'm afraid I can't do that": Cause(
        "not-root", "This user may not use sudo."
    ),
    r"sudo: (command )?not found": Cause("not-root", "sudo is not installed. Run this as root."),
    r"Missing \w+ password|a password is required|authentication is required": Cause(
        "password-needed", "Becoming root needs a password. Add -K to be asked for it."
    ),
    r"Incorrect \w+ password|Duplicate become password prompt": Cause(
        "not-root", WRONG_PASSWORD, is_wrong_password=True
    ),
    r"waiting for privilege escalation prompt": Cause(
        "not-root",
        "Could not become root: no prompt for the password came in time. Raise Ansible's timeout or, "
        "for sudo-rs, set ansible_become_method to plain `sudo`.",
    ),
}
_OF_HOST_KEYS = {
    "REMOTE HOST IDENTIFICATION HAS CHANGED": "Its SSH host key is not the one on record. Find out why before you "
    "change known_hosts. If the host was reinstalled, plain ssh shows how to replace the key.",
    "Host key verification failed": "Its SSH host key is not known. Check it and accept it once with plain ssh.",
}
_AFTER_SSH = {
    "Could not resolve hostname": "Check its name in the inventory, or set its ansible_host.",
    "Permission denied": "Name the login with -u or --private-key, or add -k to give a password.",
    "Connection refused": "Check that sshd runs there, and its ansible_port.",
    "No route to host|timed out|Network is unreachable": "Check that it is on and has that address.",
}


def cause_of(event: Event) -> Cause:
    """Return why a task failed: in stackfix's module, or on the way to it."""
    result = event.result
    if "code" in result:
        return Cause(str(result["code"]), str(result.get("msg", "")))
    parts = (str(result.get(key) or "") for key in ("msg", "module_stderr", "module_stdout"))
    said = " ".join(redact(" ".join(parts)).split())
    said = re.sub(r"^Module result deserialization failed: No start of json char found ?", "", said) or said
    for pattern, cause in _OF_SUDO.items():
        if re.search(pattern, said):
            return cause
    if "privilege escalation" in said or "sudoers" in said:
        return Cause("not-root", f"Could not become root: {said[:600]}")
    if event.status == "unreachable":
        return Cause("unreachable", _ssh_message(said))
    # A traceback names its cause last.
    return Cause("ansible-failed", said if len(said) <= 600 else f"{said[:200]} ... {said[-400:]}")


def _ssh_message(said: str) -> str:
    """Return ssh's own complaint, with advice where it is a known one."""
    for sign, message in _OF_HOST_KEYS.items():
        if sign in said:
            return message
    # Ansible's words for a failed pipe come before those of ssh, and add nothing.
    complaint = re.sub(r"^.*(can be reached over ssh|to the host via ssh): ", "", said[:2000])[:600]
    for pattern, advice in _AFTER_SSH.items():
        if re.search(pattern, complaint):
            return f"{complaint.rstrip('.')}. {advice}"
    return complaint
