"""Ranks the causes that the evidence supports, and says how sure each is."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from repair.explain import chronology, evidence, situation
from repair.explain.advice import advice
from repair.explain.causes import Cause, Confidence, Explanation
from repair.explain.fixes import better_fix, choose_fix
from repair.explain.kinds import DRIVER_CODES, are_opposites
from repair.explain.phrases import is_part_of
from repair.explain.scanning import Sightings
from repair.explain.situation import Situation
from repair.explain.support import STATED, Support
from repair.model.codes import Code

if TYPE_CHECKING:
    from repair.machine.model import Machine
    from repair.model.findings import Finding

_LIKELY = 60
_CLEAR_LEAD = 8
"""How far a cause must lead its opposite to be more than possible."""
_RULED_OUT = 0.55
_MERE_GUESS = 38
_CORROBORATION = 0.06
_SHOWN_WITHIN = 36
_MOST_CAUSES, _MOST_REASONS, _MOST_LINES = 4, 2, 3
# Faults that the checks would have found on a machine that they pass.
_CHECKED = DRIVER_CODES | {Code.FABRIC_MANAGER, Code.DPKG_INTERRUPTED}
_REASONS_FOR_NOT_LOADED = DRIVER_CODES - {Code.DRIVER_NOT_LOADED, Code.RUNFILE_CONFLICT}


def _scores(supports: Sequence[Support], ruled_out: set[Code]) -> dict[Code, float]:
    """Score each cause by its best support and a little of its second best. The highest comes first."""
    scores = {}
    for code in dict.fromkeys(support.code for support in supports if support.weight):
        best, *rest = sorted((support.weight for support in supports if support.code == code), reverse=True)
        score = best + _CORROBORATION * sum(rest[:1])
        scores[code] = score * _RULED_OUT if code in ruled_out and best < STATED else score
    best_reason = max(scores.get(code, 0) for code in _REASONS_FOR_NOT_LOADED)
    if best_reason >= max(_LIKELY + 10, scores.get(Code.DRIVER_NOT_LOADED, 0)):
        scores.pop(Code.DRIVER_NOT_LOADED, None)
    return dict(sorted(scores.items(), key=lambda item: -item[1]))


def _is_second_fault(own: Sequence[Support], first: Support) -> bool:
    """Return whether a line of its own states a cause. The causes of one message are only rivals."""
    quotes = ((mine, theirs) for mine in own[0].evidence[:1] for theirs in first.evidence)
    return own[0].is_proof and not any(mine in theirs or theirs in mine for mine, theirs in quotes)


def _confidence(own: Sequence[Support], by_cause: Sequence[Sequence[Support]], scores: dict[Code, float]) -> Confidence:
    """Say how sure a cause is, from its `own` supports and those of every shown cause, each heaviest first."""
    code, first = own[0].code, by_cause[0][0]
    opposite = max((score for other, score in scores.items() if are_opposites(code, other)), default=0)
    if scores[code] < opposite + _CLEAR_LEAD:
        return "possible"
    if code != first.code:
        return "likely" if _is_second_fault(own, first) else "possible"
    # Where a text states two faults, it does not prove which one is behind the failure.
    has_rival = any(_is_second_fault(other, first) for other in by_cause[1:])
    if any(support.is_proof for support in own) and (first.is_finding or not has_rival):
        return "confirmed"
    return "likely" if scores[code] >= _LIKELY else "possible"


def _distinct(quotations: Iterable[str]) -> tuple[str, ...]:
    """Keep the fullest quotation of each line, in the place of its first."""
    kept: list[str] = []
    for quoted in quotations:
        if not any(is_part_of(quoted, known) for known in kept):
            kept = [*(quoted if is_part_of(known, quoted) else known for known in kept), quoted]
    return tuple(dict.fromkeys(kept))


def _cause(confidence: Confidence, ranked: Sequence[Support], now: Situation) -> Cause:
    """Build a cause from its supports, the heaviest first."""
    code = ranked[0].code
    usual = advice()[code]
    ranked = [support for support in ranked if support.weight >= ranked[0].weight / 2 or not support.weight]
    reasons = list(dict.fromkeys(support.reason for support in ranked if support.reason))
    # Beside a message that states its case and has its own fix, a more general one can only repeat or contradict it.
    is_specific = ranked[0].is_proof and ranked[0].fix and not ranked[0].is_finding
    stated_fix = next((support.fix for support in ranked if support.fix), None)
    # A check of the machine knows more than a detail of the text.
    is_checked = any(support.is_finding and support.fix for support in ranked)
    better = None if is_checked else better_fix(code, now)
    next_command = next((support.next for support in ranked if support.next), usual.next)
    return Cause(
        code=code,
        confidence=confidence,
        title=usual.title,
        summary=" ".join(reasons[: 1 if is_specific else _MOST_REASONS]),
        evidence=_distinct(line for support in ranked for line in support.evidence)[:_MOST_LINES],
        fix=better or choose_fix(code, stated_fix, now),
        next=None if confidence == "confirmed" else next_command,
        in_stack=usual.in_stack,
    )


def _ranked(supports: Sequence[Support], ruled_out: set[Code], now: Situation, guessing: bool) -> tuple[Cause, ...]:
    scores = _scores(supports, ruled_out)
    lowest_shown = max(scores.values(), default=0) - _SHOWN_WITHIN
    codes = [code for code, score in scores.items() if score > lowest_shown][:_MOST_CAUSES]
    heaviest_first = sorted(supports, key=lambda support: -support.weight)
    by_cause = [[support for support in heaviest_first if support.code == code] for code in codes]
    causes = []
    for own in by_cause:
        confidence = "possible" if guessing else _confidence(own, by_cause, scores)
        causes.append(_cause(confidence, own, now))
    return tuple(causes)


def _verdict(causes: Sequence[Cause], healthy: bool) -> str:
    if not causes or causes[0].in_stack:
        return ""
    if healthy:
        return "Your stack is fine: this is the program, the memory or the hardware."
    return "" if causes[0].confidence == "possible" else "This error does not come from the driver, CUDA or cuDNN."


def judge(seen: Sightings, machine: Machine | None = None, findings: Sequence[Finding] = ()) -> Explanation:
    """Explain what `scan` saw, with the facts and findings of a machine that the text does not contradict."""
    now = situation.from_text(seen)
    notes = []
    if machine and (reason := situation.why_another_machine(now, machine)):
        notes.append(f"The facts of {machine.name} were left out: {reason}.")
        machine, findings = None, ()
    elif machine:
        notes.append(f"The facts of {machine.name} were used. If the text is from elsewhere, add --no-machine.")
        now = situation.with_machine(now, machine)
    no_gpu = None if machine else next((each for each in findings if each.code == Code.NO_GPU), None)
    if no_gpu and evidence.may_come_from_no_gpu(seen, now):
        notes.append("The active environment was used. If the text is from another machine, add --no-machine.")
    elif no_gpu:
        notes.append("The machine's facts were left out: it has no NVIDIA GPU.")
        no_gpu, findings = None, ()

    repaired = chronology.repaired(seen.latest, is_ordered=bool(seen.direction))
    for guessing in False, True:
        counted = evidence.select(seen, repaired, now, guessing)
        supports, admitted, ruled_out = evidence.gather(counted)
        # The lines of a repaired fault still state the versions that did not fit.
        past = {next(iter(each.causes)) for each in repaired if each.causes} - admitted
        supports = [support for support in supports if support.code not in past]
        supports += evidence.from_findings(findings, admitted, counted.now, machine.name if machine else "the machine")
        if no_gpu and not counted.elsewhere:
            supports += evidence.from_no_gpu(no_gpu, counted)
        # A harmless or repaired line accounts for the words of failure that a guess would start from.
        is_accounted_for = bool(repaired) or any(signature.harmless for signature in counted.shown)
        if is_accounted_for or any(support.weight >= _MERE_GUESS for support in supports):
            break
    if seen.stack_exception and not repaired and not any(support.weight for support in supports):
        supports.append(evidence.from_unknown_exception(seen.stack_exception))

    faults = {each.code for each in findings if each.severity != "note" or each.code == Code.VERSION_UNKNOWN}
    is_checked = bool(machine and machine.driver.loaded and not machine.unreadable)
    if is_checked:
        ruled_out |= _CHECKED - faults
    if any(each.code == Code.ENVIRONMENT_BUILD for each in findings):  # a CUDA build in which nothing is wrong
        ruled_out.add(Code.CPU_ONLY_BUILD)
    causes = _ranked(supports, ruled_out, counted.now, guessing)
    if causes and not counted.elsewhere and not any(each.causes or each.conditions for each in counted.shown):
        notes.append("No known error is in this text, so the answer rests on the facts alone.")
    repaired_lines = (lines[0] for each, lines in seen.signatures.items() if each in repaired and each.causes)
    return Explanation(
        causes=causes,
        facts=counted.now.describe(),
        notes=tuple(notes),
        harmless=tuple(signature.says for signature in counted.shown if signature.harmless),
        repaired=tuple(dict.fromkeys(repaired_lines)),
        gpus=tuple(now.models),
        driver=now.driver.value if now.driver else None,
        used_machine=bool(machine),
        verdict=_verdict(causes, healthy=is_checked and not faults and bool(machine and machine.packages.known)),
    )
