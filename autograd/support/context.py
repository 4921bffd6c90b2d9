"""Settings that hold for one `with` block, in one thread."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")


@contextmanager
def set_to(variable: ContextVar[T], value: T) -> Iterator[None]:
    """Give a context variable this value, and its old one back when the block ends."""
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)
