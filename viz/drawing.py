"""`draw`, and the `Drawing` that it returns."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from autograd import Value
from autograd.text.notation import counted
from viz.render.dot import to_digraph
from viz.render.layout import render
from viz.render.svg import image, tidy, write
from viz.scene.scene import Scene
from viz.scene.spec import read_spec

if TYPE_CHECKING:
    from graphviz import Digraph

FORMATS = ("svg", "png", "pdf", "dot")


def draw(
    *roots: Any,
    wrt: Value | None = None,
    grads: str | None = "auto",
    fold: str | Iterable[str] | bool | None = None,
    depth: int | None = None,
    around: Value | None = None,
    open_dots: bool = False,
    names: Mapping[Any, Any] | None = None,
    vertical: bool = False,
) -> Drawing:
    """Draw the graph behind a value: each node's value and gradient, and each edge's local slope.

    Give one `Value`, several, a derivative from `grad`, or a mistake from `check_derivative`.

    - `wrt=w` lights up the paths that make up the gradient of `w`, and lists their products.
    - `grads` is "computed" (`.grad` is neither read nor changed), "stored" for the `.grad` fields,
      or None for the forward pass alone. "auto" is None for a derivative and else "computed".
    - `fold` is "neuron", "layer", "step", a scope's name, a list of those, or False for none. By
      default a large graph is folded as far as it takes to be readable.
    - `depth=2` keeps the boxes within two arrows of `around`, or else of `wrt` or the root.
    - `open_dots=True` shows each `dot` as its products and their sum.
    - `names={value: "name"}` goes before labels, which go before the caller's variable names.
    - `vertical=True` runs from top to bottom.
    """
    spec = read_spec(
        roots,
        wrt=wrt,
        grads=grads,
        fold=fold,
        depth=depth,
        around=around,
        open_dots=open_dots,
        names=names,
        vertical=vertical,
    )
    return Drawing(Scene(spec))


class Drawing:
    """A picture of a graph, made by `draw`. It shows itself in a notebook."""

    def __init__(self, scene: Scene) -> None:
        # Only words are kept, so that a notebook's outputs do not keep whole graphs alive.
        self._digraph = to_digraph(scene)
        self._lines = {box.id: box.lines for box in scene.boxes.values()}
        self._caption = [text for _, text in scene.caption]
        self._title = describe(scene)
        self._svg = ""

    @property
    def digraph(self) -> Digraph:
        """A copy of the drawing as a `graphviz.Digraph`, to change or to lay out yourself."""
        return self._digraph.copy()

    @property
    def svg(self) -> str:
        """The drawing as SVG text."""
        lay_out([self])
        return self._svg

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the drawing to a file whose name ends in .svg, .png, .pdf or .dot."""
        kind = Path(path).suffix.lower().removeprefix(".")
        if kind not in FORMATS:
            raise ValueError(
                f"a drawing is saved as .svg, .png, .pdf or .dot, but got {str(path)!r}"
            )
        Path(path).write_bytes(self._bytes(kind))

    def _bytes(self, kind: str) -> bytes:
        if kind in ("svg", "dot"):
            return (self.svg if kind == "svg" else self._digraph.source).encode()
        # Sharp on a slide, but within the size of bitmap that Graphviz and viewers can handle.
        options = "-Gdpi=192 -Gsize=48,32" if kind == "png" else ""
        return render([self._digraph.source], kind, options)[0]

    def _repr_svg_(self) -> str:
        return self.svg

    def _repr_html_(self) -> str:
        return image(self.svg, " ".join([self._title, *self._caption]))

    def __repr__(self) -> str:
        return "\n".join([f"<{self._title}>", *self._caption])


def lay_out(drawings: Sequence[Drawing]) -> None:
    """Give each drawing its SVG, with one run of Graphviz for all that have none yet."""
    if waiting := [drawing for drawing in drawings if not drawing._svg]:
        results = render([drawing._digraph.source for drawing in waiting], "svg")
        for drawing, raw in zip(waiting, results, strict=True):
            drawing._svg = write(tidy(raw, drawing._lines, drawing._title))


def describe(scene: Scene) -> str:
    """Say in a few words what a scene shows, for those who cannot see it."""
    roots = ", ".join(scene.labels.name(root) for root in scene.spec.roots[:3])
    boxes = f"{len(scene.boxes)} box{'es' * (len(scene.boxes) != 1)}"
    return f"Graph of {roots}: {boxes}, {counted(len(scene.arrows), 'arrow')}"
