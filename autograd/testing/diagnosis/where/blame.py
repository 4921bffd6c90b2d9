"""Choosing among cures. A mistake can be undone on any later line, so most cures are not its place."""

import re
from dataclasses import dataclass
from itertools import islice

from autograd.testing.diagnosis.where.cures import Cure, Search
from autograd.testing.diagnosis.where.edits import MEAN, SUM
from autograd.testing.diagnosis.where.flow import Result
from autograd.testing.diagnosis.where.truths import Key, Status


@dataclass
class Verdict:
    """The cures that could be at the wrong line, in order. If there is just one, it is."""

    cures: list[Cure]
    certain: bool = True


def blame(search: Search) -> Verdict:
    """Prefer an edit, which shows what is wrong, to a true array, which only shows that it is."""
    replacements = list(search.substitutions())
    if (
        not search.has_arrays
        and (verdict := _by_replacements(search, _fullest(replacements))).certain
    ):
        return verdict  # the slips that edits tell apart are those of array code
    suspects = search.suspects()
    if replacements and search.is_final(last := replacements[-1]):
        later = {x.statement for x in search.results if x.onset > _onset(last)} - {last.statement}
        suspects = {x: status for x, status in suspects.items() if x not in later}
    doubted = [statement for statement, status in suspects.items() if status < Status.RIGHT]
    copies = {x.statement for x in search.results if x.is_copy and not x.relay}
    tried = [x for x in suspects if x in doubted or x in copies]
    edits = [*search.edits(tried), *search.structural_edits(suspects)]
    cures = _fullest(edits + replacements)
    if not any(cure.edit for cure in cures):
        cured = {x.statement for x in replacements}
        insertions = search.insertions(x for x in doubted if x not in cured)
        verdict = _by_replacements(search, _fullest([*cures, *insertions]))
        # A line can give a true array, but not the one that is needed or not in the right shape.
        rest = [cure.statement for cure in verdict.cures] or reversed(suspects)
        found = search.edits(x for x in rest if x in suspects and x not in tried)
        cures = _fullest([*verdict.cures, *islice(found, 1)])
        edits = [cure for cure in cures if cure.edit and cure not in verdict.cures]
        return _by_edits(search, edits, cures) if edits else verdict
    return _by_edits(search, [x for x in cures if x.edit], [x for x in cures if not x.edit])


def _fullest(cures: list[Cure]) -> list[Cure]:
    """Keep the cures that mend the most derivatives, in the order in which their lines go wrong."""
    most = max((len(cure.right) for cure in cures), default=0)
    return sorted((cure for cure in cures if len(cure.right) == most), key=_onset)


def _onset(cure: Cure) -> int:
    return cure.result.onset if cure.result else 0


def _status(cure: Cure) -> Status:
    return cure.result.status if cure.result else Status.PLAUSIBLE


def _by_edits(search: Search, edits: list[Cure], replacements: list[Cure]) -> Verdict:
    first = next((cure for cure in edits if _status(cure) < Status.RIGHT), edits[-1])
    # A factor that is missing on one line can be made up for by an edit to a later one.
    rescaled = [x for x in replacements if _is_rescaling(x) and _status(x) < Status.RIGHT]
    earlier = [
        x for x in rescaled if _onset(x) < _onset(first) and x.statement is not first.statement
    ]
    if earlier and first.edit and first.edit.slip not in (MEAN, SUM):
        return Verdict([earlier[0], first], certain=_changes_scale(search, earlier[0]))
    first.substitute = next((x.substitute for x in replacements if x.result is first.result), None)
    return Verdict([first])


def _changes_scale(search: Search, cure: Cure) -> bool:
    """Tell whether a line is meant to give a gradient, at the true scale as earlier lines do."""
    named = _named_for(search, cure, cure.result.truth if cure.result else None)
    return named and any(_is_gradient(x) for x in _before(search, cure))


def _is_known(cure: Cure) -> bool:
    return _status(cure) == Status.RIGHT or bool(cure.result and cure.result.truth)


def _is_rescaling(cure: Cure) -> bool:
    return cure.substitute is not None and not cure.substitute.keys


def _by_replacements(search: Search, cures: list[Cure]) -> Verdict:
    if rescaled := [x for x in cures if _is_rescaling(x)]:
        # A constant factor may stand on any line, from its own to the last.
        rescaled = [x for x in rescaled if _status(x) < Status.RIGHT] or rescaled
        return Verdict(rescaled, len(rescaled) == 1 or _changes_scale(search, rescaled[0]))
    if not cures:
        return Verdict([], certain=False)
    # The answer goes wrong after the last line that gives a true array, or on that line itself.
    k = next((k for k, x in enumerate(cures) if not _is_known(x)), len(cures))
    if k > 0:
        last = cures[k - 1]
        assert last.result
        if k == len(cures):
            return Verdict([last])
        is_meant = _named_for(search, last, last.result.truth)
        if not is_meant and (last.result.is_copy or _named_for(search, last, last.wanted)):
            return Verdict([last])
        if not is_meant and not _named_for(search, cures[k], cures[k].wanted, inner=True):
            return Verdict([last, cures[k]], certain=False)
    first = cures[k]
    doubts = [x for x in _before(search, first) if x.status == Status.DOUBTFUL and not x.relay]
    return Verdict([first], certain=not doubts)


def _before(search: Search, cure: Cure) -> list[Result]:
    return [x for x in search.results if cure.result and x.precedes(cure.result)]


def _is_gradient(result: Result) -> bool:
    return (
        result.status == Status.RIGHT
        and result.truth is not None
        and result.truth.role == "gradient"
    )


def _named_for(search: Search, cure: Cure, key: Key | None, inner: bool = False) -> bool:
    """Tell whether the answer's variable is named after this one of f's, as dZ or grad_Z is after Z.

    This only ever breaks a tie.
    """
    if key is None or cure.result is None:
        return False
    quantity = search.trial.snapshots[0].quantities[key.quantity]
    name = re.escape(quantity.name)
    pattern = rf"(^|[\W_])(d|g|grad|delta)?{name}($|[\W_])"
    if inner and not quantity.links:
        return False
    return bool(name and re.search(pattern, cure.result.name, re.IGNORECASE))
