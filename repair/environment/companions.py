"""Whether the packages that are compiled against a framework match the build that is installed."""

from __future__ import annotations

import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion
from packaging.version import Version as PackageVersion

from repair.environment.builds import Installed
from repair.environment.site_packages import Distribution, Environment, read_text
from repair.explain.binary import elf, libraries
from repair.knowledge import wheels
from repair.model.errors import StackfixError
from repair.model.findings import Severity
from repair.versions import Version

# conda's builds of these, and some wheels, do not state that they require torch.
_TORCH_COMPANIONS = re.compile(r"torch(vision|audio|text|codec|-scatter|-sparse|-cluster)|xformers|flash-attn|apex")
_TORCH_NAMESPACES = ("_ZN3c10", "_ZNK3c10", "_ZN2at", "_ZNK2at", "_ZN5torch", "_ZNK5torch")
_SYMBOL = struct.Struct("<IBBHQQ")
_GLOBAL = 1
_RELEASE = re.compile(r"[0-9]+(\.[0-9]+)+(\+(cu[0-9]+|cpu))?")
# torchvision and torchaudio raise this on import. The releases that accept another minor say "CUDA major versions".
_REFUSES_ANOTHER_MINOR = "compiled with different CUDA versions"
_CUDA_CHECKS = ("extension.py", "_extension.py", "_extension/utils.py")


@dataclass(frozen=True)
class Mismatch:
    companion: Distribution
    severity: Severity
    message: str
    evidence: tuple[str, ...] = ()
    is_other_cuda: bool = False
    """Its version may be right, so an installer must be told its build."""


@dataclass(frozen=True)
class Companion:
    """A distribution with libraries that link to torch's."""

    distribution: Distribution
    needs: dict[Path, tuple[str, ...]]
    """Those libraries, each with the sonames that it needs."""

    @cached_property
    def cuda(self) -> Version | None:
        """The CUDA that it was built with: from its version's tag, else the major of the runtime that it needs."""
        recorded = read_text(self.distribution.package_directory / "version.py")
        tag = re.search(r"\+(?:pt[0-9]+)?cu([0-9]{1,2})([0-9])\b", f"{self.distribution.version} {recorded}")
        if tag and int(tag[1]) >= 8:
            return Version.parse(f"{tag[1]}.{tag[2]}")
        linked = max(filter(None, map(libraries.cuda_of, self.sonames)), default=None)
        return linked and linked.cut(1)

    @property
    def sonames(self) -> set[str]:
        return {name for names in self.needs.values() for name in names}


def torch_companions(environment: Environment) -> list[Companion]:
    """List the installed packages that are compiled against torch."""
    found = []
    for distribution in environment.distributions:
        if distribution.name == "torch":
            continue
        if not (_TORCH_COMPANIONS.fullmatch(distribution.name) or distribution.requirement("torch")):
            continue
        needs = {}
        for path in distribution.libraries:
            with suppress(StackfixError):  # not every file that ends in .so is a library
                needed = tuple(elf.read_elf(path).needed)
                if any(name.startswith(("libtorch.", "libtorch_", "libc10")) for name in needed):
                    needs[path] = needed
        if needs:
            found.append(Companion(distribution, needs))
    return found


def mismatches(installed: Installed, environment: Environment) -> Iterator[Mismatch]:
    """Yield what is wrong with each package that is compiled for this framework."""
    if installed.framework == "jax":
        yield from _jax_mismatches(installed, environment)
    if installed.framework != "torch" or not (companions := torch_companions(environment)):
        return
    provided = _torch_names(environment)
    for companion in companions:
        results = [
            _another_version(companion, installed),
            _another_cuda(companion, installed),
            _unresolved(companion, installed, provided),
        ]
        if found := [result for result in results if result]:
            yield min(found, key=lambda result: result.severity != "fault")


def _public(version: str) -> PackageVersion | None:
    """Return a version without its local tag, and without the `a0` of a build from source."""
    try:
        return PackageVersion(PackageVersion(version).base_version)
    except InvalidVersion:
        return None


def _pinned(requirement: Requirement | None) -> PackageVersion | None:
    exact = [one.version for one in requirement.specifier if one.operator == "=="] if requirement else []
    return _public(exact[0]) if exact else None


def pinned_torch(name: str, environment: Environment) -> Version | None:
    """Return the one version of torch that an installed package requires, if it requires one."""
    distribution = environment.distribution(re.escape(name))
    pinned = _pinned(distribution.requirement("torch")) if distribution else None
    return Version.find(str(pinned)) if pinned else None


def _another_version(companion: Companion, torch: Installed) -> Mismatch | None:
    distribution = companion.distribution
    requirement, version = distribution.requirement("torch"), _public(torch.version)
    if version is None:
        return None
    if requirement is None:
        return _by_the_tables(distribution, torch)
    pinned = _pinned(requirement)
    if pinned == version or requirement.specifier.contains(torch.version, prereleases=True):
        return None
    evidence = (f"{distribution.info}: requires {requirement.name}{requirement.specifier}",)
    if pinned and pinned.release[:2] != version.release[:2]:
        message = f"{distribution} is compiled for torch {pinned}, so its operators do not load beside {torch}."
        return Mismatch(distribution, "fault", message, evidence)
    message = f"{distribution} is compiled for torch{requirement.specifier}, and may fail beside {torch}."
    return Mismatch(distribution, "warning", message, evidence)


def _by_the_tables(distribution: Distribution, torch: Installed) -> Mismatch | None:
    """Compare a companion whose metadata requires no torch. A nightly or a build from source goes by its symbols."""
    version = Version.find(torch.version)
    is_released = all(_RELEASE.fullmatch(one) for one in (torch.version, distribution.version))
    if not (version and is_released and wheels.omits_its_torch(distribution.name)):
        return None
    matching = wheels.matching_releases(distribution.name, version)
    if matching and SpecifierSet(matching).contains(distribution.version):
        return None
    fitting = f"{distribution.name}{matching}" if matching else f"no release of {distribution.name}"
    message = f"{distribution} is compiled for another torch: {torch} goes with {fitting}."
    return Mismatch(distribution, "fault", message)


def _another_cuda(companion: Companion, torch: Installed) -> Mismatch | None:
    distribution, cuda = companion.distribution, companion.cuda
    has_cuda = cuda is not None or any("cuda" in name for name in companion.sonames)
    if torch.cuda is None:
        if all(any(name.endswith("_cuda.so") for name in names) for names in companion.needs.values()):
            return Mismatch(
                distribution, "fault", f"{distribution} is built with CUDA, and {torch} without.", is_other_cuda=True
            )
        return None
    if not has_cuda and distribution.name == "torchvision":
        message = f"{distribution} is built without CUDA, so its operators, such as nms, do not run on a GPU."
        return Mismatch(distribution, "warning", message, is_other_cuda=True)
    if cuda is None or torch.cuda.within(cuda):
        return None
    message = f"{distribution} is built with CUDA {cuda}, and {torch} with CUDA {torch.cuda}."
    checks = "".join(read_text(distribution.package_directory / name) for name in _CUDA_CHECKS)
    if cuda.major != torch.cuda.major or _REFUSES_ANOTHER_MINOR in checks:
        return Mismatch(distribution, "fault", f"{message} It does not load beside that build.", is_other_cuda=True)
    return None


def _torch_names(environment: Environment) -> frozenset[str]:
    """Return the names in torch's own libraries. Empty if they cannot all be read."""
    core = environment.find("torch/lib/libc10.so")
    if core is None:
        return frozenset()
    paths = [*core.parent.glob("libtorch*.so"), *core.parent.glob("libc10*.so"), *core.parent.glob("libcaffe2*.so")]
    try:
        return frozenset().union(*map(elf.linked_names, paths))
    except StackfixError:
        return frozenset()


def _unresolved(companion: Companion, torch: Installed, provided: frozenset[str]) -> Mismatch | None:
    """Find a function of torch's that the companion calls and this torch lacks, as with a stale flash-attn."""
    if not provided:
        return None
    symbols = {path: _torch_symbols(path) for path in companion.needs}
    own = {name for _, defined in symbols.values() for name in defined}
    lacking = {path: names for path, (imported, _) in symbols.items() if (names := imported - provided - own)}
    if not lacking:
        return None
    evidence = tuple(f"{path}: undefined symbol: {min(names)}" for path, names in lacking.items())
    message = f"{companion.distribution} is compiled for another torch: it calls functions that {torch} does not have."
    # Some packages carry a library for each torch, and load the one that fits.
    severity: Severity = "fault" if len(lacking) == len(symbols) else "warning"
    return Mismatch(companion.distribution, severity, message, evidence[:3])


def _torch_symbols(path: Path) -> tuple[set[str], set[str]]:
    """Return the names in torch's namespaces that a library must import, and those that it defines.

    The table is unpacked here because pyelftools takes seconds over the tens of thousands that a library can have.
    """
    with elf.mapped(path) as data, elf.parsed(data) as parsed:
        table, strings = parsed.get_section_by_name(".dynsym"), parsed.get_section_by_name(".dynstr")
        if not (table and strings and parsed.elfclass == 64 and parsed.little_endian):
            return set(), set()
        names, entries = strings.data().decode("latin-1"), list(_SYMBOL.iter_unpack(table.data()))
    imported, defined = set(), set()
    for offset, info, _, section, _, _ in entries:
        if names.startswith(_TORCH_NAMESPACES, offset):
            name = names[offset : names.find("\0", offset)]
            if section:
                defined.add(name)
            elif info >> 4 == _GLOBAL:
                imported.add(name)
    return imported, defined


def _jax_mismatches(installed: Installed, environment: Environment) -> Iterator[Mismatch]:
    """Compare jax and the CUDA plugin's two packages with jaxlib."""
    jaxlib = _public(installed.version)
    jax = environment.distribution("jax")
    requirement = jax.requirement("jaxlib") if jax else None
    if jax and jaxlib and requirement and not requirement.specifier.contains(jaxlib):
        message = f"{jax} requires jaxlib{requirement.specifier}, and does not import beside jaxlib {jaxlib}."
        yield Mismatch(jax, "fault", message)
    for plugin in environment.distributions:
        if re.fullmatch(r"jax-cuda[0-9]+-(plugin|pjrt)", plugin.name) and _public(plugin.version) != jaxlib:
            message = f"{plugin} is compiled for jaxlib {plugin.version}, and jaxlib {installed.version} is installed."
            yield Mismatch(plugin, "fault", message)
