"""From the words of --for to workloads. Each is read and resolved once, however many hosts there are."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from functools import cache, partial

from repair.workloads import uv
from repair.workloads.listing import Listing, listings
from repair.workloads.model import Destination, ReleaseDays, Versions, Workload
from repair.workloads.reduction import reduce

Resolver = Callable[[uv.Question], Versions]
_MOST_VARIANTS = 8


def _without_index(question: uv.Question) -> Versions:
    raise uv.Unresolved("no package index was asked")


class Loader:
    """By default it knows only the tables. `uv_command` and `destination` are for a host that is this machine."""

    def __init__(
        self,
        resolver: Resolver = _without_index,
        uv_command: str = "",
        destination: Destination | None = None,
        release_days: ReleaseDays = lambda names: {},
    ) -> None:
        self._resolver = resolver
        self._release_days = release_days
        self._uv_command = uv_command
        self._destination = destination
        self._answers: dict[uv.Question, Versions | uv.Unresolved] = {}
        self._workloads: dict[tuple[str, ...], list[Workload]] = {}

    def load(self, words: Sequence[str]) -> list[Workload]:
        """Return the workloads that the words stand for. Raise StackfixError for a word or a file that is wrong."""
        key = tuple(words)
        if key not in self._workloads:
            found = listings(key)
            destination = self._destination if len(found) == 1 else None  # several do not share an environment
            self._workloads[key] = [self._reduce(listing, destination) for listing in found]
        return self._workloads[key]

    def _reduce(self, listing: Listing, destination: Destination | None) -> Workload:
        def with_extra(extra: str) -> Workload:
            return self._reduce(listing.with_extra(extra), destination)

        extras = listing.project.other_cuda_extras[:_MOST_VARIANTS] if listing.project.idiom != "dockerfile" else ()
        workload = reduce(listing, self._resolve, self._release_days, destination, self._uv_command)
        return replace(workload, variants=tuple(cache(partial(with_extra, extra)) for extra in extras))

    def _resolve(self, question: uv.Question) -> Versions:
        if question not in self._answers:
            try:
                self._answers[question] = self._resolver(question)
            except uv.Unresolved as failure:
                self._answers[question] = failure
        answer = self._answers[question]
        if isinstance(answer, uv.Unresolved):
            raise answer
        return answer

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Within this block, `load` uses this loader."""
        token = _in_use.set(self)
        try:
            yield
        finally:
            _in_use.reset(token)


_in_use: ContextVar[Loader | None] = ContextVar("loader", default=None)


def load(words: Sequence[str]) -> list[Workload]:
    """Load with the loader that is in use, or else from the tables alone. So the planner itself asks no index."""
    return (_in_use.get() or Loader()).load(words)
