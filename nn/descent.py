"""One step of training: the gradient on a batch, then the optimizer's change of the weights."""

import math
from typing import Any

import numpy as np

from autograd.compiled.rows import Floats, Ints
from nn.objective import Objective, current_weights, write
from nn.optimizers import Adam, Optimizer, unfrozen


class DivergedError(Exception):
    """A step met an inf or a nan. The message says where."""


class Descent:
    """The weights of a training run, as one array. `finish` puts them back in the model."""

    def __init__(
        self, objective: Objective, optimizer: Any, clip_norm: float | None, *, compiled: bool
    ) -> None:
        self._objective, self._optimizer, self._clip_norm = objective, optimizer, clip_norm
        self.weights = current_weights(objective.parameters)
        self._previous = self.weights.copy()
        self._grads = np.zeros_like(self.weights)

        self._ours = isinstance(optimizer, Optimizer)
        self._start: tuple[Any, ...] = (self.weights.copy(),)
        if self._ours:
            self._start += optimizer._state.copy(), optimizer._steps
        # An optimizer with a `step` of its own has to be called, on the model's `Value`s.
        self._flat = compiled and getattr(optimizer.step, "__func__", None) is Optimizer.step
        if self._flat:
            from nn.kernel import update  # Numba is slow to import

            self._update, self._is_adam = update, isinstance(optimizer, Adam)
            self._live = unfrozen(optimizer.parameters)
            self._state = np.ascontiguousarray(optimizer._state[:, self._live])

    def step(self, rows: Ints) -> float:
        """Train on one batch, and return the sum of its losses."""
        weights, grads, out = self.weights, self._grads, self._previous
        total = self._objective.total(weights, rows, grads)
        if not math.isfinite(total):
            cause = self._objective.fault(weights, rows) or "the sum of the losses overflowed"
            self.weights = self._previous  # the last that gave a finite loss
            raise DivergedError(cause)

        scale = 1 / len(rows)
        if self._clip_norm is not None:
            scale *= min(1.0, self._clip_norm / (_norm(grads) * scale + 1e-6))  # as in PyTorch
        if self._flat:
            settings = self._optimizer._next_settings()
            finite = self._update(self._is_adam, weights, out, grads, scale, self._state, settings)
        else:
            finite = self._call_optimizer(scale, out)
        if not finite:
            raise DivergedError(self._objective.fault(weights, rows) or "a weight overflowed")
        self.weights, self._previous = out, weights
        return total

    def _call_optimizer(self, scale: float, out: Floats) -> bool:
        parameters = self._objective.parameters
        write(parameters, self.weights)
        for p, gradient in zip(parameters, self._grads.tolist(), strict=True):
            p.grad = scale * gradient
        self._optimizer.step()
        out[:] = [p.data for p in parameters]
        self._grads.fill(0.0)
        return bool(np.isfinite(out).all())

    def undo(self) -> None:
        """Go back to the weights and the optimizer's state at the start."""
        self.weights, self._flat = self._start[0], False
        if self._ours:
            self._optimizer._state, self._optimizer._steps = self._start[1:]

    def forget(self) -> None:
        """Clear the optimizer's running means, which a divergence leaves huge or nan."""
        self._flat = False
        if self._ours:
            self._optimizer._state.fill(0.0)
            self._optimizer._steps = 0

    def finish(self) -> None:
        """Put the weights in the model, and the running means in the optimizer."""
        write(self._objective.parameters, self.weights)
        if self._flat:
            self._optimizer._state[:, self._live] = self._state


def _norm(grads: Floats) -> float:
    with np.errstate(all="ignore"):
        norm = math.sqrt(np.einsum("i,i", grads, grads))
    return math.hypot(*grads) if norm == math.inf else norm  # squares may overflow; hypot does not
