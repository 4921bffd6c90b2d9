"""`fit` and `predict`."""

import math
import random
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from tqdm import tqdm

from autograd import Value
from autograd.compiled.batches import Batches, blame, leaves
from autograd.compiled.rows import Floats
from autograd.compiled.run.notices import stream
from autograd.compiled.trace.tracer import flatten, numbers
from autograd.support.floats import warn
from nn.descent import Descent, DivergedError
from nn.losses import mse
from nn.objective import Loss, Model, Objective, read
from nn.optimizers import Adam, setting, unfrozen
from nn.samples import count


@dataclass(repr=False)
class History:
    """The mean loss of each epoch, on the training data and on the validation data if any.

    With `patience`, `best_epoch` is the index of the epoch whose weights the model kept.
    """

    loss: list[float] = field(default_factory=list)
    val_loss: list[float] = field(default_factory=list)
    best_epoch: int | None = None

    def __repr__(self) -> str:
        return f"History({len(self.loss)} epochs{''.join(', ' + x for x in self._latest())})"

    def _latest(self) -> list[str]:
        curves = {"loss": self.loss, "val_loss": self.val_loss}
        return [f"{name} {curve[-1]:.4g}" for name, curve in curves.items() if curve]


def fit(
    model: Model,
    X: Any,
    y: Any,
    *,
    loss: Loss = mse,
    optimizer: Any = None,
    epochs: int = 10,
    batch_size: int | None = 32,
    validation: tuple[Any, Any] | None = None,
    patience: int | None = None,
    clip_norm: float | None = None,
    schedule: Callable[[int], float] | None = None,
    shuffle: bool = True,
    seed: int | None = None,
    progress: bool = True,
    compiled: bool = True,
) -> History:
    """Train `model` to make the mean of `loss(model(x), target)` small, over the rows of X and y.

    - `optimizer`: by default `Adam(model.parameters(), lr=0.01)`.
    - `batch_size`: the rows in a step. `None` takes them all, and 1 is stochastic descent.
    - `validation=(X, y)`: rows to measure after each epoch. With `patience=n`, training stops
      after n epochs with no new best, and the model gets its best weights back.
    - `clip_norm`: a longer gradient is scaled down to this length.
    - `schedule`: from the epoch (0, 1, …) to a factor on the learning rate.
    - `seed`: fixes the shuffling. Without it, that follows `random.seed`.
    - `compiled=False`: build and backpropagate each sample's graph in Python.

    Bad data raises and leaves the model as it was. If training diverges, a `FloatingPointError`
    names the step and the op, and the model keeps its last finite weights.
    """
    epochs = count(epochs, "epochs", least=0)
    data = read("the data", X=X, y=y)
    size = data.count if batch_size is None else count(batch_size, "batch_size")
    if patience is not None and count(patience, "patience") and validation is None:
        raise ValueError("patience needs validation=(X, y), whose loss it watches")
    if clip_norm is not None and not (clip_norm := setting(clip_norm, "clip_norm")):
        raise ValueError("clip_norm must be above 0. For no clipping, leave it out")
    if optimizer is None:
        optimizer = Adam(parameters_of(model), lr=0.01)
    parameters = _trained(model, optimizer)

    make_bar = partial(tqdm, disable=not progress, file=stream())
    # Each length of sequence is compiled apart, which for many lengths takes a while.
    watch = partial(make_bar, desc="compiling", unit="shape", delay=3, leave=False)
    objective = Objective(model, loss, parameters, data, compiled=compiled, watch=watch)
    held_out = None
    if validation is not None:
        if not isinstance(validation, tuple | list) or len(validation) != 2:
            raise TypeError(
                f"validation must be a pair (X, y), but got {type(validation).__name__}"
            )
        rows = read("the validation data", X=validation[0], y=validation[1])
        held_out = Objective(
            model, loss, parameters, rows, compiled=compiled, gradient=False, watch=watch
        )
    descent = Descent(objective, optimizer, clip_norm, compiled=compiled)

    order = np.arange(data.count)
    batches = [order[at : at + size] for at in range(0, data.count, size)]  # views of `order`
    shuffle = shuffle and len(batches) > 1
    shuffler = np.random.default_rng(random.getrandbits(64) if seed is None and shuffle else seed)
    lr = optimizer.lr if schedule else 0.0
    history, best, best_weights = History(), math.inf, None
    # With a delay it first shows after a step, so below any notice that the kernel is compiling.
    bar = make_bar(total=epochs * len(batches), unit="step", delay=1e-9)
    epoch = step = 0
    try:
        for epoch in range(epochs):
            if schedule:
                optimizer.lr = lr * setting(schedule(epoch), f"schedule({epoch})")
            if shuffle:
                shuffler.shuffle(order)
            total = 0.0
            for batch in batches:
                step += 1
                total += descent.step(batch)
                if progress and bar.update():
                    bar.set_postfix_str(", ".join(history._latest()), refresh=False)
            history.loss.append(total / data.count)
            if held_out:
                history.val_loss.append(held_out.mean(descent.weights, np.empty(0)))
            if patience:
                if history.val_loss[-1] < best:
                    best, best_weights = history.val_loss[-1], descent.weights.copy()
                    history.best_epoch = epoch
                elif epoch - (history.best_epoch or 0) >= patience:
                    break
        if best_weights is not None:
            descent.weights = best_weights
    except DivergedError as error:
        descent.forget()
        raise FloatingPointError(
            f"training diverged at step {step}, in epoch {epoch + 1}: {error}. The model keeps its "
            "last finite weights. Try a lower learning rate, clip_norm=, or inputs scaled near 1"
        ) from None
    except Exception:
        if epoch == 0:  # the first epoch meets every row, so this is where bad data shows
            descent.undo()
        raise
    finally:
        descent.finish()
        if schedule:
            optimizer.lr = lr
        bar.set_postfix_str(", ".join(history._latest()), refresh=False)
        bar.close()
    return history


def predict(model: Model, X: Any, *, compiled: bool = True) -> Any:
    """Return the model's raw outputs for each row of X.

    The result has the shape (n,) for one output and (n, ...) for more. If the outputs differ in
    length, as for sequences, it is a list of arrays.
    """
    data = read("the data", X=X)
    if compiled:
        groups, results = data.groups, Batches(model, [], data, gradient=False).results()
        if not all(np.isfinite(result).all() for result in results):
            warn("some outputs are inf or nan; compiled=False says at which op")
    else:
        groups, results = list(np.arange(data.count)[:, None]), []
        for row in range(data.count):
            with blame(data.name, row):
                shape, outputs = flatten(model(*data.sample(row)))
            results.append(np.reshape(numbers(outputs), (1, *shape)))

    places = np.argsort(np.concatenate(groups), kind="stable")
    if len({result.shape[1:] for result in results}) > 1:
        listed: list[Floats] = [output for result in results for output in result]
        return [listed[place] for place in places]
    array = np.concatenate(results)[places]
    return array[:, 0] if array.shape[1:] == (1,) else array


def parameters_of(model: Any) -> list[Value]:
    """Return the weights of a module, or of anything else that has `parameters()`."""
    if not hasattr(model, "parameters"):
        raise TypeError(f"expected a model with parameters(), but got {type(model).__name__}")
    return leaves(model.parameters())


def _trained(model: Any, optimizer: Any) -> list[Value]:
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
