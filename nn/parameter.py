"""`Parameter`: a weight that a model learns, and the label that drawings give it."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np

from autograd import Array, Value
from autograd.arrays import wrap
from autograd.support.bulk import new_leaves
from autograd.support.floats import numbers
from nn.samples import Entries


class Parameter(Value):
    """A leaf that training changes. A `Module` finds the ones among its attributes.

    Given an array or a list of numbers, it makes an `autograd.Array` with a `Parameter` for each.
    Unless you give it a label, its model gives it one that no other weight of the model has.
    """

    # Its label is `_head + _tail`, so that a net's weights share a few strings.
    __slots__ = ("_default_label", "_frozen", "_key", "_tail")
    _head: Any = vars(Value)["label"]  # the slot that the property below hides

    def __new__(cls, data: Any = 0.0, label: str = "", *_: Any, **__: Any) -> Any:
        # A subclass may take other arguments.
        if isinstance(data, float) or cls is not Parameter or not np.ndim(data):
            return object.__new__(cls)
        given = numbers(data.data if isinstance(data, Array) else data)
        entries = new_parameters(given.ravel().tolist())
        if label:
            for entry, text in zip(entries, subscripts(given.shape, label), strict=True):
                entry.label = text
        return wrap(np.fromiter(entries, object).reshape(given.shape))

    def __init__(self, data: Any, label: str = "") -> None:
        self._frozen, self._tail = False, ""
        self._key = self._default_label = ""  # its array's key in `state_dict`, and its own `_head`
        Value.__init__(self, data, (), "", label)

    @property
    def label(self) -> Any:
        """Its name in drawings."""
        return self._head + self._tail if self._tail else self._head

    @label.setter
    def label(self, label: str) -> None:
        if tail := getattr(self, "_tail", ""):  # a released pickle has none
            self._default_label += tail
        self._head, self._tail = label, ""


def new_parameters(data: Iterable[float]) -> list[Parameter]:
    """Make a `Parameter` of each number, faster than by calling the class, which takes arrays."""
    made = new_leaves(Parameter, data)
    for p in made:
        p._frozen = False
        p._head = p._tail = p._key = p._default_label = ""
    return made


def unfrozen(weights: list[Any]) -> list[Any]:
    """Leave out the frozen ones."""
    try:
        return [p for p in weights if not p._frozen]
    except AttributeError:  # a plain `Value` cannot be frozen
        return [p for p in weights if not getattr(p, "_frozen", False)]


def subscripts(shape: Sequence[int], stem: str = "") -> list[str]:
    """Write each place in an array after `stem`: w[0,0], w[0,1]..., or just w for one number."""
    return [head + tail for head, tail in _halves(shape, stem)]


def _halves(shape: Sequence[int], stem: str) -> Iterator[tuple[str, str]]:
    """Yield each subscript in two pieces: one that its row shares, and one that its column does."""
    heads, tails, before = [stem], [""], "["
    for axis, size in enumerate(shape, 1):
        heads = [head + tail for head in heads for tail in tails]
        tails, before = [f"{before}{i}{']' * (axis == len(shape))}" for i in range(size)], ","
    return product(heads, tails)


def give_labels(weights: Mapping[str, Entries]) -> None:
    """Label a model's weights after their keys: `layers.0.weight` has w0[0,0], w0[0,1]..."""
    stems = {_shorten(key).partition("[")[0] for key in weights}
    if len(stems) < len(weights) or not _give_plain_labels(weights):
        _give_labels_around_others(weights)


def _give_plain_labels(weights: Mapping[str, Entries]) -> bool:
    """Label the weights in one pass, but give up at any that is tied, borrowed or the user's."""
    keys = set()
    for key, array in weights.items():
        keys.add(key)
        inner = ""  # the key that the last weight had in a part of this model
        for p, (head, tail) in zip(array.flat, _halves(array.shape, _shorten(key)), strict=True):
            if type(p) is not Parameter or p._head != p._default_label:
                return False
            if p._key is not inner and ((inner := p._key) in keys or not key.endswith(inner)):
                return False
            p._key, p._tail = key, tail
            p._head = p._default_label = head
    return True


def _give_labels_around_others(weights: Mapping[str, Entries]) -> None:
    """Keep the labels that weights came with, and add primes to any that would clash."""
    proposed: dict[Parameter, str] = {}
    taken: set[str] = set()
    for key, array in weights.items():
        for p, label in zip(array.flat, subscripts(array.shape, _shorten(key)), strict=True):
            if isinstance(p, Parameter):
                p.label = p.label  # which joins the pieces of `_default_label` too
            if not isinstance(p, Parameter) or (p.label and p.label != p._default_label):
                taken.add(getattr(p, "label", ""))
            elif p in proposed:  # a tied weight goes by its first key
                continue
            elif key.endswith(p._key):
                p._key, proposed[p] = key, label
            else:  # borrowed from another model, which must go on telling it from its other weights
                proposed[p] = p._default_label
    for p, label in proposed.items():
        while label in taken:
            label += "′"
        taken.add(label)
        p.label = p._default_label = label


def _shorten(key: str) -> str:
    key = re.sub(r"\b(?:(w)eight|(b)ias)(_[ih]h)?$", r"\1\2\3", key)
    return re.sub(r"(?:\blayers\.)?\b(\d+)\.(?:cell\.)?([wb](?:_[ih]h)?)$", r"\2\1", key)
