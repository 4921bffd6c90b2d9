"""The weights and gradients of a training run as flat arrays, and what `fit` does to them."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from autograd import Value
from autograd.compiled import Floats, Ints
from nn.optimizers import Adam, Optimizer, unfrozen
from nn.samples import setting
from nn.training.objective import Objective, current_weights, parameters_of, write


class DivergedError(Exception):
    """An update met an inf or a nan. The message says where."""


class Descent:
    """A run of gradient descent. However its `with` block ends, the model gets sound weights."""

    def __init__(
        self, objective: Objective, optimizer: Any, clip_norm: float | None, *, compiled: bool
    ) -> None:
        self._objective, self._optimizer, self._clip_norm = objective, optimizer, clip_norm
        self.weights = current_weights(objective.parameters)
        self.best: Floats | None = None  # the weights to end with, if not the last
        self._first, self._previous = self.weights.copy(), self.weights.copy()
        self._grads = np.zeros_like(self.weights)
        self._epoch = self._updates = 0
        self._lr: float | None = None  # the optimizer's own, while a schedule scales it

        self._ours = isinstance(optimizer, Optimizer)
        self._first_state = (optimizer._state.copy(), optimizer._steps) if self._ours else None
        # An optimizer with a `step` of its own has to be called, on the model's `Value`s.
        self._flat = compiled and getattr(optimizer.step, "__func__", None) is Optimizer.step
        if self._flat:
            from nn.kernel import update  # Numba is slow to import

            self._update, self._is_adam = update, isinstance(optimizer, Adam)
            self._live = unfrozen(optimizer.parameters)
            self._state = np.ascontiguousarray(optimizer._state[:, self._live])

    def start_epoch(self, epoch: int, schedule: Callable[[int], float] | None) -> None:
        self._epoch = epoch
        if schedule:
            self._lr = self._optimizer.lr if self._lr is None else self._lr
            self._optimizer.lr = self._lr * setting(schedule(epoch), f"schedule({epoch})")

    def zero_grad(self) -> None:
        if not self._flat:  # the compiled update zeroes each gradient as it reads it
            self._grads.fill(0.0)

    def forward_and_backward(self, rows: Ints) -> float:
        """Return the sum of these rows' losses, and add its gradient to the gradients."""
        self._rows, self._updates = rows, self._updates + 1
        total = self._objective.total(self.weights, rows, self._grads)
        if not math.isfinite(total):
            cause = self._objective.fault(self.weights, rows) or "the sum of the losses overflowed"
            self.weights = self._previous  # the last that gave a finite loss
            raise DivergedError(cause)
        return total

    def step(self) -> None:
        """Let the optimizer change the weights, by the gradient of the batch's mean loss."""
        weights, grads, out = self.weights, self._grads, self._previous
        scale = 1 / len(self._rows)
        if self._clip_norm is not None:
            scale *= min(1.0, self._clip_norm / (_norm(grads) * scale + 1e-6))  # as in PyTorch
        if self._flat:
            settings = self._optimizer._next_settings()
            finite = self._update(self._is_adam, weights, out, grads, scale, self._state, settings)
        else:
            finite = self._call_optimizer(scale, out)
        if not finite:
            raise DivergedError(self._objective.fault(weights, self._rows) or "a weight overflowed")
        self.weights, self._previous = out, weights

    def _call_optimizer(self, scale: float, out: Floats) -> bool:
        parameters = self._objective.parameters
        write(parameters, self.weights)
        for p, gradient in zip(parameters, self._grads.tolist(), strict=True):
            p.grad = scale * gradient
        self._optimizer.step()
        out[:] = [p.data for p in parameters]
        return bool(np.isfinite(out).all())

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        optimizer, diverged = self._optimizer, isinstance(error, DivergedError)
        if self._flat:
            optimizer._state[:, self._live] = self._state
        if self._lr is not None:
            optimizer.lr = self._lr
        if error is None and self.best is not None:
            self.weights = self.best
        elif diverged and self._ours:  # its running means are huge or nan
            optimizer._state, optimizer._steps = np.zeros_like(optimizer._state), 0
        elif isinstance(error, Exception) and not diverged and self._epoch == 0:
            self.weights = self._first  # the first epoch meets every row, so bad data shows in it
            if self._first_state:
                optimizer._state, optimizer._steps = self._first_state
        write(self._objective.parameters, self.weights)
        if diverged:
            raise FloatingPointError(
                f"training diverged at step {self._updates}, in epoch {self._epoch + 1}: {error}. "
                "The model keeps its last finite weights. Try a lower learning rate, clip_norm=, "
                "or inputs scaled near 1"
            ) from None


def trained(model: Any, optimizer: Any) -> list[Value]:
    """Return the weights that the optimizer changes."""
    if isinstance(optimizer, type) or not hasattr(optimizer, "step"):
        raise TypeError(
            f"optimizer must be like nn.Adam(model.parameters()), but got {optimizer!r}"
        )
    held = getattr(optimizer, "parameters", None)
    if not isinstance(held, list):
        return parameters_of(model)
    held = [held[i] for i in unfrozen(held)]
    own = model.parameters() if hasattr(model, "parameters") else []
    if own and set(held).isdisjoint(own):
        raise ValueError(
            "the optimizer holds none of this model's weights. If the model was built again, "
            "make the optimizer again too"
        )
    return held


def _norm(grads: Floats) -> float:
    with np.errstate(all="ignore"):
        norm = math.sqrt(np.einsum("i,i", grads, grads))
    return math.hypot(*grads) if norm == math.inf else norm  # squares may overflow; hypot does not
