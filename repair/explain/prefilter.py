"""Picks out of a long log's middle the few lines that the full search has to see."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import accumulate

from ahocorasick import Automaton

from repair.explain.phrases import Letters, Pattern, Phrase, fragments, letters_of
from repair.explain.signature import signatures

_NOT_LETTERS = bytes(set(range(256)) - set(b"abcdefghijklmnopqrstuvwxyz0123456789+\n"))
_REACH = 200
"""Letters kept on either side of a match, for what cancels it."""
_SHORTEST_FRAGMENT = 4
"""Shorter ones are in every block, so looking for them tells nothing."""
# The letters of the lines that state a GPU, a version or an error's number.
_FACTS = Pattern(
    "(NVIDIA|GeForce|Tesla|Quadro|driver version|CUDA version|cuDNN version|runtime version|torch version"
    "|compute capability|cuInit|CUresult|cudaGetDeviceCount|cuBLAS error|cuDNN error|NVML)"
)
_XID = re.compile(r"Xid(?: \([^()\n]{1,40}\))?[ :]{1,3}([0-9]{1,3})")


class _Search:
    """Finds which of many strings a text holds, in one pass."""

    def __init__(self, strings: Iterable[str]) -> None:
        self._automaton = Automaton()
        for string in strings:
            self._automaton.add_word(string, string)
        self._automaton.make_automaton()

    def found_in(self, text: str) -> set[str]:
        if not self._automaton:  # one without strings refuses to search
            return set()
        return {string for _, string in self._automaton.iter(text)}


class Prefilter:
    """Looks for the fragments of all patterns in one pass, and then only for the phrases that those allow."""

    def __init__(self) -> None:
        wanted = [each for each in signatures().values() if each.causes or each.repairs]
        patterns = [_FACTS, *(pattern for each in wanted if not each.last_resort for pattern in each.text)]
        options = {option for pattern in patterns for choice in pattern.choices for option in choice}
        every = {fragment for option in options for fragment in fragments(option)}
        self._short = {fragment for fragment in every if len(fragment) < _SHORTEST_FRAGMENT and fragment.isascii()}
        self._search = _Search(every - self._short)
        self._patterns_by_fragment: dict[str, list[Pattern]] = {}
        for pattern in patterns:
            for fragment in _anchors(pattern):
                self._patterns_by_fragment.setdefault(fragment, []).append(pattern)

    def sift(self, text: str) -> str:
        """Return the lines that could hold a message or a fact, with their neighbours."""
        spelled = _letters_by_line(text)
        letters = Letters("".join(spelled))
        ends = list(accumulate(map(len, spelled)))
        kept = set(_xid_lines(text))
        for phrase in self._possible_phrases(letters.letters):
            spans = list(letters.find(phrase))
            for start, end in spans[:1] + spans[-1:]:
                kept.update(range(bisect_right(ends, start - _REACH), bisect_right(ends, end + _REACH) + 1))
        lines = text.split("\n") if kept else []
        return "\n".join(lines[number] for number in sorted(kept) if number < len(lines))

    def _possible_phrases(self, letters: str) -> set[Phrase]:
        held = self._short | self._search.found_in(letters)
        patterns = {pattern for fragment in held for pattern in self._patterns_by_fragment.get(fragment, ())}
        phrases = {phrase for pattern in patterns for phrase in pattern.phrases(held.__contains__)}
        # The fragments may lie far apart. A second pass looks for the parts that they join into.
        every = {part.letters for phrase in phrases for part in phrase}
        parts = {part for part in every if len(part) >= _SHORTEST_FRAGMENT}
        absent = parts - _Search(parts).found_in(letters)
        return {phrase for phrase in phrases if absent.isdisjoint(part.letters for part in phrase)}


def _anchors(pattern: Pattern) -> list[str]:
    """Return long fragments, one of which is in every text that matches."""
    by_choice = [[max(fragments(option), key=len) for option in choice] for choice in pattern.choices]
    return max(by_choice, key=lambda anchors: min(map(len, anchors)))


def _letters_by_line(text: str) -> list[str]:
    spelled = text.encode("ascii", "replace").lower().translate(None, _NOT_LETTERS).decode().split("\n")
    if text.isascii():
        return spelled
    return [fast if line.isascii() else letters_of(line) for fast, line in zip(spelled, text.split("\n"), strict=True)]


def _xid_lines(text: str) -> Iterator[int]:
    """Yield the number of the last line for each Xid."""
    for offset in {match[1]: match.start() for match in _XID.finditer(text)}.values():
        yield text.count("\n", 0, offset)
