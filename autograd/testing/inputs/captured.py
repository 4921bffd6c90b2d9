"""What a user's function reaches besides its arguments: globals, its closure and its own locals."""

import dis
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from inspect import unwrap
from types import CodeType, FrameType, FunctionType, TracebackType
from typing import Any

import numpy as np

from autograd.testing.inputs.arguments import converted, is_tensor


def plain(function: Any) -> FunctionType | None:
    """Return the Python function behind a method, a layer, a decorator or a `partial`, if any."""
    function = getattr(function, "forward", function)
    function = getattr(function, "func", function)
    inner = unwrap(getattr(function, "__func__", function))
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
    yield from (x.argval for x in dis.get_instructions(code) if x.opname == "LOAD_GLOBAL")
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _globals_in(constant)


def contents(nest: object) -> list[Any]:
    """Flatten nested tuples, lists and dicts. One that holds itself is cut short."""
    items: list[Any] = []
    with suppress(RecursionError):
        converted(nest, items.append)
    return items


class preserved:  # noqa: N801 (a context manager, which can be entered again and again)
    """Puts back the numbers of the arrays that some functions capture, should they be changed."""

    def __init__(self, *functions: object) -> None:
        items = {id(x): x for x in contents([captured(g) for g in functions])}.values()
        arrays = [x.numpy(force=True) if is_tensor(x) else x for x in items]
        self.saved = [(x, x.copy()) for x in arrays if type(x) is np.ndarray and x.flags.writeable]

    def __enter__(self) -> None:
        pass

    def __exit__(self, *error: object) -> None:
        for array, before in self.saved:
            array[...] = before


@contextmanager
def watching(function: object, watch: Callable[[FrameType, str], None]) -> Iterator[None]:
    """Call `watch` with each event of the next call of `function`: its lines, then its return."""
    code, outer = getattr(plain(function), "__code__", None), sys.gettrace()

    def tracer(frame: FrameType, event: str, _: object) -> Any:
        watch(frame, event)
        return tracer

    waiting = [tracer]
    sys.settrace(lambda frame, *_: waiting.pop() if waiting and frame.f_code is code else None)
    try:
        yield
    finally:
        sys.settrace(outer)


def users_frames(error: BaseException) -> list[TracebackType]:
    """List an error's traceback from the first frame that is not the checker's."""
    frames: list[TracebackType] = []
    entry = error.__traceback__
    while entry:
        module = entry.tb_frame.f_globals.get("__name__", "")
        if frames or not module.startswith("autograd.testing."):
            frames.append(entry)
        entry = entry.tb_next
    return frames


def trimmed(error: Exception) -> Exception:
    """Return an error with a traceback that starts in the user's code."""
    return error.with_traceback(next(iter(users_frames(error)), None))
