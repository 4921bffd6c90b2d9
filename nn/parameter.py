"""`Parameter`: a weight that a model learns, and the label that drawings give it."""

import re
from collections.abc import Iterable, Mapping
from itertools import product

from autograd import Value
from nn.samples import Array


class Parameter(Value):
    """A leaf that training changes. A `Module` finds the ones among its attributes.

    Unless you give it a label, its model gives it one that no other weight of the model has.
    """

    __slots__ = ("_default_label", "_frozen", "_key")

    def __init__(self, data: float, label: str = "") -> None:
        super().__init__(data, label=label)
        self._frozen = False
        self._key = self._default_label = ""  # its array's key in `state_dict`, and its own label


def subscripts(shape: Iterable[int]) -> list[str]:
    """Write each place in an array: "[0,0]", "[0,1]" and so on, or just "" for a lone number."""
    places = product(*(map(str, range(n)) for n in shape))
    return [f"[{','.join(place)}]" if place else "" for place in places]


def give_labels(weights: Mapping[str, Array]) -> None:
    """Label a model's weights after their keys: `layers.0.weight` has w0[0,0], w0[0,1]..."""
    proposed: list[tuple[Parameter, str]] = []
    taken: set[str] = set()
    seen: set[int] = set()
    for key, array in weights.items():
        stem = _shorten(key)
        for p, subscript in zip(array.flat, subscripts(array.shape), strict=True):
            if id(p) in seen:
                continue
            seen.add(id(p))
            if not isinstance(p, Parameter) or p.label not in ("", p._default_label):
                taken.add(p.label)
            elif key.endswith(p._key):
                p._key = key
                proposed.append((p, stem + subscript))
            else:  # borrowed from another model, which must go on telling it from its other weights
                proposed.append((p, p._default_label))
    for p, label in proposed:
        while label in taken:
            label += "′"
        taken.add(label)
        p.label = p._default_label = label


def _shorten(key: str) -> str:
    key = re.sub(r"\b(?:(w)eight|(b)ias)(_[ih]h)?$", r"\1\2\3", key)
    return re.sub(r"(?:\blayers\.)?\b(\d+)\.(?:cell\.)?([wb](?:_[ih]h)?)$", r"\2\1", key)
