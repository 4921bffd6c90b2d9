import math
import os
import re
import signal
import subprocess
import sys
import threading
from itertools import combinations

import numpy as np
import pytest
import torch

import nn
import viz
from autograd import Op, Value, dot, exp, grad, paths, sin
from autograd.testing import DerivativeError, check_derivative
from viz.render import layout, palette, shapes


def test_a_box_has_name_value_and_torchs_gradient(neuron, see):
    w, x, b = (torch.tensor(v, dtype=torch.float64, requires_grad=True) for v in (0.5, 2.0, -0.3))
    ((torch.sigmoid(w * x + b) - 1) ** 2 + 0.1 * w**2).backward()
    picture = see(viz.draw(neuron.L))
    for name, t in {"w": w, "x": x, "b": b}.items():
        assert picture[name].lines == [name, f"{t.item():.4g}", f"∇ {t.grad.item():.4g}"]
    assert {"z = w·x + b", "a = σ(z)", "r = 0.1·w²", "a − 1"} <= set(picture.titles)
    assert {"× 2", "× 0.5", "× 0.2217", "× -0.6636"} <= set(picture.labels)
    assert neuron.w.grad == 0


def test_drawing_is_the_same_after_backward_and_an_update(neuron):
    before = viz.draw(neuron.L).svg
    neuron.L.backward()
    neuron.L.backward()
    neuron.w.data -= 1
    assert viz.draw(neuron.L).svg == before


def test_a_leaf_that_changed_between_uses_says_so(see):
    w = Value(1.0)
    first = w * 2
    w.data = 5.0
    assert "changed between uses" in see(viz.draw(first + w * 3))["w"].lines


def test_stored_gradients_and_none(neuron, see):
    neuron.w.grad = 7.0
    assert see(viz.draw(neuron.L, grads="stored"))["w"].lines[2] == "∇ 7"
    forward = see(viz.draw(neuron.L, grads=None))
    assert "∇" not in forward.text and not forward.labels


def test_home_made_nodes(see):
    x = Value(3.0, label="x")
    out = Value(9.0, (x,), "square", label="y")

    def backward():
        x.grad += 6 * out.grad

    out._backward = backward
    out.backward()
    assert see(viz.draw(out, grads="stored"))["x"].lines == ["x", "3", "∇ 6"]
    assert "y = square(x)" in see(viz.draw(out, grads=None)).titles
    assert "square(3) = 9" in viz.step(out, grads=None).frames()[-1]
    for tool in viz.draw, viz.step:
        with pytest.raises(TypeError, match=r"Op\("):
            tool(out)


def test_a_custom_op(see):
    cube = Op("cube", lambda x: x**3, lambda out, x: 3 * x**2, text="{}³")
    picture = see(viz.draw(cube(Value(2.0, label="x"))))
    assert picture.titles == ["x", "x³"] and picture.labels == ["× 12"]


def test_labels_are_shown_as_typed(hostile, see, tmp_path):
    drawing = viz.draw(hostile.root, fold=False)
    assert set(hostile.labels) <= set(see(drawing).titles)
    # PNG and PDF show what Graphviz itself made of the labels.
    [raw] = layout.render([drawing.digraph.source], "svg")
    assert set(hostile.labels) <= set(see(raw).text.splitlines())


@pytest.mark.parametrize(
    ("label", "shown"),
    [
        ("a\nb", r"a\nb"),
        ("\0\ud800", r"\x00\ud800"),
        (" ", "␣"),
        (7, "7"),
        ("&" * 30_000, "&" * 99),
    ],
    ids=["newline", "not text", "blank", "number", "long"],
)
def test_odd_labels(label, shown, see):
    x = Value(1.0, label=label)
    assert see(viz.draw(x * x, wrt=x)).titles[0].removesuffix("…") == shown
    assert see(viz.step(x * x).frames()[-1]).titles[0].removesuffix("…") == shown


def test_the_graph_is_what_was_written(see):
    a, c = Value(3.0), Value(1.0)
    assert see(viz.draw(a * a)).labels == ["× 3", "× 3"]
    difference = see(viz.draw(a - c))
    assert sorted(difference.titles) == ["a", "a − c", "c"] and difference.labels == ["× -1", "× 1"]
    assert see(viz.draw(a)).titles == ["a"]


def test_significant_digits(see):
    a, b = Value(1.0), Value(1.0)
    picture = see(viz.draw(a * 1e-5 + b * -0.0))
    assert picture["a"].lines[2] == "∇ 1e-05" and picture["b"].lines[2] == "∇ 0"


def test_two_runs_give_the_same_bytes_and_load_nothing_heavy():
    program = """
import random, sys, nn, viz
assert not {"numba", "matplotlib", "sympy", "scipy", "pygraphviz"} & set(sys.modules)
random.seed(0)
model = nn.MLP(3, [4, 4, 1])
loss = sum(model([k, 1, 2]) ** 2 for k in range(4))
print(ascii([viz.draw(loss, wrt=model.parameters()[0]).svg, viz.step(loss, depth=4).html]))
"""
    first, second = (
        subprocess.check_output(
            [sys.executable, "-c", program],
            env=os.environ | {"PYTHONHASHSEED": seed, "PYTHONPATH": os.pathsep.join(sys.path)},
        )
        for seed in "12"
    )
    assert first == second


def test_several_roots_however_they_are_held(see):
    x = Value(2.0)
    p, q = x * 3, x * x
    picture = see(viz.draw(p, q))
    assert picture["x"].lines[2] == "∇ 7" and picture.caption == ["∇ is the gradient of p + q"]
    sources = {viz.draw(held).digraph.source for held in ([p, q], (p, q), np.array([[p], [q]]))}
    assert sources == {viz.draw(p, q).digraph.source}
    assert "= 7,  the sum over 3 paths" in repr(viz.draw(p, q, wrt=x))


def test_where_names_come_from(see):
    plain, labelled, xs, _ = Value(1.0), Value(2.0, label="θ"), [Value(3.0)], Value(4.0)
    y = dot([plain, labelled], [xs[0], _])
    assert set(see(viz.draw(y)).titles) == {"plain", "θ", "xs[0]", "v₁", "y"}
    for names in {labelled: "w"}, {"w": labelled}:
        assert see(viz.draw(y, names=names))["w"].lines[1] == "2"
    assert not plain.label


def test_paths_and_their_sum(neuron, see):
    picture = see(viz.draw(neuron.L, wrt=neuron.w))
    assert picture.caption == [
        "∂L/∂w = -0.1943,  the sum over 2 paths",
        "through a:   1 × (-0.6636) × 1 × 0.2217 × 1 × 2 = -0.2943",
        "through r:   1 × 0.1 × 1 = 0.1",
    ]
    assert picture.marked("dim") == ["b", "x"]
    assert sum("lit" in arrow.marks for arrow in picture.arrows) == len(picture.arrows) - 2


@pytest.mark.parametrize("k", [0, 1, 5, 14])
def test_the_largest_paths_are_listed_and_then_the_rest(lecture, k):
    w = lecture.model.parameters()[k]
    products = sorted((path.product for path in paths(lecture.loss, w)), key=abs, reverse=True)
    _, heading, *listed, rest = repr(viz.draw(lecture.loss, wrt=w)).splitlines()
    assert f"{sum(products):.4g},  the sum over 16 paths" in heading
    assert [line.split()[-1] for line in listed] == [f"{p + 0.0:.4g}" for p in products[:5]]
    assert rest == f"the other 11 paths:   {sum(products[5:]):.4g} in all"


def test_a_short_cut_is_told_by_what_it_skips():
    w = Value(2.0)
    h1 = w * 5
    h2 = h1 * 3 + w
    h3 = h2 * 2 + w
    ways = [line.split(":")[0] for line in repr(viz.draw(h3, wrt=w)).splitlines()[2:]]
    assert ways == ["through h1", "through h2, not h1", "directly"]


def test_two_to_the_fifty_paths(see):
    y = x = Value(1.0, label="x")
    for _ in range(50):
        y = y + y
    assert f"the sum over {2**50:,} paths" in see(viz.draw(y, wrt=x)).caption[0]


def test_a_derivatives_graph(neuron, see):
    picture = see(viz.draw(grad(neuron.L, neuron.w)))
    assert picture.caption[0] == "∂L/∂w = -0.1943"
    assert {"∂L/∂w", "∂L/∂z", "a·(1 − a)"} <= set(picture.marked("added"))
    assert not {"w", "z = w·x + b", "a = σ(z)"} & set(picture.marked("added"))
    assert picture["∂L/∂z"].shape["rx"] == "0" != picture["z"].shape["rx"]
    assert not re.search(r"[×·] ?1(?![.\d])|(?<![.\d])1 ?·|\+ 0(?![.\d])", picture.text)


def test_second_derivatives(see):
    x, y = Value(0.7), Value(2.0)
    f = sin(x * y)
    picture = see(viz.draw(grad(grad(f, x), x)))
    assert picture.caption[0] == f"∂²f/∂x² = {-4 * math.sin(1.4):.4g}"
    assert see(viz.draw(grad(grad(sin(x * x), x), x))).marked("earlier")
    assert f"∂²f/∂y∂x = {math.cos(1.4) - 1.4 * math.sin(1.4):.4g}" in repr(
        viz.draw(grad(grad(f, x), y))
    )
    assert "∂f/∂z = 0" in repr(viz.draw(grad(f, Value(1.0, label="z"))))


def test_opening_a_dot(see):
    w, x, b = [Value(2.0), Value(3.0)], [Value(5.0), Value(7.0)], Value(1.0)
    y = dot(w, x, b) * 10
    shut, opened = see(viz.draw(y)), see(viz.draw(y, open_dots=True, wrt=w[1]))
    assert len(opened.boxes) == len(shut.boxes) + 2
    assert opened["w[1]·x[1]"].lines[1:] == ["21", "∇ 10"]
    assert opened["w[1]"].lines == shut["w[1]"].lines == ["w[1]", "3", "∇ 70"]
    assert opened.caption[1] == "10 × 1 × 7 = 70"
    assert y.operands[0].op.name == "dot"


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_the_birth_of_a_nan_or_inf_is_marked(see):
    x = Value(-1.0)
    picture = see(viz.draw(x.log() * 2 + 1))
    assert picture.marked("fault") == ["log(x)"] and "⚠ nan born here" in picture["log(x)"].lines
    picture = see(viz.draw((x + 1).sqrt() * 2))
    assert picture.marked("fault") == ["sqrt(x + 1)"] and "⚠ ∇ inf born here" in picture.text
    layer = nn.Layer(1, 2, activation=lambda z: (z * 0).log())
    assert see(viz.draw(sum(layer([1.0])), fold="layer")).marked("fault") == ["Layer"]


def test_a_closed_relu_is_marked(see):
    a, b = Value(-1.0), Value(1.0)
    picture = see(viz.draw(a.relu() + b.relu()))
    assert picture.marked("closed") == ["relu(a)"] and "closed" in picture["relu(a)"].lines
    [arrow] = [arrow for arrow in picture.arrows if "closed" in arrow.marks]
    assert "stroke-dasharray" in arrow.shape


@pytest.mark.parametrize("reveal", [False, True])
def test_a_mistake_lights_its_edge_and_keeps_the_formula(reveal, see):
    with pytest.raises(DerivativeError) as caught:
        check_derivative(lambda x: x * sin(x), lambda x: x * math.cos(x), reveal=reveal)
    picture = see(viz.draw(caught.value.mistakes[0]))
    assert sum("blamed" in arrow.marks for arrow in picture.arrows) == 1
    assert str(caught.value.mistakes[0]).startswith(picture.caption[0])
    assert "cos" not in picture.text


def test_a_mistake_in_the_whole_result_has_no_edge(see):
    with pytest.raises(DerivativeError) as caught:
        check_derivative(lambda x: exp(x) + x, lambda x: 17 + math.sin(40 * x))
    picture = see(viz.draw(caught.value.mistakes[0]))
    assert picture.arrows and not any("blamed" in arrow.marks for arrow in picture.arrows)


def test_saving(neuron, tmp_path):
    drawing = viz.draw(neuron.L)
    for kind, start in {
        "svg": b"<svg",
        "PNG": b"\x89PNG",
        "pdf": b"%PDF",
        "dot": b"digraph",
    }.items():
        drawing.save(tmp_path / f"g.{kind}")
        assert (tmp_path / f"g.{kind}").read_bytes().startswith(start)
    with pytest.raises(ValueError, match=r"\.svg, \.png, \.pdf or \.dot"):
        drawing.save(tmp_path / "g.docx")
    assert not (tmp_path / "g.docx").exists()


def test_vertical(neuron, see):
    wide, tall = see(viz.draw(neuron.L)), see(viz.draw(neuron.L, vertical=True))
    assert wide.width > wide.height and tall.height > tall.width


@pytest.mark.parametrize("shades", [palette.LIGHT, palette.DARK])
def test_text_has_the_contrast_that_wcag_asks(shades):
    def luminance(name):
        rgb = np.array(list(bytes.fromhex(shades[name][1:]))) / 255
        linear = np.where(rgb <= 0.04045, rgb / 12.92, ((rgb + 0.055) / 1.055) ** 2.4)
        return linear @ [0.2126, 0.7152, 0.0722] + 0.05

    for ink in "ink", "soft", "grad", "blue", "alarm":
        for ground in "paper", "box", "leaf", "folded", "added", "earlier", "blush":
            low, high = sorted([luminance(ink), luminance(ground)])
            assert high / low >= 4.5, (ink, ground)


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"wrt": Value(1.0, label="q")}, ValueError, "wrt=q is not in this graph"),
        ({"wrt": Value(0.5, label="w")}, ValueError, "another leaf with that label"),
        ({"wrt": "w"}, TypeError, "wrt must be a Value"),
        ({"around": Value(1.0)}, ValueError, "not in this graph"),
        ({"grads": "yes"}, ValueError, "'stored' or None"),
        ({"fold": "layer"}, ValueError, "matches no scope"),
        ({"fold": 3}, TypeError, "fold must be"),
        ({"depth": -1}, ValueError, "whole number"),
        ({"names": ["w"]}, TypeError, "names must map"),
    ],
)
def test_bad_options(neuron, options, error, words):
    with pytest.raises(error, match=words):
        viz.draw(neuron.L, **options)


@pytest.mark.parametrize("thing", [2.0, "L", None, [1.0], np.ones(2), nn.Neuron(2)])
def test_only_values_can_be_drawn(thing):
    with pytest.raises(TypeError, match="must be a Value"):
        viz.draw(thing)


def test_graphviz_errors_are_passed_on():
    with pytest.raises(RuntimeError, match="Graphviz failed"):
        layout.render(["digraph { a [label=<<b>x>] }"], "svg")


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
def test_ctrl_c_stops_a_layout(monkeypatch):
    children = []

    class Interrupted(subprocess.Popen):
        def __init__(self, *args, **kwargs):
            super().__init__(*args, **kwargs)
            children.append(self)
            main = threading.main_thread().ident
            threading.Timer(0.4, signal.pthread_kill, (main, signal.SIGINT)).start()

    monkeypatch.setattr(subprocess, "Popen", Interrupted)
    slow = "".join(f'n{k} -> n{k + 1}; w -> n{k} [label="w"];' for k in range(400))
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            layout.render([f"digraph {{ {slow} }}"], "svg")
    finally:
        signal.signal(signal.SIGINT, before)
    assert children[0].wait(10) == -signal.SIGKILL


def test_each_listed_path_is_the_only_one_that_fits_its_words():
    w = Value(0.7, label="w")
    h = w
    for k in range(3):  # eight paths
        a, b = h * (k + 2), h.sin()
        h = a + b
        a.label, b.label, h.label = f"a{k}", f"b{k}", f"h{k}"
    _, _, *listed, _ = repr(viz.draw(h, wrt=w)).splitlines()
    assert len(listed) == 5
    for line in listed:
        passed, *skipped = line.split(":")[0].removeprefix("through ").split(", not ")
        stops = {path.product: {node.label for node in path.nodes} for path in paths(h, w)}
        [product] = [
            product
            for product, labels in stops.items()
            if labels >= set(passed.split(" and ")) and labels.isdisjoint(skipped)
        ]
        assert line.endswith(f"= {product:.4g}")


def test_digits(neuron, see):
    picture = see(viz.draw(neuron.L, wrt=neuron.w, digits=2))
    assert picture["w"].lines == ["w", "0.50", "∇ -0.19"] and "× 0.22" in picture.labels
    assert picture.caption[0].startswith("∂L/∂w = -0.19,") and "r = 0.1·w²" in picture.titles
    assert "∂L/∂b = -0.1," in repr(viz.derivatives(neuron.L, [neuron.b], digits=1))
    assert "-0.1943" in repr(viz.draw(neuron.L, wrt=neuron.w))
    for bad in -1, 2.5, "2", True, 99:
        with pytest.raises(ValueError, match="digits must be"):
            viz.draw(neuron.L, digits=bad)


def test_micrograds_own_nodes_are_drawn_with_their_stored_gradients(see):
    from micrograd.engine import Value as Theirs

    a, b = Theirs(2), Theirs(-3.0)
    square = a * a
    out = (square + b).relu()
    assert see(viz.draw(out))["a"].lines == ["a", "2", "∇ 0"]
    out.backward()
    picture = see(viz.draw(out, names={b: "bias"}))
    assert picture["a"].lines == ["a", "2", "∇ 4"] and picture["bias"].lines[2] == "∇ 1"
    assert "square = a * a" in picture.titles and not picture.labels
    assert len(see(viz.draw([out], around=square)).boxes) == 3
    with pytest.raises(ValueError, match="only its stored gradients"):
        viz.draw(out, wrt=a)


def test_a_students_own_class_keeps_the_order_of_a_difference(see):
    class Scalar:
        def __init__(self, data, children=(), op="", label=""):
            self.data, self.grad, self._prev, self._op = data, 0.0, set(children), op
            self.label = label

    a, b = Scalar(5.0, label="a"), Scalar(2.0, label="b")
    assert "d = b - a" in see(viz.draw(Scalar(-3.0, (a, b), "-", "d"))).titles
    assert "d = a - b" in see(viz.draw(Scalar(3.0, (a, b), "-", "d"))).titles
    a._prev = {Scalar(1.0, [a])}
    with pytest.raises(ValueError, match="_prev must hold the earlier nodes"):
        viz.draw(a)


def test_a_second_derivatives_mistake_calls_the_function_by_one_name(see):
    with pytest.raises(DerivativeError) as caught:
        check_derivative(lambda x: sin(x * x), lambda x: 2 * math.cos(x * x), order=2)
    picture = see(viz.draw(caught.value.mistakes[0]))
    assert "∂f/∂x" in picture.titles and "∂out" not in picture.text


def test_the_label_of_one_of_two_parallel_arrows_lies_on_it(see):
    v = Value(3.0)
    first, second = [g for g in see(viz.draw(v**v)).tree.iter() if "edge" in g.get("class", "")]
    for arrow in first, second:
        x, y = (float(arrow.find("{*}text").get(axis)) for axis in "xy")
        curve = shapes.along(shapes.points(arrow[0].get("d")))
        assert min(math.dist(point, (x, y - 4.2)) for point in curve) < 1


def test_the_arrows_of_a_kernel_on_an_image_are_straight_and_their_labels_apart(see):
    kernel = np.array([Value(k + 0.5) for k in range(4)])
    image = np.array([Value(k) for k in range(9)]).reshape(3, 3)
    out = [dot(kernel, image[i : i + 2, j : j + 2].ravel()) for i in (0, 1) for j in (0, 1)]
    picture = see(viz.draw(out))
    assert len(picture.labels) == 32
    for arrow in picture.arrows:
        curve = shapes.along(shapes.points(arrow.shape["d"]))
        assert sum(map(math.dist, curve, curve[1:])) < 1.01 * math.dist(curve[0], curve[-1])
    texts = [g[-1] for g in picture.tree.iter() if "edge" in g.get("class", "")]
    places = [(float(text.get("x")), float(text.get("y"))) for text in texts]
    assert all(abs(x - a) > 20 or abs(y - b) > 10 for (x, y), (a, b) in combinations(places, 2))
