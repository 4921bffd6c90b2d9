import random
import sys
from types import SimpleNamespace
from xml.etree.ElementTree import fromstring

import numpy as np
import pytest

import nn
from autograd import Value, array

SVG = "{http://www.w3.org/2000/svg}"


class Picture:
    """What an SVG shows, read back from its text alone."""

    def __init__(self, svg):
        self.tree = fromstring(getattr(svg, "svg", svg))
        self.width, self.height = map(float, self.tree.get("viewBox").split()[2:])
        parts = [
            SimpleNamespace(
                marks=g.get("class").split(),
                lines=[text.text for text in g.findall(f"{SVG}text")],
                state=g.get("data-state"),
                role=g.get("data-role"),
                shape=g[0].attrib,
            )
            for g in self.tree.iter(f"{SVG}g")
        ]
        self.caption = parts[0].lines
        self.boxes = [part for part in parts if "node" in part.marks]
        self.arrows = [part for part in parts if "edge" in part.marks]
        self.titles = [box.lines[0] for box in self.boxes]
        self.labels = sorted(line.strip() for arrow in self.arrows for line in arrow.lines)
        self.text = "\n".join(text.text or "" for text in self.tree.iter(f"{SVG}text"))

    def __getitem__(self, name):
        [box] = [b for b in self.boxes if b.lines[0] == name or b.lines[0].startswith(f"{name} = ")]
        return box

    def marked(self, mark):
        return sorted(box.lines[0] for box in self.boxes if mark in box.marks)


@pytest.fixture
def see():
    return Picture


@pytest.fixture
def neuron():
    """L = (σ(w·x + b) − 1)² + 0.1·w², which has two paths to w."""
    w, x, b = Value(0.5, label="w"), Value(2.0, label="x"), Value(-0.3, label="b")
    z = w * x + b
    a = z.sigmoid()
    r = 0.1 * w**2
    L = (a - 1) ** 2 + r
    z.label, a.label, r.label, L.label = "z", "a", "r", "L"
    return SimpleNamespace(w=w, x=x, b=b, z=z, a=a, r=r, L=L)


@pytest.fixture
def lecture():
    """The net and the four samples of micrograd's lecture."""
    random.seed(1)
    model = nn.MLP(3, [4, 4, 1])
    xs = [[2.0, 3.0, -1.0], [3.0, -1.0, 0.5], [0.5, 1.0, 1.0], [1.0, 1.0, -1.0]]
    loss = sum((model(x) - y) ** 2 for x, y in zip(xs, [1, -1, -1, 1], strict=True))
    loss.label = "loss"
    return SimpleNamespace(model=model, loss=loss)


@pytest.fixture
def hostile():
    """Labels that mean something to DOT, XML, HTML, JavaScript or MathJax, and a sum of them."""
    labels = [
        *["w_{1}", "x<0", "|x|", r"\frac", "</script>", "θ", "权重", 'a"b', "a&amp;b", "]", "]]>"],
        *["<!--", r"\N", "end\\", "$x$", "`${x}`", "<img src=x onerror=window.hacked=1>", "{0}"],
    ]
    root = sum(Value(k + 1, label=label) * (k + 2) for k, label in enumerate(labels))
    return SimpleNamespace(labels=labels, root=root)


@pytest.fixture
def layer():
    """A dense layer with a bias that is broadcast, and weights that a penalty uses again."""
    X = np.array([[1.0, -2.0], [0.5, 3.0]])
    W, b = array([[0.2, -0.4, 0.1], [0.3, 0.1, -0.5]]), array([0.1, 0.2, -0.3])
    Z = X @ W + b
    A = np.tanh(Z)
    L = (A**2).sum() + 0.1 * (W**2).sum()
    return SimpleNamespace(X=X, W=W, b=b, Z=Z, A=A, L=L)


@pytest.fixture
def cairosvg():
    try:
        import cairosvg
    except OSError:
        if sys.platform == "linux":
            raise
        pytest.skip("CairoSVG needs the Cairo library, which Windows and macOS come without")
    return cairosvg
