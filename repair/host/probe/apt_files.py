"""apt's sources, pins and error messages, written anew from the fields that planning reads.

Every line of a file keeps its number, since plans edit by line.
"""

import re

from .. import lazy_re
from ..edits import DISABLED
from .addresses import hidden_address, hidden_path, label

MYPY = False
if MYPY:
    from typing import Callable, Mapping

    # By a field's name in small letters: what is kept of one line of its value.
    Fields = Mapping[str, Callable[[str], str]]

_DISABLED = DISABLED.decode()
_COMMENT_MARK = lazy_re.compile(r"[ \t]*#[# \t]*")
_ONE_LINE = lazy_re.compile(r"(deb(?:-src)?)[ \t]+(?:\[([^\]]*)\]\s*)?(cdrom:\[[^\]]*\]\S*|[^\s\[]\S*:\S*)\s+(\S.*)")
_ARCHITECTURES = lazy_re.compile(r"\b(?:amd64|arm64|armhf|armel|i386|ppc64el|riscv64|s390x|all)\b")
_KEYRING = lazy_re.compile(r"/[\w./+@-]{1,300}", re.ASCII)
_SWITCH = lazy_re.compile(r"(?i)yes|no|true|false|with|without|on|off|enable|disable|0|1")
_PACKAGE_PATTERN = lazy_re.compile(r"[\w.+:*?\[\]!^$|(){},/\\-]+", re.ASCII)
_OF_THE_STACK = lazy_re.compile(r"nvidia|cuda|cudnn|nccl|^libnv|^kernel|^linux-|^\*$")
_PIN = lazy_re.compile(
    r'(?i)origin[ \t]+"?(?:[\w.*?\[\]:-]*|/[^/@\s]*/)"?(?=\s|$)|(?:release|version|source-version)\b'
)
_FILE = r"/etc/apt/[\w./:+-]+"
_ERRORS = lazy_re.compile(
    r"E: (?:Conflicting values set for option [\w-]+|Invalid value set for option [\w-]+"
    r"|Malformed (?:entry|line|stanza) [0-9]+ in (?:source list|\w+ file) {0}(?: \([\w \[\]]+\))?"
    r"|Type is not known on (?:line|stanza) [0-9]+ in source list {0}|Syntax error {0}:[0-9]+"
    r"|Unable to parse package file {0}|The list of sources could not be read\.)".format(_FILE)
)


def one_line_sources(text: str, codenames: "frozenset[str]") -> str:
    """Return a .list file with only its sources, the commented-out ones included."""
    return "\n".join(_one_line_source(line, codenames) for line in text.split("\n"))


def _one_line_source(line: str, codenames: "frozenset[str]") -> str:
    mark, rest = _without_mark(line)
    match = _ONE_LINE.fullmatch(rest.partition("#")[0].strip())
    if match is None:
        return ""
    kind, options, address, suite_and_components = match.groups("")
    reducers = {"arch": _architectures, "signed-by": _keys, "trusted": _switch}
    kept_options = []
    for option in options.split():
        name, _, value = option.partition("=")
        if name in reducers:
            kept_options.append("{}={}".format(name, reducers[name](value).replace(" ", ",")))
    words = [kind]
    if kept_options:
        words.append("[{}]".format(" ".join(kept_options)))
    words += [hidden_address(address.strip('"'), codenames), _hidden_words(suite_and_components, codenames)]
    return mark + " ".join(words)


def deb822_sources(text: str, codenames: "frozenset[str]") -> str:
    """Return a .sources file with only the fields that say where a source is, and whether it is on and trusted."""

    def addresses(value: str) -> str:
        return " ".join(hidden_address(word, codenames) for word in value.split())

    fields = {
        "types": lambda value: " ".join(word for word in value.split() if word in ("deb", "deb-src")),
        "uris": addresses,
        "suites": lambda value: _hidden_words(value, codenames),
        "components": lambda value: _hidden_words(value, codenames),
        "architectures": _architectures,
        "signed-by": _keys,
        "trusted": _switch,
        "enabled": _switch,
    }  # type: Fields
    return _paragraphs(text, fields, "X-Hidden:", keeps_commented=True)


def preferences(text: str) -> str:
    """Return a file of pins without its comments and explanations."""
    fields = {"package": package_patterns, "pin": _pin, "pin-priority": _priority}  # type: Fields
    return _paragraphs(text, fields, "Explanation:", keeps_commented=False)


def package_patterns(value: str) -> str:
    """Return a list of packages without a remark after it.

    apt and dnf take the remark's words for more packages, so those that name the stack stay.
    """
    patterns, mark, remark = value.partition("#")
    words = patterns.split()
    if mark:
        words += [mark] + [word for word in remark.split() if _OF_THE_STACK.search(word)]
    return " ".join(word if _PACKAGE_PATTERN.fullmatch(word) else "#" for word in words)


def errors(output: str) -> str:
    """Return why apt refuses its settings, without the addresses, keys and stray words that it quotes."""
    kept = []
    for line in re.findall(r"(?m)^E: .*", output):
        known = _ERRORS.match(re.sub(r"^E: Type '.*' is", "E: Type is", line))
        if "Permission denied" in line:
            kept.append("E: Permission denied")
        elif known:
            kept.append(known.group())
        else:
            kept.append("E: See what `apt-get update` says.")
    return "\n".join(sorted(set(kept), key=kept.index))


def _paragraphs(text: str, fields: "Fields", other_field: str, keeps_commented: bool) -> str:
    """Reduce a file in deb822 form. Any other field stays as `other_field`, since it belongs to its paragraph."""
    kept = []
    last_field = {}  # type: dict[str, str]
    for line in text.split("\n"):
        mark, rest = _without_mark(line, at_start_only=True)
        name, colon, value = rest.partition(":")
        field = name.strip().lower() if colon else ""
        if not line.strip():
            kept.append(line.rstrip("\r"))
        elif mark == "# " and not (keeps_commented and field in fields):
            kept.append("#")
        elif rest.startswith((" ", "\t")):
            reduce = fields.get(last_field.get(mark, ""))
            continuation = reduce(rest.strip()) if reduce else ""
            kept.append("{} {}".format(mark, continuation or "."))
        else:
            last_field[mark] = field
            if field in fields:
                kept.append("{}{}: {}".format(mark, name.strip(), fields[field](value.strip())).rstrip())
            else:
                kept.append(mark + other_field)
    return "\n".join(kept)


def _without_mark(line: str, at_start_only: bool = False) -> "tuple[str, str]":
    """Split a line into what comments it out (nothing, stackfix's mark or "# ") and the rest."""
    if line.startswith(_DISABLED):
        return _DISABLED, line[len(_DISABLED) :]
    mark = _COMMENT_MARK.match(line)
    if mark is None or (at_start_only and not line.startswith("#")):
        return "", line
    return "# ", line[mark.end() :]


def _hidden_words(value: str, codenames: "frozenset[str]") -> str:
    return " ".join(hidden_path(word, codenames) for word in value.split())


def _architectures(value: str) -> str:
    return " ".join(_ARCHITECTURES.findall(value))


def _keys(value: str) -> str:
    """Keep the paths of keyrings. A fingerprint, or a line of a key itself, only has to be told from another."""
    words = re.findall(r"[^\s,]+", value.partition("#")[0])
    is_key_text = len(words) == 1 and len(value) >= 40 and not re.search(r"[._-]", value)  # base64 may begin with /
    kept = []
    for word in words:
        is_a_path = _KEYRING.fullmatch(word) and not is_key_text
        kept.append(word if is_a_path else label(word))
    return " ".join(kept)


def _switch(value: str) -> str:
    return value if _SWITCH.fullmatch(value) else label(value)


def _pin(value: str) -> str:
    """Return a Pin field without its remark or any address.

    apt takes a remark for a part of the condition, which then matches nothing. A lone # does the same.
    """
    condition, mark, _ = value.partition("#")
    known = _PIN.match(condition)
    if known is None or "://" in condition or "@" in condition:
        return "release #"
    is_origin = condition.lower().startswith("origin")
    if is_origin and condition[known.end() :].strip():
        return known.group() + " #"
    return (condition + mark).strip()


def _priority(value: str) -> str:
    number = re.match(r"[+-]?[0-9]+|never", value)
    return number.group() if number else ""
