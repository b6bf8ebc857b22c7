"""apt's sources as a plan would leave them, with package lists of their own. Nothing outside one directory changes."""

import contextlib
import glob
import os
import re
import shutil
import signal
import subprocess

from .. import proxies
from ..edits import edited
from ..text import decode, redact
from . import places

MYPY = False
if MYPY:
    from typing import Iterable

    from .. import schema

SOURCES = ("/etc/apt/sources.list", "/etc/apt/sources.list.d/*.list", "/etc/apt/sources.list.d/*.sources")
TRUSTED = "/etc/apt/trusted.gpg.d"
UPDATE_HOOKS = ("Pre-Invoke", "Post-Invoke", "Post-Invoke-Success", "Post-Invoke-Stats")
_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_SEEDS = re.compile(r"_(InRelease|Release|Release\.gpg|Packages(\.\w+)?)$")
_UNNEEDED = ("deb::Contents-deb", "deb::CNF", "deb::DEP-11", "deb::DEP-11-icons", "deb::DEP-11-icons-small")
_FETCHING = """\
APT::Update::Error-Mode "any";
Acquire::Retries "1";
Acquire::http::Timeout "15";
Acquire::https::Timeout "15";
Acquire::IndexTargets::deb-src::Sources::DefaultEnabled "false";
pkgCacheFile::Generate "false";
"""


def as_options(settings: "Iterable[str]") -> "list[str]":
    options = []
    for setting in settings:
        options += ["-o", setting]
    return options


class View:
    """`folder` is empty and the caller's to delete. `lists` names lists that an earlier view has fetched."""

    def __init__(self, folder: str, edits: "list[schema.EditStep]", lists: str = "") -> None:
        self.folder = folder
        self.lists = lists or folder + "/lists"
        os.chmod(folder, 0o755)  # apt downloads, and reads keys, as a user of its own
        for name, mode in (("etc", 0o700), ("etc/parts", 0o700), ("keys", 0o755), ("trusted", 0o755)):
            self._make(name, mode)
        self._write_sources(edits)

    def options(self) -> "list[str]":
        settings = (
            "Dir::Etc::SourceList={}/etc/sources.list".format(self.folder),
            "Dir::Etc::SourceParts={}/etc/parts".format(self.folder),
            "Dir::Etc::TrustedParts={}/trusted".format(self.folder),
            "Dir::State::Lists=" + self.lists,
            "Dir::Cache::pkgcache=",
            "Dir::Cache::srcpkgcache={}/srcpkgcache.bin".format(self.lists),
            "Acquire::Languages=none",
        )
        return as_options(settings)

    def refresh(self, seconds: float) -> "list[str]":
        """Fetch what is newer than the machine's own lists. Return what went wrong."""
        self._make("lists", 0o755)
        self._make("lists/partial", 0o700)
        for path in filter(_SEEDS.search, glob.glob(glob.escape(places.machines_lists()) + "/*")):
            with contextlib.suppress(PermissionError, FileNotFoundError):
                shutil.copy2(path, self.lists)
        cleared = ["APT::Update::" + hook for hook in UPDATE_HOOKS]
        cleared += ["Acquire::IndexTargets::" + target for target in _UNNEEDED]
        self._write("etc/apt.conf", ("".join("#clear {};\n".format(name) for name in cleared) + _FETCHING).encode())
        problems = update(["-c", self.folder + "/etc/apt.conf"] + self.options(), seconds)
        return list(map(self._with_real_paths, problems))

    def _with_real_paths(self, line: str) -> str:
        line = line.replace(self.folder + "/etc/parts", "/etc/apt/sources.list.d")
        return line.replace(self.folder + "/etc", "/etc/apt")

    def _write_sources(self, edits: "list[schema.EditStep]") -> None:
        files = {}
        for pattern in SOURCES + (TRUSTED + "/*",):
            for path in filter(os.path.isfile, glob.glob(pattern)):
                with contextlib.suppress(PermissionError), open(path, "rb") as file:
                    files[path] = file.read()
        for step in edits:
            files[step["path"]] = edited(files.get(step["path"], b""), step)

        sources, moved = {SOURCES[0]: b""}, {}  # type: tuple[dict[str, bytes], dict[str, str]]
        for number, (path, content) in enumerate(sorted(files.items())):
            if path.startswith(SOURCES[0]):
                sources[path] = content
            elif os.path.dirname(path) == TRUSTED:
                moved[path] = self._write("trusted/" + os.path.basename(path), content)
            else:
                moved[path] = self._write("keys/{}-{}".format(number, os.path.basename(path)), content)
        for path, content in sources.items():
            for key in {step["path"] for step in edits} & moved.keys():
                content = content.replace(os.fsencode(key), os.fsencode(moved[key]))
            self._write("etc/sources.list" if path == SOURCES[0] else "etc/parts/" + os.path.basename(path), content)

    def _make(self, name: str, mode: int) -> None:
        os.mkdir(os.path.join(self.folder, name))
        os.chmod(os.path.join(self.folder, name), mode)

    def _write(self, name: str, content: bytes) -> str:
        path = os.path.join(self.folder, name)
        with open(path, "wb") as file:
            file.write(content)
        os.chmod(path, 0o644)
        return path


def update(options: "list[str]", seconds: float) -> "list[str]":
    """Run `apt-get update`, and return its errors. A source that fails keeps its old lists."""
    process = subprocess.Popen(
        ["apt-get", "-qq", "update"] + options,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        env=dict(proxies.among(os.environ), PATH=_PATH, LC_ALL="C"),
        start_new_session=True,
    )
    try:
        said = redact(decode(process.communicate(timeout=seconds)[1]))
    except subprocess.TimeoutExpired:
        return ["The sources gave no answer in {:g} s.".format(seconds)]
    finally:
        if process.returncode is None:
            os.killpg(process.pid, signal.SIGKILL)
            process.communicate()
    errors = re.findall(r"^(?:E: |W: (?=Failed|GPG error|An error|OpenPGP))(?!Some index)(.*)", said, re.M)
    return [" ".join(line.split()) for line in errors]
