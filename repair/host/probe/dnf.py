"""rpm's database, and dnf's repositories, module streams and version locks."""

import fnmatch
import glob
import os
import re
import subprocess

from ..dnf import dnf_settings, install_reasons, rpmdb
from ..locations import DNF4_LOCK_FILE, DNF4_LOCK_SETTINGS, DNF5_LOCK_FILE
from ..text import decode, redact
from . import caching, dnf_metadata
from .apt_files import package_patterns
from .dpkg import OWNED
from .reader import SYSTEM_PATH, Reader, execute, kept_of
from .rpm_records import Record

MYPY = False
if MYPY:
    from typing import Any, Iterable, Iterator

    from .caching import Cache

# No address and no credential is among these.
MAIN_SETTINGS = ("exclude", "excludepkgs", "includepkgs", "installonlypkgs", "plugins", "reposdir")
UPGRADE_SETTINGS = ("best", "install_weak_deps", "exclude_from_weak")
REPOSITORY_SETTINGS = ("exclude", "excludepkgs", "includepkgs", "priority", "module_hotfixes")
_QUERY = (
    r"%{NAME}\t%{EVR}\t%{ARCH}\t%{LONGSIZE}\t"
    r"[%{PROVIDENEVRS};]\t[%{REQUIRENEVRS};]\t[%{CONFLICTNEVRS};]\t[%{OBSOLETENEVRS};]\n"
)
_QUERY_COLUMNS = 8
SILENCE_SECONDS = 10
MAX_ADDRESS = 600
_OFF = ("0", "false", "no", "off")


def read(reader: Reader, cache: "Cache") -> None:
    """Record the installed packages, dnf's settings and locks, and the cached metadata."""
    reader.environment["dnf"] = "5" if dnf_settings.is_dnf5() else "4"
    installed = _installed(reader)
    if not installed:
        return
    reader.read(DNF4_LOCK_SETTINGS, keep=_lock_settings)
    reader.read_whole(DNF4_LOCK_FILE, DNF5_LOCK_FILE)
    reader.note("/usr/lib/python3*/*-packages/dnf")  # its plugins are beside it
    reader.read_editable("/etc/dnf/modules.d/*.module", keep=r"^(name|stream|state) ?= ?[\w.+-]*")
    reader.note(dnf_settings.REPOSITORIES + "/stackfix-*.repo")
    reader.read_editable(dnf_settings.KEYS + "/RPM-GPG-KEY-stackfix-*", keep=lambda text: "")
    _sections(reader, dnf_settings.main_files())  # names those that cannot be read
    settings = dict({"best": str(dnf_settings.is_dnf5())}, **dnf_settings.main())  # each dnf has its own default
    reader.commands["dnf-settings"] = {"status": 0, "output": _lines(settings, MAIN_SETTINGS + UPGRADE_SETTINGS)}
    try:
        reader.commands["dnf-automatic"] = {"status": 0, "output": "\n".join(sorted(install_reasons.automatic()))}
    except OSError as error:
        reader.unreadable["dnf-automatic"] = error.strerror or str(error)
    pid = rpmdb.lock_holder()
    if pid is not None:
        name = decode(reader.raw("/proc/{}/comm".format(pid)) or b"a process").strip()
        reader.environment["package-lock"] = "{} (pid {})".format(name, pid)
    _read_owners(reader, installed)
    _read_repositories(reader, installed, cache)


def _read_repositories(reader: Reader, installed: "list[Record]", cache: "Cache") -> None:
    """Record an index of each enabled repository, and the name, file and address of each disabled one."""
    metadata = rpmdb.cache_dir()
    enabled, disabled = [], []
    for name, path, settings in _configured(reader, dnf_settings.repository_dirs()):
        if _is_disabled(settings):
            disabled.append("\t".join([name, path, _address(settings)]))
        else:
            enabled.append(_repository(name, settings, metadata))
    reader.commands["dnf-turned-off"] = {"status": 0, "output": "\n".join(disabled)}
    inputs = [glob.escape(metadata) + "/*/repodata/*"]
    repositories = [(one.name, one.settings, one.address, one.age_days(reader)) for one in enabled]
    facts = repositories, [record.line() for record in installed]
    caching.remembered(
        reader, cache, caching.INDEXES, inputs, facts, lambda own: dnf_metadata.read(own, enabled, installed)
    )


def read_refreshed(reader: Reader, request: "dict[str, Any]", scratch: str) -> "list[str]":
    """Have dnf fetch fresh metadata into `scratch`, record that, and return what went wrong."""
    directories = dnf_settings.planned_repository_dirs(request["edits"], scratch)
    dnf_errors = _fetch(directories, scratch, request["seconds"])
    skips_by_default = dnf_settings.main().get("skip_if_unavailable", "")
    usable, not_fetched, missing = [], [], []
    for name, _, settings in _configured(reader, directories):
        if _is_disabled(settings):
            continue
        fresh = _repository(name, settings, scratch)
        if fresh.file(reader, "primary"):
            usable.append(fresh)
            continue
        not_fetched.append(name)
        cached = _repository(name, settings, rpmdb.cache_dir())
        if cached.file(reader, "primary"):
            usable.append(cached)
        elif not dnf_settings.is_on(settings.get("skip_if_unavailable", skips_by_default)):
            missing.append(name)
    if not missing:  # dnf itself would stop, and a plan from a part of the repositories would be a different plan
        installed = _installed(reader)
        _add_files(reader, installed, {})
        dnf_metadata.read(reader, usable, installed)
    if not not_fetched:
        return []
    return ["dnf cannot fetch the metadata of " + name for name in (missing or not_fetched)[:2]] + dnf_errors[:1]


def _fetch(repository_dirs: "list[str]", cache: str, seconds: float) -> "list[str]":
    """Run `dnf makecache` into `cache`. Return dnf's download errors."""
    settings = ["cachedir=" + cache, "logdir=" + cache, "reposdir=" + ",".join(repository_dirs)]
    if dnf_settings.is_dnf5():
        settings.append("system_cachedir=" + cache)
    settings += ["*.skip_if_unavailable=1", "*.timeout={}".format(SILENCE_SECONDS)]
    command = ["dnf", "makecache", "--refresh"] + ["--setopt=" + setting for setting in settings]
    environment = {name: value for name, value in os.environ.items() if name.lower().endswith("_proxy")}
    environment.update(PATH=SYSTEM_PATH, LC_ALL="C")
    try:
        output = subprocess.check_output(command, stderr=subprocess.STDOUT, env=environment, timeout=seconds)
    except subprocess.CalledProcessError as error:
        output = error.output
    except subprocess.TimeoutExpired:
        return ["dnf did not fetch its metadata in {} s".format(seconds)]
    lines = decode(output).split("\n")
    return [redact(line.strip(" >-")) for line in lines if re.search("Curl error|Status code", line)]


def _lock_settings(text: str) -> str:
    """Return whether the plugin is on, and its list's path. A list at an address is only said to be elsewhere."""
    text = re.sub(r"(?m)^locklist ?= ?(?![/ ])", "locklist = elsewhere ", text)
    return kept_of(text, r"^(enabled|locklist) *= *\S*")


def _repository(name: str, settings: "dict[str, str]", cache: str) -> "dnf_metadata.Repository":
    return dnf_metadata.Repository(name, _lines(settings, REPOSITORY_SETTINGS), cache, _address(settings))


def _address(settings: "dict[str, str]") -> str:
    """Return the first baseurl, without its scheme and credentials."""
    addresses = settings.get("baseurl", "").split()
    if not addresses:
        return ""
    return re.sub(r"^\w+:(//)?", "", redact(addresses[0]))[:MAX_ADDRESS]


def _installed(reader: Reader) -> "list[Record]":
    """Return the installed packages; none if rpm's database cannot be read."""
    try:
        status, output, errors = execute(rpmdb.QUERY_ALL + [_QUERY])
    except OSError as error:
        status, output, errors = 1, b"", str(error).encode("utf-8")
    if status or b"error:" in errors:
        reader.unreadable["rpm"] = decode(errors).strip().split("\n")[0][:300]
        return []
    records = []
    for line in decode(output).split("\n"):
        columns = line.split("\t")
        if len(columns) != _QUERY_COLUMNS or columns[0] == "gpg-pubkey":
            continue
        name, evr, arch, size = columns[:4]
        relations = [list(filter(None, column.split(";"))) for column in columns[4:]]
        relations.append([])  # supplements matter only for a package that is not installed yet
        records.append(Record(name, evr, arch, "0", size, relations))
    return sorted(records, key=lambda record: (record.name, record.arch, record.evr))


def _read_owners(reader: Reader, installed: "list[Record]") -> None:
    """Record which package owns each noted path."""
    wanted = {}  # type: dict[str, list[str]]
    for path, info in reader.paths.items():
        if OWNED.search(path) and info.get("real") and not path.startswith("/var/lib/dkms"):
            # rpm knows a file by the name that it was shipped under, on either side of the /usr merge.
            for spelling in {info["real"], re.sub(r"^/usr(?=/lib)", "", info["real"])}:
                wanted.setdefault(spelling, []).append(path)
    _add_files(reader, installed, wanted)


def _add_files(reader: Reader, installed: "list[Record]", wanted: "dict[str, list[str]]") -> None:
    """Record the owners of `wanted`, and have each package of the stack provide its files that others require."""
    stack = {record.name: record for record in installed if dnf_metadata.STACK.search(record.name)}
    required = {requirement for record in installed for requirement in record.requires}
    # A library in no package of the stack may still be some other package's.
    libraries = sorted(path for path in wanted if not re.search(r"\.conf$|\.ko", path) and os.path.exists(path))
    try:
        files = _files_of(sorted(stack)) if stack else []
        if libraries:
            files += _files_of(["--file"] + libraries)
    except OSError as error:
        reader.unreadable["owners"] = error.strerror or str(error)
        return
    for owner, file in files:
        for path in wanted.get(file, []):
            reader.paths[path].setdefault("owner", owner)
        if file in required and owner in stack and file not in stack[owner].provides:
            stack[owner].provides.append(file)


def _files_of(selection: "list[str]") -> "list[tuple[str, str]]":
    """Return the package and the path of each file in the packages that rpm's arguments select. Raises OSError."""
    _, output, _ = execute(["rpm", "--query", "--queryformat", r"[%{=NAME}\t%{FILENAMES}\n]"] + selection)
    files = []
    for line in decode(output).split("\n"):
        owner, _, path = line.partition("\t")
        files.append((owner, path))
    return files


def _is_disabled(settings: "dict[str, str]") -> bool:
    return settings.get("enabled", "1").lower() in _OFF


def _configured(reader: Reader, directories: "list[str]") -> "Iterator[tuple[str, str, dict[str, str]]]":
    """Yield each repository's name, file and settings, with dnf 5's overrides applied."""
    repositories = {}  # type: dict[str, tuple[str, dict[str, str]]]
    for path in _repo_files(directories):
        for name, settings in _sections(reader, [path]).items():
            repositories.setdefault(name, (path, settings))
    overrides = []  # type: list[tuple[str, dict[str, str]]]
    if dnf_settings.is_dnf5():
        for path in _repo_files(dnf_settings.OVERRIDES):
            overrides += sorted(_sections(reader, [path]).items())
    for name, (path, settings) in sorted(repositories.items()):
        for pattern, overriding in overrides:
            if fnmatch.fnmatchcase(name, pattern):
                settings.update(overriding)
        if name != "main":
            yield name, path, settings


def _repo_files(directories: "Iterable[str]") -> "list[str]":
    paths = []
    for directory in directories:
        paths += glob.glob(glob.escape(directory) + "/*.repo")
    return sorted(paths, key=os.path.basename)


def _sections(reader: Reader, paths: "list[str]") -> "dict[str, dict[str, str]]":
    """Return the sections of INI files, the first of each name. Record a file that does not parse."""
    sections = {}  # type: dict[str, dict[str, str]]
    for path in paths:
        try:
            found = dnf_settings.sections(reader.raw(path) or b"")
        except ValueError:
            reader.unreadable[path] = "it has a line that is neither a [section] nor a setting"
            continue
        for name, settings in found.items():
            sections.setdefault(name, settings)
    return sections


def _lines(settings: "dict[str, str]", names: "tuple[str, ...]") -> str:
    """Return those of the settings that are among `names`, as NAME=VALUE lines."""
    return "".join("{}={}\n".format(name, package_patterns(settings[name])) for name in names if name in settings)
