"""The record of a training run."""

from dataclasses import dataclass, field


@dataclass(repr=False)
class History:
    """The mean loss of each epoch, on the training data and on the validation data if any.

    With `patience`, `best_epoch` is the index of the epoch whose weights the model kept.
    """

    loss: list[float] = field(default_factory=list)
    val_loss: list[float] = field(default_factory=list)
    best_epoch: int | None = None

    def __repr__(self) -> str:
        return f"History({', '.join([f'{len(self.loss)} epochs', *latest(self)])})"


def latest(history: History) -> list[str]:
    """Write the last point of each curve, as "loss 0.25"."""
    curves = {"loss": history.loss, "val_loss": history.val_loss}
    return [f"{name} {curve[-1]:.4g}" for name, curve in curves.items() if curve]
