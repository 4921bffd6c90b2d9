"""What training makes small: a model's loss on a data set, as a function of the weights."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from autograd import Value
from autograd.compiled.batches import Batches, Watch, blame
from autograd.compiled.rows import Floats, Ints, Rows, as_column
from autograd.compiled.trace.tracer import flatten
from autograd.support.faults import gradient_fault
from autograd.support.floats import quiet, show, show_call

Model = Callable[[Any], Any]
Loss = Callable[[Any, Any], Any]


def read(name: str, **parts: Any) -> Rows:
    """Turn X, and y if given, into float64 rows, and refuse a nan or an inf."""
    columns = {key: as_column(part, key) for key, part in parts.items()}
    for key, column in columns.items():
        if isinstance(column, list):
            sound = np.array([np.isfinite(sample).all() for sample in column])
        else:
            sound = np.asarray(np.isfinite(column).all(axis=tuple(range(1, column.ndim))))
        if not sound.all():
            row = int(np.argmin(sound))
            found = "a nan" if np.isnan(column[row]).any() else "an inf"
            raise ValueError(f"{key} has {found} in row {row} of {name}, counting from 0")
    y = columns.get("y")
    if isinstance(y, np.ndarray) and y.shape[1:] == (1,):
        columns["y"] = y[:, 0]
    return Rows(columns, name)


def write(parameters: list[Value], weights: Floats) -> None:
    """Put numbers into the parameters, and zero their gradients."""
    for p, w in zip(parameters, weights.tolist(), strict=True):
        p._data, p.grad = w, 0.0


def current_weights(parameters: list[Value]) -> Floats:
    """Return the parameters' numbers, if training can start from them."""
    weights = np.array([p._data for p in parameters])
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
            if (
                math.isfinite(self.total(weights, np.array([row]), grads))
                and np.isfinite(grads).all()
            ):
                continue
            write(self.parameters, weights)
            loss = self._eager(row)
            cause = gradient_fault(loss) if math.isfinite(loss.data) else _birth(loss)
            return f"in row {row}, {cause or 'the gradient is not finite'}"
        return None


def _one_number(loss: Any) -> Value | float:
    shape, items = flatten(loss)
    if len(items) != 1:
        raise ValueError(f"a loss must be one number, but it has the shape {shape}")
    return items[0]


def _birth(node: Value) -> str:
    """Follow an inf or a nan down to the op that made it."""
    while below := [x for x in node.operands if isinstance(x, Value) and not math.isfinite(x.data)]:
        node = below[0]
    if node.op is None:
        return f"the loss meets {node!r}"
    return f"{show_call(node.op.name, node._inputs)} gave {show(node.data)}"
