"""The facts of the failing machine: the text's own, filled in from a machine that the text does not contradict."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Generic, TypeVar

from repair.explain.gpu_names import Candidates, of_generation
from repair.explain.mentions import FIGURES
from repair.explain.scanning import Sightings
from repair.knowledge import frameworks, gpus, releases
from repair.knowledge.frameworks import Build
from repair.knowledge.gpus import GpuModel
from repair.versions import ModuleFlavour, Version

if TYPE_CHECKING:
    from repair.machine.model import Machine

T = TypeVar("T")
_LONGEST_POST = 2500
_FRAMEWORKS = ("torch", "tensorflow", "jax", "onnxruntime")


@dataclass(frozen=True)
class Fact(Generic[T]):
    value: T
    source: str
    """The line that states it, or the machine that has it."""


@dataclass(frozen=True)
class Situation:
    gpus: tuple[Fact[Candidates], ...] = ()
    working_gpus: tuple[GpuModel, ...] = ()
    """Others, on which the same thing is said to work."""
    driver: Fact[Version] | None = None
    driver_is_inferred: bool = False
    """Only the CUDA level that it reports is known."""
    cuda: Fact[Version] | None = None
    cuda_is_the_programs: bool = False
    """False for a toolkit that merely is installed, which a wheel or an image would not use."""
    toolkit: Fact[Version] | None = None
    """The installed one, which counts for a wheel's extensions."""
    cudnn: Fact[Version] | None = None
    wanted_cudnn: Fact[Version] | None = None
    """The major version that the loader could not find."""
    wanted_library: Fact[str] | None = None
    """The file that the loader could not find: libcudart.so.12."""
    builds: Fact[tuple[Build, ...]] | None = None
    """The framework builds that fit the text; several where it does not name the CUDA flavour."""
    archs: Fact[tuple[tuple[Version, ...], tuple[Version, ...]]] | None = None
    """Cubins and PTX, where the program lists its own."""
    module: Fact[ModuleFlavour] | None = None
    kernel_driver: Fact[Version] | None = None
    library_driver: Fact[Version] | None = None
    gcc: Fact[Version] | None = None
    kernel: Fact[Version] | None = None
    running_kernel: Fact[str] | None = None
    module_kernels: tuple[Fact[str], ...] = ()
    """The kernels that the text shows a module for."""
    target: Fact[Version] | None = None
    """The architecture that a compiler refused."""
    distro: Fact[str] | None = None
    driver_manager: str = ""
    """Who looks after the machine's driver, where no plan may change it."""
    free_bytes: Fact[int] | None = None
    """Of the GPU's memory, when the program failed."""
    figures: Mapping[str, str] = field(default_factory=dict)
    """What a message asks for, by the kinds in mentions.FIGURES."""
    circumstances: frozenset[str] = field(default_factory=frozenset)

    @property
    def models(self) -> list[GpuModel]:
        return [model for fact in self.gpus for model in fact.value]

    def describe(self) -> tuple[str, ...]:
        names = [fact.value[0].name for fact in self.gpus]
        if self.driver:
            names.append(f"driver {'about ' * self.driver_is_inferred}{self.driver.value}")
        names += [f"{label} {fact.value}" for label, fact in (("CUDA", self.cuda), ("cuDNN", self.cudnn)) if fact]
        if self.builds:
            names.append(f"{self.builds.value[0].framework} {self.builds.value[0].version}")
        return (*dict.fromkeys(names), *sorted(self.circumstances & {"container", "wsl", "suspend"}))


def _capability(text: str) -> Version:
    """Parse 86 or 8.6."""
    return Version.parse(text if "." in text else f"{text[:-1]}.{text[-1]}")


def _cuda(text: str) -> Version | None:
    """Parse 12.4, 12-4, cu124's 124 or the API's 12040."""
    if text.isdigit() and len(text) >= 4:
        return Version.parse(f"{int(text) // 1000}.{int(text) % 1000 // 10}")
    version = _capability(text) if text.isdigit() and int(text) >= 20 else Version.parse(text.replace("-", "."))
    return version if version.major >= 5 else None


def _cudnn(text: str) -> Version | None:
    if text.isdigit() and len(text) >= 4:
        return Version.parse(f"{text[0]}.{int(text[1:-2])}")
    version = Version.parse(text)
    return version if 2 <= version.major <= releases.cudnn_series()[-1].major else None


def _driver(text: str) -> Version | None:
    version = Version.parse(text)
    return version if len(version.parts) > 1 or releases.driver_branch(version.major) else None


def _known_driver(text: str) -> Version | None:
    version = Version.parse(text)
    return version if releases.driver_branch(version.major) else None


def _archs(text: str) -> tuple[tuple[Version, ...], tuple[Version, ...]]:
    cubins, ptx = (tuple(map(_capability, re.findall(rf"{kind}_([0-9]+)", text.lower()))) for kind in ("sm", "compute"))
    return cubins, ptx


def _flavour(text: str) -> ModuleFlavour:
    return "open" if text.lower() == "open" else "proprietary"


def _first(seen: Sightings, kind: str, read: Callable[[str], T | None]) -> Fact[T] | None:
    read_values = ((read(mention.value), mention.line) for mention in seen.mentions(kind))
    return next((Fact(value, line) for value, line in read_values if value is not None), None)


def with_capability(capability: Version) -> GpuModel | None:
    """Return the earliest chip that has it, under a name that claims no more."""
    alike = [chip for chip in gpus.chips().values() if chip.capability == capability]
    return min(alike, key=lambda chip: chip.first_branch or 0)._replace(name="GPU") if alike else None


def _gpus(seen: Sightings) -> tuple[Fact[Candidates], ...]:
    stated = {_capability(mention.value): mention.line for mention in seen.mentions("capability")}
    named = seen.listed_gpus or seen.gpus  # beside a tool's list, another name is only a remark
    exact = {candidates[0].capability for candidates in named if len(candidates) == 1}
    found: dict[tuple[Version, ...], Fact[Candidates]] = {}
    for candidates, line in named.items():
        narrowed = tuple(model for model in candidates if model.capability in stated.keys() | exact) or candidates
        found.setdefault(tuple(model.capability for model in narrowed), Fact(narrowed, line))
    if not found:
        for capability, line in stated.items():
            if model := with_capability(capability):
                return (Fact((model,), line),)
        for mention in seen.mentions("generation"):
            return (Fact(of_generation(mention.value), mention.line),)
        # "nvidia-smi works on my T4" still names the machine's GPU.
        return tuple(Fact(candidates, line) for candidates, line in seen.working_gpus.items())[:1]
    return tuple(found.values())


def _builds(
    seen: Sightings, own_cuda: Fact[Version] | None, cuda: Fact[Version] | None
) -> Fact[tuple[Build, ...]] | None:
    for framework in _FRAMEWORKS:
        version = _first(seen, framework, Version.parse)
        known = frameworks.builds(framework, version.value) if version else ()
        if version and own_cuda:
            known = tuple(build for build in known if build.cuda.within(own_cuda.value))
        elif cuda and framework == "torch":
            known = tuple(build for build in known if build.cuda == cuda.value or build.is_default) or known
        if version and known:
            return Fact(known, version.source)
    return None


def _driver_from_cuda_level(seen: Sightings) -> Fact[Version] | None:
    level = _first(seen, "driver-cuda", _cuda)
    branches = [branch.number for branch in releases.driver_branches() if level and branch.max_cuda == level.value]
    return Fact(Version.parse(str(branches[-1])), level.source) if level and branches else None


def from_text(seen: Sightings) -> Situation:
    own_cuda, cuda = _first(seen, "build-cuda", _cuda), _first(seen, "cuda", _cuda)
    driver = _first(seen, "driver", _driver) or _first(seen, "bare-driver", _known_driver)
    inferred = None if driver else _driver_from_cuda_level(seen)
    short = {"short-text"} if seen.length <= _LONGEST_POST else set()
    names = frozenset(signature.name for signature in seen.signatures)
    found_gpus = _gpus(seen)
    # The table's builds are the CUDA wheels for desktops and servers.
    has_other_wheel = "cpu-wheel" in names or any(fact.value[0].integrated for fact in found_gpus)
    return Situation(
        gpus=found_gpus,
        working_gpus=tuple(model for candidates in seen.working_gpus for model in candidates),
        driver=driver or inferred,
        driver_is_inferred=bool(inferred),
        cuda=own_cuda or cuda,
        cuda_is_the_programs=bool(own_cuda),
        toolkit=cuda,
        cudnn=_first(seen, "cudnn", _cudnn),
        wanted_cudnn=_first(seen, "wanted-cudnn", Version.parse),
        wanted_library=_first(seen, "wanted-library", str),
        builds=None if has_other_wheel else _builds(seen, own_cuda, cuda),
        archs=_first(seen, "archs", _archs),
        module=_first(seen, "module", _flavour),
        kernel_driver=_first(seen, "kernel-driver", Version.parse),
        library_driver=_first(seen, "library-driver", Version.parse),
        gcc=_first(seen, "gcc", Version.parse),
        kernel=_first(seen, "kernel", Version.parse),
        running_kernel=_first(seen, "running-kernel", str),
        module_kernels=tuple(Fact(mention.value, mention.line) for mention in seen.mentions("module-kernel")),
        target=_first(seen, "target", _capability),
        distro=_first(seen, "distro", str.lower),
        free_bytes=_first(seen, "free-bytes", int),
        figures={kind: mention.value for kind in FIGURES for mention in seen.mentions(kind)[:1]},
        circumstances=names | short,
    )


def _drivers_of(machine: Machine) -> Iterable[Version]:
    modules = [machine.driver.loaded, *(kernel.module for kernel in machine.kernels)]
    return filter(None, [machine.driver_version, *(module.version for module in modules if module)])


def why_another_machine(told: Situation, machine: Machine) -> str:
    """Return why the text cannot be about `machine`, or "" if it can."""
    # That a container was given no GPU can be the very answer, and WSL shows none on its PCI bus.
    platform = machine.system.platform
    if not machine.gpus and (platform == "native" or (platform == "container" and told.gpus)):
        return "it has no NVIDIA GPU"
    theirs = {model.capability for model in machine.models}
    if theirs and told.gpus and not theirs & {model.capability for model in told.models}:
        return f"the text names a GPU that it does not have, the {told.models[0].name}"
    branches = {version.major for version in _drivers_of(machine)}
    if branches and told.driver and not told.driver_is_inferred and told.driver.value.major not in branches:
        return f"the text names driver {told.driver.value}, which it does not have"
    if "wsl" in told.circumstances and machine.system.platform == "native":
        return "the text is about WSL"
    if told.distro and "container" not in told.circumstances and machine.system.id:
        name, release = re.split(r"\s?(?=[0-9])", told.distro.value, maxsplit=1)
        related = name in machine.system.like
        same = name in machine.system.id and release.split(".")[0] == machine.system.release.split(".")[0]
        if not (same or related):
            return f"the text names {name.capitalize()} {release}"
    return ""


def with_machine(told: Situation, machine: Machine) -> Situation:
    def fact(value: T | None, label: str) -> Fact[T] | None:
        return None if value is None else Fact(value, f"{machine.name} has {label}{value}")

    named = {model.capability for model in told.models}
    models = [model for model in machine.models if not named or model.capability in named]
    driver = fact(machine.driver_version, "driver ")
    # An image or a wheel brings its own toolkit and cuDNN.
    own = told.circumstances & {"container", "python"} or told.builds
    toolkit = next((kit for kit in machine.toolkits if kit.default or len(machine.toolkits) == 1), None)
    return replace(
        told,
        gpus=tuple(Fact((model,), f"{machine.name} has a {model.name}") for model in models) or told.gpus,
        driver=driver or told.driver,
        driver_is_inferred=told.driver_is_inferred and not driver,
        cuda=told.cuda or (fact(toolkit.version, "CUDA ") if toolkit and not own else None),
        cudnn=told.cudnn or (fact(machine.cudnns[0].version, "cuDNN ") if machine.cudnns and not own else None),
        module=fact(machine.module_flavour, "the module flavour ") or told.module,
        gcc=told.gcc or fact(machine.system.gcc, "gcc "),
        driver_manager=machine.system.driver_manager,
        circumstances=told.circumstances | {machine.system.platform},
    )
