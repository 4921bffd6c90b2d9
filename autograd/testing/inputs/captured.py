"""What a user's function reaches besides its arguments: globals, its closure and its own locals."""

import dis
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from inspect import unwrap
from types import CodeType, FrameType, FunctionType, ModuleType, TracebackType
from typing import Any

import numpy as np

from autograd.testing.inputs.names import parameters_of
from autograd.testing.inputs.nests import contents, untracked


def plain(function: Any) -> FunctionType | None:
    """Return the Python function behind a method, a layer, a decorator or a `partial`, if any."""
    function = getattr(function, "forward", function)
    function = getattr(function, "func", function)
    inner = unwrap(getattr(function, "__func__", function))
    return inner if isinstance(inner, FunctionType) else None


def captured(function: object) -> dict[str, object]:
    """Return the outer variables and defaults of a function, and of its module's helpers."""
    found: dict[str, object] = {}
    functions = [first] if (first := plain(function)) else []
    for g in functions:
        names = {x: g.__globals__[x] for x in _globals_in(g.__code__) if x in g.__globals__}
        for name, cell in zip(g.__code__.co_freevars, g.__closure__ or (), strict=True):
            with suppress(ValueError):  # not assigned yet
                names[name] = cell.cell_contents
        names |= {p.name: p.default for p in parameters_of(g) if p.default is not p.empty}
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


class preserved(AbstractContextManager[object]):  # noqa: N801 (it can be entered again and again)
    """Puts back the numbers of the arrays that some functions capture, should they be changed."""

    def __init__(self, *functions: object) -> None:
        held = contents([(captured(g), getattr(g, "__self__", None)) for g in functions])
        objects = [x for x in held if not isinstance(x, ModuleType | type)]
        held += contents([getattr(x, "__dict__", None) for x in objects])
        arrays = map(untracked, {id(x): x for x in held}.values())
        self.saved = [(x, x.copy()) for x in arrays if type(x) is np.ndarray and x.flags.writeable]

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
