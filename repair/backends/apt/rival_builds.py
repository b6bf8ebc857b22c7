"""A version that two sources offer, and that the administrator's pins rank differently.

apt takes the first source's for NAME=VERSION, and a plan would then pin the driver to that source.
The host keeps to the chosen builds, in host/apt/rival_builds.py.
"""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import closing

from repair.backends.apt import preferences
from repair.backends.apt.package_index import Offer, PackageIndex
from repair.backends.apt.sandbox import Rank, Sandbox
from repair.backends.apt.stanzas import Stanza
from repair.backends.base import CannotSimulate
from repair.host.locations import APT_PIN_FILE


def without_outranked(index: PackageIndex) -> PackageIndex:
    """Return the index without each source's build of a version that has a higher priority in another source."""
    contested = set()
    for _, available in index.indexes:
        for stanza in available:
            first = index.versions[stanza.key][stanza.version]
            if first is not stanza and _build(first) != _build(stanza):
                contested.add(stanza.key)
    if not contested:
        return index
    try:
        with closing(Sandbox(index)) as sandbox:
            ranks = _ranks(sandbox, contested, index.snapshot.files)
    except CannotSimulate:  # the checks do without apt, and a plan will say that it cannot
        return index
    best: dict[tuple[str, str], Rank] = {}
    for offer, rank in ranks.items():
        best[offer.key, offer.version] = max(rank, best.get((offer.key, offer.version), rank))
    hidden = {offer for offer, rank in ranks.items() if rank < best[offer.key, offer.version]}
    return PackageIndex(index.snapshot, hidden) if hidden else index


def _build(stanza: Stanza) -> tuple[str | None, ...]:
    return stanza.origin, stanza.fields.get("Size"), stanza.fields.get("Installed-Size")


def _ranks(sandbox: Sandbox, keys: set[str], files: Mapping[str, str]) -> dict[Offer, Rank]:
    """Rank by the administrator's pins. stackfix's break a tie: they may have taken the place of one that decided."""
    ranks = sandbox.ranks(keys, preferences.of_the_site(files))
    if APT_PIN_FILE not in files:
        return ranks
    pinned = sandbox.ranks(keys, [files[APT_PIN_FILE]])
    return {offer: rank + pinned.get(offer, ()) for offer, rank in ranks.items()}
