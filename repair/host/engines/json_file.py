"""Reads a JSON object, and changes single keys in its text. Every other character stays as it is."""

import collections
import json
import re

from .. import lazy_re
from .documents import Unparsable, indentation_at, line_at, lookup, nested, newline_of

MYPY = False
if MYPY:
    from typing import Any

    from .documents import Key

_Member = collections.namedtuple("_Member", "name start value_start end")
_BETWEEN = lazy_re.compile(r"[\s,:\ufeff]*")
_STRING_OR_CONSTANT = lazy_re.compile(r'"(?:[^"\\]|\\.)*"|(NaN|Infinity)')
_DECODER = json.JSONDecoder()
_INDENT = "    "


def parse(text: str) -> "dict[str, Any]":
    """Return the object. Raises Unparsable."""
    text = text.lstrip("\ufeff")
    if _is_empty(text):
        return {}
    try:
        values = json.loads(text)
    except (ValueError, RuntimeError) as error:  # RuntimeError is for nesting too deep
        line = re.search(r"line ([0-9]+)", str(error))
        raise Unparsable(int(line.group(1)) if line else 1) from None
    if not isinstance(values, dict):
        raise Unparsable(1)
    for match in _STRING_OR_CONSTANT.finditer(text):
        if match.group(1):  # Python takes these two, and JSON does not have them
            raise Unparsable(line_at(text, match.start()))
    return values


def line_of(text: str, key: "Key") -> int:
    """Return the number of the line where a key that exists stands."""
    return line_at(text, _member(text, key).start)


def with_value(text: str, key: "Key", value: "Any") -> str:
    """Return the text with the key set. A new key comes last in its object."""
    if _is_empty(text):
        text = "{}\n"
    values = parse(text)
    depth = max(size for size in range(len(key)) if isinstance(lookup(values, key[:size]), dict))
    parent, name, value = key[:depth], key[depth], nested(key[depth + 1 :], value)
    if name in lookup(values, parent):
        old = _member(text, parent + (name,))
        return text[: old.value_start] + _spelt(text, value, indentation_at(text, old.start)) + text[old.end :]

    opening, newline = _opening(text, parent), newline_of(text)
    members = _members(text, opening)
    if not members:
        margin = indentation_at(text, opening)
        return text[:opening] + _spelt(text, {name: value}, margin) + text[text.index("}", opening) + 1 :]
    last = members[-1]
    if "\n" in text[opening : last.start]:
        margin = indentation_at(text, last.start)
        added = ",{}{}{}: {}".format(newline, margin, json.dumps(name), _spelt(text, value, margin))
    else:
        added = ", {}: {}".format(json.dumps(name), json.dumps(value, sort_keys=True))
    return text[: last.end] + added + text[last.end :]


def without(text: str, key: "Key") -> str:
    """Return the text without the key, and without the objects that held nothing else."""
    while isinstance(lookup(parse(text), key[:-1]), dict) and key[-1] in lookup(parse(text), key[:-1]):
        opening = _opening(text, key[:-1])
        members = _members(text, opening)
        number = members.index(_member(text, key))
        if number:
            text = text[: members[number - 1].end] + text[members[number].end :]
        elif len(members) > 1:
            text = text[: members[0].start] + text[members[1].start :]
        elif len(key) > 1:
            key = key[:-1]
        else:
            text = text[: opening + 1] + text[text.index("}", members[0].end) :]
    return text


def _is_empty(text: str) -> bool:
    """Say whether the file holds nothing, or the null of an empty template. Current Docker takes both for {}."""
    return text.lstrip("\ufeff").strip() in ("", "null")


def _spelt(text: str, value: "Any", margin: str) -> str:
    """Spell a value with the file's own indentation, for a line that begins with `margin`."""
    if not isinstance(value, dict):
        return json.dumps(value)
    first_indented = re.search(r'(?m)^[ \t]+(?=")', text)
    lines = json.dumps(value, indent=first_indented.group() if first_indented else _INDENT, sort_keys=True)
    return lines.replace("\n", newline_of(text) + margin)


def _opening(text: str, key: "Key") -> int:
    """Return the position of the brace that opens the object at this key."""
    return int(_member(text, key).value_start) if key else text.index("{")


def _member(text: str, key: "Key") -> _Member:
    """Find a key. Of two with one name the last counts."""
    return [member for member in _members(text, _opening(text, key[:-1])) if member.name == key[-1]][-1]


def _members(text: str, opening: int) -> "list[_Member]":
    members = []
    start = _skip(text, opening + 1)
    while text[start] != "}":
        name, after_name = _DECODER.raw_decode(text, start)
        value_start = _skip(text, after_name)
        end = _DECODER.raw_decode(text, value_start)[1]
        members.append(_Member(name, start, value_start, end))
        start = _skip(text, end)
    return members


def _skip(text: str, position: int) -> int:
    match = _BETWEEN.match(text, position)
    return match.end() if match else position
