"""The weights and gradients of a training run as flat arrays, and what `fit` does to them."""

import dis
import inspect
import math
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from autograd import Value
from autograd.compiled import Floats, Ints
from autograd.support.floats import warn
from nn.module import Module
from nn.optimizers import Adam, Optimizer
from nn.parameter import unfrozen
from nn.samples import setting
from nn.training.objective import Model, Objective, current_weights, parameters_of, write

T = TypeVar("T")


class DivergedError(Exception):
    """An update met an inf or a nan. The message says where."""


class Descent:
    """A run of gradient descent. However its `with` block ends, the model gets sound weights."""

    weights: Floats
    _previous: Floats  # the weights before the last update
    _grads: Floats
    _state: Floats  # the optimizer's running means

    def __init__(
        self,
        model: Model,
        objective: Objective,
        optimizer: Any,
        clip_norm: float | None,
        *,
        compiled: bool,
    ) -> None:
        self._model, self._objective = model, objective
        self._optimizer, self._clip_norm = optimizer, clip_norm
        self._ours = isinstance(optimizer, Optimizer)
        # An optimizer with a `step` of its own has to be called, on the model's `Value`s.
        self._flat = compiled and getattr(optimizer.step, "__func__", None) is Optimizer.step
        if self._flat:
            from nn.kernel import update  # Numba is slow to import

            self._update, self._is_adam = update, isinstance(optimizer, Adam)
        self._load()
        self.epochs = self._updates = 0  # those that are over, and those that were begun
        self._first = objective.parameters, self.weights.copy()
        self._first_state = (optimizer._state.copy(), optimizer._steps) if self._ours else None
        self._called = False
        self._best: tuple[list[Value], Floats] | None = None
        self._lr: float | None = None  # the optimizer's own, while a schedule scales it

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
            board, threads = self._objective.team()
            finite = self._update(
                board, threads, self._is_adam, weights, out, grads, scale, self._state, settings
            )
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

    def _load(self) -> None:
        """Take the weights from the model, and the running means from the optimizer."""
        self.weights = current_weights(self._objective.parameters)
        self._previous, self._grads = self.weights.copy(), np.zeros_like(self.weights)
        if self._flat:
            self._live = self._optimizer._places(self._objective.parameters)
            self._state = np.array(self._optimizer._state[:, self._live], order="C")

    def store(self) -> None:
        """Put the weights in the model, and the running means in the optimizer."""
        write(self._objective.parameters, self.weights)
        if self._flat:
            self._optimizer._state[:, self._live] = self._state

    def call(self, hook: Callable[..., T], *arguments: object) -> T:
        """Call the user's code, which sees the present weights and may change or freeze them."""
        self.store()
        result, self._called = hook(*arguments), True
        parameters, before = held(self._model, self._optimizer), self._objective.parameters
        if self._best and parameters != before:  # one that joins now is as it was at the best
            best = dict(zip(parameters, current_weights(parameters), strict=True))
            best.update(zip(*self._best, strict=True))
            self._best = list(best), np.array(list(best.values()))
        self._objective.refresh(parameters)
        self._load()
        return result

    def follow(self, schedule: Callable[[int], float]) -> None:
        """Set the learning rate of the coming epoch."""
        if self._lr is None:
            self._lr, self._is_formula = self._optimizer.lr, _is_formula(schedule)
        factor = schedule(self.epochs) if self._is_formula else self.call(schedule, self.epochs)
        self._optimizer.lr = self._lr * setting(factor, f"schedule({self.epochs})")

    def mean(self, other: Objective) -> float:
        """Return another objective's mean loss at the present weights."""
        if self._called:
            self.store()
            other.refresh(self._objective.parameters)
        return other.mean(self.weights, np.empty(0))

    def check_all_held(self) -> None:
        check_all_held(self._model, self._objective.parameters)

    def keep_as_best(self) -> None:
        """Note the present weights, for the model to end with."""
        self._best = self._objective.parameters, self.weights.copy()

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        optimizer, diverged = self._optimizer, isinstance(error, DivergedError)
        self.store()
        if self._lr is not None:
            optimizer.lr = self._lr
        if error is None and self._best:
            write(*self._best)
        elif diverged and self._ours:  # its running means are huge or nan
            optimizer._state, optimizer._steps = np.zeros_like(optimizer._state), 0
        elif isinstance(error, Exception) and not diverged and not self.epochs:
            write(*self._first)  # the first epoch meets every row, so bad data shows in it
            if self._first_state:
                optimizer._state, optimizer._steps = self._first_state
        if diverged:
            raise FloatingPointError(
                f"training diverged at step {self._updates}, in epoch {self.epochs + 1}: {error}. "
                "The model keeps its last finite weights. Try a lower learning rate, clip_norm=, "
                "or inputs scaled near 1"
            ) from None


def held(model: Model, optimizer: Any) -> list[Value]:
    """Return the weights that the optimizer changes."""
    if isinstance(optimizer, type) or not hasattr(optimizer, "step"):
        raise TypeError(
            f"optimizer must be like nn.Adam(model.parameters()), but got {optimizer!r}"
        )
    parameters = getattr(optimizer, "parameters", None)
    if not isinstance(parameters, list):
        return parameters_of(model)
    return unfrozen(parameters)


def check_all_held(model: Model, trained: list[Value]) -> None:
    """Warn if some of the model's unfrozen weights are not trained, and raise if none is."""
    own = list(model.parameters()) if hasattr(model, "parameters") else []
    if own == trained or not (left_out := set(own).difference(trained)):
        return
    if left_out.issuperset(own):
        raise ValueError(
            "the optimizer holds none of this model's weights. If the model was built again, "
            "make the optimizer again too"
        )
    named = model.named_parameters() if isinstance(model, Module) else [(repr(p), p) for p in own]
    names = list(dict.fromkeys(name.partition("[")[0] for name, p in named if p in left_out))
    listed = ", ".join(names if len(names) <= 6 else [*names[:6], "…"])
    warn(
        f"the optimizer does not hold {listed}, so they are not trained. "
        "Make the optimizer again, or freeze() them if that is meant"
    )


def _is_formula(function: Callable[..., object]) -> bool:
    """Tell whether a function is sure to leave the model alone, which saves a `call` each epoch."""
    if not inspect.isfunction(function):
        return False
    used = inspect.getclosurevars(function)
    things = [*used.nonlocals.values(), *used.globals.values(), *(function.__defaults__ or ())]
    reaching = {"STORE_GLOBAL", "STORE_DEREF", "STORE_ATTR", "MAKE_FUNCTION", "IMPORT_NAME"}
    return (
        all(isinstance(x, int | float) or x is math or x is np for x in things)
        and not function.__kwdefaults__
        and reaching.isdisjoint(line.opname for line in dis.get_instructions(function))
    )


def _norm(grads: Floats) -> float:
    with np.errstate(all="ignore"):
        norm = math.sqrt(np.einsum("i,i", grads, grads))
    return math.hypot(*grads) if norm == math.inf else norm  # squares may overflow; hypot does not
