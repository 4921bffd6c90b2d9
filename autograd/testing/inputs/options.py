"""`at`, `domain` and `shapes`: the options that say where to check."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from autograd.testing.inputs.arguments import Arguments, SetupError, Shape
from autograd.testing.inputs.names import names_of
from autograd.testing.inputs.nests import untracked

At = Mapping[str, Any] | Sequence[Mapping[str, Any]] | None
Domain = Mapping[str, tuple[float, float]] | None
Shapes = Mapping[str, int | Shape | Mapping[str, int | Shape]] | None


class Options:
    """The options by variable. In a dict of weights, each is a variable, and the dict its owner.

    Such a dict is one in `shapes`, or one of arrays in an `at` that fixes all the arguments of `f`.
    """

    def __init__(self, f: object, at: At, domain: Domain, shapes: Shapes) -> None:
        points: list[Any] = list(at) if isinstance(at, list | tuple) and at else [at]
        for option, given in ("at", points), ("domain", [domain]), ("shapes", [shapes]):
            if not all(x is None or isinstance(x, Mapping) for x in given):
                raise SetupError(f"{option}= takes a dict by argument name, but got {given[0]!r}")
        points, self.domain, shapes = [x or {} for x in points], domain or {}, shapes or {}
        dicts = {name: x for name, x in shapes.items() if isinstance(x, Mapping)}
        names = names_of(f, [*points[0], *shapes])[0]
        if f is not None and points[0].keys() >= set(names):  # else a fixed dict is a setting
            dicts |= {name: x for name, x in points[0].items() if _holds_weights(x, names)}
        self.owners = {key: name for name, x in dicts.items() for key in x}
        if sum(map(len, dicts.values())) > len(self.owners.keys() - names):
            raise SetupError("the keys of a dict of weights must differ from all other variables")
        self.at, self.shapes = [self.spread(x) for x in points], self.spread(shapes)
        if any(fixed.keys() != self.at[0].keys() for fixed in self.at):
            raise ValueError("each point in at= must give the same arguments")

    def spread(self, option: Mapping[str, Any]) -> Arguments:
        """Put the items of each dict of weights in its place."""
        parts = [x if name in self.owners.values() else {name: x} for name, x in option.items()]
        return {name: untracked(x) for part in parts for name, x in part.items()}

    def gathered(self, variables: Arguments) -> Arguments:
        """Return the arguments as f takes them, with each weight back in its dict."""
        arguments: Arguments = {}
        for name, x in variables.items():
            owner = self.owners.get(name)
            place = arguments.setdefault(owner, {}) if owner else arguments
            place[name] = x
        return arguments


def _holds_weights(x: object, taken: list[str]) -> bool:
    items = x.items() if type(x) is dict else ()
    kinds = [type(W) if isinstance(key, str) and key not in taken else None for key, W in items]
    return np.ndarray in kinds and set(kinds) <= {np.ndarray, np.float64, float, int}
