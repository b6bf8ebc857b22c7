"""Text as it may leave a host: decoded, and without credentials."""

import re

from . import lazy_re

UNDECODED = "\ufffd"
"""What `decode` puts for bytes that are not UTF-8."""
_ADDRESSES = lazy_re.compile(r'://[^\s"]+')
_PORT = lazy_re.compile(r":[0-9]*$|\]$")
_QUERY = lazy_re.compile(r"\?[^'\\]*")
_LONG_DIRECTORY = lazy_re.compile(r"(?<=/)[A-Za-z0-9]{16,}(?![\w.-])")
_SECRET_SETTING = lazy_re.compile(r"(?im)^([ \t]*(?:proxy_)?(?:password|username)[ \t]*=).*$")
_FILE = r"""[^/\s'"]+\.(?:deb|rpm|whl|xml)|(?:In)?Release|Packages[.a-z0-9]*"""
_ADDRESS_PARTS = lazy_re.compile(r"""(://[^/\s]+/)([^\s'"]*?)((?<=/)(?:""" + _FILE + r""")|)(?=[\s'"]|$)""")
# apt names a list after its address. The copies of a run, and a site's own directory, may lie anywhere.
_LIST_KINDS = "InRelease|Release|Packages|Sources|Translation-|Contents-|Components-|Commands-|icons-"
_LIST_NAME = lazy_re.compile(r"(/[^_/\s]*_)[^/\s]+_(?=" + _LIST_KINDS + ")")
_OTHER_LIST_NAME = lazy_re.compile(r"(/lists/(?:partial/|auxfiles/)?[^_/\s]*_)(?!\.\.\._)[^/\s]+_")
_EXCERPT = "\n# an excerpt of "
_OF_THE_WHOLE = lazy_re.compile(_EXCERPT + r"([0-9a-f]{64})\Z")


def decode(raw: bytes) -> str:
    """Decode a file or a program's output. A byte-order mark stays: it counts in a fingerprint, and apt reads it."""
    return raw.decode("utf-8", "replace")


def decode_settings(raw: bytes) -> str:
    """Decode a file that is only read for its settings, and that an editor may have given a byte-order mark."""
    return raw.decode("utf-8-sig", "replace")


def redact(text: str) -> str:
    """Remove credentials. Lines stay where they are, so that a line's number means the same on both sides."""
    if "://" in text:
        text = _ADDRESSES.sub(lambda match: "://".join(map(_without_secrets, match.group().split("://"))), text)
    return _SECRET_SETTING.sub(r"\1", text)


def without_url_paths(output: str) -> str:
    """Return a program's output with only the host and the file of each address: any directory may be a token."""

    def shortened(address: "re.Match[str]") -> str:
        host, path, file = address.groups()
        return host + ".../" + file if path else host + file

    cut = _ADDRESS_PARTS.sub(shortened, redact(output))
    return _OTHER_LIST_NAME.sub(r"\1..._", _LIST_NAME.sub(r"\1..._", cut))


def _without_secrets(address: str) -> str:
    """Remove the credentials and the query from an address.

    Passwords often hold an unescaped @ or /, and hosted repositories put a token in the path.
    """
    authority = address.partition("/")[0]
    host = authority.rpartition("@")[2]
    cut_at_slash = ":" in host and not _PORT.search(host)
    address = address.rpartition("@")[2] if cut_at_slash else host + address[len(authority) :]
    return _LONG_DIRECTORY.sub(lambda match: _unless_token(match.group()), _QUERY.sub("", address))


def _unless_token(name: str) -> str:
    return name if name.isalpha() and name.islower() else "TOKEN"


def fingerprint(text: str) -> str:
    """Return what tells whether a file has changed since it was planned for.

    An excerpt has the fingerprint of the file that it was taken from.
    """
    import hashlib  # it loads OpenSSL, which `explain` does without

    stated = _OF_THE_WHOLE.search(text)
    return stated.group(1) if stated else hashlib.sha256(redact(text).encode("utf-8", "replace")).hexdigest()


def excerpt(kept: str, whole: str) -> str:
    """Return the `kept` part of a file, ending in a comment with the fingerprint of the `whole`."""
    return kept if kept == whole else kept + _EXCERPT + fingerprint(whole)


def withheld(text: str) -> str:
    """Return an excerpt without its file's fingerprint, against which a guess at the rest could be tested."""
    return _OF_THE_WHOLE.sub(_EXCERPT + "a file that no plan from this snapshot can change", text)


def is_withheld(text: str) -> bool:
    return _EXCERPT in text and not _OF_THE_WHOLE.search(text)
