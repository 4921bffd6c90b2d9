"""`derivation`: a derivative worked out as on a blackboard."""

from collections.abc import Mapping
from typing import Any

from autograd.graph import require_value
from autograd.support.floats import decimals, quiet
from autograd.text.chain_rule import chain_rule
from autograd.text.equations import MOST_LINES, Equation, TooLong, lines
from autograd.text.naming import given_names
from autograd.value import Value


class Derivation:
    """A worked derivative. A notebook typesets it, `print` gives text, and `.latex` its source."""

    def __init__(self, definitions: list[Equation], equations: list[Equation]) -> None:
        self._parts = [
            [line for equation in part for line in lines(equation)]
            for part in (definitions, equations)
            if part
        ]
        if sum(map(len, self._parts)) > MOST_LINES:
            raise TooLong

    @property
    def latex(self) -> str:
        """The source for a handout: an `align*` that may run over a page, and needs amsmath."""
        return f"\\begingroup\\allowdisplaybreaks\n{self._repr_latex_()}\n\\endgroup"

    def _repr_latex_(self) -> str:
        parts = (
            " \\\\\n".join(f"{left.latex if left else ''} &{right.latex}" for left, right in part)
            for part in self._parts
        )
        return "\\begin{align*}\n" + " \\\\[1ex]\n".join(parts) + "\n\\end{align*}"

    def __repr__(self) -> str:
        rows: list[str] = []
        for part in self._parts:
            width = max(len(left.text) for left, _ in part if left)
            for left, right in part:
                text = right.text.replace("\n", "\n" + " " * (width + 3))
                rows.append((left.text if left else "").rjust(width) + text)
            rows.append("")
        return "\n".join(rows[:-1])


def derivation(
    root: Value, wrt: Any, *, names: Mapping[Any, Any] | None = None, digits: int | None = None
) -> Derivation:
    """Work out ∂root/∂wrt: the chain rule in symbols, each slope's formula, and then the numbers.

    The chain is cut at each value that has a name, and at each neuron's sum and activation. Names
    come from `names`, from labels and from your variables. If `wrt` is an `Array`, the rules are
    those for matrices. `digits` is the number of decimals. `.grad` is untouched.

    Raises a `ValueError` if the result is longer than a page.
    """
    require_value(root, "the root")
    with decimals(digits), quiet():
        require_value(wrt, "the variable")
        return Derivation(*chain_rule(root, wrt, given_names(names)))
