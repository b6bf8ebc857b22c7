"""Cuts a log into blocks, drops its repetition, and undoes what terminals, loggers and forums did to it."""

from __future__ import annotations

import html
import re
import unicodedata
from collections import deque
from collections.abc import Container, Iterable, Iterator

from repair.explain.lines import is_source_code

BLOCK = 1 << 17
_WHOLE_BLOCKS_AT_END = 2
_OVERLAP = 500
_XID = re.compile(rb"Xid [^,]{1,50}")
_SHAPE = bytes.maketrans(b"123456789abcdef", b"0" * 15)

_ESCAPE = re.compile(r'\\{1,4}(?:u([0-9a-fA-F]{4})|x([0-9a-fA-F]{2})|(033)|([nrt"/]))|#(0[0-3][0-7])')
_ESCAPED = {"n": "\n", "r": "\n", "t": " ", '"': '"', "/": "/"}
_COLOUR = re.compile(r"(?:\x1b|\^\[|\u241b|\ufffd)\[[0-9;?]{0,32}[A-Za-z]|\[[0-9;]{1,16}m(?![A-Za-z]{1,8}\])|\x1b\(B")
_INVISIBLE = re.compile("[\x00-\x08\x0e-\x1f\u00ad\u200b-\u200f\u2060\ufeff]")
_MARKUP = re.compile(r"</?(?:br|p|pre|code|span|div|b|i|em|strong|li)(?: [^<>\n]{0,200})?/?>|\*\*|\\(?=[_*#`.()\[\]-])")
_ENTITY = re.compile(r"&(?:[a-z]{2,6}|#[0-9]{1,6}|#x[0-9a-fA-F]{1,5});")
_CLOCK = r"[0-9]{2}:[0-9]{2}:[0-9]{2}(?:[.,][0-9]{1,9})?(?:Z|[+-][0-9]{2}:?[0-9]{2})?"
_PREFIXES = (
    r">",  # a quotation
    rf"[A-Z][a-z]{{2}} [0-9]{{1,2}} {_CLOCK} [\w.-]{{1,64}} [\w./@-]{{1,64}}(?:\[[0-9]{{1,9}}\])?:",  # syslog
    # After a bare ISO time, two words and a colon are as likely to be the message ("CUDA error:") as a host and a tag.
    rf"[0-9-]{{10}}T{_CLOCK} [\w.-]{{1,64}} (?:kernel|[\w./@-]{{1,64}}\[[0-9]{{1,9}}\]):",
    rf"\[?(?:[0-9]{{4}}[-/][0-9]{{2}}[-/][0-9]{{2}}[T ])?{_CLOCK}\]?:?(?: std(?:out|err) [FP])?",
    r"\[ {0,8}[0-9]{1,9}\.[0-9]{3,9}\]",  # dmesg
    rf"\[[A-Z][a-z]{{2}} [A-Z][a-z]{{2}} [0-9]{{1,2}} {_CLOCK} [0-9]{{4}}\]",  # dmesg -T
    r"\[rank ?[0-9]{1,6}\]:",
    r"\([\w -]{1,40} pid=[0-9]{1,9}\)",  # Ray, vLLM
    r"#[0-9]{1,4} [0-9]{1,6}\.[0-9]{1,3}(?= )",  # docker build
    r"[\w.-]{1,40}[-_][0-9]{1,3} {1,20}\|",  # docker compose
)
_PREFIX = re.compile(rf"(?: ?(?:{'|'.join(_PREFIXES)})){{1,8}}")
_BOILERPLATE = re.compile(
    r"[-*] \[[ xX]\] "  # a checklist
    r"|\S{1,20} ?: fpu vme |Vulnerability "  # lscpu
    r"|NVIDIA_REQUIRE_CUDA="  # every driver that an image accepts
    r"|.{0,120}\(NV[0-9A-F]{2}\)$"  # every family that nouveau knows
)
_NOT_A_STATEMENT = re.compile(
    r"<!--[^>]{0,1500}-->|\(e\.g\.[^()\n]{0,120}\)(?=:)"  # a template's hints
    r"|/usr/lib/wsl/[\w/.]{0,60}\*"  # a place that a program searches on every machine
)
_LONG_TOKEN = re.compile(r"(?<![\w+/])[A-Za-z0-9+/]{40,4096}")
_CASE_CHANGE = re.compile(r"[a-z][A-Z0-9]|[0-9][A-Z]")
_JSON_RECORD = re.compile(
    r'^\{"(?:log|message|msg|MESSAGE)": ?"|"(?:, ?"(?:stream|time)": ?"[^"\n]{0,40}"){0,2}\}$', re.M
)


def blocks(pieces: Iterable[str]) -> Iterator[str]:
    """Yield blocks of at most BLOCK characters, cut after a line or else after a word."""
    held = ""
    for piece in pieces:
        for start in range(0, len(piece), BLOCK):
            held += piece[start : start + BLOCK]
            while len(held) >= BLOCK:
                cut = max(held.rfind(mark, BLOCK // 2, BLOCK) for mark in "\n\r")
                cut = (cut if cut >= 0 else held.rfind(" ", BLOCK // 2, BLOCK)) + 1 or BLOCK
                yield held[:cut]
                held = held[cut:]
    yield held


def with_places(source: Iterable[str]) -> Iterator[tuple[str, bool]]:
    """Yield each block, and whether it lies in the middle. A log's start has its facts, and its end its failure."""
    waiting: deque[str] = deque()
    for number, block in enumerate(source):
        waiting.append(block)
        if len(waiting) > _WHOLE_BLOCKS_AT_END:
            yield waiting.popleft(), number > _WHOLE_BLOCKS_AT_END
    yield "".join(waiting), False


def last_lines(block: str) -> str:
    """Return the end of a block, which is read again with the next: a message may lie across the two."""
    tail = block[-_OVERLAP:]
    start = tail.find("\n", 0, -1) + 1 or tail.find(" ") + 1
    return tail[start:]


def without_repetition(block: str, dull: Container[int] = ()) -> tuple[str, set[int]]:
    """Keep the first and the last of the lines that differ only in their numbers. Return their shapes too."""
    data = block.encode("utf-8", "replace")
    shapes = data.translate(_SHAPE).splitlines()
    if b"Xid" in data:  # here the number is the message
        shapes = [b"".join(_XID.findall(line)) + shape for line, shape in zip(data.splitlines(), shapes, strict=True)]
    new = [shape for shape in set(shapes) if hash(shape) not in dull]
    if not new:
        return "", set()
    if len(new) > len(shapes) / 2:  # thinning would cost more than it saves
        return block, set()
    lines, numbers = data.splitlines(True), range(len(shapes))
    last, first = dict(zip(shapes, numbers, strict=True)), dict(zip(shapes[::-1], numbers[::-1], strict=True))
    kept = sorted({places[shape] for shape in new for places in (first, last)})
    return b"".join(lines[number] for number in kept).decode(), set(map(hash, new))


def _unescaped(match: re.Match[str]) -> str:
    unicode, byte, octal, letter, syslog = match.groups()
    if letter:
        return _ESCAPED[letter]
    hexadecimal = unicode or byte
    return chr(int(hexadecimal, 16) if hexadecimal else int(octal or syslog, 8))


def unescape(text: str) -> str:
    """Undo colour codes, markup, and the escapes of JSON, syslog and HTML."""
    # Most logs have none of these marks, and looking for a mark is far quicker than running its pattern.
    if "}" in text:
        text = _JSON_RECORD.sub("", text)
    if "\\" in text or "#0" in text:
        text = _ESCAPE.sub(_unescaped, text)
    if "[" in text or "\x1b" in text:
        text = _COLOUR.sub("", text)
    if "<" in text or "**" in text or "\\" in text:
        text = _MARKUP.sub("", text.replace("<br", "\n<br"))
    if "&" in text:
        text = _ENTITY.sub(lambda match: html.unescape(match.group()), text)
    return text.replace("%20", " ").replace("\r", "\n")


def clean(text: str) -> str:
    """Return the lines of an unescaped text with single spaces, and without their prefixes and what states nothing."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text)
    lines = (" ".join(line.split()) for line in _INVISIBLE.sub("", text).splitlines())
    bare = (line[prefix.end() :].lstrip() if (prefix := _PREFIX.match(line)) else line for line in lines)
    text = "\n".join(line for line in bare if line and not _BOILERPLATE.match(line) and not is_source_code(line))
    return _NOT_A_STATEMENT.sub("", _LONG_TOKEN.sub(_without_encoded_data, text))


def _without_encoded_data(match: re.Match[str]) -> str:
    """Drop base64, which spells every short word sooner or later. It changes case far more often than a name does."""
    token = match.group()
    is_encoded = len(_CASE_CHANGE.findall(token)) > len(token) / 6
    return "" if is_encoded else token
