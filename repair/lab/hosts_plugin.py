"""Ansible loads this file as the lookup `stackfix_hosts`; stackfix itself never imports it.

It names the hosts of a query. stackfix locks their list until it has checked the inventory, so that Ansible
can start up meanwhile.
"""

from __future__ import annotations

import fcntl
from pathlib import Path
from typing import Any

from ansible.plugins.lookup import LookupBase  # type: ignore[import-untyped]


class LookupModule(LookupBase):  # type: ignore[misc]
    def run(self, terms: Any, variables: Any = None, **options: Any) -> list[str]:
        with (Path(__file__).parents[1] / "hosts").open(encoding="utf-8") as file:
            fcntl.flock(file, fcntl.LOCK_SH)
            return file.read().split()
