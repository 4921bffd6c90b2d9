"""`TraceError`, and finding the line of the user's code that it is about."""

import linecache
import os
import sys
import traceback
from collections.abc import Iterable
from types import CodeType, FrameType
from typing import NoReturn

Line = tuple[str, int]  # a file's name, and a line's number

_LIBRARIES = {"autograd", "nn", "numpy", *sys.stdlib_module_names} - {"__main__"}


class TraceError(RuntimeError):
    """A function cannot be compiled, because one sample's graph would not hold for the others."""


class TooLargeError(TraceError):
    """One sample's graph is past the limit."""


def described(line: Line) -> str:
    """Name a line and its file. A notebook's cell has a made-up path, which would help nobody."""
    filename, number = line
    return f"line {number} of {filename}" if os.path.isfile(filename) else f"line {number}"


def refuse(cause: str, line: Line | None = None) -> NoReturn:
    """Raise a `TraceError` for this cause, at `line` or else at the user's line that is running."""
    place = ""
    if line := line or users_line():
        source = linecache.getline(*line).strip()
        place = f"At {described(line)}{f', `{source}`' if source else ''}. "
    raise TraceError(
        f"cannot compile this function: {cause}. {place}To run it as it is, one sample at a time, "
        "pass compiled=False to fit or predict, or call backward() yourself"
    )


def users_line() -> Line | None:
    """Return the innermost line of the user's that is running."""
    return _first_users(traceback.walk_stack(sys._getframe()))


def raised_at(error: BaseException) -> Line | None:
    """Return the innermost line of the user's that an error came through."""
    return _first_users(reversed([*traceback.walk_tb(error.__traceback__)]))


def _first_users(frames: Iterable[tuple[FrameType, int]]) -> Line | None:
    for frame, number in frames:
        if is_users(frame.f_globals.get("__name__")) and not is_installed(frame.f_code):
            return frame.f_code.co_filename, number
    return None


def is_users(module: object) -> bool:
    """Tell whether the module of this name is neither ours, NumPy's nor Python's."""
    return str(module).partition(".")[0] not in _LIBRARIES


def is_installed(code: CodeType) -> bool:
    """Tell whether code came with a package, so that a line of it would not help the user."""
    return "site-packages" in code.co_filename or "dist-packages" in code.co_filename
