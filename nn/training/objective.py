"""What training makes small: a model's loss on a data set, as a function of the weights."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from autograd import Value
from autograd.compiled import Batches, Floats, Ints, Rows, Watch, blame, flatten, leaves, numbers
from autograd.support.faults import gradient_fault, value_fault
from autograd.support.floats import quiet

Model = Callable[[Any], Any]
Loss = Callable[[Any, Any], Any]


def parameters_of(model: object) -> list[Value]:
    """Return the weights of a module, or of anything else that has `parameters()`."""
    if not hasattr(model, "parameters"):
        raise TypeError(f"expected a model with parameters(), but got {type(model).__name__}")
    return leaves(model.parameters())


def write(parameters: list[Value], weights: Floats) -> None:
    """Put numbers into the parameters, and zero their gradients."""
    for p, w in zip(parameters, weights.tolist(), strict=True):
        p.data, p.grad = w, 0.0


def current_weights(parameters: list[Value]) -> Floats:
    """Return the parameters' numbers, if training can start from them."""
    weights = np.array(numbers(parameters))
    if not parameters:
        raise ValueError("there are no weights to train. Are they all frozen?")
    if not np.isfinite(weights).all():
        p = parameters[np.argmin(np.isfinite(weights))]
        raise ValueError(f"a weight is not finite before training: {p!r}. Build the model again")
    return weights


class Objective:
    """`total(weights, rows, grads)` gives the loss summed over rows, and adds its gradient."""

    def __init__(
        self,
        model: Model,
        loss: Loss,
        parameters: list[Value],
        data: Rows,
        *,
        compiled: bool,
        gradient: bool = True,
        watch: Watch = iter,
    ) -> None:
        if not callable(loss):
            raise TypeError(f"loss must be a function, such as nn.mse, but got {loss!r}")
        self.parameters, self.data, self._gradient = parameters, data, gradient
        self._of_sample: Loss = lambda x, y: _one_number(loss(model(x), y))
        self.total: Callable[[Floats, Ints, Floats], float] = self._eager_total
        if compiled:
            batches = Batches(self._of_sample, parameters, data, gradient=gradient, watch=watch)
            self.total = batches.total

    def mean(self, weights: Floats, grads: Floats) -> float:
        """Return the mean loss over all rows, and put its gradient in `grads`."""
        grads.fill(0.0)
        total = self.total(weights, np.arange(self.data.count), grads)
        grads /= self.data.count
        return total / self.data.count

    def _eager_total(self, weights: Floats, rows: Ints, grads: Floats) -> float:
        write(self.parameters, weights)
        total = 0.0
        for row in rows:
            loss = self._eager(row)
            total += loss.data
            if self._gradient:
                with quiet():
                    loss.backward()
        if self._gradient:
            grads += [p.grad for p in self.parameters]
        return total

    def _eager(self, row: int) -> Value:
        with blame(self.data.name, row), quiet():
            loss = self._of_sample(*self.data.sample(row))
        return loss if isinstance(loss, Value) else Value(loss)

    def fault(self, weights: Floats, rows: Ints) -> str | None:
        """Find a row whose loss or gradient is not finite, and say at which op that began."""
        for row in rows:
            grads = np.zeros(len(weights))
            total = self.total(weights, np.array([row]), grads)
            if math.isfinite(total) and np.isfinite(grads).all():
                continue
            write(self.parameters, weights)
            loss = self._eager(row)
            cause = value_fault(loss) or gradient_fault(loss)
            return f"in row {row}, {cause or 'the gradient is not finite'}"
        return None


def _one_number(loss: Any) -> Value | float:
    shape, items = flatten(loss)
    if len(items) != 1:
        raise ValueError(f"a loss must be one number, but it has the shape {shape}")
    return items[0]
