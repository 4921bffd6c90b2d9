"""The function under test: its arguments, the points at which to try it, and its graph there."""

import inspect
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import count, islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from autograd.derivative import grad
from autograd.floats import NUMBERS, number, show
from autograd.op import Op
from autograd.testing.report import listing
from autograd.testing.sampling import draw
from autograd.value import Value

Array = NDArray[Any]
Shape = tuple[int, ...]

MOST_NUMBERS, MOST_SLOPES = 10_000, 250_000
MOST_TRIES = 600  # points to draw, in search of enough that are of use


class TooLargeError(ValueError):
    """The check is past a limit of size."""


@dataclass(frozen=True)
class Point:
    """All the arguments' numbers in one flat array, and those arguments that `at` fixed."""

    x: Array
    fixed: Mapping[str, Any]

    def moved(self, step: Array) -> "Point":
        return Point(self.x + step, self.fixed)


@dataclass
class Run:
    """The graph of f at one point: a leaf for each number in, and a node for each number out."""

    point: Point
    leaves: list[Value]
    outputs: list[Value]

    @property
    def values(self) -> Array:
        return np.array([out._data for out in self.outputs])


class Problem:
    """Calls f on `Value`s. Each variable, of whatever shape, is a span of a point's flat array."""

    def __init__(
        self,
        f: Any,
        at: Mapping[str, Any] | Sequence[Mapping[str, Any]] | None,
        domain: Mapping[str, tuple[float, float]] | None,
        shapes: Mapping[str, int | Shape] | None,
        named: Iterable[str] = (),
        parameters: Mapping[str, Value] | None = None,
    ) -> None:
        if not callable(f):
            raise TypeError(f"f must be a function, but got {type(f).__name__}")
        self.f, self.parameters = f, dict(parameters or {})
        self.present = {name: leaf._data for name, leaf in self.parameters.items()}
        name = str(f.name if isinstance(f, Op) else getattr(f, "__name__", ""))
        self.name = name if name.isidentifier() else "f"
        self.at: list[Any] = list(at) if isinstance(at, list | tuple) and at else [at or {}]
        self.domain, self.declared = domain or {}, shapes or {}
        for option, given in ("at", self.at), ("domain", [domain]), ("shapes", [shapes]):
            if not all(x is None or isinstance(x, Mapping) for x in given):
                raise TypeError(f"{option}= takes a dict by argument name, but got {given[0]!r}")
        if any(fixed.keys() != self.at[0].keys() for fixed in self.at):
            raise ValueError("each point in at= must give the same arguments")
        self.named = list(named)
        mentioned = [*self.at[0], *self.domain, *self.declared, *self.named]
        self.arguments, self.positional = _arguments(f, mentioned)
        for name in mentioned:
            if name not in self.arguments:
                raise ValueError(
                    f"{self.name} has no argument {name!r}: it takes "
                    f"{listing(self.arguments, 20) or 'none'}"
                )
        for name in self.parameters.keys() & set(self.arguments):
            raise ValueError(f"a parameter and an argument are both named {name!r}: rename one")
        self.out_shape: Shape | None = None
        self.twice: list[int] = []  # the numbers whose first derivatives are outputs too
        self._lay_out([name for name in self.at[0] if _numbers(self.at[0][name]) is None])

    def _lay_out(self, plain: list[str]) -> None:
        """Give each variable its shape and span. `plain` arguments go to f just as they came."""
        self.shapes = {name: self._shape(name) for name in self.arguments if name not in plain}
        self.shapes.update(dict.fromkeys(self.parameters, ()))
        if (size := sum(map(math.prod, self.shapes.values()))) > MOST_NUMBERS:
            raise ValueError(
                f"a check takes at most {MOST_NUMBERS:,} numbers, but got {size:,}. "
                "Use smaller shapes: a formula that is right for 3×4 is right for any size"
            )
        if not size:
            raise ValueError(f"{self.name} has no numeric argument or parameter to check")
        self.labels: list[str] = []
        self.spans: dict[str, slice] = {}
        for name, shape in self.shapes.items():
            self.spans[name] = slice(len(self.labels), len(self.labels) + math.prod(shape))
            self.labels += [name + subscript(index) for index in np.ndindex(shape)]
        self.free = [name for name in self.arguments if name not in self.at[0]]
        self.low, self.high = np.full(size, -np.inf), np.full(size, np.inf)
        for name, ends in self.domain.items():
            if np.shape(ends) != (2,) or not number(ends[0]) < number(ends[1]):
                raise ValueError(f"the domain of {name} must be (low, high), but got {ends!r}")
            if name in self.spans:
                self.low[self.spans[name]], self.high[self.spans[name]] = ends

    def _shape(self, name: str) -> Shape:
        shapes = {np.shape(fixed[name]) for fixed in self.at if name in fixed}
        if name in self.declared:
            shape = np.atleast_1d(self.declared[name]).tolist()
            if not all(type(n) is int and n > 0 for n in shape):
                raise ValueError(f"the shape of {name} must be like 3 or (2, 3), but got {shape}")
            shapes.add(tuple(shape))
        if len(shapes) > 1:
            raise ValueError(f"{name} is given more than one shape: {sorted(shapes)}")
        return shapes.pop() if shapes else ()

    @property
    def outputs(self) -> int:
        """How many numbers f returns."""
        return math.prod(self.out_shape or ())

    def settle(self) -> None:
        """Try f once. If it fails on `Value`s, a fixed integer may be an index, as in z[y]."""
        whole = [
            name
            for name in self.at[0]
            if name not in self.named and np.asarray(self.at[0][name]).dtype.kind in "biu"
        ]
        plain = [name for name in self.arguments if name not in self.shapes]
        attempts = [[], *([name] for name in reversed(whole)), whole]
        errors = []
        for extra in attempts:
            if len(plain) + len(extra) == len(self.arguments) and extra and not self.parameters:
                continue
            self._lay_out(plain + extra)
            try:
                self.call(self.f, self._arguments(next(self.points(0)))[0], self.positional)
            except (IndexError, KeyError, TypeError) as error:
                errors.append(error)
                continue
            except (ArithmeticError, ValueError):
                pass  # this point may just be outside f's domain
            return
        errors[0].add_note(
            f"{self.name} was called with a Value for each argument. "
            "For a vector or a matrix, give its size in shapes="
        )
        raise errors[0]

    def points(self, seed: int) -> Iterator[Point]:
        """Yield the points of `at`, again and again if they leave some arguments to sample."""
        rng = np.random.default_rng(seed)
        for k in count() if self.free else range(len(self.at)):
            x, fixed = draw(rng, k // len(self.at), self.low, self.high), self.at[k % len(self.at)]
            for name, given in {**fixed, **self.present}.items():
                if name in self.spans:
                    x[self.spans[name]] = np.ravel(np.asarray(_numbers(given)))
            yield Point(x, fixed)

    def _arguments(self, point: Point) -> tuple[dict[str, Any], list[Value]]:
        leaves = [Value(x, label=s) for x, s in zip(point.x.tolist(), self.labels, strict=True)]
        for name, parameter in self.parameters.items():
            k = self.spans[name].start
            parameter.data, leaves[k] = leaves[k]._data, parameter
        return self._split(np.array(leaves), point), leaves

    def _split(self, flat: Array, point: Point) -> dict[str, Any]:
        arguments = {name: point.fixed.get(name) for name in self.arguments}
        for name in arguments.keys() & self.shapes.keys():
            part, shape = flat[self.spans[name]], self.shapes[name]
            arguments[name] = part.reshape(shape).copy() if shape else part.item()
        return arguments

    def floats(self, point: Point) -> dict[str, Any]:
        """The arguments for a hand-derived function. A fixed integer stays one, to index with."""
        arguments = self._split(point.x, point)
        for name, given in point.fixed.items():
            if isinstance(given, int | np.integer) and name not in self.named:
                arguments[name] = given if given == arguments[name] else arguments[name]
        return arguments

    @staticmethod
    def call(f: Callable[..., Any], arguments: dict[str, Any], positional: int) -> Any:
        items = list(arguments.items())
        return f(*(x for _, x in items[:positional]), **dict(items[positional:]))

    def run(self, point: Point) -> Run:
        """Build the graph of f at `point`, and of its first derivatives for a second-order check."""
        arguments, leaves = self._arguments(point)
        result = np.array(self.call(self.f, arguments, self.positional), dtype=object)
        if not result.size or not all(isinstance(x, (Value, *NUMBERS)) for x in result.flat):
            raise TypeError(f"{self.name} must return a Value or several, but gave {result}")
        if self.out_shape not in (None, result.shape):
            raise TypeError(f"{self.name} gave shape {self.out_shape}, and then {result.shape}")
        self.out_shape = result.shape
        if (slopes := result.size * (1 + len(self.twice)) * len(leaves)) > MOST_SLOPES:
            raise TooLargeError(
                f"a check takes at most {MOST_SLOPES:,} slopes, but this one has {slopes:,}. "
                "Use smaller shapes"
            )
        outputs = [x if isinstance(x, Value) else Value(x) for x in result.flat]
        for out in outputs[: result.size if self.twice else 0]:
            outputs += grad(out, [leaves[k] for k in self.twice])
        return Run(point, leaves, outputs)

    def runs(self, seed: int) -> Iterator[Run | None]:
        """Yield the graph at each point in turn, or None where f is not defined."""
        errors = []
        tries = 0
        for point in islice(self.points(seed), MOST_TRIES * len(self.at)):
            tries += 1
            try:
                run = self.run(point)
            except TooLargeError:
                raise
            except (ArithmeticError, ValueError) as error:  # f may guard its own domain
                errors.append(error)
                yield None
            else:
                yield run if np.isfinite(run.values[: self.outputs]).all() else None
        if len(errors) == tries:
            raise errors[0]

    def where(self, point: Point) -> str:
        """Write a point, as "w = 0.5, x = [1, 2]"."""
        parts = [
            f"{name} = {_written(x) if name in self.shapes else repr(x)}"
            for name, x in self._split(point.x, point).items()
        ]
        return ", ".join(parts) or "the parameters' present values"


def subscript(index: Iterable[Any]) -> str:
    """Write an array index as [1,2], and that of a scalar as nothing."""
    text = ",".join(map(str, index))
    return text and f"[{text}]"


def _written(x: Any) -> str:
    if not np.ndim(x):
        return show(x)
    most = 6 if np.size(x) <= 36 else 3
    return f"[{', '.join([*map(_written, x[:most]), *['…'] * (len(x) > most)])}]"


def _numbers(given: Any) -> Array | None:
    """Return a fixed argument as floats, or None if it is something else, such as a function."""
    items = np.array(given, dtype=object)
    flat = [x._data if isinstance(x, Value) else x for x in items.flat]
    if not all(isinstance(x, NUMBERS) for x in flat):
        return None
    return np.array(flat, dtype=float).reshape(items.shape)


def _arguments(f: Any, mentioned: list[str]) -> tuple[list[str], int]:
    """Name the arguments to give f, and count those that can go by position.

    One with a default keeps it, unless the call to the checker mentions it.
    """
    try:
        found = list(inspect.signature(getattr(f, "forward", f)).parameters.values())
    except (TypeError, ValueError):  # written in C
        found = [inspect.Parameter("x", inspect.Parameter.VAR_POSITIONAL)]
    if [p.kind for p in found[:1]] == [inspect.Parameter.VAR_POSITIONAL]:
        n = len(f.slopes) if isinstance(f, Op) else 1
        names = list(dict.fromkeys(mentioned)) if n == 1 else []
        names = names or (["x"] if n == 1 else [f"x{k}" for k in range(n)])
        return names, len(names)
    found = [p for p in found if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    used = [p for p in found if p.default is p.empty or p.name in mentioned]
    positional = sum(p is q and p.kind != p.KEYWORD_ONLY for p, q in zip(used, found, strict=False))
    return ["x" if p.name == "self" else p.name for p in used], positional
