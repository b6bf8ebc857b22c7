"""Decides which sightings count, and turns them, the facts and a machine's findings into support for causes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from repair.explain import incompatibilities, lines
from repair.explain.elsewhere import blames_the_stack, failure_elsewhere
from repair.explain.kinds import BUILD_CODES, KINDS
from repair.explain.mentions import ERROR_FAMILIES
from repair.explain.scanning import Sightings, matches
from repair.explain.signature import Signature
from repair.explain.situation import Situation
from repair.explain.support import STATED, TELLING, Support, from_signature
from repair.knowledge.error_numbers import symbols
from repair.model.codes import Code
from repair.model.remedy import Remedy

if TYPE_CHECKING:
    from repair.model.findings import Finding

_INCOMPATIBILITY: Mapping[str, float] = {"confirmed": 84, "unconfirmed": 62}
_FINDING = {"fault": 86, "warning": 62}
_NO_GPU_HERE = 84
_SPECIFIC = 65
"""From this weight a message says more than a circumstance can."""
_OFTEN = 40
"""From this weight a message often has a cause."""
_UNRELATED = 0.4
"""What is left of a weight when the error cannot come from that cause."""
_WITHOUT_SYMPTOM = 0.75
_AMBIGUOUS_NUMBER = 0.6
_UNKNOWN_EXCEPTION = 25
_OF_CONTAINERS = {
    Code.CONTAINER_TOOLKIT,
    Code.CDI_SPEC,
    Code.CONTAINER_CONFIG,
    Code.CONTAINER_SNAP,
    Code.CONTAINER_CGROUPS,
    Code.ENGINE_RESTART,
}
"""Each of these findings is a reason why a container gets no GPU."""
_NAME_A_CONTAINER = {"container", "no-gpu-runtime", "stale-cdi-spec", "runtime-not-registered", "nvml-unknown"}
_IN_THE_MESSAGE = ("old-target", "new-target")
"""Circumstances that are read from the message itself."""


@dataclass(frozen=True)
class Evidence:
    """What counts of a text."""

    shown: Mapping[Signature, Sequence[str]]
    trust: Mapping[Signature, float]
    """Below 1 for an ambiguous error number, a retold message, and a warning that does not bear on the error."""
    now: Situation
    """With the names of the shown signatures among its circumstances."""
    elsewhere: Support | None
    """Set where the text's failure is not the stack's. The stack's symptoms are then left out of `shown`."""
    errors: frozenset[Signature]
    """The shown symptoms that stand outside a warning."""
    has_other_error: bool
    """Some fatal error names nothing of the stack."""


def _numbered(seen: Sightings, now: Situation) -> Iterator[tuple[Signature, str, float]]:
    """Yield the signatures of error numbers, on lines that do not spell the error out."""
    for family in ERROR_FAMILIES:
        fact = {"cudaError": now.cuda, "cudnnStatus": now.cudnn}.get(family)
        for mention in seen.mentions(family):
            if family == "Xid":
                names: Sequence[str] = [f"Xid {int(mention.value)}"]
            elif any(found.weight > 50 for found, *_ in matches(mention.line)):
                continue
            else:
                names = symbols(family, int(mention.value), fact.value if fact else None)
            for name in names:
                for signature, *_ in matches(name):
                    yield signature, mention.line, 1 if len(names) == 1 else _AMBIGUOUS_NUMBER


def _trust(signature: Signature, seen: Sightings, telling_errors: Sequence[Signature]) -> float:
    """Return the share of its weights that a symptom keeps, by the kind of line that shows it."""
    short_of_stated = min(1, (STATED - 1) / max(signature.weight, 1))
    if signature in seen.errors:
        return 1 if signature in seen.printed else short_of_stated
    # A warning often gives the reason for the error after it. One that cannot is noise.
    first_cause = next(iter(signature.causes))
    if any(error.weight_for(first_cause) >= _OFTEN for error in telling_errors):
        return 1
    if telling_errors:
        return short_of_stated if any(first_cause in error.possible_causes for error in telling_errors) else _UNRELATED
    title_passes_it_over = bool(seen.title) and not lines.names_the_stack(seen.title)
    return short_of_stated if seen.other_error or title_passes_it_over else 1


def select(seen: Sightings, repaired: set[Signature], now: Situation, guessing: bool) -> Evidence:
    """Return what counts of the sightings. The last-resort signatures count only when `guessing`."""
    shown: dict[Signature, Sequence[str]] = dict(seen.signatures)
    errors = set(seen.errors)
    trust: dict[Signature, float] = {}
    for signature, line, share in _numbered(seen, now):
        if signature not in shown:
            shown[signature], trust[signature] = [line], share
            if not lines.is_warning(line):
                errors.add(signature)

    present = now.circumstances | incompatibilities.derived_circumstances(now) | {each.name for each in shown}
    present -= {signature.name for signature in repaired}
    for signature in list(shown):
        lacks_companion = not present.issuperset(signature.companions)
        is_held_back = signature.last_resort and not guessing
        if signature in repaired or lacks_companion or is_held_back or seen.is_about_other_software(signature):
            del shown[signature]
    errors &= shown.keys()

    elsewhere = failure_elsewhere(seen, set(shown), errors, now)
    if elsewhere:
        warnings = {each for each in shown if each.causes and each not in errors and seen.other_error}
        beside_the_point = {each for each in warnings if Code.NOT_GPU not in each.causes}
        beside_the_point.update(filter(blames_the_stack, shown))
        shown = {each: quoted for each, quoted in shown.items() if each not in beside_the_point}
    telling = [each for each in errors if each.weight >= TELLING]
    for signature in shown:
        if signature.causes and signature not in trust:
            trust[signature] = _trust(signature, seen, telling)

    dropped = {each.name for each in seen.signatures if each not in shown}
    failures = frozenset(each for each in errors if each in shown and each.is_symptom)
    now = replace(now, circumstances=present - dropped)
    return Evidence(shown, trust, now, elsewhere, failures, bool(seen.other_error))


def _beside_the_error(code: Code, weight: float, evidence: Evidence) -> float:
    """Lower the weight of an incompatibility that only a warning bears out, where the text fails otherwise."""
    if any(code in error.possible_causes for error in evidence.errors):
        return weight
    if any(error.weight >= TELLING for error in evidence.errors):
        return weight * _UNRELATED
    return min(weight, STATED - 1) if evidence.has_other_error else weight


def _from_symptoms(evidence: Evidence) -> Iterator[Support]:
    lines_of = {signature.name: quoted for signature, quoted in evidence.shown.items()}
    for signature, quoted in evidence.shown.items():
        # Where several conditions hold, the highest weight for each cause counts.
        conditional: dict[Code, tuple[int, str]] = {}
        for when, weights in signature.conditions.items():
            if when in evidence.now.circumstances:
                for code, weight in weights.items():
                    if code not in conditional or weight > conditional[code][0]:
                        conditional[code] = weight, when
        usual = {code: (weight, "") for code, weight in signature.causes.items()}
        for code, (weight, when) in (usual | conditional).items():
            weighed = weight * evidence.trust.get(signature, 1)
            support = from_signature(signature, code, weighed, [*quoted, *lines_of.get(when, [])[:1]])
            is_stated = signature.causes.get(code, 0) >= STATED or when in _IN_THE_MESSAGE
            yield support._replace(is_inferred=not is_stated)


def from_findings(findings: Sequence[Finding], admitted: set[Code], now: Situation, name: str) -> Iterator[Support]:
    """Yield support from the findings of the machine `name`, for the causes that the symptoms admit."""
    has_own_libraries = bool(now.circumstances & {"container", "python"})
    for finding in findings:
        code = Code.CONTAINER_RUNTIME if finding.code in _OF_CONTAINERS else finding.code
        is_beside_the_point = code == Code.CONTAINER_RUNTIME and not now.circumstances & _NAME_A_CONTAINER
        if finding.severity in _FINDING and code in admitted and not is_beside_the_point:
            is_about_libraries = finding.code in BUILD_CODES | {Code.DRIVER_TOO_OLD, Code.LIBRARY_MISSING}
            weight = _FINDING["warning" if has_own_libraries and is_about_libraries else finding.severity]
            quoted = tuple(f"{name}: {line}" for line in finding.evidence[:2])
            yield Support(code, weight, finding.message, quoted, finding.remedy, is_finding=True)


def _is_of_no_gpu(signature: Signature) -> bool:
    return signature.kind == "unused" or "said-to-have-no-gpu" in signature.conditions


def may_come_from_no_gpu(seen: Sightings, now: Situation) -> bool:
    """Say whether a machine without a GPU can have printed the text. A job's log is often read on one."""
    shows_a_gpu = now.gpus or now.driver or now.circumstances & {"wsl", "driver-works", "cuda-works-elsewhere"}
    states_a_cause = any(each.is_symptom and each.weight >= STATED for each in seen.signatures)
    return any(map(_is_of_no_gpu, seen.signatures)) and not (shows_a_gpu or states_a_cause)


def from_no_gpu(finding: Finding, evidence: Evidence) -> Iterator[Support]:
    """Yield support from the finding that the machine has no GPU. It proves nothing: the text may be another's."""
    if quoted := [found[0] for signature, found in evidence.shown.items() if found and _is_of_no_gpu(signature)]:
        yield Support(Code.NO_GPU, _NO_GPU_HERE, finding.message, tuple(quoted), finding.remedy, is_inferred=True)


def from_unknown_exception(line: str) -> Support:
    """Return the guess for an exception that names the GPU and is no known message of the driver or CUDA."""
    reason = "This is no known error of the driver or CUDA, so it may be a check in the program itself."
    fix = Remedy("Change the option or input that the message names, or update the program.")
    return Support(Code.APPLICATION_BUG, _UNKNOWN_EXCEPTION, reason, (line,), fix)


def gather(evidence: Evidence) -> tuple[list[Support], set[Code], set[Code]]:
    """Return the support for each cause, the causes that the symptoms admit, and those that the facts speak against."""
    shown, now = evidence.shown, evidence.now
    supports = list(_from_symptoms(evidence))
    if evidence.elsewhere:
        supports.append(evidence.elsewhere)
    named = {support.code for support in supports}
    strongest = max((support.weight for support in supports), default=0)
    admitted = named.union(*(KINDS[signature.kind] for signature in shown))

    def beside_the_message(code: Code, weight: float) -> float:
        """Keep a cause that no message names below a message that is specific about another."""
        if code in named or strongest < _SPECIFIC:
            return weight
        return min(weight, _SPECIFIC - 10)

    for signature, quoted in shown.items():
        # Weightless, so that a cause found by other means still quotes the symptom that it explains.
        supports += [Support(code, 0, "", tuple(quoted[:1])) for code in sorted(KINDS[signature.kind])]
        for code, suggested in signature.suggests.items():
            if code in admitted and not evidence.elsewhere:
                supports.append(from_signature(signature, code, beside_the_message(code, suggested), quoted))

    found = list(incompatibilities.find_incompatibilities(now, shown))
    for each in found:
        code, weight = each.incompatibility.code, _INCOMPATIBILITY[each.incompatibility.certainty]
        if code in admitted:
            weight = _beside_the_error(code, beside_the_message(code, weight), evidence)
        elif each.needs_symptom or code in (Code.PTX_TOO_NEW, Code.HOST_COMPILER):
            continue
        else:
            weight *= _UNRELATED if strongest >= TELLING else _WITHOUT_SYMPTOM
        supports.append(
            Support(code, weight, each.incompatibility.message, each.evidence, is_inferred=code not in named)
        )

    ruled_out = incompatibilities.cleared(now, (each.incompatibility.code for each in found))
    return supports, admitted, ruled_out | {code for signature in shown for code in signature.rules_out}
