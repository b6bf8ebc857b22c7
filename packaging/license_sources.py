"""Downloads the licence texts that the bundled packages do not bring themselves."""

import html
import os
import re
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from common import CONDA_OPTIONS, conda_packages, run

# Releases that conda-forge lacks, each with the one whose texts stand in. The listing says so.
NEAREST = {("libxml2", "2.9.7"): "2.9.8", ("rust", "1.97.1"): "1.96.0"}
_STANDARD_TEXTS = "spdx==2.5.1"
# The standard library prints backtraces with these. Rust names them only among the compiler's notices.
_BACKTRACE_CRATES = re.compile(r"<h3>\W*(addr2line|adler2|memchr|miniz_oxide|object)-\d")


@dataclass(frozen=True)
class Sources:
    scratch: Path

    def library(self, name: str, version: str) -> list[str]:
        """Return the texts of conda-forge's package of that release."""
        with self._package(name, version) as package:
            return package_texts(package)

    def rust(self, version: str) -> list[str]:
        """Return the licences and notices of Rust's standard library, and of the crates inside it."""
        with self._package("rust", version) as package:
            notices = package / "share/doc/rust"
            library, compiler = read([notices / "COPYRIGHT-library.html"]), read([notices / "COPYRIGHT.html"])
            sections = [section for page in compiler for section in re.split("(?=<h3>)", page)]
            pages = [*library, *filter(_BACKTRACE_CRATES.match, sections)]
            others = read(notices / f"licenses/{name}.txt" for name in ("Unicode-3.0", "BSD-2-Clause"))
            return [*package_texts(package), *map(_plain, pages), *others] if library else []

    def standard(self, identifier: str) -> list[str]:
        """Return SPDX's text of a licence; nothing if it has none of that name."""
        texts = read([self._spdx / f"{identifier}.txt"])
        without_options = [re.sub(r"<<(begin|end)Optional[^>]*>>", "", text) for text in texts]
        return [re.sub(r"<<var;name=\w+;original= ?(.*?);match=.*?>>", r"\1", text) for text in without_options]

    @cached_property
    def _spdx(self) -> Path:
        options = ("--no-deps", "--no-compile", "--only-binary", ":all:", "--target", self.scratch / "spdx")
        run(sys.executable, "-m", "pip", "install", *options, _STANDARD_TEXTS)
        return self.scratch / "spdx/spdx/data"

    @contextmanager
    def _package(self, name: str, version: str) -> Iterator[Path]:
        """Yield the unpacked package. It stays out of micromamba's cache, since Rust's takes 800 MB."""
        place = self.scratch / "for-texts"
        wanted = f"{name}=={NEAREST.get((name, version), version)}"
        variables = {**os.environ, "CONDA_PKGS_DIRS": str(place / "cache")}
        run("micromamba", "create", *CONDA_OPTIONS, "--prefix", place / "prefix", "--no-deps", wanted, env=variables)
        yield Path(conda_packages(place / "prefix")[name]["extracted_package_dir"])
        shutil.rmtree(place)


def package_texts(package: Path) -> list[str]:
    """Return the texts of an unpacked conda package, without those of its crates. Old packages have one file."""
    paths = [*package.glob("info/licenses/**/*"), package / "info/LICENSE.txt"]
    return read(path for path in paths if path.name != "THIRDPARTY.yml")


def read(paths: Iterable[Path]) -> list[str]:
    return [path.read_text(encoding="utf-8", errors="replace").strip("\n") for path in sorted(paths) if path.is_file()]


def _plain(page: str) -> str:
    lines = html.unescape(re.sub(r"<[^>]*>", "", page)).splitlines()
    return re.sub(r"\n{3,}", "\n\n", "\n".join(line.strip() for line in lines)).strip()
