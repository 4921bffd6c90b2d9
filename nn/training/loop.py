"""`fit`: the training loop."""

import random
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from functools import partial
from typing import Any

import numpy as np
from tqdm import tqdm

from autograd.compiled import drawing_from, stream
from nn.columns import columns_of, remember
from nn.losses import mse
from nn.module import warn_of_lost_weights
from nn.optimizers import Adam
from nn.samples import count, setting
from nn.training.data import Loader, read
from nn.training.descent import Descent, check_all_held, held
from nn.training.history import History, latest
from nn.training.monitor import Metric, Monitor, OnEpoch, Scores, check_monitoring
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
    metrics: Mapping[str, Metric] | None = None,
    on_epoch: OnEpoch | None = None,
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
    - `metrics={"accuracy": nn.accuracy}`: functions of all outputs and all targets, measured after
      each epoch, on the training data and on the validation data.
    - `on_epoch(epoch, history)`: called after each epoch. It sees the present weights, may change
      them, and stops training by returning `True`.
    - `seed`: fixes the shuffling and dropout. Without it, those follow `random.seed`.
    - `compiled=False`: build and backpropagate each sample's graph in Python.

    The model trains in training mode, and is measured in evaluation mode.

    Bad data raises and leaves the model as it was. If training diverges, a `FloatingPointError`
    names the step and the op, and the model keeps its last finite weights.
    """
    epochs = count(epochs, "epochs", least=0)
    has_hook = bool(on_epoch or schedule)
    read_once = partial(read, copy=has_hook)  # compiled code would not see a hook change X or y
    data, columns = read_once("the data", columns_of(model), X=X, y=y)
    size = data.count if batch_size is None else count(batch_size, "batch_size")
    clip_norm = _clip_length(clip_norm)
    check_monitoring(validation, patience, on_epoch)
    warn_of_lost_weights(model)
    if optimizer is None:
        optimizer = Adam(parameters_of(model), lr=0.01)
    parameters = held(model, optimizer)
    check_all_held(model, parameters)

    make_bar = partial(tqdm, disable=not progress, file=stream())
    watch = partial(make_bar, desc="compiling", unit="shape", delay=3, leave=False)
    loss_on = partial(
        Objective, model, loss, parameters, compiled=compiled, watch=watch, refreshed=has_hook
    )
    descent = Descent(model, loss_on(data, training=True), optimizer, clip_norm, compiled=compiled)
    data_sets, held_out = [data], None
    if validation:
        rows, _ = read_once("the validation data", columns, X=validation[0], y=validation[1])
        data_sets, held_out = [data, rows], loss_on(rows, gradient=False)
    scores = [Scores(model, rows, metrics, compiled=compiled) for rows in data_sets if metrics]
    monitor = Monitor(descent, held_out, scores, patience, on_epoch)
    remember(model, columns)

    shuffle = shuffle and size < data.count
    if seed is None and shuffle:
        seed = random.getrandbits(64)
    generator = np.random.default_rng(seed)
    batches = Loader(data.count, size, generator if shuffle else None)
    dropout = nullcontext() if seed is None else drawing_from(generator.spawn(1)[0])
    # With a delay it first shows after an update, so below any notice that the kernel is compiling.
    bar = make_bar(total=epochs * len(batches), unit="step", delay=1e-9)

    with descent, dropout, bar:
        for epoch in range(epochs):
            if schedule:
                descent.follow(schedule)

            total = 0.0
            for batch in batches:
                descent.zero_grad()
                total += descent.forward_and_backward(batch)
                descent.step()
                bar.update()

            monitor.record(total / data.count)
            if progress:
                bar.set_postfix_str(", ".join(latest(monitor.history)), refresh=False)
            if monitor.should_stop(epoch):
                break
    return monitor.history


def _clip_length(clip_norm: float | None) -> float | None:
    if clip_norm is None:
        return None
    length = setting(clip_norm, "clip_norm")
    if not length:
        raise ValueError("clip_norm must be above 0. For no clipping, leave it out")
    return length
