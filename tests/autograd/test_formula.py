import math
import random
import sys

import pytest
import sympy as sp

from autograd import Op, Value, exp, formula, grad, largest, ops, relu, sigmoid, sin, tanh, where
from autograd.op import Variadic

W, X, B = sp.symbols("w x b")


@pytest.fixture
def wxb():
    return Value(0.5, label="w"), Value(2.0, label="x"), Value(-0.3, label="b")


def evaluate(expression, leaves):
    return float(expression.subs({leaf.label: leaf.data for leaf in leaves}).doit())


def test_a_neuron_and_its_derivatives_are_sympys_own(wxb):
    w, x, b = wxb
    loss = (sigmoid(w * x + b) - 1) ** 2
    expected = (1 / (1 + sp.exp(-(W * X + B))) - 1) ** 2
    assert formula(loss) == expected
    assert sp.simplify(formula(grad(loss, w)) - expected.diff(W)) == 0
    assert sp.simplify(formula(grad(grad(loss, w), b)) - expected.diff(W, B)) == 0


@pytest.mark.parametrize("name", ops.TABLE)
def test_every_op_and_its_derivatives_give_the_engines_numbers(name):
    op, rng = ops.TABLE[name], random.Random(name)
    for _ in range(4):
        count = 5 if isinstance(op, Variadic) else len(op.slopes)
        leaves = [Value(rng.uniform(-2, 2), label=f"x{k}") for k in range(count)]
        if name in ("log", "sqrt", "pow", "log_base", "log1p"):
            leaves[0].data = abs(leaves[0].data)
        if name == "pick":
            leaves[0].data = rng.randrange(4)
        out = op(*leaves)
        slope = grad(out, leaves[-1])
        for value in out, *grad(out, leaves), grad(slope, leaves[0]):
            assert evaluate(formula(value), leaves) == pytest.approx(value.data, abs=1e-12)


def test_kinks_keep_the_engines_conventions():
    a, b = Value(0.0, label="a"), Value(0.0, label="b")
    for out in relu(a), abs(a), a.leaky_relu(), ops.maximum(a, b), largest([a, b]):
        for slope in grad(out, [a, b]):
            assert evaluate(formula(slope), [a, b]) == slope.data


def test_simple_constants_stay_exact(wxb):
    _, x, _ = wxb
    assert formula(0.5 * x**2 - x / 3 + 0.37) == X**2 / 2 - X / 3 + sp.Float(0.37)


def test_names_and_made_up_symbols():
    a, b, taken = Value(1.0), Value(2.0), Value(3.0, label="v0")
    assert formula(Value(1.0) * Value(2.0) + taken) == sp.sympify("v1*v2 + v0")
    assert formula(a * b + taken) == sp.sympify("a*b + v0")
    assert formula(a * b, names={a: "w", b: "x"}) == W * X
    assert formula(a * taken, names={"w": a, "x": taken, "other": 3}) == W * X


def test_two_leaves_with_one_label_are_refused():
    a, b = Value(1.0, label="w"), Value(2.0, label="w")
    with pytest.raises(ValueError, match="two different leaves are named 'w'"):
        formula(a * b)
    assert formula(a * b, names={b: "x"}) == W * X


def test_a_custom_op_is_written_out(wxb):
    w, x, _ = wxb
    bump = Op("bump", lambda x: exp(-(x**2)), lambda out, x: -2 * x * out)
    assert formula(bump(w * x)) == sp.exp(-(W**2) * X**2)
    assert formula(grad(bump(x), x)) == sp.exp(-(X**2)).diff(X)


@pytest.mark.parametrize(
    "forward", [math.erf, lambda x: x if x > 0 else 0.0, lambda x: max(2 * x, 0), lambda x: x or 1]
)
def test_a_custom_op_that_reads_numbers_stays_a_function(wxb, forward):
    _, x, _ = wxb
    assert formula(Op("g", forward, lambda out, x: 1.0)(x + 1)) == sp.Function("g")(X + 1)


def test_a_home_made_node_points_to_op(wxb):
    with pytest.raises(TypeError, match=r"Op\('twice'"):
        formula(Value(1.0, wxb[:1], "twice"))


def test_only_a_value_has_a_formula():
    with pytest.raises(TypeError, match="must be a Value, but got float"):
        formula(2.0)


def test_deep_graphs_with_short_formulas(wxb):
    w, x, _ = wxb
    product = doubled = x
    for _ in range(3000):
        product = product * w
    for _ in range(100):
        doubled = doubled + doubled
    assert formula(product) == X * W**3000
    assert formula(doubled) == 2**100 * X
    assert len(formula(x - sum(Value(k) for k in range(3000))).args) == 3001


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    "again",
    [
        lambda h, w: tanh(w * h),
        lambda h, w: sigmoid(h),
        lambda h, w: sin(h) + tanh(h),
        lambda h, w: (2 * h) ** 2,
        lambda h, w: where(h, w * h, w),
        lambda h, w: h.leaky_relu() + w,
    ],
)
def test_formulas_past_the_limit_are_refused(wxb, again):
    w, h, _ = wxb
    for _ in range(2000):
        h = again(h, w)
    with pytest.raises(ValueError, match="50,000 terms or 100 levels"):
        formula(h)


def test_the_deepest_formula_can_be_printed(wxb):
    _, h, _ = wxb
    for _ in range(99):
        h = tanh(h)
    assert str(formula(h)).count("tanh") == 99


def test_leaves_take_the_names_of_the_callers_variables():
    w, x = Value(0.5), Value(2.0)
    z = w * x
    assert formula(grad(z**2, w)) == 2 * W * X**2
    assert formula(w * Value(3.0, label="w")) == sp.Symbol("v0") * W  # a label keeps its name


def test_an_inner_node_in_names_is_a_symbol():
    w, x, Z = Value(0.5), Value(2.0), sp.Symbol("z")
    z = w * x + 1
    L = (z + w) ** 2
    assert formula(L, names={z: "z", L: "L"}) == (Z + W) ** 2
    assert formula(grad(L, x), names={"z": z}).expand() == 2 * W * Z + 2 * W**2
    with pytest.raises(ValueError, match="named 'w'"):
        formula(z * Value(1.0, label="w"), names={z: "w"})


def test_without_sympy_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "sympy", None)
    with pytest.raises(ImportError, match=r"SymPy.*\[notebooks\]"):
        formula(Value(1.0))
