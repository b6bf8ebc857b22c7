"""GPUs as people and programs write them: "2080ti", "GTX 3090", "Tesla V100-SXM2-16GB", "10de:1401"."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache

from repair.explain.phrases import line_before
from repair.knowledge import gpus
from repair.knowledge.gpus import GpuModel

Candidates = tuple[GpuModel, ...]
"""What one name can mean, a model for each capability: a GT 630 is Fermi or Kepler."""

_FAMILY = r"(?:geforce|quadro|tesla|gtx|rtx|gts|gt|nvs|grid|cmp|pro)"
_NAME = re.compile(
    rf"(?<![a-z0-9#./=])(?:[1-9]x)?(?P<family>(?:{_FAMILY}[\s_-]?){{0,3}})"
    r"(?P<model>(?:mx|g[bhpv]|[abhklmptvc])?[0-9]{1,4}(?:mx|xm|[mcsdgx](?![a-z]))?)"
    r"(?P<suffix>(?:[\s_-]?(?:ti|super|ada|blackwell|gtx?|gts|pro)(?![a-z])){0,2})(?![a-z0-9]|[.:,][0-9]|(?<=00)[\s-]series)",
    re.IGNORECASE,
)
_TITAN = re.compile(r"\btitan[\s_-]?(xp|x \(?pascal|x|v|rtx|z|black)?\b", re.IGNORECASE)
_JETSON = re.compile(
    r"\b(?:(?:jetson|tegra)\s(?:agx\s)?(nano|thor|k1|x1)|(tk1|tx1|tx2|xavier\snx|agx\sxavier|jetson\sxavier|orin))\b",
    re.IGNORECASE,
)
_SOCS = {
    "k1": "tegra124",
    "x1": "tegra210",
    "nano": "tegra210",
    "x2": "tegra186",
    "xavier": "tegra194",
    "orin": "tegra234",
    "thor": "tegra264",
}
_PCI_ID = re.compile(
    r"\b10de[:\s]([0-9a-f]{4})\b|(?<!Subsystem: )NVIDIA Corporation Device ([0-9a-f]{4})\b", re.IGNORECASE
)
_CHIP = re.compile(
    r"(?<![\w/+-])((?:G[TFKMPVA]|TU|AD)[12][01][0-9])(?:GL|M|GLM|BM)?\b|NVIDIA(?: Corporation)? (G[HB][12][01][0-9])"
)
_INSTANCE = re.compile(r"\b([gp][2-6](?:dn|de|d|en|e|s)?)\.[0-9]{0,2}xlarge\b")
_AWS_GPUS = {
    "p2": "Tesla K80", "p3": "Tesla V100", "p3dn": "Tesla V100", "p4d": "A100", "p4de": "A100", "p5": "H100",
    "p5e": "H200", "p5en": "H200", "g3": "Tesla M60", "g3s": "Tesla M60", "g4dn": "T4", "g5": "A10G", "g6": "L4",
    "g6e": "L40S",
}  # fmt: skip
_CONSUMER_NUMBER = re.compile(r"[1-5]0[5-9]0|16[56]0")
_INTRODUCTION = re.compile(
    r"(?:\b(?:an?|my|our|the|on|two|four|dual|[0-9] ?[x*]|gpus?|cards?|with|nvidia|using)[\s:=]{1,3}|[a-z], )$",
    re.IGNORECASE,
)
_UNIT = re.compile(r"\s?(?:[kmg]i?b|bytes|ms|steps?|samples|images|tokens|x\s?[0-9]|port|%)", re.IGNORECASE)
_SERIES = {"10": "GP104", "16": "TU116", "20": "TU104", "30": "GA104", "40": "AD104", "50": "GB203"}
# The names that people use without a family such as "Tesla".
_WELL_KNOWN = re.compile(
    r"[ahb][1-38]00|g[hb][23]00|gb10|a(?:10g?|16|30|40|[2-6][05]00)|h20|[vp]100s?|p40?|k[248]0[cm]?|m[46]0|l(?:4|20|40s?)|t4",
    re.IGNORECASE,
)
_EVERYDAY_WORDS = {"pro", "grid", "gt", "gts", "cmp", "super", "ada"}
_JOINED_BEFORE = re.compile(r"(?:[_+\\]|\w-|Graphics )$")
_JOINED_AFTER = re.compile(r"[_+/]\w{5}|\.[a-z]{1,4}\b|-[0-9a-f]{4}")
_LISTING = re.compile(
    r"(?:\b(?:GPU|Device) ?[0-9][0-9,]{0,16}|Product Name|\bname|^Model) ?: (?:NVIDIA )?$|^\| [0-9]{1,2} (?:NVIDIA )?$"
)


def _words(match: re.Match[str]) -> frozenset[str]:
    return frozenset(
        re.findall(rf"{_FAMILY}|ti|super|ada|blackwell", (match["family"] + " " + match["suffix"]).lower())
    )


@cache
def _by_model() -> dict[str, list[tuple[frozenset[str], GpuModel]]]:
    index: dict[str, list[tuple[frozenset[str], GpuModel]]] = {}
    for model in dict.fromkeys(gpus.devices().values()):
        match = _NAME.search(model.name)
        if match and not model.name.startswith("NVIDIA "):
            index.setdefault(match["model"].lower(), []).append((_words(match), model))
    return index


def _distinct(models: list[GpuModel]) -> Candidates:
    """Take the plainest name and the earliest driver of the boards that share a capability."""
    found: dict[object, GpuModel] = {}
    for model in sorted(
        models, key=lambda model: (model.first_branch or 0, len(model.name), -(model.last_branch or 0))
    ):
        earliest = found.setdefault(model.capability, model)
        if model.name != earliest.name and earliest.name.startswith(model.name):
            found[model.capability] = earliest._replace(name=model.name)
    return tuple(found.values())


def is_listed(match: re.Match[str]) -> bool:
    """Return whether a tool lists this GPU as one of the machine's."""
    return bool(_LISTING.search(line_before(match.string, match.start(), reach=120)))


def _is_meant_as_gpu(match: re.Match[str]) -> bool:
    """Return whether a model's number stands for a GPU here, and not in a path, a serial number or a quantity."""
    model, text = match["model"], match.string
    before = text[max(0, match.start() - 12) : match.start()]
    # After "nvidia", three bare digits are a driver's branch.
    follows_maker = before.lower().endswith(("nvidia ", "nvidia-", "nvidia_")) and not re.fullmatch("[0-9]{3}", model)
    if match["family"] or follows_maker:
        return True
    if _JOINED_BEFORE.search(before) or _JOINED_AFTER.match(text, match.end()):
        return False
    is_introduced = bool(_INTRODUCTION.search(before))
    if model[0].isalpha():
        is_written_as_name = model[0].isupper() or len(model) > 3
        is_well_known = bool(_WELL_KNOWN.fullmatch(model))
        return (is_well_known and is_written_as_name) or (is_introduced and len(model) > (2 if is_well_known else 3))
    if match["suffix"]:
        return True
    is_counted = match.start("family") > match.start()
    is_quantity = bool(_UNIT.match(text, match.end()))
    return bool(_CONSUMER_NUMBER.fullmatch(model)) and (is_introduced or is_counted) and not is_quantity


def _by_name(match: re.Match[str]) -> Candidates:
    model, words = match["model"].lower(), _words(match)
    if (model.isdigit() and len(model) < 3) or not _is_meant_as_gpu(match):
        return ()
    index = _by_model()
    known = index.get(model) or index.get(model + "m") or index.get(model.rstrip("mcsdgx")) or []
    if words and words <= _EVERYDAY_WORDS and not _CONSUMER_NUMBER.fullmatch(model):
        known = [(theirs, board) for theirs, board in known if words & theirs]
    fit = [(2 * len(words & theirs) - len(theirs - words - {"geforce"}), board) for theirs, board in known]
    best = max((score for score, _ in fit), default=0)
    return _distinct([board for score, board in fit if score == best])


def _titan(match: re.Match[str]) -> Candidates:
    kind = (match[1] or "").lower()
    ending = "titan xp" if "pascal" in kind else f"titan {kind}".strip()
    if not kind and not re.search(
        r"(?i)(?:gtx|geforce|nvidia)\s$", match.string[max(0, match.start() - 8) : match.start()]
    ):
        return ()
    return _distinct(
        [model for model in gpus.devices().values() if model.name.lower().removesuffix(" (pascal)").endswith(ending)]
    )


def of_generation(word: str) -> Candidates:
    """Return the GPUs of an architecture, or of the 30 of "RTX 30 series", or the 3 of "RTX 3xxx"."""
    word = word.ljust(2, "0")
    if word in _SERIES:
        return (gpus.chips()[_SERIES[word]]._replace(name=f"GeForce {word} series"),)
    alike = [chip for chip in gpus.chips().values() if chip.architecture.lower() == word.lower()]
    return _distinct([chip._replace(name=f"{chip.architecture} GPU") for chip in alike if not chip.integrated])


def find_gpus(text: str) -> Iterator[tuple[re.Match[str], Candidates]]:
    """Yield each place that names a GPU, with what the name can mean."""
    for match in _PCI_ID.finditer(text):
        if model := gpus.identify(int(match[1] or match[2], 16)):
            yield match, (model,)
    for match in _NAME.finditer(text):
        if found := _by_name(match):
            yield match, found
    for match in _TITAN.finditer(text):
        if found := _titan(match):
            yield match, found
    for match in _JETSON.finditer(text):
        soc = next(soc for word, soc in _SOCS.items() if word in match.group().lower())
        yield match, (gpus.jetsons()[soc],)
    for match in _CHIP.finditer(text):
        if chip := gpus.chips().get(match[1] or match[2]):
            yield match, (chip._replace(name=match[1] or match[2]),)
    for match in _INSTANCE.finditer(text):
        yield from ((match, found) for _, found in find_gpus(_AWS_GPUS.get(match[1], "")))
