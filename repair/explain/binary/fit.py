"""Whether GPU code runs on a GPU, by the rules of repair.knowledge."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from repair.explain.binary.code import DeviceCode, Module, cuda_of_ptx
from repair.explain.binary.fatbin import Image
from repair.knowledge import frameworks, rules
from repair.knowledge.gpus import GpuModel
from repair.knowledge.rules import Incompatibility
from repair.model.codes import Code
from repair.versions import Version

_FEW_KINDS = 3


@dataclass(frozen=True)
class Fit:
    image: Image | None
    """The one that the driver would pick."""
    incompatibility: Incompatibility | None = None


def image_names(images: Iterable[Image]) -> str:
    return " ".join(dict.fromkeys(image.name for image in sorted(images)))


def _suits(image: Image, gpu: GpuModel) -> bool:
    if image.variant == "a":
        return image.capability == gpu.capability
    # PTX for one family reaches no further than a cubin does.
    cubins, ptx = ([image.capability], []) if image.kind == "cubin" or image.variant else ([], [image.capability])
    return frameworks.archs_on_gpu(cubins, ptx, gpu) is None


def _ptx_on_driver(image: Image, driver: Version | None) -> Incompatibility | None:
    if not (image.isa and driver):
        return None
    cuda = cuda_of_ptx(image.isa)
    found = rules.toolkit_on_driver(cuda, driver) or rules.toolkit_ptx_on_driver(cuda, driver)
    # The tables begin at CUDA 6.5, and every driver in them compiles what is older.
    return None if found and found.certainty == "unknown" and cuda.major < 7 else found


def module_on_gpu(module: Module, subject: str, gpu: GpuModel, driver: Version | None) -> Fit:
    suited = sorted((image for image in module if _suits(image, gpu)), key=lambda image: image.capability, reverse=True)
    for image in sorted(suited, key=lambda image: image.kind != "cubin"):
        if _ptx_on_driver(image, driver) is None:
            return Fit(image)
    if suited and (late := _ptx_on_driver(suited[0], driver)):
        message = f"{subject} has only PTX {suited[0].isa} for the {gpu.name}. {late.message}"
        code = Code.PTX_TOO_NEW if late.code == Code.DRIVER_TOO_OLD else late.code
        return Fit(None, late._replace(message=message, code=code))
    # None of these images suits the GPU, so none is passed on as PTX, which would reach every later one.
    lacking = frameworks.archs_on_gpu([image.capability for image in module], [], gpu, subject)
    return Fit(None, lacking or rules.predates(subject, gpu))


def code_on_gpu(code: DeviceCode, gpu: GpuModel, driver: Version | None) -> Fit:
    """Decided by its main modules. Others that do not run are a doubt, since it may never call them here."""
    main = module_on_gpu(code.main_module, code.path.name, gpu, driver)
    if main.incompatibility:
        return main
    misfits = {
        module: incompatibility
        for module in code.modules
        if not all(image.variant for image in module)
        and (incompatibility := module_on_gpu(module, code.path.name, gpu, driver).incompatibility)
    }
    # A library of kernels tuned for one GPU each has many kinds of module. Linked in, it follows the program's own.
    tuned = len(code.modules) > _FEW_KINDS and next(iter(code.modules)) not in misfits
    if tuned or not misfits:
        return main
    worst = max(misfits, key=lambda module: code.modules[module])
    message = (
        f"{sum(code.modules[module] for module in misfits)} of the {sum(code.modules.values())} modules in "
        f"{code.path.name} cannot run on the {gpu.name}, such as one built for {image_names(worst)}. "
        "That matters only if the program calls them on this GPU."
    )
    return Fit(main.image, Incompatibility(misfits[worst].code, message, "unconfirmed"))
