"""Putting a diagnosis into the terms of the student's own expression."""

import math
from fractions import Fraction
from typing import Any

from autograd import ops
from autograd.graph import order
from autograd.support.floats import show
from autograd.text.notation import ATOM, PRODUCT, _bracket, _name, expression, name_of, slope_text
from autograd.value import Value

_WIDTH = 72
_MOST_PARTS = 40  # of a revealed formula
_FRACTIONS = {"1/2": "½", "1/3": "⅓", "2/3": "⅔", "1/4": "¼", "3/4": "¾"}
_SIDES = {
    ops.add: ("left term", "right term"),
    ops.sub: ("left term", "right term"),
    ops.mul: ("left factor", "right factor"),
    ops.div: ("numerator", "denominator"),
    ops.power: ("base", "exponent"),
}


class Words:
    """Phrases about one edge: from `node` to its operand at `position`."""

    def __init__(self, node: Value, position: int) -> None:
        self.node, self.position, self.names = node, position, _long_sums(node)
        self.whole, self.operand = self.text(node), self.text(node.operands[position])
        self.side = _SIDES[node.op][position] if node.op in _SIDES else ""

    def text(self, x: Any) -> str:
        return name_of(x, self.names, width=_WIDTH) if isinstance(x, Value) else show(x)

    def path(self) -> str:
        role = f"as the {self.side} of" if self.side else "in"
        return f"the path through {self.operand} {role} {self.whole}"

    def slope(self) -> str:
        both = all(isinstance(x, Value) for x in self.node.operands)
        ambiguous = both and self.node.op in (ops.div, ops.power)
        return f"the slope of {self.whole}" + (f" for its {self.side}" if ambiguous else "")

    def factor(self) -> str:
        """Write the slope out, if it can be in a few words."""
        formula = slope_text(self.node, self.position, self.names, width=_WIDTH)
        plain = len(formula) <= 40 and "H(" not in formula  # few know Heaviside's H
        return f"the factor {formula}," if plain else "a factor:"

    def misrule(self, rule: str, sign: int) -> str:
        """Describe a rule of rules.py, used with this sign."""
        operands = self.node.operands
        if rule == "twice":
            return f"multiplies twice by {self.slope()}" + (", with a minus" if sign < 0 else "")
        if rule.startswith("@"):
            place = self.node if rule == "@y" else operands[self.position].operands[int(rule[1:])]
            at = "its own result" if place is self.node else self.text(place)
            minus = ", and with the wrong sign" if sign < 0 else ""
            return f"takes {self.slope()} at {at}, not at {self.operand}{minus}"
        other = self.text(operands[-1 if self.position == 0 else 0])
        parts = {"x": self.operand, "y": self.whole, "c": other}
        bracketed = {key: _bracket(_name(text), ATOM) for key, text in parts.items()}
        written = parts.get(rule[1:-1]) or rule.format(u=self.operand, **bracketed)
        if sign < 0:
            written = "−" + _bracket(_name(written), PRODUCT)
        elif rule == "{y}":
            written = "the function itself"
        return f"uses a wrong rule: {self.slope()} is not {written}"


def _long_sums(root: Value) -> dict[Value, str]:
    """Name each sum over an array, which NumPy builds one addition at a time, "a + … + z"."""
    names: dict[Value, str] = {}
    chains: dict[Value, tuple[Value, int]] = {}  # a sum's first term, and its number of terms
    for node in order(root):
        if node.op is not ops.add or not isinstance(last := node.operands[1], Value):
            continue
        left = node.operands[0]
        if isinstance(left, Value):
            first, terms = chains.get(left, (left, 1))
        elif left == 0:  # Python's sum starts from 0
            first, terms = last, 0
        else:
            continue
        chains[node] = first, terms + 1
        if terms >= 2 and "[" in (start := name_of(first, names)) and not node.label:
            end = name_of(last, names)
            names[node] = f"{start} + … + {end}" if len(start + end) <= 40 else f"{start} + …"
    return names


def in_full(root: Value) -> str:
    """Write a formula to copy: constants keep their digits, and a long one has named parts."""
    nodes = order(root)
    constants = {x for node in nodes for x in node.operands if type(x) is float}
    names: dict[Any, str] = {x: show(x, 12) for x in constants if float(show(x)) != x}
    if "…" not in (text := expression(root, names, width=200)):
        return text
    parts: list[str] = []
    for node in nodes[:-1]:
        if node.op and not node.label and len(text := expression(node, names, width=400)) > 30:
            names[node] = f"t{len(parts) + 1}"
            parts.append(f"{names[node]} = {text}")
    parts[_MOST_PARTS:] = ["…"] * (len(parts) > _MOST_PARTS)
    text = expression(root, names, width=400)
    return f"{text}, where\n    " + ",\n    ".join(parts) if parts else text


def fraction(factor: float) -> str | None:
    """Write a factor as 2, ⅓ or 5/12, if it is as simple as that."""
    near = Fraction(abs(factor)).limit_denominator(100)
    if not math.isclose(near, abs(factor), rel_tol=1e-6):
        return None
    return ("−" if factor < 0 else "") + _FRACTIONS.get(str(near), str(near))
