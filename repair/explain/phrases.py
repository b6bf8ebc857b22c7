"""Finds phrases by their letters and digits alone, so that case, punctuation and wrapping do not matter.

A pattern is a line of a signature, such as `(cannot|could not) load ... libcuda`. Each way to make its choices is a
phrase: literal parts with bounded gaps. The search never backtracks, so its time is linear in the text.
"""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Callable, Iterator
from functools import cache, cached_property
from itertools import accumulate, product
from typing import NamedTuple

from repair.explain.glossary import translations
from repair.host.text import without_url_paths

_ADDRESS = re.compile(r"://(?<!docker://)(?<!file://)(?<!unix://)\S+")
_LONGEST_ADDRESS = 2000
_GAPS = {"...": 120, "..": 24, "*": 24}
_GAP = re.compile(r"(\.\.\.|\.\.|\*)")
_CHOICE = re.compile(r"\(([^()]*)\)")
_NESTED_CHOICE = re.compile(r"\([^()]*\(")
# An identifier has a word for each hump. Chinese and Japanese have no spaces, so each of their characters is a word.
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[0-9]+|\+|[\u0400-\u04ff]+|[\u3040-\u30ff\u4e00-\u9fff]")
_LEFT_OF_A_CUT = 20
"""The fewest letters by which a cut message is recognised."""
_CUT_MARK = re.compile(r"\w{0,40} ?\[?\.\.\.")
_LINE_END = re.compile(r"\w{0,40}[>$]?$", re.MULTILINE)

Span = tuple[int, int]


class Part(NamedTuple):
    words: tuple[str, ...]
    letters: str
    gap_before: int
    ends_word: bool


Phrase = tuple[Part, ...]


def _words(text: str) -> list[str]:
    return " ".join(_WORD.findall(text)).lower().split()


def letters_of(text: str) -> str:
    """Return what counts of a text: "cudaerror35" for "CUDA error: 35"."""
    return "".join(_WORD.findall(text)).lower()


def _spellings(source: str) -> list[str]:
    """Expand the choices: `(a|b) c` is `a c` and `b c`."""
    pieces = _CHOICE.split(source)
    if len(pieces) == 1:
        return pieces
    choices = [piece.split("|") if number % 2 else [piece] for number, piece in enumerate(pieces)]
    return [text for chosen in product(*choices) for text in _spellings("".join(chosen))]


@cache
def _phrase(spelling: str) -> Phrase:
    parts, gap = [], 0
    pieces = [*_GAP.split(spelling), ""]
    for text, mark in zip(pieces[0::2], pieces[1::2], strict=True):
        if words := _words(text):
            parts.append(Part(tuple(words), "".join(words), gap, mark != "*"))
            gap = 0
        gap += _GAPS.get(mark, 0)
    return tuple(parts)


@cache
def fragments(option: str) -> tuple[str, ...]:
    """Return the runs of letters that a text must hold for this piece of a pattern to match."""
    return tuple([letters_of(text)[:_LEFT_OF_A_CUT] for text in _GAP.split(option)[::2]])


class Pattern:
    """One line of a signature. It is expanded only as far as a text could hold it, which keeps loading fast."""

    def __init__(self, source: str) -> None:
        self.source = source
        if _NESTED_CHOICE.search(source):
            self.choices = [_spellings(source)]
        else:
            pieces = enumerate(_CHOICE.split(source))
            self.choices = [piece.split("|") if number % 2 else [piece] for number, piece in pieces if piece]

    def check(self) -> None:
        """Raise ValueError if some way to make the choices leaves no word."""
        if not all(map(_phrase, _spellings(self.source))):
            raise ValueError(f"{self.source!r} can be read as nothing at all")

    def phrases(self, holds: Callable[[str], bool]) -> list[Phrase]:
        """Return the phrases that a text could match, given a test for the runs of letters that it holds."""
        possible = []
        for options in self.choices:
            left = [option for option in options if all(map(holds, fragments(option)))]
            if not left:
                return []
            possible.append(left)
        return [_phrase("".join(chosen)) for chosen in product(*possible)]


class Letters:
    """The letters and digits of a text, without its word boundaries. Positions count only those."""

    def __init__(self, letters: str) -> None:
        self.letters = letters

    def _fits_words(self, part: Part, start: int) -> bool:
        return True

    def _occurrences(self, part: Part, start: int, last_start: int) -> Iterator[int]:
        while (start := self.letters.find(part.letters, start, last_start + len(part.letters))) >= 0:
            if self._fits_words(part, start):
                yield start
            start += 1

    def find(self, phrase: Phrase, start: int = 0, stop: int | None = None) -> Iterator[Span]:
        """Yield the matches that begin between `start` and `stop`."""
        first, *rest = phrase
        for begin in self._occurrences(first, max(start, 0), len(self.letters) if stop is None else stop):
            end = begin + len(first.letters)
            for part in rest:
                found = next(self._occurrences(part, end, end + part.gap_before), None)
                if found is None:
                    break
                end = found + len(part.letters)
            else:
                yield begin, end


class Passage(Letters):
    """A text prepared for searching by whole words. A phrase of the glossary stands as its English words."""

    def __init__(self, text: str) -> None:
        self._translations = list(translations(text))
        pieces, done = [], 0
        for start, end, english in self._translations:
            pieces += [text[done:start], english]
            done = end
        words = _words(" ".join([*pieces, text[done:]]))
        super().__init__("".join(words))
        self.text = text
        self._starts = [0, *accumulate(map(len, words))]
        self._edges = set(self._starts)
        self._holds = cache(self.letters.__contains__)
        self._phrases: dict[Pattern, list[Phrase]] = {}

    def _fits_words(self, part: Part, start: int) -> bool:
        return start in self._edges and (not part.ends_word or start + len(part.letters) in self._edges)

    def search(self, pattern: Pattern, start: int = 0, stop: int | None = None) -> Iterator[Span]:
        """Yield the matches of a pattern that begin between `start` and `stop`."""
        for phrase in self._phrases_of(pattern):
            for span in self.find(phrase, start, stop):
                if not self._is_piece_of_identifier(phrase, *span):
                    yield span

    def search_cut(self, pattern: Pattern) -> Iterator[Span]:
        """Yield the places where a line ends after two thirds of a long phrase, inside a word or with "..."."""
        for part, *more in self._phrases_of(pattern):
            size = max(_LEFT_OF_A_CUT, len(part.letters) * 2 // 3)
            if more or size >= len(part.letters):
                continue
            for begin in self._occurrences(Part((), part.letters[:size], 0, False), 0, len(self.letters)):
                sizes = range(size, len(part.letters) + 1)
                left = max(n for n in sizes if self.letters.startswith(part.letters[:n], begin))
                if left < len(part.letters) and self._is_cut(part, begin, left):
                    yield begin, begin + left

    def _phrases_of(self, pattern: Pattern) -> list[Phrase]:
        if pattern not in self._phrases:
            self._phrases[pattern] = pattern.phrases(self._holds)
        return self._phrases[pattern]

    def _is_cut(self, part: Part, begin: int, left: int) -> bool:
        if begin + left not in self._edges:
            return False
        last_word = self.offset(begin + left - 1)
        inside_word = left not in accumulate(map(len, part.words))
        return bool(_CUT_MARK.match(self.text, last_word) or (inside_word and _LINE_END.match(self.text, last_word)))

    def _is_piece_of_identifier(self, phrase: Phrase, start: int, end: int) -> bool:
        """Return whether a match is only some humps of one name, as "GPU reset" is of gpuResetPending."""
        begin = self.offset(start)
        stop = begin + end - start
        matched = self.text[begin:stop]
        if not (matched.isascii() and matched.isalnum()):
            return False
        before, after = self.text[begin - 1 : begin], self.text[stop : stop + 1]
        runs_on = phrase[-1].ends_word and after.isascii() and after.isalpha()
        return runs_on or (before.isascii() and before.isalpha())

    @cached_property
    def _offsets(self) -> list[int]:
        offsets, done = [], 0
        for start, end, english in self._translations:
            offsets += [word.start() for word in _WORD.finditer(self.text, done, start)]
            offsets += [start] * len(_words(english))
            done = end
        return offsets + [word.start() for word in _WORD.finditer(self.text, done)]

    def offset(self, position: int) -> int:
        """Return where in the text the word at `position` begins."""
        return self._offsets[bisect_right(self._starts, position) - 1]


def line_before(text: str, offset: int, reach: int = 300) -> str:
    """Return the start of the line that holds `offset`, up to there."""
    return text[max(0, offset - reach) : offset].rpartition("\n")[2]


def is_part_of(quoted: str, other: str) -> bool:
    """Return whether one quotation holds nothing that another lacks, wherever `quote` cut them."""
    return quoted.removeprefix("...").removesuffix("...") in other


def quote(text: str, start: int, end: int, margin: int = 110) -> str:
    """Return the lines that hold text[start:end] as one line, shortened around it."""
    low, high = max(0, start - margin), min(len(text), end + margin)
    line_start, line_end = text.rfind("\n", low, start), text.find("\n", end, high)
    opening = "..." if line_start < 0 < low else ""
    closing = "..." if line_end < 0 and high < len(text) else ""
    low, high = max(line_start, low), high if line_end < 0 else line_end
    # Only a whole address shows which part of it is secret.
    for address in _ADDRESS.finditer(text, max(0, low - _LONGEST_ADDRESS), high + _LONGEST_ADDRESS):
        if address.start() < high and address.end() > low:
            low, high = min(low, address.start()), max(high, address.end())
    return opening + as_quoted(text[low:high]) + closing


def as_quoted(lines: str) -> str:
    """Return the lines as one, with only the host and the file of each address: quotations get passed on."""
    return " ".join(_ADDRESS.sub(lambda address: without_url_paths(address[0]), lines).split())
