"""Why an environment's frameworks find no GPU on a machine that has none, such as a login node."""

from __future__ import annotations

from contextlib import suppress

from repair.environment.builds import READERS, Installed
from repair.environment.site_packages import Environment
from repair.model.codes import Code
from repair.model.errors import StackfixError
from repair.model.findings import Finding
from repair.model.remedy import Remedy

_ELSEWHERE = Remedy(
    "Run the program on a machine that has a GPU: on a cluster, in a job that asks for one. "
    "To judge this environment against such nodes, add -i INVENTORY or --snapshot FILE to `stackfix verify`."
)


def findings(environment: Environment, name: str) -> list[Finding]:
    """Report the lack of a GPU, and whether the builds could use one. Empty if no framework can be read."""
    builds: list[Installed] = []
    for read in READERS.values():
        with suppress(StackfixError, LookupError, OSError):  # `verify` reports a damaged one
            builds += filter(None, [read(environment)])
    if not builds:
        return []
    with_cuda = [f"{one} in {environment.root} is built with CUDA {one.cuda}" for one in builds if one.cuda]
    without = [f"{one} in {environment.root} is a build without CUDA" for one in builds if not one.cuda]
    message = " ".join([f"{name} has no NVIDIA GPU.", *(f"{one}, so it is not a CPU build." for one in with_cuda)])
    found = [Finding(Code.NO_GPU, "fault", message, remedy=_ELSEWHERE)]
    found += [Finding(Code.CPU_ONLY_BUILD, "warning", f"{one}, so it would use none either.") for one in without]
    return found if without else [*found, Finding(Code.ENVIRONMENT_BUILD, "note", f"{with_cuda[0]}.")]
