"""`fit`: the training loop."""

import math
import random
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from tqdm import tqdm

from autograd.compiled import stream
from nn.losses import mse
from nn.optimizers import Adam
from nn.samples import count, setting
from nn.training.data import Loader, read
from nn.training.descent import Descent, trained
from nn.training.history import History, latest
from nn.training.objective import Loss, Model, Objective, parameters_of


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
    - `batch_size`: the rows in an update. `None` takes them all, and 1 is stochastic descent.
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
    if validation is not None and not (
        isinstance(validation, tuple | list) and len(validation) == 2
    ):
        raise TypeError(f"validation must be a pair (X, y), but got {type(validation).__name__}")
    if optimizer is None:
        optimizer = Adam(parameters_of(model), lr=0.01)

    make_bar = partial(tqdm, disable=not progress, file=stream())
    watch = partial(make_bar, desc="compiling", unit="shape", delay=3, leave=False)
    loss_on = partial(
        Objective, model, loss, trained(model, optimizer), compiled=compiled, watch=watch
    )
    descent = Descent(loss_on(data), optimizer, clip_norm, compiled=compiled)
    if validation:
        held_out = loss_on(
            read("the validation data", X=validation[0], y=validation[1]), gradient=False
        )
    shuffle = shuffle and size < data.count
    shuffler = np.random.default_rng(random.getrandbits(64) if seed is None and shuffle else seed)
    batches = Loader(data.count, size, shuffler if shuffle else None)
    history, best = History(), math.inf
    # With a delay it first shows after an update, so below any notice that the kernel is compiling.
    with descent, make_bar(total=epochs * len(batches), unit="step", delay=1e-9) as bar:
        for epoch in range(epochs):
            descent.start_epoch(epoch, schedule)
            total = 0.0
            for rows in batches:
                descent.zero_grad()
                total += descent.forward_and_backward(rows)
                descent.step()
                bar.update()

            history.loss.append(total / data.count)
            if validation:
                history.val_loss.append(held_out.mean(descent.weights, np.empty(0)))
            bar.set_postfix_str(", ".join(latest(history)), refresh=False)
            if patience and history.val_loss[-1] < best:
                best, history.best_epoch = history.val_loss[-1], epoch
                descent.best = descent.weights.copy()
            elif patience and epoch - (history.best_epoch or 0) >= patience:
                break
    return history
