"""Other ways to look for good weights: SciPy's minimizers, and training more than once."""

import math
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from autograd.compiled import Floats
from autograd.support.extras import needs
from autograd.support.floats import warn
from nn.losses import mse
from nn.samples import count, setting
from nn.training.data import read
from nn.training.history import History
from nn.training.objective import Loss, Model, Objective, current_weights, parameters_of, write

M = TypeVar("M")

_METHODS = {"cg": "CG", "lbfgs": "L-BFGS-B"}


def minimize(
    model: Model,
    X: Any,
    y: Any,
    *,
    loss: Loss = mse,
    method: str = "cg",
    iterations: int = 200,
    weight_decay: float = 0.0,
    compiled: bool = True,
) -> History:
    """Train on all rows at once, by conjugate gradients ("cg") or L-BFGS ("lbfgs"), with SciPy.

    It stops after `iterations`, or sooner if the loss stops falling. The history has the mean loss
    at the start and after each iteration, without the penalty of `weight_decay`.
    """
    with needs("SciPy"):
        from scipy import optimize
    from threadpoolctl import threadpool_limits

    if method not in _METHODS:
        raise ValueError(f'method must be "cg" or "lbfgs", but got {method!r}')
    limits = {"maxiter": count(iterations, "iterations")}
    decay = setting(weight_decay, "weight_decay")
    parameters, data = parameters_of(model), read("the data", X=X, y=y)
    weights = current_weights(parameters)
    objective = Objective(model, loss, parameters, data, compiled=compiled)
    history = History()

    def value_and_gradient(w: Floats) -> tuple[float, Floats]:
        grads = np.zeros_like(w)
        value = objective.mean(w, grads)
        if not (math.isfinite(value) and np.isfinite(grads).all()):
            if not history.loss:
                cause = objective.fault(w, np.arange(data.count))
                raise FloatingPointError(f"cannot start from these weights: {cause}")
            return math.inf, np.zeros_like(w)  # a step too far: the line search will back off
        if not history.loss:
            history.loss.append(value)
        return value + decay / 2 * float(w @ w), grads + decay * w

    def record(intermediate_result: Any) -> None:
        w, value = intermediate_result.x, intermediate_result.fun
        if math.isfinite(value):
            weights[:] = w
            history.loss.append(float(value - decay / 2 * (w @ w)))

    try:
        options = {"jac": True, "method": _METHODS[method], "callback": record, "options": limits}
        with threadpool_limits(1, "blas"):  # on vectors this short, its threads only wait
            optimize.minimize(value_and_gradient, weights.copy(), **options)
    finally:
        write(parameters, weights)
    return history


def restarts(make_model: Callable[[], M], train: Callable[[M], History], n: int) -> list[M]:
    """Build and train `n` models, and return them best first.

    `train(model)` returns a history. Models are ranked by the validation loss of the weights that
    they kept, or without one by the last training loss. One that diverges is left out.
    """
    scored: list[tuple[float, M]] = []
    for run in range(count(n, "the number of restarts")):
        model = make_model()
        try:
            scored.append((_score(train(model)), model))
        except FloatingPointError as error:
            if run == n - 1 and not scored:
                raise
            warn(f"restart {run + 1} of {n} is left out: {error}")
    return [model for _, model in sorted(scored, key=lambda pair: pair[0])]


def _score(history: Any) -> float:
    curve = getattr(history, "val_loss", None) or getattr(history, "loss", None)
    if not curve:
        raise TypeError(f"train must return the history of fit or minimize, but gave {history!r}")
    kept = getattr(history, "best_epoch", None)
    score = curve[-1 if kept is None else kept]
    return math.inf if math.isnan(score) else score
