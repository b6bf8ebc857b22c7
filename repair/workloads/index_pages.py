"""Reads what uv does not tell from the user's package indexes: when a release came out, and its source archive."""

from __future__ import annotations

import json
import time
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from html.parser import HTMLParser
from typing import Any
from urllib.parse import urljoin, urlsplit

from packaging.utils import parse_sdist_filename
from packaging.version import Version as PackageVersion

_SECONDS = 20
_MOST_BYTES = 32 << 20
_AT_ONCE = 8
_ACCEPTED = "application/vnd.pypi.simple.v1+json, text/html;q=0.1"


@dataclass(frozen=True)
class File:
    name: str
    version: PackageVersion
    address: str
    """Of a source archive. It may hold the user's credentials."""
    uploaded: date | None
    requires_python: str

    @property
    def is_wheel(self) -> bool:
        return self.name.endswith(".whl")


class IndexPages:
    """An index that fails counts as one without the package."""

    def __init__(self, addresses: Sequence[str], certificates: str) -> None:
        import requests

        self._addresses = [one.rstrip("/") for one in addresses]
        self._session, self._certificates = requests.Session(), certificates
        self._files: dict[str, list[File]] = {}

    def files_of(self, names: Iterable[str]) -> dict[str, list[File]]:
        """Return the files of each package, from the first index that has it. Yanked ones are left out."""
        names = list(names)
        missing = [name for name in dict.fromkeys(names) if name not in self._files]
        with ThreadPoolExecutor(_AT_ONCE) as pool:
            self._files.update(zip(missing, pool.map(self._read, missing), strict=True))
        return {name: self._files[name] for name in names}

    def _read(self, name: str) -> list[File]:
        for index in self._addresses:
            page = f"{index}/{name}/"
            with suppress(OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
                if found := list(_files(self.download(page), page)):
                    return found
        return []

    def download(self, address: str) -> bytes:
        """Return what is at an address. Raise OSError if that fails, or it is too large or too slow."""
        content, deadline = bytearray(), time.monotonic() + _SECONDS
        headers, verify = {"Accept": _ACCEPTED}, self._certificates or True
        with self._session.get(address, headers=headers, timeout=_SECONDS, stream=True, verify=verify) as response:
            response.raise_for_status()
            for piece in response.iter_content(1 << 16):
                content += piece
                if len(content) > _MOST_BYTES or time.monotonic() > deadline:
                    raise OSError("too large or too slow")
        return bytes(content)


class _Links(HTMLParser):
    """Collects the links of a page in the form that an index's JSON has."""

    def __init__(self, page: str) -> None:
        super().__init__()
        self.entries: list[dict[str, Any]] = []
        self.feed(page)

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        given = {name.removeprefix("data-"): value for name, value in attrs}
        if tag == "a" and (address := given.get("href")):
            name = urlsplit(address).path.rpartition("/")[2]
            self.entries.append({**given, "filename": name, "url": address, "yanked": "yanked" in given})


def _files(content: bytes, page: str) -> Iterator[File]:
    is_json = content.lstrip().startswith(b"{")
    for entry in json.loads(content)["files"] if is_json else _Links(content.decode()).entries:
        if entry.get("yanked"):
            continue
        name, uploaded = entry["filename"], entry.get("upload-time")
        with suppress(ValueError):  # an egg, an installer, or a version of no standard form
            version = PackageVersion(name.split("-")[1]) if name.endswith(".whl") else parse_sdist_filename(name)[1]
            day = date.fromisoformat(uploaded[:10]) if uploaded else None
            address = "" if name.endswith(".whl") else _with_login(urljoin(page, entry["url"]), page)
            yield File(name, version, address, day, entry.get("requires-python") or "")


def _with_login(address: str, page: str) -> str:
    """Give a file the page's credentials, if it is on the same server."""
    file, index = urlsplit(address), urlsplit(page)
    is_same_server = (file.scheme, file.netloc) == (index.scheme, index.netloc.rpartition("@")[2])
    return file._replace(netloc=index.netloc).geturl() if is_same_server else address
