"""Training mode and evaluation mode, which differ in `Dropout`."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from autograd.compiled import watched

_forced: ContextVar[bool | None] = ContextVar("forced_mode", default=None)


@contextmanager
def mode(*, training: bool) -> Iterator[None]:
    """Run every module in training or evaluation mode in this block, whatever it was set to."""
    token = _forced.set(training)
    try:
        yield
    finally:
        _forced.reset(token)


class Mode:
    """Whether a module is in training mode. Unlike a property, it yields to a subclass's own."""

    def __get__(self, module: object, owner: type) -> bool:
        forced = _forced.get()
        if forced is not None:
            return forced
        return watched(lambda: getattr(module, "_in_training_mode", True))
