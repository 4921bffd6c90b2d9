"""The formula that `reveal=True` gives can be copied, and is then right."""

import math
import re

import pytest

from autograd import sin
from autograd.testing import DerivativeError, check_derivative


def revealed(f):
    with pytest.raises(DerivativeError) as caught:
        check_derivative(f, lambda x: 123.0, reveal=True)
    return str(caught.value).partition("The right formula is ")[2]


def deep(x):
    for _ in range(7):
        x = sin(x) * x
    return x


@pytest.mark.parametrize("f", [lambda x: sin(math.pi * x), deep])
def test_the_revealed_formula_passes(f):
    text = revealed(f).removesuffix(".").replace("·", "*").replace("−", "-")
    result, *parts = re.split(r",(?: where)?\n +", text)

    def copied(x):
        names = {"x": x, "sin": math.sin, "cos": math.cos}
        exec("\n".join(parts), names)
        return eval(result.partition(" = ")[2], names)

    assert check_derivative(f, copied, domain={"x": (1, 2.5)}).points >= 8


def test_one_branchs_formula_is_not_passed_off_as_the_whole():
    assert "on the branch" in revealed(lambda x: x * x if x > 0 else -x)
    assert "on the branch" not in revealed(lambda x: x * x)
