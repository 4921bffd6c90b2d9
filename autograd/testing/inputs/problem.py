"""The function under test: its arguments, the points at which to try it, and its graph there."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import count, islice
from types import FrameType
from typing import Any

import numpy as np

from autograd.derivative import grad
from autograd.support.floats import NUMBERS, number, show
from autograd.testing.inputs.arguments import Floats, Shape, as_floats, names_of, title_of
from autograd.testing.inputs.captured import watching
from autograd.testing.inputs.sampling import draw
from autograd.testing.report import listing
from autograd.value import Value

MOST_NUMBERS, MOST_SLOPES = 10_000, 250_000
MOST_TRIES = 600  # points to draw, in search of enough that are of use


class TooLargeError(ValueError):
    """The check is past a limit of size."""


@dataclass(frozen=True)
class Point:
    """All the arguments' numbers in one flat array, and those arguments that `at` fixed."""

    x: Floats
    fixed: Mapping[str, Any]

    def moved(self, step: Floats) -> "Point":
        return Point(self.x + step, self.fixed)


@dataclass
class Run:
    """The graph of f at one point: a leaf for each number in, and a node for each number out."""

    point: Point
    leaves: list[Value]
    outputs: list[Value]

    @property
    def values(self) -> Floats:
        return np.array([out.data for out in self.outputs])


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
        self.inner: list[str] = []  # the variables inside f whose gradients are checked
        self.function, self.parameters = f, dict(parameters or {})
        self.present = {name: leaf.data for name, leaf in self.parameters.items()}
        self.name = title_of(f)
        at = {} if at is None else at
        self.at: list[Any] = list(at) if isinstance(at, list | tuple) and at else [at]
        self.domain, self.declared = domain or {}, shapes or {}
        for option, given in ("at", self.at), ("domain", [domain]), ("shapes", [shapes]):
            if not all(x is None or isinstance(x, Mapping) for x in given):
                raise TypeError(f"{option}= takes a dict by argument name, but got {given[0]!r}")
        if any(fixed.keys() != self.at[0].keys() for fixed in self.at):
            raise ValueError("each point in at= must give the same arguments")
        self.named = list(named)
        mentioned = [*self.at[0], *self.domain, *self.declared, *self.named]
        self.arguments, self.positional = names_of(f, mentioned)
        for name in mentioned:
            if name not in self.arguments:
                raise ValueError(
                    f"{self.name} has no argument {name!r}: it takes "
                    f"{listing(self.arguments, 20) or 'none'}"
                )
            if name in self.named and name in self.at[0] and as_floats(self.at[0][name]) is None:
                raise ValueError(f"cannot differentiate by {name}: at= gives it no real number")
        if twins := self.parameters.keys() & set(self.arguments):
            raise ValueError(f"{listing(twins)} names a parameter and an argument: rename one")
        self.out_shape: Shape | None = None
        self.graphs: set[int] = set()  # a hash of each graph that f has built
        self.twice: list[int] = []  # the numbers whose first derivatives are outputs too
        self._lay_out([name for name in self.at[0] if as_floats(self.at[0][name]) is None])
        self._find_indices()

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
            raise ValueError(
                f"{self.name} has no numeric argument or parameter to check. "
                "Give it an argument, and only real numbers for it in at="
            )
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

    def _find_indices(self) -> None:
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
                self._call(self._arguments(next(self.points(0)))[0])
            except (AttributeError, IndexError, KeyError, TypeError) as error:
                errors.append(error)
                continue
            except (ArithmeticError, ValueError):
                pass  # this point may just be outside f's domain
            return
        errors[0].add_note(
            f"{self.name} is called with a Value for each argument, or with an array of them "
            "for one that has a size in shapes="
        )
        raise errors[0]

    def points(self, seed: int) -> Iterator[Point]:
        """Yield the points of `at`, again and again if they leave some arguments to sample."""
        rng = np.random.default_rng(seed)
        for k in count() if self.free else range(len(self.at)):
            x, fixed = draw(rng, k // len(self.at), self.low, self.high), self.at[k % len(self.at)]
            for name, given in {**fixed, **self.present}.items():
                if name in self.spans:
                    x[self.spans[name]] = np.ravel(np.asarray(as_floats(given)))
            yield Point(x, fixed)

    def _arguments(self, point: Point) -> tuple[dict[str, Any], list[Value]]:
        leaves = [Value(x, label=s) for x, s in zip(point.x.tolist(), self.labels, strict=True)]
        for name, parameter in self.parameters.items():
            k = self.spans[name].start
            parameter.data, leaves[k] = leaves[k].data, parameter
        return self._split(np.array(leaves), point), leaves

    def _split(self, flat: Floats, point: Point) -> dict[str, Any]:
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

    def _call(self, arguments: dict[str, Any]) -> Any:
        items = list(arguments.items())
        return self.function(
            *(x for _, x in items[: self.positional]), **dict(items[self.positional :])
        )

    def run(self, point: Point) -> Run:
        """Build the graph of f at `point`, and for a second-order check that of its slopes."""
        arguments, leaves = self._arguments(point)
        result = np.array(self._call(arguments), dtype=object)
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
        if self.twice:
            outputs += [d for out in outputs for d in grad(out, [leaves[k] for k in self.twice])]
        return Run(point, leaves, outputs)

    def trace(self, point: Point) -> tuple[Run, dict[str, Any]]:
        """Return the graph at `point`, and f's arguments and variables as they were at its end."""
        names: dict[str, Any] = {}

        def record(frame: FrameType, event: str, _: object) -> object:
            if event == "return":
                names.update(frame.f_locals)
            return record

        with watching(self.function, record):
            return self.run(point), names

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

    def mask(self, names: Iterable[str]) -> Floats:
        """Mark the numbers of a point that belong to these variables."""
        mask = np.zeros(len(self.labels), dtype=bool)
        for name in self.spans.keys() & set(names):
            mask[self.spans[name]] = True
        return mask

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
