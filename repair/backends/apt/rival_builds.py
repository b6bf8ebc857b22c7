"""A version that two sources offer, of which the administrator's pins forbid one.

apt takes the first source's for NAME=VERSION, and a plan would then pin the driver to that source.
The host passes over the same builds, in host/apt/rival_builds.py.
"""

from __future__ import annotations

from contextlib import closing

from repair.backends.apt import preferences
from repair.backends.apt.package_index import Offer, PackageIndex
from repair.backends.apt.sandbox import Sandbox
from repair.backends.base import CannotSimulate


def without_forbidden(index: PackageIndex) -> PackageIndex:
    """Return the index without each version that the pins forbid in one source and allow in another."""
    if not any(pin.forbids for pin in preferences.admin_pins(index.snapshot.files)):
        return index
    contested = set()
    for _, available in index.indexes:
        for stanza in available:
            if index.versions[stanza.key][stanza.version].origin != stanza.origin:
                contested.add(stanza.key)
    if not contested:
        return index
    try:
        with closing(Sandbox(index)) as sandbox:
            is_allowed = sandbox.allowed_offers(contested, preferences.of_the_site(index.snapshot.files))
    except CannotSimulate:  # the checks do without apt, and a plan will say that it cannot
        return index
    allowed_anywhere = {(offer.key, offer.version) for offer, allowed in is_allowed.items() if allowed}
    hidden: set[Offer] = set()
    for offer, allowed in is_allowed.items():
        if not allowed and (offer.key, offer.version) in allowed_anywhere:
            hidden.add(offer)
    return PackageIndex(index.snapshot, hidden) if hidden else index
