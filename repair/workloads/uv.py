"""Asks uv what requirements come to, from the metadata of wheels alone.

uv sees nothing of a project but names, extras and versions that are written anew here. So a file can make it contact
no address, read no path, take no option and run no code.
"""

from __future__ import annotations

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import date
from itertools import starmap
from pathlib import Path
from urllib.parse import urlsplit

from packaging.requirements import Requirement

from repair import terminal
from repair.host.text import redact, without_url_paths
from repair.knowledge import wheels
from repair.workloads import indexes

SECONDS = 120
_NO_SOLUTION = 1
_PLATFORM = "x86_64-manylinux_2_39"
_REASON_LENGTH = 400
_CACHED = "max-age=600"  # as PyPI has it for its pages
_INDEX_OPTIONS = ("--extra-index-url", "--index-url")
_CERTIFICATES = ("/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/certs/ca-certificates.crt")
# uv's words for a release that is not to be had here, which another index, another Python or its source may give.
_UNAVAILABLE = re.compile(
    r"[Ww]heels|not found|no versions? of|Python|yanked|pre-release|invalid|[Ff]ailed|needs to be"
)
_NAME = re.compile(r"[a-z0-9]+(?:-[a-z0-9]+)*")  # conda has others, such as _libgcc_mutex
_NO_CONNECTION = re.compile(r"dns error|tcp connect error")
_ABSENT = re.compile(r"no versions? of ([a-z0-9-]+)|([a-z0-9-]+)(?:\[[^ ]*\])? was not found")


class Unresolved(Exception):
    def __init__(self, reason: str, is_conflict: bool = False, without_wheels: Iterable[str] = ()) -> None:
        super().__init__(reason)
        self.is_conflict = is_conflict
        """The index answered, and has no wheels that meet the requirements."""
        self.without_wheels = frozenset(without_wheels)
        """The packages that pip would build from source."""
        self.is_contradiction = False
        """Every package is there, and their requirements exclude each other. So pip fails too."""
        self.absent: frozenset[str] = frozenset()
        """The packages that the index lacks, or lacks the wanted release of."""
        self.words: frozenset[str] = frozenset()
        """Those of uv's account of a conflict, among which is each package that has a part in it."""
        self.is_failed_request = False
        self.is_unreachable = False


@dataclass(frozen=True)
class StandIn:
    """An empty wheel, for a release that has only a source archive."""

    name: str
    version: str
    requires_python: str
    requirements: tuple[str, ...]
    """None has an address."""

    def write(self, directory: Path) -> None:
        stem = f"{self.name.replace('-', '_')}-{self.version}"
        extras = {extra for one in self.requirements for extra in re.findall(r'extra == "([\w.-]+)"', one)}
        fields = [
            *("Metadata-Version: 2.1", f"Name: {self.name}", f"Version: {self.version}"),
            *([f"Requires-Python: {self.requires_python}"] if self.requires_python else []),
            *(f"Provides-Extra: {extra}" for extra in sorted(extras)),
            *(f"Requires-Dist: {one}" for one in self.requirements),
        ]
        with zipfile.ZipFile(directory / f"{stem}-py3-none-any.whl", "w") as wheel:
            wheel.writestr(f"{stem}.dist-info/METADATA", "".join(f"{' '.join(one.split())}\n" for one in fields))


@dataclass(frozen=True)
class Question:
    """Each requirement is a result of `plain`."""

    python: str
    requirements: tuple[str, ...]
    constraints: tuple[str, ...] = ()
    overrides: tuple[str, ...] = ()
    excluded: tuple[str, ...] = ()
    """Packages to leave out, whatever requires them."""
    as_of: date | None = None
    """Take no file that was published later, or whose date the index does not give."""
    is_shallow: bool = False
    """Take the newest release that meets each requirement, whatever it requires."""
    stand_ins: tuple[StandIn, ...] = ()
    cached_indexes: tuple[str, ...] = ()
    """The indexes whose answers uv keeps for some minutes. Many mirrors do not say that it may.

    It has no effect on an index that a variable names, since that outranks the file which says so.
    """
    preferred: tuple[str, ...] = field(default=(), compare=False)
    """The `pins` of a like question's answer. uv tries them first, which spares it the search."""


def plain(requirements: Iterable[Requirement]) -> tuple[str, ...]:
    """Spell requirements for uv. A build's label goes, since only the project's own index may have it."""
    lines = []
    for requirement in requirements:
        extras = f"[{','.join(sorted(requirement.extras))}]" if requirement.extras else ""
        clauses = sorted(f"{one.operator}{one.version.partition('+')[0]}" for one in requirement.specifier)
        # `===` takes any text at all. Without a version, uv would read a name such as a.tar.gz as a file.
        versions = ",".join(clause for clause in clauses if not clause.startswith("===")) or ">=0"
        lines.append(f"{re.sub(r'[._-]+', '-', requirement.name)}{extras}{versions}")
    return tuple(dict.fromkeys(lines))


def pins(versions: Mapping[str, str]) -> tuple[str, ...]:
    """Spell an answer of uv's."""
    return tuple(f"{name}=={version}" for name, version in versions.items())


def command() -> str:
    """Return how this machine's shell runs uv: the user's own, or the one that came with stackfix."""
    from uv import find_uv_bin

    return "uv" if shutil.which("uv") else shlex.quote(find_uv_bin())


def resolve(question: Question, retries: bool = True) -> dict[str, str]:
    """Return the version of each package that would be installed. Raise Unresolved if uv gives no answer."""
    result = _run(question, variables={} if retries else {"UV_HTTP_RETRIES": "0"})
    terminal.tool_said("uv pip compile", without_url_paths(redact(result.stdout + result.stderr)))
    if result.returncode:
        raise _failure(result.stderr, result.returncode)
    return dict(re.findall(r"^([a-z0-9-]+)(?:\[.*\])?==(\S+)", result.stdout, re.MULTILINE))


def _failure(output: str, status: int) -> Unresolved:
    if refusal := re.search(r"\b40[13] (?:Unauthorized|Forbidden)", output):
        return Unresolved(f"a package index refuses your credentials, or wants some ({refusal[0]})")
    if "network was disabled" in output:
        return Unresolved("uv is set to work offline")
    text = " ".join(re.sub(r"^warning: .*\n", "", output, flags=re.MULTILINE).split())
    if _NO_CONNECTION.search(text):
        cause = re.sub(r" \(os error [0-9]+\)", "", text).rpartition(": ")[2]
        failure = Unresolved(f"your package index cannot be reached ({cause})")
        failure.is_unreachable = True
        return failure
    is_failed_request = "Failed to fetch" in text
    without_wheels = re.findall(r"Wheels are required for `([a-z0-9-]+)`", text)
    failure = Unresolved(_reason(output), status == _NO_SOLUTION and not is_failed_request, without_wheels)
    failure.is_failed_request = is_failed_request
    failure.is_contradiction = failure.is_conflict and not _UNAVAILABLE.search(text)
    failure.absent = frozenset(map("".join, _ABSENT.findall(text)))
    failure.words = frozenset(re.findall(r"[a-z0-9-]+", text) if failure.is_conflict else ())
    return failure


def index_addresses() -> list[str]:
    """List the web indexes that uv asks, in its order. They may hold credentials."""
    if os.environ.get("UV_OFFLINE", "").lower() in ("1", "true", "yes", "on"):
        return []
    output = _run(Question(f"3.{sys.version_info.minor}", ()), "--emit-index-url", variables={}).stdout
    extra, default = (re.findall(rf"^{option} (\S+)", output, re.MULTILINE) for option in _INDEX_OPTIONS)
    return [one for one in (*extra, *default) if one.startswith(("http://", "https://"))]


def certificates() -> str:
    """Name the bundle that pip or the package manager trusts, as for a site's proxy. uv has only roots of its own."""
    named = indexes.uv_settings(os.environ)[0].get("SSL_CERT_FILE") or os.environ.get("SSL_CERT_FILE")
    return named or next(filter(os.path.isfile, _CERTIFICATES), "")


def _cache_setting(number: int, address: str) -> str:
    """Describe an index as explicit, which leaves the order of the user's own as it is."""
    parts = urlsplit(address)
    url = json.dumps(parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl())
    lifetimes = f'{{ api = "{_CACHED}", files = "{_CACHED}" }}'
    return f'[[index]]\nname = "stackfix-{number}"\nurl = {url}\nexplicit = true\ncache-control = {lifetimes}'


def _write(question: Question, directory: str) -> None:
    links = ["--find-links ."] if question.stand_ins else []
    files = {
        "requirements.in": (*links, *question.requirements),
        "constraints.in": question.constraints,
        "overrides.in": question.overrides,
        # Packages that compile have no wheels, or only some that are years old.
        "excludes.in": (*wheels.compiled_packages(), *filter(_NAME.fullmatch, question.excluded)),
        "resolved.txt": question.preferred,
        # It also ends uv's search for settings in the directories above.
        "uv.toml": tuple(starmap(_cache_setting, enumerate(question.cached_indexes))),
    }
    for name, lines in files.items():
        Path(directory, name).write_text("".join(f"{line}\n" for line in lines))
    for stand_in in question.stand_ins:
        stand_in.write(Path(directory))


def _run(question: Question, *options: str, variables: dict[str, str]) -> subprocess.CompletedProcess[str]:
    from uv import find_uv_bin

    index_variables, index_arguments = indexes.uv_settings(os.environ)
    trusted = {"SSL_CERT_FILE": bundle} if (bundle := certificates()) else {}
    with tempfile.TemporaryDirectory(prefix="stackfix-uv-") as directory:
        _write(question, directory)
        arguments = [
            *("pip", "compile", "requirements.in", "--directory", directory, "--project", directory),
            *("--constraints", "constraints.in", "--overrides", "overrides.in", "--excludes", "excludes.in"),
            *("--output-file", "resolved.txt"),
            *("--no-build", "--no-sources", "--no-python-downloads", "--python", sys.executable),
            *("--python-version", question.python, "--python-platform", _PLATFORM),
            *("--no-header", "--no-annotate", "--no-progress", "--color", "never", *index_arguments, *options),
            *(["--exclude-newer", str(question.as_of)] if question.as_of else []),
            *(["--no-deps"] if question.is_shallow else []),
        ]
        try:
            return subprocess.run(
                [find_uv_bin(), *arguments],
                env={**variables, **os.environ, **index_variables, **trusted},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                timeout=SECONDS,
            )
        except subprocess.TimeoutExpired:
            raise Unresolved(f"uv gave no answer in {SECONDS} s") from None
        except OSError as error:
            raise Unresolved(f"uv could not be run: {error}") from None


def _reason(output: str) -> str:
    """Shorten uv's complaint to a line, without its hints, which are about flags that stackfix does not have."""
    complaint = re.sub(r"^warning: .*\n", "", output, flags=re.MULTILINE).partition("hint:")[0]
    parts = re.split(r"(?:^|\s)(?:error|cause|Caused by):\s", without_url_paths(redact(complaint)))
    causes = [" ".join(part.split()).rstrip(".") for part in parts if part.strip()]
    reason = ": ".join(causes[:1] + causes[1:][-1:])  # those between only lead from one to the other
    return f"uv says: {reason[:_REASON_LENGTH]}{'…' if len(reason) > _REASON_LENGTH else ''}"
