"""Initial weights. All come from Python's `random`, so `random.seed` fixes them."""

import random
from collections.abc import Callable
from math import cos, log, prod, sin, sqrt, tau
from typing import NamedTuple

import numpy as np

from nn.parameter import new_parameters
from nn.samples import Entries


class Rule(NamedTuple):
    """`draw(n, fan_in, fan_out)` gives n weights, for units with so many inputs and outputs."""

    draw: Callable[[int, int, int], list[float]]


Init = str | Callable[[int, int], float] | Rule  # a user's function draws one weight


def uniform(n: int, bound: float) -> list[float]:
    width, draw = 2 * bound, random.random
    return [width * draw() - bound for _ in range(n)]


def normal(n: int, deviation: float) -> list[float]:
    """Give what n calls of `random.gauss` would, in half the time: Box and Muller's pairs."""
    has_spare = random.getstate()[-1] is not None  # the second of a pair, from an earlier call
    numbers, draw = [random.gauss(0, deviation)] if has_spare else [], random.random
    for _ in range((n - len(numbers)) // 2):
        angle, radius = draw() * tau, sqrt(-2.0 * log(1.0 - draw()))
        numbers.append(cos(angle) * radius * deviation)
        numbers.append(sin(angle) * radius * deviation)
    return numbers if len(numbers) == n else [*numbers, random.gauss(0, deviation)]


RULES = {
    "he": Rule(lambda n, fan_in, fan_out: normal(n, sqrt(2 / fan_in))),
    "glorot": Rule(lambda n, fan_in, fan_out: uniform(n, sqrt(6 / (fan_in + fan_out)))),
    "small": Rule(lambda n, fan_in, fan_out: normal(n, 0.01)),
    "micrograd": Rule(lambda n, fan_in, fan_out: uniform(n, 1.0)),
}


def rule(init: Init) -> Rule:
    """Return the rule of this name, or the one that calls this function for each weight."""
    if isinstance(init, Rule):
        return init
    if callable(init):
        return Rule(lambda n, fan_in, fan_out: [init(fan_in, fan_out) for _ in range(n)])
    if not isinstance(init, str) or init not in RULES:
        raise ValueError(
            f"init must be one of {', '.join(map(repr, RULES))} or a function of "
            f"(fan_in, fan_out), but got {init!r}"
        )
    return RULES[init]


def drawn(shape: tuple[int, ...], draw: Callable[..., list[float]], *settings: float) -> Entries:
    """Return an array of new `Parameter`s, with the numbers of `draw(its size, *settings)`."""
    size = prod(shape)
    return np.fromiter(new_parameters(draw(size, *settings)), object, size).reshape(shape)


def weight_and_bias(
    shape: tuple[int, ...], bias: bool, init: Init | None
) -> tuple[Entries, Entries | None]:
    """Draw weights of shape (outputs, inputs, *kernel), and a bias for each output.

    With no `init`, both are uniform within ±1/√fan_in, as in PyTorch. With one, biases are zero.
    """
    fan_in, fan_out = prod(shape[1:]), shape[0] * prod(shape[2:])
    if init is None:
        bound = 1 / sqrt(fan_in)
        return drawn(shape, uniform, bound), drawn(shape[:1], uniform, bound) if bias else None
    weight = drawn(shape, rule(init).draw, fan_in, fan_out)
    return weight, drawn(shape[:1], lambda n: [0.0] * n) if bias else None
