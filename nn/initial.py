"""Initial weights. All come from Python's `random`, so `random.seed` fixes them."""

import math
import random
from collections.abc import Callable

import numpy as np

from nn.parameter import new_parameters
from nn.samples import Entries

# A rule draws one weight, given how many inputs a unit has and how many units an input feeds.
Rule = Callable[[int, int], float]
Init = str | Rule


def uniform(bound: float) -> float:
    return random.uniform(-bound, bound)


RULES: dict[str, Rule] = {
    "he": lambda fan_in, fan_out: random.gauss(0, math.sqrt(2 / fan_in)),
    "glorot": lambda fan_in, fan_out: uniform(math.sqrt(6 / (fan_in + fan_out))),
    "small": lambda fan_in, fan_out: random.gauss(0, 0.01),
    "micrograd": lambda fan_in, fan_out: uniform(1),
}


def rule(init: Init) -> Rule:
    """Return the rule of this name. A function is its own rule."""
    if callable(init):
        return init
    if not isinstance(init, str) or init not in RULES:
        raise ValueError(
            f"init must be one of {', '.join(map(repr, RULES))} or a function of "
            f"(fan_in, fan_out), but got {init!r}"
        )
    return RULES[init]


def drawn(shape: tuple[int, ...], draw: Callable[[], float]) -> Entries:
    """Return an array of new `Parameter`s, each from a call of `draw`."""
    parameters = new_parameters([draw() for _ in range(math.prod(shape))])
    return np.fromiter(parameters, object).reshape(shape)


def weight_and_bias(
    shape: tuple[int, ...], bias: bool, init: Init | None
) -> tuple[Entries, Entries | None]:
    """Draw weights of shape (outputs, inputs, *kernel), and a bias for each output.

    With no `init`, both are uniform within ±1/√fan_in, as in PyTorch. With one, biases are zero.
    """
    fan_in, fan_out = math.prod(shape[1:]), shape[0] * math.prod(shape[2:])
    if init is None:
        bound = 1 / math.sqrt(fan_in)
        weight = drawn(shape, lambda: uniform(bound))
        return weight, drawn(shape[:1], lambda: uniform(bound)) if bias else None
    draw = rule(init)
    weight = drawn(shape, lambda: draw(fan_in, fan_out))
    return weight, drawn(shape[:1], lambda: 0.0) if bias else None
