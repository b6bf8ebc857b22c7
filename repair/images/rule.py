"""Whether a machine runs an image. NVIDIA's hook must let it start, and then its CUDA must work on the driver."""

from __future__ import annotations

from collections.abc import Iterator

from repair.checks.incompatibilities import cuda_on_driver, first_confirmed
from repair.images import brands
from repair.images.image import Image
from repair.images.loader import platform_of
from repair.images.requirements import Facts, Requirement, Term
from repair.knowledge import releases
from repair.knowledge.rules import Incompatibility, confirmed_if
from repair.machine.model import Gpu, Machine
from repair.model.codes import Code
from repair.versions import Version
from repair.workloads import rule

_MOST_PLATFORMS_SHOWN = 6


def judge(image: Image, machine: Machine) -> list[Incompatibility]:
    """List what keeps it from running on the machine, or may."""
    found = list(on_platform(image, machine))
    if not first_confirmed(found):  # no driver cures those
        found += on_driver(image, machine)
    return list(dict.fromkeys(found))


def on_platform(image: Image, machine: Machine) -> Iterator[Incompatibility]:
    """Judge what no plan changes: the processor and the GPUs."""
    platform = platform_of(machine)
    if image.platforms and platform not in image.platforms:
        built_for = ", ".join(image.platforms[:_MOST_PLATFORMS_SHOWN])
        yield Incompatibility(Code.IMAGE_PLATFORM, f"It is built for {built_for}, and this machine is {platform}.")
        return
    if image.is_for_jetson:
        yield Incompatibility(Code.IMAGE_PLATFORM, "It is built for a Jetson, and takes its libraries from L4T.")
        return
    if image.needs:
        for found in rule.on_platform(image.needs, machine):
            yield found._replace(message=found.message[0].upper() + found.message[1:])
    for gpu in machine.host_gpus:
        yield from _refusals(image, gpu, None, None)


def on_driver(image: Image, machine: Machine) -> Iterator[Incompatibility]:
    driver, level = machine.driver_version, cuda_level(machine)
    for gpu in machine.host_gpus or [None]:  # under WSL and in a container, no GPU may be in sight
        found = list(_refusals(image, gpu, driver, level))
        if image.needs and not first_confirmed(found):
            found += filter(None, [_cuda_on_gpu(image, image.needs.cuda, gpu, machine)])
        if worst := first_confirmed(found) or next(iter(found), None):
            yield worst


def cuda_level(machine: Machine) -> Version | None:
    """Return the newest CUDA of the machine's driver. For a branch that the tables lack, the one before it stands."""
    if machine.driver.max_cuda or machine.driver_version is None:
        return machine.driver.max_cuda
    earlier = [branch for branch in releases.driver_branches() if branch.number <= machine.driver_version.major]
    return earlier[-1].max_cuda if earlier else None


def is_newer_than_driver(image: Image, machine: Machine) -> bool:
    level = cuda_level(machine)
    return bool(image.needs and level and level < image.needs.cuda.series)


def _facts(gpu: Gpu | None, driver: Version | None, level: Version | None) -> list[Facts]:
    """List what the hook may see: one set of facts for each brand that the GPU may have."""
    model = gpu.model if gpu else None
    return [Facts(level, driver, model.capability if model else None, brand) for brand in brands.brands_of(model)]


def _name(gpu: Gpu | None) -> str:
    return gpu.name if gpu else "GPU"


def _refusals(
    image: Image, gpu: Gpu | None, driver: Version | None, level: Version | None
) -> Iterator[Incompatibility]:
    """Yield why the hook would not start the image on that GPU."""
    for requirement in image.requirements:
        obstacles = [requirement.obstacle(facts) for facts in _facts(gpu, driver, level)]
        if term := next(filter(None, obstacles), None):
            code, message = _reason(requirement, term, gpu, driver, level)
            yield Incompatibility(code, message, confirmed_if(all(obstacles)))


def _reason(
    requirement: Requirement, term: Term, gpu: Gpu | None, driver: Version | None, level: Version | None
) -> tuple[Code, str]:
    asks = f"Its {requirement.variable} asks for {term}"
    has_exceptions = len(requirement.alternatives) > 1
    if not term.subject:
        return Code.IMAGE_PLATFORM, f"NVIDIA's hook refuses it: {term.value!r} in {requirement.variable} is invalid."
    if term.subject == "brand":
        return Code.IMAGE_PLATFORM, f"{asks}, which rules out the {_name(gpu)}."
    is_ceiling = term.comparison.startswith("<")
    if term.subject == "arch":
        code = Code.GPU_TOO_NEW if is_ceiling else Code.GPU_TOO_OLD
        return code, f"{asks}, and the {_name(gpu)} has compute capability {_facts(gpu, None, None)[0].arch}."
    has = f"the driver is {driver}"
    if term.subject == "cuda":
        has = f"driver {driver} has CUDA {level}" if driver else f"the driver has CUDA {level}"
    exceptions = f" None of its exceptions is for the {_name(gpu)} with that driver." if has_exceptions else ""
    return Code.IMAGE_PLATFORM if is_ceiling else Code.DRIVER_TOO_OLD, f"{asks}, and {has}.{exceptions}"


def _cuda_on_gpu(image: Image, cuda: Version, gpu: Gpu | None, machine: Machine) -> Incompatibility | None:
    """Judge an image that has started. On an older driver it needs forward or minor-version compatibility."""
    too_old = cuda_on_driver(cuda, machine)
    if not is_newer_than_driver(image, machine):
        return too_old
    facts = _facts(gpu, machine.driver_version, cuda_level(machine))
    possible = {one.brand for one in facts}
    is_listed = machine.driver_version and any(one.names_driver(facts[-1]) for one in image.requirements)
    if possible <= brands.CONSUMER or machine.system.platform == "wsl":
        lacker = "WSL" if machine.system.platform == "wsl" else f"The {_name(gpu)}"
        if too_old:
            return too_old._replace(message=f"{too_old.message} {lacker} has no forward compatibility.")
        if not is_listed:  # the framework images try those libraries before they use them
            return None
        message = (
            f"Its CUDA {cuda} is newer than the driver's {cuda_level(machine)}. {lacker} has no forward "
            "compatibility, so it fails with error 804 if the image's own libcuda is used."
        )
        return Incompatibility(Code.DRIVER_TOO_OLD, message, "unconfirmed")
    if too_old is None or (is_listed and possible <= brands.DATA_CENTRE):
        return None
    if is_listed:
        doubt = f"The image lists this driver, but NVIDIA promises that for data-centre GPUs, not for the {_name(gpu)}."
    elif image.says_it_has_compat and _is_within_reach(cuda, machine):
        doubt = "The image has libraries for forward compatibility, and does not say which drivers they accept."
    else:
        return too_old
    return Incompatibility(Code.DRIVER_TOO_OLD, f"{too_old.message} {doubt}", "unconfirmed")


def _is_within_reach(cuda: Version, machine: Machine) -> bool:
    """Say whether forward compatibility may span the gap: from a long-lived branch, by one major release of CUDA."""
    branch = releases.driver_branch(machine.driver_version.major) if machine.driver_version else None
    return bool(branch and branch.kind in ("lts", "production") and branch.max_cuda.major + 1 >= cuda.major)
