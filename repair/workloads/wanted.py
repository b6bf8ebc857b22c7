"""What a list of requirements says about each GPU framework."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from repair.knowledge import frameworks, wheels
from repair.knowledge.wheels import Release
from repair.versions import Version
from repair.workloads.files import Project
from repair.workloads.listing import Listing
from repair.workloads.specifiers import are_disjoint

FRAMEWORKS = ("torch", "tensorflow", "jax", "onnxruntime", "cupy")
_TORCH_INDEX = re.compile(
    r"/(?:whl|pytorch-wheels)/(?:nightly/|test/|lts/[0-9.]+/)?(cu[0-9]{2,3}|cpu|xpu|rocm[0-9.]+)\b"
)
_LABEL = re.compile(r"(cu|cuda)[0-9]{2,3}|cpu|xpu|rocm")
_TENSORFLOW_GPU = Requirement("tensorflow-gpu<=2.11.0")  # its one later release only raises an error
_FAR_FUTURE = "9999"


@dataclass(frozen=True)
class Wanted:
    framework: str
    requirements: tuple[Requirement, ...]
    """Those that name it. None does where it comes in through another package."""
    specifier: SpecifierSet
    """Without the labels of builds."""
    companions: tuple[Requirement, ...]
    label: str
    """The build that is named, as in cu118, cuda12 or cpu."""
    label_is_binding: bool
    """Without this, the label's index is only one of several, and a newer release elsewhere wins."""

    @property
    def extras(self) -> set[str]:
        return {extra for requirement in self.requirements for extra in requirement.extras}

    def releases(self) -> list[Release]:
        """List the releases in the tables that it allows, oldest first."""
        allowed = [one for one in wheels.releases_of(self.framework) if self.specifier.contains(str(one.version))]
        return [release for release in allowed if not self.mismatched_companion(release, exactly=True)] or allowed

    def mismatched_companion(self, release: Release, exactly: bool = False) -> Requirement | None:
        """Return the requirement that rules out the release's own torchvision, torchaudio or torchcodec."""
        own = dict(release.companions)
        for requirement in self.companions:
            if wheels.omits_its_torch(requirement.name):
                if not allows_a_match(requirement, release.version) and (exactly or requirement.name in own):
                    return requirement
                continue
            version, pinned = Version.find(own.get(requirement.name, "")), Version.find(exact_pin([requirement]))
            if version and _public([requirement]).contains(str(version)):
                continue
            # A companion requires its very torch, but a few were released twice for one.
            is_of_another = any(
                (requirement.name, str(pinned)) in one.companions for one in wheels.releases_of("torch")
            )
            if exactly or (pinned and version and (is_of_another or pinned.series != version.series)):
                return requirement
        return None

    def settled_version(self) -> Version | None:
        """Return the version, if the requirements leave the installer no choice beyond one series of the tables."""
        if pinned := Version.find(min((one.version for one in self.specifier if _is_exact(one)), default="")):
            return _with_patch(pinned)
        releases = self.releases()
        is_bounded = not self.specifier.contains(_FAR_FUTURE)
        follows_companion = any(exact_pin([one]) for one in self.companions)
        if follows_companion and releases and self.mismatched_companion(releases[-1], exactly=True):
            return None
        is_one_series = len({release.version.series for release in releases}) == 1
        return releases[-1].version if is_one_series and (is_bounded or follows_companion) else None


def allows_a_match(companion: Requirement, torch: Version) -> bool:
    """Say whether a requirement for a companion that omits its torch allows a release that loads beside this one."""
    matching = wheels.matching_releases(companion.name, torch)
    return bool(matching) and not are_disjoint(_public([companion]), SpecifierSet(matching))


def _is_exact(clause: object) -> bool:
    return bool(re.fullmatch(r"===?[0-9][^*]*", str(clause)))


def _with_patch(version: Version) -> Version:
    """Return 2.5.0 for 2.5, which is how pip reads `==2.5`."""
    return Version.parse(".".join(map(str, (*version.parts, 0, 0)[: max(3, len(version.parts))])))


def exact_pin(requirements: Iterable[Requirement]) -> str:
    """Return the version that one of the requirements pins, with its label. Empty if none does."""
    pinned = [clause.version for one in requirements for clause in one.specifier if _is_exact(clause)]
    return max(pinned, key=len, default="")


def _public(requirements: Iterable[Requirement]) -> SpecifierSet:
    clauses = [clause for requirement in requirements for clause in requirement.specifier]
    return SpecifierSet(",".join(str(clause).partition("+")[0] for clause in clauses), prereleases=True)


def label_in(text: str) -> str:
    """Return the build that a local version, an extra or a package's name states."""
    match = _LABEL.search(text)
    return match[0] if match else ""


def label_of_index(address: str) -> str:
    match = _TORCH_INDEX.search(address)
    return label_in(match[1]) if match else ""


def framework_of(name: str, is_typed: bool) -> str | None:
    """Return the framework that a package is. In a file, onnxruntime is the package without CUDA."""
    if name == "onnxruntime" and not is_typed:
        return None
    return frameworks.canonical_name(name)


def is_of_a_build(name: str) -> bool:
    """Say whether a package is a framework, or moves with one."""
    return bool(frameworks.canonical_name(name)) or name in wheels.TORCH_COMPANIONS


def wanted_of(
    framework: str, listing: Listing, requirements: Sequence[Requirement], constraints: Sequence[Requirement]
) -> Wanted:
    """Gather what the requirements and the constraints say about one framework."""
    named = [one for one in requirements if framework_of(one.name, listing.is_typed) == framework]
    limits = [*named, *(one for one in constraints if framework_of(one.name, listing.is_typed) == framework)]
    companions = [one for one in requirements if framework == "torch" and one.name in wheels.TORCH_COMPANIONS]
    labels = [label_in(exact_pin([one]).partition("+")[2]) for one in limits]
    labels += [label_in(" ".join([one.name, *sorted(one.extras)])) for one in named]
    label, is_binding = next(filter(None, labels), ""), True
    if framework == "torch" and not label:
        label, is_binding = _torch_label(listing.project, companions)
    addresses = (listing.project.index_url, *listing.project.extra_index_urls)
    if framework == "onnxruntime" and any("/onnxruntime-cuda-12/" in address for address in addresses):
        label, is_binding = "cu12", False
    # jaxlib holds the GPU code, and its version may lag behind that of jax.
    of_jaxlib = [one for one in limits if one.name == "jaxlib" and exact_pin([one])]
    if not listing.is_typed and any(one.name == "tensorflow-gpu" for one in named):
        limits.append(_TENSORFLOW_GPU)
    return Wanted(framework, tuple(named), _public(of_jaxlib or limits), tuple(companions), label, is_binding)


def _torch_label(project: Project, companions: list[Requirement]) -> tuple[str, bool]:
    """Return the build that a project's indexes stand for, and whether torch can come only from there."""
    own = [address for one, address in (*project.package_indexes, *project.wheel_urls) if one.name == "torch"]
    if label := next(filter(None, map(label_of_index, [*own, project.index_url])), ""):
        return label, True
    others = [label_of_index(address) for address in (*project.extra_index_urls, *project.find_links)]
    others += [label_in(exact_pin([one]).partition("+")[2]) for one in companions]
    return max(others, default=""), False
