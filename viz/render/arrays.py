"""From a diagram of arrays to SVG. Graphviz places empty boxes, and we paint what is in them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from itertools import chain, product
from operator import itemgetter
from typing import TYPE_CHECKING, NamedTuple
from xml.etree.ElementTree import Element

from viz.render.card import Card
from viz.render.dot import ARROWS, escape, look_of
from viz.render.grid import as_matrix
from viz.render.layout import render
from viz.render.palette import LIGHT
from viz.render.placement import Placement, bends, read_placement
from viz.render.shapes import Point, element, label, short, text_width
from viz.render.svg import finish
from viz.scene.arrays import ArrayScene
from viz.scene.diagram import ArrayArrow, Diagram
from viz.scene.labels import Line

if TYPE_CHECKING:
    from graphviz import Digraph

SCREEN = 1366, 800  # pixels; a small laptop shows so many at nine tenths of their size
# The most entries to write as numbers, and by how much we would shrink a drawing to have more.
_FEW = {36: 1.0, 9: 1.08, 4: 1.12}
_DOWNWARDS = 1.15  # or to have it run from left to right
_ONE_SCREEN = 25  # boxes; more fit in no layout, so only one is made, in haste
_MARGIN, _LEADING = 12, 15
_CAPTION = {"heading": (16, "ink", 26), "text": (13.5, "ink", 21), "key": (12, "soft", 19)}


class _Layout(NamedTuple):
    cards: list[Card]
    placement: Placement
    drawback: float


def picture(scene: ArrayScene, *, caption: bool = True, scrolls: bool = False) -> Element:
    """Return a scene as an SVG tree."""
    return paint(scene.diagram, caption=caption, scrolls=scrolls)


def paint(diagram: Diagram, *, caption: bool = True, scrolls: bool = False) -> Element:
    """Return a diagram as an SVG tree, with as much detail as fits a screen.

    One that `scrolls` need not fit, so it is straight and has all the detail.
    """
    lines = diagram.caption if caption else []
    across, below = caption_size(lines)
    layouts = _layouts(diagram, scrolls)
    cards, placement, _ = next(layouts) if scrolls else _choose(layouts, below)
    left, top, right, bottom = placement.bounds()
    placement = placement.mapped(lambda x, y: (x - left + _MARGIN, y - top + _MARGIN))
    width, height = round(max(right, across)) + 2 * _MARGIN, round(bottom + below) + 2 * _MARGIN

    svg = element("svg", width=width, height=height, viewBox=f"0 0 {width} {height}")
    page = element("g", class_="graph arrays")
    svg.append(page)
    page.append(element("rect", x=0, y=0, width=width, height=height, fill=LIGHT["paper"]))
    page.extend(caption_of(lines, _MARGIN + bottom + 4))
    for arrow in sorted(diagram.arrows, key=lambda arrow: "dim" not in arrow.marks):
        page.append(_arrow(arrow, placement))
    for card in cards:
        x, y, _, _ = placement.boxes[card.box.id]
        page.append(card.paint((x + card.width / 2, y + card.height / 2)))
    return finish(svg, diagram.title)


def outline(diagram: Diagram) -> Digraph:
    """Describe the boxes, by their titles and shapes, and the arrows with their rules."""
    from graphviz import Digraph

    graph = Digraph("gradients", graph_attr={"rankdir": "TB" if diagram.vertical else "LR"})
    graph.attr("node", shape="box", style="rounded")
    for box in diagram.boxes:
        lines = [*(text for _, text in box.lines), *filter(None, [box.shape])]
        graph.node(box.id, f"<{'<br/>'.join(map(escape, lines))}>")
    for arrow in diagram.arrows:
        rule = "<br/>".join(escape(text) for _, text in arrow.lines)
        graph.edge(arrow.tail.id, arrow.head.id, f"<{rule}>" if rule else None)
    return graph


def _layouts(diagram: Diagram, scrolls: bool) -> Iterator[_Layout]:
    """Yield the ways to lay a diagram out, from the most to the least preferred."""
    # With one pitch for all, the heat maps show which shapes fit together.
    longest = max(max(as_matrix(x).shape) for box in diagram.boxes for x in box.grids.values())
    pitch = min(max(128 // max(longest, 1), 3), 11)
    labels = {arrow.id: _label_size(arrow) for arrow in diagram.arrows if arrow.lines}
    styles: dict[str, tuple[list[Card], dict[str, Point], bool, float]] = {}
    choices = list(product(_FEW.items(), sorted({diagram.vertical, True})))
    if scrolls:
        choices = choices[:1]
    elif len(diagram.boxes) > _ONE_SCREEN:
        choices = [((max(_FEW), 1.0), True)]
    for (few, drawback), down in choices:
        cards = [Card(box, diagram.digits, few, pitch, flat=down) for box in diagram.boxes]
        sizes = labels | {card.box.id: (card.width, card.height) for card in cards}
        drawback *= _DOWNWARDS if down and not diagram.vertical else 1
        # Where no array is between two of the limits, their DOT is the same.
        styles.setdefault(_source(diagram, sizes, down), (cards, sizes, down, drawback))
    results = render(list(styles), "json0")
    for raw, (cards, sizes, down, drawback) in zip(results, styles.values(), strict=True):
        straight = read_placement(raw, sizes)
        for placement in chain([straight], () if down else bends(straight)):
            yield _Layout(cards, placement, drawback)


def _choose(layouts: Iterator[_Layout], below: float) -> _Layout:
    """Weigh each layout's drawback against how far it must shrink to fit the screen."""
    tried = []
    for layout in layouts:
        _, _, width, height = layout.placement.bounds()
        across, down = (width + 2 * _MARGIN) / SCREEN[0], (height + below + 2 * _MARGIN) / SCREEN[1]
        cost = layout.drawback * max(across, down, 1)
        if cost == 1:
            return layout
        tried.append((cost, layout.drawback * max(across, 1), layout))
    cost, _, best = min(tried, key=itemgetter(0))
    # If none comes close, let it be long: a page scrolls down.
    return best if cost < 1.35 else min(tried, key=itemgetter(1))[2]


def _source(diagram: Diagram, sizes: dict[str, Point], down: bool) -> str:
    """Write DOT in which each box and each label is only an empty space of the right size.

    A label is a node on its arrow, since one beside it could be taken for its neighbour's.
    """
    start, end = "sn" if down else "ew"
    gap = 0.22 if down else 0.26 if any(arrow.lines for arrow in diagram.arrows) else 0.55
    lines = [
        f"rankdir={'TB' if down else 'LR'}; nodesep=0.17; ranksep={gap};",
        "nslimit=20;" if len(diagram.boxes) <= _ONE_SCREEN else "nslimit=0.3; mclimit=0.1;",
        'node [shape=box, fixedsize=true, label=""]; edge [arrowsize=0.8];',
        *(f"{key} [width={w / 72:.4f}, height={h / 72:.4f}];" for key, (w, h) in sizes.items()),
    ]
    uses = Counter(arrow.tail for arrow in diagram.arrows)
    for box in diagram.boxes:
        arrows = [arrow for arrow in diagram.arrows if arrow.head is box]
        given = [arrow for arrow in arrows if {"leaf", "constant"} & {*arrow.tail.marks}]
        computed = [arrow for arrow in arrows if arrow not in given]
        # What is computed stays in a line, with the weights and the data on either side of it.
        if len(computed) <= 1 and all(uses[arrow.tail] == 1 for arrow in given):
            lines.append(f"{box.id} [ordering=in];")
        half = (len(given) + 1) // 2
        for arrow in given[:half] + computed + given[half:]:
            tail, key, pull = arrow.tail.id, arrow.id, 4 if arrow in computed else 1
            if not arrow.lines:
                lines.append(f"{tail} -> {box.id} [id={key}, weight={pull}, minlen={1 + down}];")
                continue
            # A label keeps to the end of its arrow that tells it from the others.
            near = pull + (3 if uses[arrow.tail] == 1 else 0)
            lines.append(f"{tail} -> {key}:{end} [id={key}, weight={near}, arrowhead=none];")
            lines.append(f"{key}:{start} -> {box.id} [id={key}, weight={pull + 1}];")
    return "\n".join(["digraph {", *lines, "}"])


def _label_size(arrow: ArrayArrow) -> Point:
    widths = [text_width(text, 12.5 if role == "rule" else 11) for role, text in arrow.lines]
    return max(widths) + 4, _LEADING * len(arrow.lines) + 6


def _arrow(arrow: ArrayArrow, placement: Placement) -> Element:
    look, line = look_of(arrow.marks, ARROWS), placement.arrows[arrow.id]
    colour, pen = look.get("color", LIGHT["line"]), float(look.get("penwidth", 1.3))
    base, tip = complex(*line[-2]), complex(*line[-1])
    back = (base - tip) / (abs(base - tip) or 1) * (8 + pen)
    head = [(z.real, z.imag) for z in (tip, tip + back * (1 + 0.4j), tip + back * (1 - 0.4j))]
    shaft = [*line[:-2], ((tip + 0.8 * back).real, (tip + 0.8 * back).imag)]
    group = element("g", id=arrow.id, class_=" ".join(["edge", *arrow.marks]))
    group.append(
        element("path", d=f"M{_list(shaft)}", fill="none", stroke=colour, stroke_width=pen)
    )
    group.append(element("polygon", points=_list(head), fill=colour))
    if arrow.lines:
        x, y, width, height = placement.labels[arrow.id]
        plate = {"x": x, "y": y, "width": width, "height": height, "rx": 7}
        group.append(
            element("rect", **plate, fill=LIGHT["paper" if "dim" in arrow.marks else "earlier"])
        )
    for k, (role, text) in enumerate(arrow.lines):
        at, size = (x + width / 2, y + 15 + _LEADING * k), 12.5 if role == "rule" else 11
        ink = look.get("fontcolor", LIGHT["ink" if role == "rule" else "soft"])
        group.append(label(text, at, size, "ink", class_=role, fill=ink))
    return group


def _list(line: list[Point]) -> str:
    return " ".join(f"{short(x)},{short(y)}" for x, y in line)


def caption_size(lines: list[Line]) -> Point:
    """Return the room that a caption takes."""
    widths = [
        text_width(x, _CAPTION[role][0] * (1 + 0.1 * (role == "heading"))) for role, x in lines
    ]
    return max(widths, default=0), sum(_CAPTION[role][2] for role, _ in lines) + 8 * bool(lines)


def caption_of(lines: list[Line], y: float) -> Iterator[Element]:
    """Write the lines of a caption below `y`."""
    for role, line in lines:
        size, colour, leading = _CAPTION[role]
        y += leading
        text = label(line, (_MARGIN, y), size, colour, text_anchor="start", class_=role)
        text.set("xml:space", "preserve")
        text.set("font-weight", "bold" if role == "heading" else "normal")
        yield text
