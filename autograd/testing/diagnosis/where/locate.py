"""Find the wrong lines of an answer, one after another, by curing each before seeking the next."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from time import thread_time

from autograd.testing.diagnosis.evidence import Claim, Evidence, Snapshot
from autograd.testing.diagnosis.where.blame import Verdict, blame
from autograd.testing.diagnosis.where.cures import Cure, Search
from autograd.testing.diagnosis.where.edits import OTHER, Slip
from autograd.testing.diagnosis.where.flow import Flow, Result
from autograd.testing.diagnosis.where.sandbox import silence
from autograd.testing.diagnosis.where.source import Statement
from autograd.testing.diagnosis.where.trial import Patch, Trial, same
from autograd.testing.diagnosis.where.truths import Status
from autograd.testing.inputs.arguments import Floats
from autograd.testing.inputs.questions import Fault
from autograd.testing.numerics.marking import Marks
from autograd.testing.report import listing

SECONDS = 2.5  # of CPU time, for all the searches of one check


@dataclass
class Location:
    """What the searches found out about one mistake."""

    line: int | None = None
    filename: str | None = None
    code: str = ""  # the text of that line
    slip: Slip | None = None  # what the edit that cures it undoes
    note: str = ""  # which results are right, and between which lines the mistake lies
    claim: Claim | None = None  # the answer without the mistakes found before, if there were any


def locations(marked: list[Marks], evidence: Evidence) -> dict[Marks, list[Location]]:
    """Return the places of each wrong derivative's mistakes, as far as they can be found."""
    found: dict[Marks, list[Location]] = {marks: [] for marks in marked}
    deadline = thread_time() + SECONDS
    for answer in dict.fromkeys(marks.answer for marks in marked if marks.failed):
        own = [marks for marks in marked if marks.answer is answer]
        trial = Trial(own, evidence.telling(own), deadline)
        with silence():
            for marks, location in _one_by_one(trial) if _can_be_copied(trial) else ():
                found[marks].append(location)
    return found


def _can_be_copied(trial: Trial) -> bool:
    """Tell whether the answer has source, and a copy made from it gives the same numbers."""
    if not trial.snapshots:
        return False
    first = trial.snapshots[0]
    try:
        claims, probe = trial.run(first)
    except Exception:  # it reaches something that has no copy, such as an open file
        return False
    trial.sandbox.steps = 1000 + 10 * probe.clock
    return probe.clock > 0 and all(same(x, m.claim(first.point)) for m, x in claims.items())


def _one_by_one(trial: Trial) -> Iterator[tuple[Marks, Location]]:
    right = trial.right()
    pending = [marks for marks in trial.marked if marks.failed and marks not in right]
    flow = None
    while pending and not trial.is_late:
        flow = flow or Flow(trial, right)
        # The derivative that depends on least is the least likely to hold two mistakes.
        target = min(pending, key=lambda m, f=flow: sum(m in x.reaches for x in f.results))
        search = Search(trial, flow, target, right)
        verdict = blame(search)
        is_settled = verdict.certain and (verdict.cures[0].edit or not search.has_arrays)
        if not is_settled and (both := _two(search, right)):
            first, search, verdict = both
            yield target, first
        cured = verdict.cures[0].right if verdict.cures else right
        for marks in pending:
            if marks is target or marks in cured:
                yield marks, _location(search, verdict, marks)
        pending = [marks for marks in pending if marks is not target and marks not in cured]
        if verdict.cures:
            trial.patch, right, flow = trial.patch + verdict.cures[0].patch, cured, None


def _two(search: Search, right: set[Marks]) -> tuple[Location, Search, Verdict] | None:
    """Look for two mistakes in one derivative: an edit that mends a gradient on the way, and more."""
    trial, before = search.trial, search.trial.patch
    for cure in search.partial_cures():
        first = _location(search, Verdict([cure]), search.target)
        first.claim = lambda _: Fault("holds two mistakes")
        trial.patch = before + cure.patch
        after = Search(trial, Flow(trial, right), search.target, right)
        verdict = blame(after)
        if verdict.certain and verdict.cures[0].statement is not cure.statement:
            return first, after, verdict
        trial.patch = before
    return None


def _location(search: Search, verdict: Verdict, marks: Marks) -> Location:
    trial = search.trial
    location = Location(note=_what_is_right(search, verdict))
    if trial.patch != Patch():
        location.claim = partial(_claim, trial, trial.patch, marks)
    if not verdict.cures:
        return location
    cure = verdict.cures[0]
    source = cure.statement.source
    if verdict.certain:
        location.line, location.filename = _line(cure), source.filename
        if len(source.statements) > 1 or len(trial.sandbox.sources) > 1 or search.has_arrays:
            location.code = source.quote(location.line)
        location.slip = _slip(search, cure)
        return location
    doubts = [x for x in search.results if x.status == Status.DOUBTFUL and not x.relay]
    earlier = [x for x in doubts if cure.result and x.precedes(cure.result)]
    lines = [*map(_line, verdict.cures), *(x.node.lineno for x in earlier)]
    statements = [x.statement for x in (*verdict.cures, *earlier)]
    if len({x.source.filename for x in statements}) == 1 and min(lines) < max(lines):
        location.note += f" It goes wrong between lines {min(lines)} and {max(lines)}."
    return location


def _slip(search: Search, cure: Cure) -> Slip:
    """Say what the cure undoes, or else what the line should have given."""
    if cure.edit and cure.edit.slip != OTHER:
        kind, text = cure.edit.slip
        return Slip(kind, text.format(ast.unparse(cure.edit.at)))
    key = cure.wanted
    if key and key.role in ("value", "gradient") and cure.result and cure.result.name:
        quantity = search.trial.snapshots[0].quantities[key.quantity]
        f = search.target.question.problem.name
        meant = f"∂{f}/∂{quantity.name}" if key.role == "gradient" else f"{quantity.name} in {f}"
        if quantity.name and quantity.links:
            return Slip(
                OTHER.kind, f"{OTHER.text}: {cure.result.name} should equal {meant}, but does not"
            )
    return OTHER


def _claim(trial: Trial, patch: Patch, marks: Marks, snapshot: Snapshot) -> Floats | Fault:
    trial.patch = patch
    with silence():
        return trial.run(snapshot)[0][marks]


def _line(cure: Cure) -> int:
    """A statement may take several lines, so ask the part of it that was changed."""
    node = cure.edit.at if cure.edit else cure.result.node if cure.result else cure.statement.node
    return node.lineno


def _what_is_right(search: Search, verdict: Verdict) -> str:
    """Name the last few of the answer's variables that are true arrays, on the way to the mistake."""
    blamed: list[Statement] = [cure.statement for cure in verdict.cures]
    blamed += search.trial.patch.edits
    first = verdict.cures[0].result if verdict.cures else None
    mended = [x for x in search.flow.results if x.site in dict(search.trial.patch.substitutes)]
    mended += [x for x in search.flow.results if x.statement in search.trial.patch.edits]

    def is_right(x: Result) -> bool:
        helped = any(x is y or x in y.feeds for y in mended)
        known = x.status == Status.RIGHT and x.truth is not None and not helped
        return known and bool(x.name) and x.statement not in blamed

    right = [x for x in search.results if is_right(x) and (not first or x.precedes(first))]
    names = list({x.name: f"{x.name} on line {x.node.lineno}" for x in right}.values())[-2:]
    return f"{listing(names)} {'is' if len(names) == 1 else 'are'} right." if names else ""
