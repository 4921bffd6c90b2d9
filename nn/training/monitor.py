"""What `fit` does between epochs: measure the model, and decide whether to go on."""

import math
from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from autograd.compiled import Rows
from nn.samples import count
from nn.training.descent import Descent
from nn.training.history import History
from nn.training.objective import Model, Objective
from nn.training.prediction import Predictor

Metric = Callable[[Any, Any], float]
OnEpoch = Callable[[int, History], object]


def check_monitoring(validation: object, patience: object, on_epoch: object) -> None:
    """Raise unless these options of `fit` make sense."""
    if patience is not None:
        count(patience, "patience")
        if validation is None:
            raise ValueError("patience needs validation=(X, y), whose loss it watches")
    is_pair = isinstance(validation, tuple | list) and len(validation) == 2
    if validation is not None and not is_pair:
        raise TypeError(f"validation must be a pair (X, y), but got {type(validation).__name__}")
    if on_epoch is not None and not callable(on_epoch):
        raise TypeError(f"on_epoch must be a function of (epoch, history), but got {on_epoch!r}")


class Scores:
    """Some metrics of a model on one data set. `curves` gets a point for each `measure`."""

    def __init__(
        self, model: Model, data: Rows, metrics: Mapping[str, Metric], *, compiled: bool
    ) -> None:
        if not isinstance(metrics, Mapping) or not all(map(callable, metrics.values())):
            raise TypeError(
                f'metrics must be like {{"accuracy": nn.accuracy}}, but got {metrics!r:.60}'
            )
        X, self._targets = data.columns
        self._predictor = Predictor(model, Rows({"X": X}, data.name), compiled=compiled)
        self._metrics = metrics
        self.curves: dict[str, list[float]] = {name: [] for name in metrics}

    def measure(self) -> None:
        outputs = self._predictor.outputs()
        for name, metric in self._metrics.items():
            score = np.asarray(metric(*deepcopy((outputs, self._targets))))  # it may change them
            if score.size != 1 or score.dtype.kind not in "biuf":
                raise TypeError(f"the metric {name!r} must give one number, but gave {score!r:.60}")
            self.curves[name].append(float(score.item()))


@dataclass
class Monitor:
    """Keeps the history of a descent. `scores` are for the training data, then for `held_out`."""

    descent: Descent
    held_out: Objective | None
    scores: list[Scores]
    patience: int | None
    on_epoch: OnEpoch | None
    history: History = field(default_factory=History)
    _best: float = math.inf

    def record(self, loss: float) -> None:
        """Add an epoch with this training loss to the history."""
        history, descent = self.history, self.descent
        history.loss.append(loss)
        if self.held_out:
            history.val_loss.append(descent.mean(self.held_out))
        if self.scores:
            descent.store()
        for scores, curves in zip(
            self.scores, (history.metrics, history.val_metrics), strict=False
        ):
            scores.measure()
            curves.update(scores.curves)
        if self.patience and history.val_loss[-1] < self._best:
            self._best, history.best_epoch = history.val_loss[-1], descent.epochs
            descent.keep_as_best()
        descent.epochs += 1

    def should_stop(self, epoch: int) -> bool:
        """Call `on_epoch`, and tell whether it or `patience` ends the training."""
        if self.on_epoch:
            answer = self.descent.call(self.on_epoch, epoch, self.history)
            self.descent.check_all_held()
            if answer is True or answer is np.True_:  # not just anything that a lambda returns
                return True
        return self.patience is not None and epoch - (self.history.best_epoch or 0) >= self.patience
