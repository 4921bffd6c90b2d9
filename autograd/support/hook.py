"""The one hook by which the compiler watches a function run."""

from contextvars import ContextVar
from typing import Any

tracer: ContextVar[Any] = ContextVar("tracer", default=None)  # None, unless a trace is recording
