"""What was read from one host, or why it could not be read."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeVar

from repair.host.locations import JOURNAL_DIR
from repair.host.transaction.journal import FINISHED
from repair.machine.snapshot import Snapshot
from repair.model.desired_state import DesiredState
from repair.model.errors import StackfixError
from repair.model.remedy import HostCommand, Remedy

if TYPE_CHECKING:
    from repair.backends import simulator
    from repair.host.schema import JournalEntry
    from repair.model.plan import Plan

T = TypeVar("T")
RebootState = Literal["", "due", "rebooted"]


@dataclass(frozen=True)
class HostFacts:
    """A host's snapshot and, where the host is live, the means to ask it for more."""

    snapshot: Snapshot
    desired: DesiredState = field(default_factory=DesiredState)
    """What the inventory's variables request for it."""
    boot: str = ""
    """The id of its current boot."""
    journal: Mapping[str, str] = field(default_factory=dict)
    """The whole journal by path, if it was asked for. The snapshot holds only the last entries."""
    gpu_test: Callable[[], Mapping[str, Any]] | None = None
    """Returns the raw results of the GPU test."""
    gpu_health: Callable[[], Mapping[str, Any]] | None = None
    """Returns what NVML says of the GPUs' hardware."""
    simulate: simulator.Runner | None = None
    """Runs a simulation on the host, for a controller that lacks the package manager."""
    refresh: Callable[[dict[str, Any]], dict[str, Any]] | None = None
    """Fetches the host's package lists anew, into a private directory."""

    @property
    def name(self) -> str:
        return self.snapshot.name

    @property
    def is_live(self) -> bool:
        """Whether it was read from the host just now, and not from a file."""
        return self.refresh is not None

    @property
    def is_half_done(self) -> bool:
        """Whether its last change began to alter it, and did not finish."""
        if not self._entries:
            return False
        last = self._entries[-1]
        return bool(last["touched"]) and last["state"] not in FINISHED

    @property
    def reboot_state(self) -> RebootState:
        """Whether a change still waits for its reboot, or has had it and is not yet verified."""
        if not self.boot:
            return ""
        boots = {entry["boot"] for entry in self._entries if entry["state"] == "awaiting-reboot"}
        if self.boot in boots:
            return "due"
        return "rebooted" if boots else ""

    def has_executed(self, plan: Plan) -> bool:
        """Return whether `plan` is the host's last change, and finished."""
        from repair.planner.rollback.resume import plan_of

        if not self._entries:
            return False
        last = self._entries[-1]
        return last["state"] in FINISHED and plan_of(last).steps == plan.steps

    @cached_property
    def _entries(self) -> list[JournalEntry]:
        if not any(path.startswith(JOURNAL_DIR) for path in self.snapshot.files):
            return []  # without importing the planner
        from repair.planner.rollback.resume import entries_in

        try:
            return entries_in(self.snapshot.files)
        except StackfixError:  # planning reports a damaged journal, and a verdict does not depend on it
            return []


class HostError(NamedTuple):
    """One of several hosts that could not be read. The others are still reported."""

    name: str
    error: StackfixError

    def to_json(self) -> dict[str, Any]:
        return {"name": self.name, "findings": [], "error": self.error.to_json()}


def bad_answer() -> StackfixError:
    """Return the error for a host whose answer cannot be parsed."""
    remedy = Remedy("Try it there", HostCommand("stackfix verify"))
    return StackfixError("bad-answer", "Its answer is damaged or too large.", remedy=remedy)


def for_each_host(
    hosts: Iterable[HostFacts | HostError], work: Callable[[HostFacts], T], raise_errors: bool = False
) -> Iterator[T | HostError]:
    """Yield `work(facts)` for each host, in order. An error becomes that host's HostError, unless `raise_errors`."""
    for facts in hosts:
        if isinstance(facts, HostError):
            yield facts
            continue
        try:
            result: T | HostError = work(facts)
        except StackfixError as error:
            if raise_errors:
                raise
            result = HostError(facts.name, error)
        yield result
