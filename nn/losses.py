"""Losses. Each takes a model's output for one sample, and that sample's target.

None branches on data in Python, so all of them compile. Bad targets are caught by `pick`, whose
range check runs in the compiled kernel too.
"""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from contextvars import ContextVar
from functools import wraps
from typing import Any, ParamSpec

import numpy as np

from autograd import (
    Value,
    dot,
    graph,
    heaviside,
    log,
    logsumexp,
    maximum,
    ops,
    pick,
    relu,
    scope,
    softplus,
    sqrt,
    total,
    where,
)
from autograd.compiled import tracing
from autograd.support.context import set_to
from autograd.support.floats import show
from nn.arrays import on_arrays
from nn.ragged import mean_over_time
from nn.samples import as_array

P = ParamSpec("P")

_labels_met: ContextVar[set[float] | None] = ContextVar("labels_met", default=None)


def _loss(formula: Callable[P, Any]) -> Callable[P, Any]:
    """Make a loss's nodes one scope, which a drawing folds into one box."""
    marked = on_arrays()(formula)

    @wraps(formula)
    def loss(*args: P.args, **kwargs: P.kwargs) -> Any:
        with scope(formula.__name__, kind="loss"):
            return marked(*args, **kwargs)

    return loss


@_loss
def sse(output: Any, target: Any) -> Any:
    """Return the sum of squared errors, Σ (output − target)²."""
    return _sum([(a - y) ** 2 for a, y in _pairs(output, target)])


@mean_over_time
@_loss
def mse(output: Any, target: Any) -> Any:
    """Return the mean of the squared errors, (output − target)²."""
    return _mean([(a - y) ** 2 for a, y in _pairs(output, target)])


@mean_over_time
@_loss
def cross_entropy(logits: Any, target: Any) -> Any:
    """Return −log softmax(logits)[class]. The class is an index, or one-hot.

    With a row of logits for each time step, give a class for each: the result is their mean.
    """
    losses = []
    for z, y in _rows(logits, target, "cross_entropy", "binary_cross_entropy_with_logits"):
        if _is_softmax(z):
            raise ValueError(
                "cross_entropy takes logits and applies softmax itself, but got a softmax's "
                "output. Leave the model's last layer linear, or use nn.nll"
            )
        log_total = logsumexp(z)
        if isinstance(y, list):
            losses.append(dot(y, [log_total - score for score in z]))
        else:
            losses.append(log_total - _of_class(z, y))
    return _mean(losses)


@mean_over_time
@_loss
def nll(probabilities: Any, target: Any) -> Any:
    """Return the negative log-likelihood, −log probabilities[class]. See `cross_entropy`."""
    losses = []
    for p, y in _rows(probabilities, target, "nll", "binary_cross_entropy"):
        p = [_probability(x, "nll", "cross_entropy") for x in p]
        if isinstance(y, list):  # 0 × log 0 must count as 0
            losses.append(
                -dot(y, [log(where(share, x, 1.0)) for share, x in zip(y, p, strict=True)])
            )
        else:
            losses.append(-log(_of_class(p, y)))
    return _mean(losses)


@mean_over_time
@_loss
def binary_cross_entropy(probability: Any, label: Any) -> Any:
    """Return −log p for the label 1, and −log(1 − p) for 0 or −1. Several outputs are averaged."""
    losses = []
    for p, sign in _signed(probability, label):
        p = _probability(p, "binary_cross_entropy", "binary_cross_entropy_with_logits")
        if isinstance(sign, Value):  # either label may come, so the graph holds both cases
            losses.append(-log(where(sign, p, 1 - p)))
        else:
            losses.append(-log(p if sign > 0 else 1 - p))
    return _mean(losses)


@mean_over_time
@_loss
def binary_cross_entropy_with_logits(logit: Any, label: Any) -> Any:
    """Return `binary_cross_entropy(sigmoid(logit), label)`, in a form that cannot overflow."""
    return _mean([softplus(-y * z) for z, y in _signed(logit, label)])


@mean_over_time
@_loss
def hinge(score: Any, label: Any) -> Any:
    """Return max(0, 1 − y·score), where y is +1 for the label 1, and −1 for 0 or −1."""
    return _mean([relu(1 - y * z) for z, y in _signed(score, label)])


@on_arrays()
def cosine_similarity(a: Any, b: Any) -> Any:
    """Return a·b / (‖a‖ ‖b‖). A length below 1e-8 counts as 1e-8, so a zero vector gives 0."""
    a, b = zip(*_pairs(a, b), strict=True)
    return dot(a, b) / (sqrt(maximum(dot(a, a), 1e-16)) * sqrt(maximum(dot(b, b), 1e-16)))


@_loss
def cosine_loss(output: Any, target: Any) -> Any:
    """Return 1 − `cosine_similarity(output, target)`."""
    return 1 - cosine_similarity(output, target)


@_loss
def l2(parameters: Iterable[Any]) -> Any:
    """Return Σ w², the penalty on large weights."""
    weights = as_array(list(parameters)).ravel().tolist()
    return dot(weights, weights)


def _sum(terms: list[Any]) -> Any:
    return terms[0] if len(terms) == 1 else total(terms)


def _mean(terms: list[Any]) -> Any:
    return terms[0] if len(terms) == 1 else total(terms) / len(terms)


def _pairs(output: Any, target: Any) -> list[tuple[Any, Any]]:
    """Pair each output with its target. Axes of length one do not matter; nothing is broadcast."""
    a, y = as_array(output), as_array(target)
    if a.squeeze().shape != y.squeeze().shape or not a.size:
        raise ValueError(
            f"the output has shape {a.shape or (1,)} and the target has shape {y.shape or (1,)}, "
            "but this loss needs one target for each output"
        )
    return list(zip(a.flat, y.flat, strict=True))


def _rows(output: Any, target: Any, loss: str, binary_loss: str) -> list[tuple[list[Any], Any]]:
    """Pair each row of class scores with its target: an index, or a list with a share per class."""
    z, y = np.atleast_1d(as_array(output)), as_array(target)
    classes = z.shape[-1]
    if classes < 2 or not z.size:
        raise ValueError(
            f"{loss} needs an output for each of two or more classes, but got shape {z.shape}. "
            f"For a single output, use nn.{binary_loss}"
        )
    rows = z.reshape(-1, classes).tolist()
    if y.squeeze().shape == z[..., 0].squeeze().shape:
        return list(zip(rows, y.flat, strict=True))
    if y.squeeze().shape == z.squeeze().shape:
        return list(zip(rows, map(_one_hot, y.reshape(-1, classes).tolist()), strict=True))
    indices = f"class indices of shape {z.shape[:-1]}" if z.ndim > 1 else "one class index"
    raise ValueError(
        f"for an output of shape {z.shape}, {loss} takes {indices} or a one-hot target of the "
        f"output's shape, but got a target of shape {y.shape}"
    )


def _of_class(scores: list[Any], y: Any) -> Any:
    try:
        return pick(scores, y)
    except ops.PickError:
        raise ValueError(
            f"the class {_shown(y)} is out of range: with {len(scores)} outputs, "
            f"a class is a whole number from 0 to {len(scores) - 1}"
        ) from None


def one_set_of_labels() -> AbstractContextManager[None]:
    """Let the binary losses in this block remember their labels from one sample to the next."""
    return set_to(_labels_met, set())


def _signed(output: Any, labels: Any) -> list[tuple[Any, Any]]:
    """Pair each output with its label as ±1. Labels −1 and 0 would be merged, so refuse both."""
    pairs, met = _pairs(output, labels), _labels_met.get()
    met = set() if met is None else met
    met.update(graph.output(y) if isinstance(y, Value) else y for _, y in pairs)
    if {-1, 0} <= met:
        raise ValueError(
            "the labels hold both −1 and 0, but this loss tells two classes apart: 0 and 1, or "
            "−1 and +1. For three, number them 0, 1 and 2, and use nn.cross_entropy"
        )
    return [(z, _sign(y)) for z, y in pairs]


def _sign(label: Any) -> Any:
    """Return +1 for the label 1, and −1 for 0 or −1."""
    try:
        return pick([-1.0, -1.0, 1.0], label + 1)
    except ops.PickError:
        raise ValueError(f"a label must be 0 or 1, or −1 or +1, but got {_shown(label)}") from None


def _one_hot(shares: list[Any]) -> list[Any]:
    """Pass on a target with no negative share and a sum of 1. Smoothed labels are welcome."""
    faults = [heaviside(-y) for y in shares] + [heaviside(abs(total(shares) - 1) - 1e-3)]
    try:
        return [pick(shares[:1], total(faults)), *shares[1:]]
    except ops.PickError:
        raise ValueError(
            "a one-hot target has no negative entry and sums to 1, "
            f"but got [{', '.join(map(_shown, shares))}]"
        ) from None


def _probability(p: Any, loss: str, logit_loss: str) -> Any:
    """Pass on a number from 0 to 1. Outside that range the loss would be quietly wrong."""
    if _made_by(p, ops.sigmoid) or _is_our_softmax(p):
        return p
    try:
        checked = pick([p], heaviside(-p) + heaviside(p - 1))
    except ops.PickError:
        raise ValueError(
            f"{loss} takes probabilities, from 0 to 1, but got {_shown(p)}. "
            f"For a model's raw scores, use nn.{logit_loss}"
        ) from None
    return checked if tracing() else p  # other samples will come this way, so the check must stay


def _is_softmax(z: list[Any]) -> bool:
    """Tell whether these were computed by `softmax`, or as exps over one sum of as many exps."""
    if not all(_made_by(x, ops.div) and _made_by(x.operands[0], ops.exp) for x in z):
        return all(map(_is_our_softmax, z))
    terms: list[Any] = []
    sums = [z[0].operands[1]]
    while sums and len(terms) + len(sums) <= len(z) + 1:
        if _made_by(x := sums.pop(), ops.add) or _made_by(x, ops.total):
            sums += x.operands
        elif isinstance(x, Value) or x != 0:  # Python's `sum` starts from 0
            terms.append(x)
    one_sum = len({graph.inputs(x)[1] for x in z}) == 1 and not sums
    return one_sum and len(terms) == len(z) and all(_made_by(x, ops.exp) for x in terms)


def _is_our_softmax(x: Any) -> bool:
    """Tell whether `x` was computed as exp(z − logsumexp(...))."""
    shifted: Any = x.operands[0] if _made_by(x, ops.exp) else None
    return _made_by(shifted, ops.sub) and _made_by(shifted.operands[1], ops.logsumexp)


def _made_by(x: Any, op: object) -> bool:
    return isinstance(x, Value) and x.op is op


def _shown(x: Any) -> str:
    return show(graph.output(x) if isinstance(x, Value) else x, 12)
