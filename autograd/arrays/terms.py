"""`Term`: a formula in arrays, such as `Xᵀ @ ∇`. It can be written, and it knows its value."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from autograd.op import Op
from autograd.support.floats import show
from autograd.text.notation import superscript

Floats = NDArray[np.float64]
Shape = tuple[int, ...]

# How tightly a term holds together. A looser term inside a tighter one gets brackets.
SUM, NEGATIVE, QUOTIENT, PRODUCT, FRACTION, POWER, ATOM = range(7)


class Form(NamedTuple):
    """How to write a term around its parts, and how tightly it and they must hold."""

    text: str
    latex: str
    binding: int = ATOM
    needs: tuple[int, ...] = ()


ADD = Form("{} + {}", "{} + {}", SUM, (SUM, QUOTIENT))
SUB = Form("{} − {}", "{} - {}", SUM, (SUM, QUOTIENT))
NEG = Form("−{}", "-{}", NEGATIVE, (QUOTIENT,))
SCALE = Form("{} · {}", r"{} \cdot {}", PRODUCT, (PRODUCT, PRODUCT))
HADAMARD = Form("{} ⊙ {}", r"{} \odot {}", PRODUCT, (PRODUCT, PRODUCT))
MATMUL = Form("{} @ {}", r"{} \, {}", QUOTIENT, (FRACTION, FRACTION))
DIV = Form("{} / {}", "{} / {}", QUOTIENT, (PRODUCT, POWER))
POW = Form("{}^{}", "{{{}}}^{{{}}}", POWER, (ATOM, ATOM))
TRANSPOSE = Form("{}ᵀ", r"{{{}}}^\top", POWER, (ATOM,))
ONES = Form("ones({})", r"\mathbf{{1}}_{{{}}}")
SILENT = Form("{}", "{}")  # a change that is not written
NAME, UPSTREAM, NUMBER = Form("name", ""), Form("upstream", ""), Form("number", "")
_CHAINS = (SCALE, HADAMARD)


def _latex_words(text: str) -> str:
    safe = re.sub(r"[^\w ,.:=()\[\]+*/-]", "?", text, flags=re.ASCII).replace("_", r"\_")
    return rf"\text{{{safe}}}"


@dataclass(frozen=True, eq=False)
class Term:
    """Arithmetic on terms makes terms, so a slope rule runs on them as it does on floats."""

    value: Floats
    form: Form
    parts: tuple[Term, ...] = ()
    label: str = ""
    note: str = ""  # in words, as "summed over axis 0"

    __array_ufunc__ = None  # so that NumPy's numbers leave the arithmetic to us

    @property
    def shape(self) -> Shape:
        return self.value.shape

    @property
    def _is_number(self) -> bool:
        return (self.parts[0] if self.form is NEG else self).form is NUMBER

    @property
    def _is_scaled(self) -> bool:
        return self.form is DIV and not self.parts[1].shape

    def evaluate(self) -> Floats:
        """Return the formula's value."""
        return self.value

    def text(self, upstream: str = "∇") -> str:
        """Write the formula, with `upstream` for the gradient that comes in."""
        return self._write(lambda term: upstream if term.form is UPSTREAM else term.label, False)[0]

    def latex(self, upstream: str = r"\nabla", name: Callable[[str], str] = _latex_words) -> str:
        """Write the formula in LaTeX. `name` typesets the name of an array."""

        def atom(term: Term) -> str:
            return upstream if term.form is UPSTREAM else name(term.label)

        return self._write(atom, True)[0]

    def shapes(self) -> str:
        """Write the formula with each array's shape in its place."""
        return self._write(lambda term: f"({shape_text(term.shape)})", False)[0]

    def walk(self) -> Iterator[Term]:
        """Yield the terms inside this one, and then this one."""
        for part in self.parts:
            yield from part.walk()
        yield self

    def _write(self, atom: Callable[[Term], str], latex: bool) -> tuple[str, int]:
        form = self.form
        if form is NUMBER:
            return self.label.replace("×", r" \times ") if latex else self.label, ATOM
        if form is SILENT:
            [inner] = self.parts
            return (inner if inner.parts else replace(inner, value=self.value))._write(atom, latex)
        if form in (NAME, UPSTREAM):
            text = atom(self)
            return text, FRACTION if form is UPSTREAM and "/" in text else ATOM
        parts = []
        for i, part in enumerate(self.parts):
            text, binding = part._write(atom, latex)
            ambiguous = binding == FRACTION and form is DIV  # ∂L/∂Z / N
            loose = i < len(form.needs) and binding < form.needs[i]
            parts.append(f"({text})" if loose or ambiguous else text)
        if form is POW and not latex and (whole := re.fullmatch(r"\(?(−?\d+)\)?", parts[1])):
            return parts[0] + superscript(int(whole[1].replace("−", "-"))), POWER
        return (form.latex if latex else form.text).format(*parts), form.binding

    def __add__(self, other: Term | float) -> Term:
        other = as_term(other)
        if self._is_number and other._is_number:
            return as_term(float(self.value + other.value))
        if other.form is NEG:
            return self - other.parts[0]
        if self._is_same(other):
            return 2 * self
        return Term(self.value + other.value, ADD, (self, other._beside(self)))

    def __sub__(self, other: Term | float) -> Term:
        other = as_term(other)
        if self._is_number and other._is_number:
            return as_term(float(self.value - other.value))
        if self.form is other.form is DIV and self.parts[1]._is_same(other.parts[1]):
            return (self.parts[0] - other.parts[0]) / self.parts[1]
        return Term(self.value - other.value, SUB, (self, other._beside(self)))

    def _is_same(self, other: Term) -> bool:
        return np.array_equal(self.value, other.value) and self.text() == other.text()

    def _beside(self, other: Term) -> Term:
        """Leave out a factor of ones where broadcasting against `other` does its work."""
        if self.form is ONES and self.shape == other.shape:
            return as_term(1)
        if self.form in _CHAINS and self.parts[1].form is ONES and self.shape == other.shape:
            return self.parts[0]
        return self

    def __neg__(self) -> Term:
        return self.parts[0] if self.form is NEG else Term(-self.value, NEG, (self,))

    def __mul__(self, other: Term | float) -> Term:
        """Multiply, as a person would write it: signs and numbers first, division last, no × 1."""
        a, b = self, as_term(other)
        for x, y in (a, b), (b, a):
            if x.form is NUMBER and x.value == 1:
                return y
            if x.form is ONES and y.shape == x.shape:
                return y
        if a.form is NEG or b.form is NEG:
            return -(-a * b if a.form is NEG else a * -b)
        if a.form is DIV:
            return a.parts[0] * b / a.parts[1]
        if b.form is DIV:
            return a * b.parts[0] / b.parts[1]
        if b.form in _CHAINS:
            return a * b.parts[0] * b.parts[1]
        if a.form in _CHAINS and a.parts[1].form is ONES:
            return a.parts[0] * b * a.parts[1]
        if b.form is NUMBER and a.form is NUMBER:
            return as_term(float(a.value * b.value))
        if b.form is NUMBER:
            return b * a if a.form not in _CHAINS else a.parts[0] * b * a.parts[1]
        if a._is_same(b):
            return a**2
        return Term(a.value * b.value, HADAMARD if a.shape and b.shape else SCALE, (a, b))

    def __truediv__(self, other: Term | float) -> Term:
        other = as_term(other)
        if other.form is NUMBER and other.value == 1:
            return self
        if self.form is NEG:
            return -(self.parts[0] / other)
        if self.form is DIV:
            return self.parts[0] / (self.parts[1] * other)
        if other.form is NUMBER and (rest := self._without(other)):
            return rest
        return Term(self.value / other.value, DIV, (self._beside(other), other))

    def _without(self, number: Term) -> Term | None:
        """Cancel the number that a product starts with, as in 2 · (Z − Y) / 2."""
        if self.form not in _CHAINS:
            return as_term(1) if self._is_same(number) else None
        first = self.parts[0]._without(number)
        return first * self.parts[1] if first else None

    def __pow__(self, other: Term | float) -> Term:
        other = as_term(other)
        if other.form is NUMBER and other.value == 1:
            return self
        return Term(self.value**other.value, POW, (self, other))

    def __radd__(self, other: float) -> Term:
        return as_term(other) + self

    def __rsub__(self, other: float) -> Term:
        return as_term(other) - self

    def __rmul__(self, other: float) -> Term:
        return as_term(other) * self

    def __rtruediv__(self, other: float) -> Term:
        return as_term(other) / self

    def __rpow__(self, other: float) -> Term:
        return as_term(other) ** self

    def _apply_op(self, op: Op, operands: Sequence[Term | float]) -> Term:
        terms = [as_term(x) for x in operands]
        return call(op.name, op(*(term.value for term in terms)), *terms)

    @property
    def T(self) -> Term:
        """The transpose, of the last two axes."""
        if self.form is TRANSPOSE:
            return self.parts[0]
        if self.form is MATMUL and all(len(part.shape) > 1 for part in self.parts):
            return self.parts[1].T @ self.parts[0].T
        if self._is_scaled:
            return self.parts[0].T / self.parts[1]
        return Term(self.value.swapaxes(-1, -2), TRANSPOSE, (self,))

    def __matmul__(self, other: Term) -> Term:
        if self._is_scaled:
            return self.parts[0] @ other / self.parts[1]
        if other._is_scaled:
            return self @ other.parts[0] / other.parts[1]
        return Term(np.asarray(self.value @ other.value), MATMUL, (self, other))


def as_term(x: Term | float) -> Term:
    """Return a term as it is, and a number as a term."""
    if isinstance(x, Term):
        return x
    if x < 0:
        return -as_term(-x)
    label = show(x, 12 if 0 < abs(x - 1) < 1e-4 else 4)  # a bound of 1 − 1e-7 is not 1
    return Term(np.array(float(x)), NUMBER, label=label)


def named(label: str, value: ArrayLike, form: Form = NAME) -> Term:
    """An array that is known by its name."""
    return Term(np.asarray(value, float), form, label=label)


def call(function: str, value: ArrayLike, *parts: Term, options: str = "", note: str = "") -> Term:
    """A function of terms, as `sum(∇, axis=0)`."""
    holes = ["{}"] * len(parts)
    text = f"{_literal(function)}({', '.join(holes + [options] * bool(options))})"
    arguments = holes + [_literal(_latex_words(options))] * bool(options)
    latex = f"{_literal(_latex_words(function))}({', '.join(arguments)})"
    return Term(np.asarray(value, float), Form(text, latex), parts, note=note)


def ones(shape: Shape) -> Term:
    """An array of ones. A product leaves it out where another factor has its shape."""
    return Term(np.ones(shape), ONES, (Term(np.array(0.0), NUMBER, label=shape_text(shape)),))


def indexed(term: Term, index: str, value: ArrayLike) -> Term:
    """A part of a term, as `∇[:, 0:3]`."""
    suffix = f"[{index}]"
    form = Form("{}" + _literal(suffix), "{}" + _literal(_latex_words(suffix)), ATOM, (ATOM,))
    return Term(np.asarray(value, float), form, (term,))


def indicator(a: Term | float, relation: str, b: Term | float) -> Term:
    """1 where the relation holds and 0 elsewhere, as `[Z > 0]`."""
    compare, latex = _RELATIONS[relation]
    a, b = as_term(a), as_term(b)
    form = Form(f"[{{}} {relation} {{}}]", f"[{{}} {latex} {{}}]")
    return Term(np.asarray(compare(a.value, b.value), float), form, (a, b))


def reshaped(term: Term, shape: Shape) -> Term:
    """The same numbers in another shape. Axes of length 1 come and go unwritten."""
    value = term.value.reshape(shape)
    if value.shape == term.shape:
        return term
    if term.form is NEG:
        return -reshaped(-term, shape)
    if term.form is DIV and term.parts[0].shape == term.shape:
        top, bottom = term.parts
        if not bottom.shape or bottom.value.size == value.size:
            return reshaped(top, shape) / (reshaped(bottom, shape) if bottom.shape else bottom)
    if value.squeeze().shape == term.value.squeeze().shape:
        return Term(value, SILENT, (term,))
    return call("reshape", value, term, options=shape_text(shape))


def shape_text(shape: Shape) -> str:
    """Write a shape as "2×3"."""
    return "×".join(map(str, shape)) or "scalar"


def _literal(text: str) -> str:
    return text.replace("{", "{{").replace("}", "}}")


_RELATIONS: dict[str, tuple[np.ufunc, str]] = {
    ">": (np.greater, ">"),
    "<": (np.less, "<"),
    "≥": (np.greater_equal, r"\ge"),
    "≤": (np.less_equal, r"\le"),
    "=": (np.equal, "="),
}
