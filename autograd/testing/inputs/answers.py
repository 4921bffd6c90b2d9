"""The hand-derived functions: which derivative each one claims to be, and what it returned."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from reprlib import repr as short_repr
from typing import Any

import numpy as np

from autograd.testing.inputs.arguments import Floats, Shape, as_floats, caller
from autograd.testing.inputs.captured import preserved
from autograd.testing.inputs.problem import Point, Problem, subscript
from autograd.testing.report import listing
from autograd.text.notation import partial

Key = tuple[str, ...]  # the variables of one derivative: ("w",), or ("w", "b") for ∂²f/∂w∂b


@dataclass
class Fault:
    """An answer that is no slope at all. `text` continues the sentence "∂f/∂x ..."."""

    text: str
    kind: str = "unknown"
    error: Exception | None = None
    given: Floats | None = None  # the numbers, if only their shape is wrong


class Question:
    """One derivative to check: a block of the Jacobian, with the shape that a person gives it."""

    def __init__(self, problem: Problem, key: Key) -> None:
        assert problem.out_shape is not None
        self.problem, self.key, self.variable = problem, key, ", ".join(dict.fromkeys(key))
        self.columns = problem.spans[key[-1]]
        self.rows = np.arange(outputs := math.prod(problem.out_shape))
        if len(key) == 2:  # the outputs are followed by each one's first derivatives
            span = problem.spans[key[0]]
            firsts = problem.twice.index(span.start) + np.arange(span.stop - span.start)
            self.rows = (outputs + self.rows[:, None] * len(problem.twice) + firsts).ravel()
        self.inner = tuple(n for name in key for n in problem.shapes[name])
        self.shape = (problem.out_shape if outputs > 1 else ()) + self.inner
        self.title = title(problem.name, key)

    def block(self, table: Floats) -> Floats:
        return table[self.rows, self.columns]

    def entry(self, flat: int) -> str:
        """Write the index of one entry of the block, as the hand-derived function has it."""
        return subscript(np.unravel_index(flat, self.shape))

    def read(self, answer: Any) -> Floats | Fault:
        """Turn what the function returned into a block."""
        if isinstance(answer, Fault):
            return answer
        numbers = as_floats(answer)
        if numbers is None:
            hint = ": is a `return` missing?" if answer is None else ""
            return Fault(f"is {short_repr(answer)}, which is not a real number or an array{hint}")
        if numbers.shape in (self.shape, (*(self.problem.out_shape or ()), *self.inner)):
            return numbers.reshape(len(self.rows), -1)
        shapes = f"{_described(numbers.shape)}, but should be {_described(self.shape)}"
        if numbers.shape == self.shape[::-1]:
            return Fault(f"is transposed: it is {shapes}", "swapped", given=numbers)
        hint = ""
        if numbers.shape == self.inner == self.problem.out_shape:
            hint = ". For a function that acts on each entry alone, check it on a single number"
        elif self.shape != self.inner:
            hint = ", with the output's axes first"
        return Fault(f"has the wrong shape: it is {shapes}{hint}", "wrong-shape", given=numbers)


def title(name: str, key: Key) -> str:
    """Write ∂f/∂w, ∂²f/∂w² or ∂²f/∂w∂b."""
    if len(key) == 1:
        return partial(name, key[0])
    return f"∂²{name}/∂{key[0]}" + ("²" if key[0] == key[1] else f"∂{key[1]}")


def keys_of(derivative: Mapping[Any, Any], order: int) -> dict[Key, Any]:
    """Spell out the keys of a dict of derivatives: for `order=2`, "w" stands for ("w", "w")."""
    spelled = {
        key if isinstance(key, tuple) else (key,) * order: x for key, x in derivative.items()
    }
    if not spelled or any(len(key) != order for key in spelled):
        expected = "argument names" + " or pairs of them" * (order == 2)
        raise ValueError(f"with order={order} the keys must be {expected}: got {list(derivative)}")
    return spelled


def answers_of(problem: Problem, derivative: Any, order: int) -> list["Answer"]:
    """Read what the user gave: a function for each derivative, or one that gives them all."""
    if isinstance(derivative, list | tuple):
        if len(derivative) != len(problem.shapes):
            raise ValueError(
                f"got {len(derivative)} derivatives for {listing(problem.shapes)}. "
                "To check only some, give a dict by argument name"
            )
        derivative = dict(zip(problem.shapes, derivative, strict=True))
    if isinstance(derivative, Mapping):
        return [Answer(problem, g, order, key) for key, g in keys_of(derivative, order).items()]
    return [Answer(problem, derivative, order)]


class Answer:
    """One hand-derived function. It gives the derivative `key`, or with no key all of them."""

    def __init__(self, problem: Problem, given: Any, order: int, key: Key | None = None) -> None:
        if not callable(given):
            raise TypeError(
                f"a derivative must be a function of {listing(problem.arguments)}, "
                f"but got {short_repr(given)}"
            )
        self.problem, self.order, self.key = problem, order, key
        self.given = given
        self._choose(list(problem.shapes))

    def _choose(self, variables: list[str]) -> None:
        self.variables = variables
        self.keys = [self.key] if self.key else list(product(variables, repeat=self.order))

    def settle(self, point: Point) -> None:
        """A function that gives all the slopes may leave out those of the fixed arguments."""
        free = self.problem.free
        if self.key or not free or free == self.variables:
            return
        answer = self.raw(point)
        fits = not any(isinstance(x, Fault) for x in self._split(answer).values())
        # An array that happens to have a row for each argument may still be one gradient.
        doubtful = isinstance(answer, np.ndarray) and any(self.problem.shapes.values())
        if not fits or doubtful:
            self._choose(free)

    def raw(self, point: Point, edited: Any = None) -> Any:
        """Return what the function, or an edited copy, returns; or a `Fault` if it raises."""
        try:
            with preserved(self.given):
                call = caller(self.given if edited is None else edited, self.problem.arguments)
                return call(self.problem.floats(point))
        except Exception as error:
            frames = error.__traceback__
            while frames and frames.tb_frame.f_globals.get("__name__", "").startswith(
                "autograd.testing."
            ):
                frames = frames.tb_next  # show the student's frames, not ours
            text = f"raised {type(error).__name__}: {error}"
            return Fault(text, error=error.with_traceback(frames))

    def __call__(self, point: Point, edited: Any = None) -> dict[Key, Any]:
        answer = self.raw(point, edited)
        return {self.key: answer} if self.key else self._split(answer)

    def _split(self, answer: Any) -> dict[Key, Any]:
        names = self.variables
        if isinstance(answer, Fault):
            return dict.fromkeys(self.keys, answer)
        if isinstance(answer, Mapping):
            given = {k if isinstance(k, tuple) else (k,) * self.order: x for k, x in answer.items()}
            return {key: given.get(key, Fault("is not in the returned dict")) for key in self.keys}
        if len(names) == 1:
            scalar = not self.problem.out_shape and self.problem.shapes[names[0]][:1] != (1,)
            if scalar and isinstance(answer, tuple | list) and len(answer) == 1:
                [answer] = answer  # a sequence with one slope for the one argument
            return {self.keys[0]: answer}
        parts = [answer]
        for _ in range(self.order):
            if not all(_length(part) == len(names) for part in parts):
                each = "a slope" if self.order == 1 else "a row and a column"
                text = f"is not in what was returned. Give a dict, or return {each} for each of"
                return dict.fromkeys(self.keys, Fault(f"{text} {listing(names)}"))
            parts = [x for part in parts for x in part]
        return dict(zip(self.keys, parts, strict=True))


def _length(x: Any) -> int | None:
    return len(x) if isinstance(x, tuple | list) or np.ndim(x) else None


def _described(shape: Shape) -> str:
    return f"of shape {shape}" if shape else "one number"
