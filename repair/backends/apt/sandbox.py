"""The real apt, run on a snapshot: no root, no network, and none of either machine's apt configuration.

Every file here is written anew from parsed fields under names of our own, so a snapshot can neither name a path
nor set an option.
"""

from __future__ import annotations

import os
import re
import subprocess
import tempfile
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

from repair.backends import simulator
from repair.backends.apt import solver_errors, stanzas
from repair.backends.apt.package_index import Offer, PackageIndex
from repair.backends.apt.stanzas import Stanza
from repair.backends.base import CannotSimulate, Unsolvable
from repair.terminal import tool_said

Rank = tuple[int, ...]
"""A version's priority, and then its source's: apt lists builds that look alike as one version."""

SECONDS = 120
_FIELDS = {
    "Package", "Source", "Version", "Architecture", "Multi-Arch", "Essential", "Important", "Protected", "Priority",
    "Section", "Pre-Depends", "Depends", "Recommends", "Conflicts", "Breaks", "Replaces", "Provides", "Installed-Size",
}  # fmt: skip
_RELEASE_FIELDS = ("Origin", "Label", "Suite", "Codename", "Version", "NotAutomatic", "ButAutomaticUpgrades")
_MARK = "Package: {}\nArchitecture: {}\nAuto-Installed: 1\n\n"
_ACTION = re.compile(r"^(Inst|Purg|Remv) (\S+)(?: \[\S+\])?(?: \((\S+))?", re.M)


def _paragraph(fields: Mapping[str, str], names: Container[str], extra: str = "") -> str:
    return "".join([f"{name}: {value}\n" for name, value in fields.items() if value and name in names]) + extra + "\n"


@lru_cache(maxsize=stanzas.REMEMBERED)
def _entry(stanza: Stanza) -> str:
    return _paragraph(stanza.fields, _FIELDS, "Filename: x\nSize: 1\n")


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except subprocess.TimeoutExpired:
        raise CannotSimulate(f"apt gave no answer in {SECONDS} s") from None
    except OSError as error:
        raise CannotSimulate(f"apt could not be started: {error.strerror}") from None


def _result_of(run: simulator.Run) -> simulator.Result:
    with _explained():
        result = run.result(SECONDS)
    tool_said(" ".join(run.arguments), result.stdout + result.stderr)
    return result


class Sandbox:
    def __init__(self, index: PackageIndex) -> None:
        if not simulator.can_run("apt-get"):
            raise CannotSimulate("apt-get is not installed here, and it works out the changes")
        self._index = index
        self._directory = tempfile.TemporaryDirectory(prefix="stackfix-apt-")
        self._root = Path(self._directory.name)
        for directory in ("etc/apt.conf.d", "etc/preferences.d", "etc/sources.list.d", "lists/partial", "cache"):
            (self._root / directory).mkdir(parents=True)
        self._write_configuration()
        self._write_sources()
        self._status_of: object = None
        self._begun: tuple[object, simulator.Run] | None = None

    def close(self) -> None:
        if self._begun:
            self._begun[1].stop()
        self._directory.cleanup()

    def _write(self, name: str, text: str) -> None:
        (self._root / name).write_text(text, encoding="utf-8", errors="replace")

    def _write_configuration(self) -> None:
        index, root = self._index, self._root
        architectures = dict.fromkeys([index.native, *index.setting("APT::Architectures::", stanzas.ARCHITECTURE)])
        settings = {
            "Dir": root, "Dir::Etc": root / "etc", "Dir::State": root, "Dir::State::Lists": root / "lists",
            "Dir::State::status": root / "status", "Dir::Cache": root / "cache", "Dir::Log": root / "cache",
            "Dir::Log::Planner": "", "Debug::NoLocking": "true", "Acquire::Languages": "none",
            "APT::Architecture": index.native, "APT::Architectures": ",".join(architectures),
            "APT::Get::Show-User-Simulation-Note": "false", "APT::Solver": "internal",
            # apt walks its whole table many times, and sizes it for a hundred times as many packages.
            "APT::Cache-HashTableSize": 2003,
        }  # fmt: skip
        for release in index.setting("APT::Default-Release", r"[\w./^$()|-]{1,99}"):
            settings["APT::Default-Release"] = release
        self._write("apt.conf", "".join(f'{name} "{value}";\n' for name, value in settings.items()))
        marks = []
        for key in sorted(index.automatic):
            stanza = index.installed[key]
            marks.append(_MARK.format(stanza.name, stanza.foreign_architecture or index.native))
        self._write("extended_states", "".join(marks))

    def _write_sources(self) -> None:
        package_index, lines = self._index, []
        for number, (index, available) in enumerate(package_index.indexes):
            lines.append(self._write_source(number, index.site, index.component, index.release, available))
        # Installed versions that no source has any more, so that a broken one can be named and kept.
        leftovers = []
        for key, stanza in package_index.installed.items():
            if not stanza.origin and key not in package_index.sound_state:
                leftovers.append(stanza)
        lines.append(self._write_source(len(lines), "", "", "NotAutomatic: yes", leftovers))
        self._write("etc/sources.list", "".join(lines))

    def _write_source(self, number: int, site: str, component: str, release: str, available: list[Stanza]) -> str:
        """Write one source's lists, and return its line for sources.list."""
        native = self._index.native
        address = f"http://{site}/r{number}"
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9.-]{0,99}", site):
            site, address = "", f"file:/r{number}"
        if not re.fullmatch(r"[a-z][a-z-]{0,39}", component):
            component = "main"
        prefix = f"lists/{site}_r{number}_dists_s_"
        self._write(prefix + "Release", _paragraph(next(stanzas.paragraphs(release), {}), _RELEASE_FIELDS))
        self._write(f"{prefix}{component}_binary-{native}_Packages", "".join(map(_entry, available)))
        return f"deb [trusted=yes arch={native}] {address} s {component}\n"

    def _prepare(self, state: Mapping[str, Stanza], preferences: Sequence[str], holds: frozenset[str]) -> None:
        if self._begun:  # its files are about to change
            with _explained():
                self._begun[1].result(SECONDS)
        if self._status_of != (state, holds):
            self._status_of = dict(state), holds
            paragraphs = []
            for key, stanza in state.items():
                selection = "hold" if key in holds else "install"
                paragraphs.append(_paragraph(stanza.fields, _FIELDS, f"Status: {selection} ok installed\n"))
            self._write("status", "".join(paragraphs))
            (self._root / "cache/pkgcache.bin").unlink(missing_ok=True)  # apt would trust it within the same second
        for old in (self._root / "etc/preferences.d").iterdir():
            old.unlink()
        for number, text in enumerate(preferences):
            self._write(f"etc/preferences.d/{number:05}", text)

    def _start(self, arguments: Sequence[str]) -> simulator.Run:
        environment = {
            "APT_CONFIG": str(self._root / "apt.conf"),
            "LC_ALL": "C",
            "PATH": os.environ.get("PATH", os.defpath),
            "TMPDIR": str(self._root / "cache"),  # /tmp may be read-only or full
        }
        with _explained():
            return simulator.Run(self._root, arguments, environment)

    def _run(self, arguments: Sequence[str]) -> simulator.Result:
        return _result_of(self._start(arguments))

    def begin(
        self, state: Mapping[str, Stanza], preferences: Sequence[str], holds: frozenset[str], arguments: Sequence[str]
    ) -> simulator.Run:
        """Start what `simulate` will wait for, if it is asked the same."""
        question = dict(state), list(preferences), holds, list(arguments)
        if not self._begun or self._begun[0] != question:
            self._prepare(state, preferences, holds)
            self._begun = question, self._start(["apt-get", "-s", "--purge", *arguments])
        return self._begun[1]

    def simulate(
        self, state: Mapping[str, Stanza], preferences: Sequence[str], holds: frozenset[str], arguments: Sequence[str]
    ) -> dict[str, Stanza]:
        """Return the installed packages after `apt-get ARGUMENTS`."""
        run = self.begin(state, preferences, holds, arguments)
        self._begun = None
        result = _result_of(run)
        if result.returncode:
            raise Unsolvable(solver_errors.reason(result.stdout, result.stderr.replace(str(self._root), "")))
        after = dict(state)
        for action, key, version in _ACTION.findall(result.stdout):
            key = key.removesuffix(f":{self._index.native}")
            if action != "Inst":
                after.pop(key, None)
            elif version in self._index.versions.get(key, {}):
                after[key] = self._index.versions[key][version]
            else:
                raise CannotSimulate(f"apt chose {key} {version}, which is not in the snapshot")
        return after

    def priorities(self, keys: Iterable[str], preferences: Sequence[str]) -> dict[tuple[str, str], int]:
        """Return each version's pin priority, by package and version."""
        self._prepare(self._index.sound_state, preferences, frozenset())
        found, key = {}, ""
        for line in self._run(["apt-cache", "policy", *sorted(set(keys))]).stdout.splitlines():
            if re.fullmatch(r"\S+:", line):
                key = line[:-1]
            elif match := re.fullmatch(r" (?:\*\*\*|   ) (\S+) (-?[0-9]+).*", line):
                found[key, match[1]] = int(match[2])
        return found

    def ranks(self, keys: Iterable[str], preferences: Sequence[str]) -> dict[Offer, Rank]:
        """Return the rank that the pins give each version in each index."""
        self._prepare({}, preferences, frozenset())
        found: dict[Offer, Rank] = {}
        policy = self._run(["apt-cache", "policy", *sorted(set(keys))]).stdout
        for key, table in re.findall(r"(?m)^(\S+):\n((?: .*\n)*)", policy):
            for version, priority, lines in re.findall(r"(?m)^ {5}(\S+) (-?[0-9]+).*\n((?: {6}.*\n)*)", table):
                for of_source, number in re.findall(r"(?m)^ +(-?[0-9]+) \S*/r([0-9]+) ", lines):
                    found[Offer(int(number), key, version)] = int(priority), int(of_source)
        return found

    def matching(self, patterns: Iterable[str]) -> set[str]:
        """Return the packages that a pin's `Package:` patterns match, by apt's own reading of them."""
        record = f"Package: {' '.join(patterns)}\nPin: version *\nPin-Priority: 777\n"
        self._prepare(self._index.start_state, [record], frozenset())
        pinned = self._run(["apt-cache", "policy"]).stdout.partition("Pinned packages:")[2]
        return set(re.findall(r"(?m)^ +(\S+) -> ", pinned))
