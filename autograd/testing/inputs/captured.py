"""What a user's function reaches besides its arguments: globals, its closure and its own locals."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from inspect import unwrap
from types import CodeType, FrameType, FunctionType
from typing import Any

import numpy as np

Function = Callable[..., Any]
Tracer = Callable[[FrameType, str, Any], Any]


def plain(function: object) -> FunctionType | None:
    """Return the Python function behind a method, a layer, a decorator or a `partial`, if any."""
    function = getattr(function, "forward", function)
    function = getattr(function, "func", function)
    inner = unwrap(getattr(function, "__func__", function))  # type: ignore[arg-type]
    return inner if isinstance(inner, FunctionType) else None


def captured(function: object) -> dict[str, object]:
    """Return the outer variables that a function names, with those of its module's helpers."""
    found: dict[str, object] = {}
    functions = [first] if (first := plain(function)) else []
    for g in functions:
        names = {x: g.__globals__[x] for x in _globals_in(g.__code__) if x in g.__globals__}
        for name, cell in zip(g.__code__.co_freevars, g.__closure__ or (), strict=True):
            with suppress(ValueError):  # not assigned yet
                names[name] = cell.cell_contents
        found = names | found
        for x in names.values():
            if isinstance(x, FunctionType) and x.__module__ == g.__module__ and x not in functions:
                functions.append(x)
    return found


def _globals_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _globals_in(constant)


@contextmanager
def preserved(function: object) -> Iterator[None]:
    """Put back the numbers of the arrays that a function captures, should it write to them."""
    arrays = [x for x in captured(function).values() if isinstance(x, np.ndarray)]
    saved = [(x, x.copy()) for x in arrays if x.flags.writeable]
    try:
        yield
    finally:
        for array, before in saved:
            array[...] = before


@contextmanager
def watching(function: object, tracer: Tracer) -> Iterator[None]:
    """Call `tracer` before each line of the next call of `function`, and at its return."""
    code, outer = getattr(plain(function), "__code__", None), sys.gettrace()
    waiting = [tracer]
    sys.settrace(lambda frame, *_: waiting.pop() if waiting and frame.f_code is code else None)
    try:
        yield
    finally:
        sys.settrace(outer)
