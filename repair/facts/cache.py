"""The cache of an installed stackfix. host/cache.py has the rules."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterable
from functools import cache
from typing import TypeVar

import repair
from repair.host.cache import Cache, are_settled, identities

T = TypeVar("T")


@cache
def own_cache() -> Cache:
    """Return the cache for stackfix's code and tables as they are. The version does not change with a commit."""
    paths = []
    for directory, directories, names in os.walk(os.path.dirname(repair.__file__)):
        directories[:] = sorted(set(directories) - {"__pycache__"})
        paths += [f"{directory}/{name}" for name in sorted(names)]
    files = list(identities(paths))
    if not are_settled(files, time.time()):
        return Cache(os.urandom(16).hex())  # no later run will take its entries
    return Cache(ascii(files))


def cached_object(name: str, patterns: Iterable[str], facts: str, work: Callable[[], tuple[T, bool]]) -> T:
    """Do as `Cache.cached` does, for an object of stackfix's own classes."""
    import pickle

    fresh: list[T] = []

    def pickled() -> tuple[bytes, bool]:
        result, may_be_kept = work()
        fresh.append(result)
        return pickle.dumps(result), may_be_kept

    content = own_cache().cached(name, patterns, facts, pickled)
    return fresh[0] if fresh else pickle.loads(content)
