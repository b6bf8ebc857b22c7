"""A TOML parser that also says where each statement stands. Python has none before 3.11, and that one cannot."""

import collections
import json
import re

from .. import lazy_re
from .documents import Unparsable, line_at

MYPY = False
if MYPY:
    from typing import Any

    from .documents import Key

Statement = collections.namedtuple("Statement", "key table start end value_start value_end")
"""A `key = value` line, or a table's header: then `key` equals `table`. It ends after its comment and its newline."""
Literal = collections.namedtuple("Literal", "text")
"""A float, a date, or an integer that is not plain decimal. It is only ever written back."""

_BARE = r"[A-Za-z0-9_-]+"
_BASIC = r'"(?:[^"\\\n]|\\.)*"'
_RAW = r"'[^'\n]*'"
_MULTILINE_BASIC = r'(?s)"{3}(?:[^"\\]|\\.|"{1,2}(?!"))*"{3,5}'
_MULTILINE_RAW = r"'{3}(?:[^']|'{1,2}(?!'))*'{3,5}"
_TIME = r"[0-9]{2}:[0-9]{2}(?::[0-9]{2}(?:\.[0-9]+)?)?"
_DIGITS = r"[0-9](?:_?[0-9])*"
_LITERAL = "|".join(
    (
        r"[0-9]{4}-[0-9]{2}-[0-9]{2}(?:[Tt ]" + _TIME + r"(?:[Zz]|[+-][0-9]{2}:[0-9]{2})?)?",
        _TIME,
        r"0x[0-9A-Fa-f_]+|0o[0-7_]+|0b[01_]+|[+-]?(?:inf|nan)",
        r"[+-]?{0}(?:\.{0})?(?:[eE][+-]?{0})?".format(_DIGITS),
    )
)
_SPACE = r"[ \t]*"
_BLANK = r"(?:[ \t\r\n]|#[^\n]*)*"
_LINE_END = r"[ \t]*(?:#[^\n]*)?(?:\r?\n|\Z)"
_ESCAPE = lazy_re.compile(r"(?s)\\(?:[ \t]*\r?\n\s*|(u[0-9A-Fa-f]{4}|U00(?:0[0-9A-Fa-f]|10)[0-9A-Fa-f]{4})|(.))")
_ESCAPED = {"b": "\b", "t": "\t", "n": "\n", "f": "\f", "r": "\r", "e": "\x1b", '"': '"', "\\": "\\"}


def scan(text: str) -> "tuple[dict[str, Any], list[Statement]]":
    """Return a document's values and its statements. Raises Unparsable."""
    parser = _Parser(text)
    try:
        parser.document()
    except RuntimeError:  # nested too deep
        raise parser.error() from None
    return parser.values, parser.statements


def spelt_key(key: "Key") -> str:
    return ".".join(name if re.fullmatch(_BARE, name) else spelt(name) for name in key)


def spelt(value: "Any") -> str:
    """Spell a value on one line."""
    if isinstance(value, Literal):
        return str(value.text)
    if isinstance(value, dict):
        return "{" + ", ".join(assignment((name,), value[name]) for name in sorted(value)) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(spelt, value)) + "]"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def assignment(key: "Key", value: "Any") -> str:
    return "{} = {}".format(spelt_key(key), spelt(value))


class _Parser:
    def __init__(self, text: str) -> None:
        self.text = text
        self.position = 1 if text.startswith("\ufeff") else 0
        self.values = {}  # type: dict[str, Any]
        self.statements = []  # type: list[Statement]
        # Tables by their id(): those that no header may open again, and those that nothing may add to.
        self._defined = set()  # type: set[int]
        self._closed = set()  # type: set[int]

    def error(self) -> Unparsable:
        return Unparsable(line_at(self.text, min(self.position, len(self.text.rstrip()))))

    def document(self) -> None:
        table, values = (), self.values  # type: Key, dict[str, Any]
        self._take(_BLANK)
        while self.position < len(self.text):
            start = self.position
            if self.text[start] == "[":
                table, values = self._header()
                key, value_start = table, start
            else:
                name, value_start = self._assignment(values)
                key = table + name
            value_end = self.position
            self._expect(_LINE_END)
            self.statements.append(Statement(key, table, start, self.position, value_start, value_end))
            self._take(_BLANK)

    def _header(self) -> "tuple[Key, dict[str, Any]]":
        is_array = self._expect(r"\[\[?") == "[["
        key = self._key()
        self._expect(r"\]\]" if is_array else r"\]")
        parent = self.values
        for name in key[:-1]:
            parent = self._table_in(parent, name)
        if is_array:
            tables = parent.setdefault(key[-1], [])
            if not isinstance(tables, list) or id(tables) in self._closed:
                raise self.error()
            tables.append({})
        table = self._table_in(parent, key[-1])
        if id(table) in self._defined:
            raise self.error()
        self._defined.add(id(table))
        return key, table

    def _table_in(self, parent: "dict[str, Any]", name: str) -> "dict[str, Any]":
        """Return a table that may be added to: a new one if need be, and of an array of tables the last."""
        found = parent.setdefault(name, {})
        if id(found) in self._closed or not isinstance(found, (dict, list)):
            raise self.error()
        return found[-1] if isinstance(found, list) else found

    def _assignment(self, table: "dict[str, Any]") -> "tuple[Key, int]":
        """Read `key = value` into the table. Return the key, and where the value begins."""
        key = self._key()
        self._expect("=" + _SPACE)
        for name in key[:-1]:
            table = self._table_in(table, name)
            self._defined.add(id(table))
        if key[-1] in table:
            raise self.error()
        value_start = self.position
        value = table[key[-1]] = self._value()
        if isinstance(value, (dict, list)):
            self._closed.add(id(value))
        return key, value_start

    def _key(self) -> "Key":
        names = []  # type: list[str]
        while not names or self._take(r"\."):
            self._take(_SPACE)
            names.append(self._take(_BARE) or self._string(self._expect(_BASIC + "|" + _RAW), 1))
            self._take(_SPACE)
        return tuple(names)

    def _value(self) -> "Any":
        for pattern, quotes in ((_MULTILINE_BASIC, 3), (_MULTILINE_RAW, 3), (_BASIC, 1), (_RAW, 1)):
            quoted = self._take(pattern)
            if quoted:
                return self._string(quoted, quotes)
        if self._take(r"\["):
            items = []  # type: list[Any]
            while self._has_more(r"\]", bool(items)):
                items.append(self._value())
            return items
        if self._take(r"\{"):
            table = {}  # type: dict[str, Any]
            while self._has_more(r"\}", bool(table)):
                self._assignment(table)
            return table
        word = self._expect("true|false|" + _LITERAL)
        return json.loads(word) if re.fullmatch(r"true|false|0|-?[1-9][0-9]{0,18}", word) else Literal(word)

    def _has_more(self, closing: str, needs_comma: bool) -> bool:
        """Pass on to the next item of an array or an inline table, or else past its end."""
        self._take(_BLANK)
        if self._take(closing):
            return False
        if needs_comma:
            self._expect("," + _BLANK)
        return not self._take(closing)

    def _string(self, quoted: str, quotes: int) -> str:
        content = re.sub(r"\A\r?\n", "", quoted[quotes:-quotes]).replace("\r\n", "\n")
        return content if quoted[0] == "'" else _ESCAPE.sub(self._unescaped, content)

    def _unescaped(self, escape: "re.Match[str]") -> str:
        code, letter = escape.groups()
        if code:
            return chr(int(code[1:], 16))
        if letter and letter not in _ESCAPED:
            raise self.error()
        return _ESCAPED.get(letter, "")

    def _take(self, pattern: str) -> str:
        """Pass over what the pattern matches here, and return it."""
        match = re.compile(pattern).match(self.text, self.position)
        if not match:
            return ""
        self.position = match.end()
        return match.group()

    def _expect(self, pattern: str) -> str:
        if not re.compile(pattern).match(self.text, self.position):
            raise self.error()
        return self._take(pattern)
