"""The function under test: its arguments, the points at which to try it, and its graph there."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, replace
from itertools import count, islice
from typing import Any

import numpy as np

from autograd.arrays import array
from autograd.derivative import grad
from autograd.support.floats import NUMBERS, number, show
from autograd.testing.inputs.allocation import Namespace, arrays_of_values, modules_in
from autograd.testing.inputs.arguments import (
    Arguments,
    At,
    Domain,
    Floats,
    Function,
    Mask,
    SetupError,
    Shape,
    Shapes,
    as_floats,
    converted,
    copied,
    names_of,
    parameters_of,
    title_of,
    untracked,
    variable_for,
)
from autograd.testing.inputs.captured import plain, preserved, trimmed, watching
from autograd.testing.inputs.inner import Locals, own_nodes
from autograd.testing.inputs.sampling import draw
from autograd.testing.report import listing
from autograd.value import Value

MOST_NUMBERS, MOST_SLOPES = 10_000, 250_000
MOST_TRIES = 600  # points to draw, in search of enough that are of use


@dataclass(frozen=True)
class Point:
    """All the variables' numbers in one flat array, and those arguments that `at` fixed."""

    x: Floats
    fixed: Mapping[str, Any]
    seed: int = 0  # for what else is drawn at this point

    def moved(self, shift: Floats) -> "Point":
        return replace(self, x=self.x + shift)


@dataclass
class Run:
    """The graph of f at one point: a node for each number of a variable, and for each result."""

    point: Point
    leaves: list[Value]
    outputs: list[Value]

    @property
    def values(self) -> Floats:
        return np.array([out.data for out in self.outputs])


class Problem:
    """Calls f on `Value`s. Each variable, of whatever shape, is a span of a point's flat array.

    The variables are the `numeric` arguments, any `parameters`, and the `inner` variables of f
    that are asked about. f works those out itself, so their numbers in a point mean nothing.
    """

    def __init__(
        self,
        f: Function,
        at: At,
        domain: Domain,
        shapes: Shapes,
        named: Iterable[str] = (),
        parameters: Mapping[str, Value] | None = None,
    ) -> None:
        if not callable(getattr(f, "forward", f)):
            raise SetupError(f"f must be a function, but got {type(f).__name__}")
        self.function, self.parameters = f, dict(parameters or {})
        self.present = {name: leaf.data for name, leaf in self.parameters.items()}
        self.name = self.title = title_of(f)  # in ∂name/∂x, and in a sentence about its code
        self.preserved = preserved(f)
        self._read_options(at, domain, shapes)
        self._name_variables(list(named))
        self.out_shape: Shape | None = None
        self.graphs: set[int] = set()  # a hash of each graph that f has built
        self.twice: list[int] = []  # the numbers whose first derivatives are outputs too
        self.inner: list[str] = []
        self.modules: list[Namespace] = []  # those in which np.zeros must hold Values
        self._try_out()
        self.add_inner([name for name in self.named if name not in self.arguments])

    # Setting up.

    def _read_options(self, at: At, domain: Domain, shapes: Shapes) -> None:
        points: list[Any] = list(at) if isinstance(at, list | tuple) and at else [at]
        for option, given in ("at", points), ("domain", [domain]), ("shapes", [shapes]):
            if not all(x is None or isinstance(x, Mapping) for x in given):
                raise SetupError(f"{option}= takes a dict by argument name, but got {given[0]!r}")
        self.at: list[Arguments] = [{k: untracked(x) for k, x in (p or {}).items()} for p in points]
        self.domain, self.declared = domain or {}, shapes or {}
        if any(fixed.keys() != self.at[0].keys() for fixed in self.at):
            raise ValueError("each point in at= must give the same arguments")

    def _name_variables(self, keys: list[str]) -> None:
        code = getattr(plain(self.function), "__code__", None)
        taken = [p.name for p in parameters_of(getattr(self.function, "forward", self.function))]
        names = dict.fromkeys((*code.co_varnames, *code.co_cellvars) if code else ())
        self.locals = [name for name in names if name not in taken and name != "self"]
        placed = [*self.at[0], *self.domain, *self.declared]
        self._known = [*names_of(self.function, placed)[0], *taken, *self.locals]
        self.named = list(dict.fromkeys(map(self.variable, keys)))
        mentioned = [*placed, *(name for name in self.named if name not in self.locals)]
        self.arguments, self.positional = self._signature(mentioned)
        for name in mentioned:
            if name not in self.arguments:
                inside = f", and its variables are {listing(self.locals, 20)}"
                raise ValueError(
                    f"{self.title} has no argument {name!r}: it takes "
                    f"{listing(self.arguments, 20) or 'none'}"
                    f"{inside if self.locals and name not in placed else ''}"
                )
            if name in self.named and name in self.at[0] and as_floats(self.at[0][name]) is None:
                raise ValueError(f"cannot differentiate by {name}: at= gives it no real number")
        if twins := self.parameters.keys() & set(self.arguments):
            raise ValueError(f"{listing(twins)} names a parameter and an argument: rename one")
        self.free = [name for name in self.arguments if name not in self.at[0]]
        # Integers may be labels or counts, unless a derivative is asked for by their name.
        self.whole = [x for x in self.at[0] if x not in self.named and self._holds(x, "biu")]

    def _signature(self, mentioned: list[str]) -> tuple[list[str], int]:
        return names_of(self.function, mentioned)

    def variable(self, key: str) -> str:
        """Return the variable that a key such as "dW" stands for."""
        return variable_for(key, self._known) or key

    def _holds(self, name: str, kinds: str) -> bool:
        given = [fixed[name] for fixed in self.at]
        return all(as_floats(x) is not None and np.asarray(x).dtype.kind in kinds for x in given)

    def _try_out(self) -> None:
        """Run f once. If it fails on `Value`s, a fixed argument may be an index, as in z[y]."""
        unnamed = [name for name in self.at[0] if name not in self.named]
        always = [x for x in unnamed if as_floats(self.at[0][x]) is None]
        always += [x for x in unnamed if self._holds(x, "b") and self.free]
        attempts = [[], *([name] for name in reversed(self.whole)), self.whole, unnamed]
        failures: list[tuple[list[str], Exception]] = []
        for _ in range(2):  # the second time, with an np.zeros that holds Values
            for extra in attempts:
                if extra and {*always, *extra} == {*self.arguments, *self.parameters}:
                    continue
                self._lay_out(always + extra)
                try:
                    self._call(next(self.points(0)), None)
                    return
                except SetupError:
                    raise
                except Exception as error:
                    failures.append((extra, error))
            self.modules = [module for _, error in failures for module in modules_in(error)]
        for extra, failure in reversed(failures):
            if isinstance(failure, ArithmeticError | ValueError) and extra in attempts[:-1]:
                self._lay_out(always + extra)  # this point may just be outside f's domain
                return
        raise self._broken(failures[len(failures) // 2][1])

    def _broken(self, error: Exception) -> SetupError:
        broken = SetupError(
            f"{self.title} raised {type(error).__name__}: {error}\n{self.title} is called with a "
            "Value for each argument, or with an array of them for one that has a size in shapes="
        )
        broken.__cause__ = trimmed(error)
        return broken

    def _lay_out(self, untouched: list[str]) -> None:
        """Give each variable its span. The `untouched` arguments go to f just as they came."""
        self.numeric = [name for name in self.arguments if name not in untouched]
        shapes = {name: self._shape(name) for name in self.numeric}
        shapes.update(dict.fromkeys(self.parameters, ()))
        if not any(map(math.prod, shapes.values())):
            raise ValueError(
                f"{self.title} has no numeric argument or parameter to check. "
                "Give it an argument, and only real numbers for it in at="
            )
        self.shapes: dict[str, Shape] = {}
        self.spans: dict[str, slice] = {}
        self.labels: list[str] = []
        for name, shape in shapes.items():
            self._add(name, shape)
        self.low, self.high = np.full(len(self.labels), -np.inf), np.full(len(self.labels), np.inf)
        for name, ends in self.domain.items():
            if np.shape(ends) != (2,) or not number(ends[0]) < number(ends[1]):
                raise ValueError(f"the domain of {name} must be (low, high), but got {ends!r}")
            if name in self.spans:
                self.low[self.spans[name]], self.high[self.spans[name]] = ends

    def _add(self, name: str, shape: Shape) -> None:
        if (size := len(self.labels) + math.prod(shape)) > MOST_NUMBERS:
            raise SetupError(
                f"a check takes at most {MOST_NUMBERS:,} numbers, but got {size:,} or more. "
                "Use smaller shapes: a formula that is right for 3×4 is right for any size"
            )
        self.shapes[name], self.spans[name] = shape, slice(len(self.labels), size)
        self.labels += [name + subscript(index) for index in np.ndindex(shape)]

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

    def add_inner(self, names: list[str]) -> None:
        """Make variables of some of f's own. Points drawn before this are too short for them."""
        first = next(filter(None, self.runs(0)), None) if names else None
        if names and not first:
            raise SetupError(f"{self.title} is not finite. Say where it is with domain= or at=")
        for name in names if first else ():
            assert first
            watch = Locals([name])
            self._call(first.point, watch)
            self._nodes_of(name, watch)
            self._add(name, np.shape(as_floats(watch.names[name])))
            self.inner.append(name)

    def _nodes_of(self, name: str, watch: Locals) -> list[Value]:
        variable = watch.names.get(name)
        nodes, numbers = own_nodes(variable), as_floats(variable)
        if not nodes or numbers is None or numbers.shape != self.shapes.get(name, numbers.shape):
            raise SetupError(
                f"cannot differentiate by {name}: at the end of {self.title} it must be a number "
                "or an array of one shape, worked out from the arguments"
            )
        return nodes

    # Running f.

    @property
    def outputs(self) -> int:
        """How many numbers f returns."""
        return math.prod(self.out_shape or ())

    def points(self, seed: int) -> Iterator[Point]:
        """Yield the points of `at`, again and again if they leave some arguments to sample."""
        rng = np.random.default_rng(seed)
        for k in count() if self.free else range(len(self.at)):
            x, fixed = draw(rng, k // len(self.at), self.low, self.high), self.at[k % len(self.at)]
            for name, given in {**fixed, **self.present}.items():
                if name in self.spans:
                    x[self.spans[name]] = np.ravel(np.asarray(as_floats(given)))
            x = np.concatenate([x, np.zeros(len(self.labels) - len(x))])
            yield Point(x, fixed, hash((seed, k)) % 2**32)

    def floats(self, point: Point, whole: Collection[str] = ()) -> Arguments:
        """Return fresh arguments for an answer: floats, but integers for the `whole` ones."""
        arguments = self._split(point.x, point)
        for name in set(whole) & set(self.numeric):
            given = np.array(point.fixed[name])
            if np.array_equal(given, arguments[name]):  # the point may have been moved
                arguments[name] = given if given.ndim else given.item()
        return arguments

    def _split(self, flat: np.ndarray[Any, Any], point: Point) -> Arguments:
        arguments = {}
        for name in self.arguments:
            if name in self.shapes:
                part, shape = flat[self.spans[name]], self.shapes[name]
                arguments[name] = part.reshape(shape).copy() if shape else part.item()
            else:
                arguments[name] = converted(point.fixed[name], copied)
        return arguments

    def call(self, f: Function, arguments: Arguments, point: Point) -> Any:
        items = list(arguments.items())
        return f(*(x for _, x in items[: self.positional]), **dict(items[self.positional :]))

    def _call(self, point: Point, watch: Locals | None) -> tuple[object, list[Value]]:
        """Return f's result on new leaves, and those leaves."""
        numbers = point.x[: len(self.low)].tolist()
        leaves = [Value(x, label=label) for x, label in zip(numbers, self.labels, strict=False)]
        for name, parameter in self.parameters.items():
            k = self.spans[name].start
            parameter.data, leaves[k] = leaves[k].data, parameter
        arguments = self._split(np.array(leaves), point)
        for name in self.numeric:
            if self.shapes[name]:
                arguments[name] = array(arguments[name], label=name)
        watched = watching(self.function, watch) if watch else nullcontext()
        with self.preserved, arrays_of_values(self.modules), watched:
            return self.call(self.function, arguments, point), leaves

    def run(self, point: Point, watch: Locals | None = None) -> Run:
        """Build the graph of f at `point`, and for a second-order check that of its slopes."""
        watch = watch or (Locals(self.inner) if self.inner else None)
        try:
            returned, leaves = self._call(point, watch)
        except (ArithmeticError, ValueError):  # f may guard its own domain
            raise
        except Exception as error:
            raise self._broken(error) from error
        for name in self.inner if watch else ():
            assert watch
            leaves += self._nodes_of(name, watch)
        result = np.array(returned, dtype=object)
        if not result.size or not all(isinstance(x, (Value, *NUMBERS)) for x in result.flat):
            raise SetupError(f"{self.title} must return a Value or several, but gave {result}")
        if self.out_shape not in (None, result.shape):
            raise SetupError(f"{self.title} gave shape {self.out_shape}, and then {result.shape}")
        self.out_shape = result.shape
        if (slopes := result.size * (1 + len(self.twice)) * len(leaves)) > MOST_SLOPES:
            raise SetupError(
                f"a check takes at most {MOST_SLOPES:,} slopes, but this one has {slopes:,}. "
                "Use smaller shapes"
            )
        outputs = [x if isinstance(x, Value) else Value(x) for x in result.flat]
        if self.twice:
            outputs += [d for out in outputs for d in grad(out, [leaves[k] for k in self.twice])]
        return Run(point, leaves, outputs)

    def trace(self, point: Point) -> tuple[Run, Arguments]:
        """Return the graph at `point`, and f's arguments and variables as they were at its end."""
        watch = Locals(self.inner)
        return self.run(point, watch), watch.names

    def runs(self, seed: int) -> Iterator[Run | None]:
        """Yield the graph at each point in turn, or None where f is not defined."""
        errors = []
        tries = 0
        for point in islice(self.points(seed), MOST_TRIES * len(self.at)):
            tries += 1
            try:
                run = self.run(point)
            except SetupError:
                raise
            except (ArithmeticError, ValueError) as error:
                errors.append(error)
                yield None
            else:
                yield run if np.isfinite(run.values[: self.outputs]).all() else None
        if len(errors) == tries:
            raise self._broken(errors[0])

    def mask(self, names: Iterable[str]) -> Mask:
        """Mark the numbers of a point that belong to these variables."""
        mask = np.zeros(len(self.labels), dtype=bool)
        for name in self.spans.keys() & set(names):
            mask[self.spans[name]] = True
        return mask

    def where(self, point: Point) -> str:
        """Write a point, as "w = 0.5, x = [1, 2]"."""
        parts = [
            f"{name} = {written(x) if name in self.shapes else repr(x)}"
            for name, x in self._split(point.x, point).items()
        ]
        return ", ".join(parts) or "the parameters' present values"


def subscript(index: Iterable[object]) -> str:
    """Write an array index as [1,2], and that of a scalar as nothing."""
    text = ",".join(map(str, index))
    return text and f"[{text}]"


def written(x: Any) -> str:
    """Write a number, or the first few of an array."""
    if not np.ndim(x):
        return show(x)
    most = 6 if np.size(x) <= 36 else 3
    return f"[{', '.join([*map(written, x[:most]), *['…'] * (len(x) > most)])}]"
