"""Packages outside the stack that are broken for reasons of their own. A plan leaves them as they are."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import chain

from repair.backends.apt import graph
from repair.backends.apt.graph import Graph
from repair.backends.apt.naming import classify
from repair.backends.apt.stanzas import Alternatives, Relation, Stanza
from repair.host.package_setup import SERVES_THE_STACK
from repair.host.stack_names import STACK_NAMES


def failed(installed: Mapping[str, Stanza]) -> set[str]:
    """Find those whose own configuration failed, and those that wait for them."""
    unfinished = [stanza for stanza in installed.values() if stanza.state != "installed" and _is_bystander(stanza)]
    found = {stanza.key for stanza in unfinished if stanza.state == "half-configured"}
    if not found:
        return found
    needs = Graph(unfinished)
    for stanza in unfinished:
        waits = not found.isdisjoint(needs.needed_keys([stanza], recommends=False))
        if waits and stanza.state != "half-installed":
            found.add(stanza.key)
    return found


def stuck(half: Sequence[Stanza], installed: Mapping[str, Stanza], stack: Sequence[Stanza]) -> set[str]:
    """Find those of the `half` installed that stay so: their removal failed, or no source has them."""
    needed = Graph(installed.values()).reachable(stack, recommends=False)
    found = set()
    for stanza in half:
        cannot_be_reinstalled = _is_leaving(stanza) or not stanza.origin
        if cannot_be_reinstalled and _is_bystander(stanza) and stanza not in needed:
            found.add(stanza.key)
    return found


def _is_leaving(stanza: Stanza) -> bool:
    return stanza.fields["Status"].startswith(("deinstall", "purge"))


def without_unmet_needs(installed: Mapping[str, Stanza], stack: Callable[[], Sequence[Stanza]]) -> dict[str, Stanza]:
    """Find those that lack only packages outside the stack, and give each as if it did not need them.

    `stack` gives every version of the stack's packages, available ones too. What they need has to be fixed.
    """
    lacking: dict[Stanza, list[Alternatives]] = {}
    for stanza, group in graph.unmet(installed.values(), installed.values()):
        lacking.setdefault(stanza, []).append(group)
    if not lacking:
        return {}
    needed = Graph(installed.values()).reachable(stack(), recommends=False)
    eased = {}
    for stanza, groups in lacking.items():
        lacks_the_stack = any(STACK_NAMES.search(relation.name) for relation in chain.from_iterable(groups))
        if _is_bystander(stanza) and stanza not in needed and not lacks_the_stack:
            met = ", ".join(" | ".join(map(_spelled, group)) for group in stanza.depends if group not in groups)
            eased[stanza.key] = replace(stanza, fields={**stanza.fields, "Pre-Depends": "", "Depends": met})
    return eased


def _spelled(relation: Relation) -> str:
    """Write a relation as a control file does, with its architecture."""
    if relation.architecture:
        relation = relation._replace(name=f"{relation.name}:{relation.architecture}")
    return str(relation)


def _is_bystander(stanza: Stanza) -> bool:
    return classify(stanza) is None and not SERVES_THE_STACK.fullmatch(stanza.name)
