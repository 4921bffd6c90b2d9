"""From a scene to DOT: how boxes and arrows look, and how hard Graphviz may work on them."""

from __future__ import annotations

import html
from collections import Counter
from typing import TYPE_CHECKING

from viz.render.palette import LIGHT
from viz.render.shapes import visible
from viz.scene.labels import Line
from viz.scene.partition import too_large
from viz.scene.scene import Arrow, Box, Scene

if TYPE_CHECKING:
    from graphviz import Digraph

MAX_SPAN = 10_000
_EASY_SPAN = 400  # up to here, Graphviz has time to make room for the labels on arrows
_CURVED_SPAN = 2000  # and up to here, to lead arrows around boxes
_MOST_LONG_ARROWS = 30  # from one box
_MOST_TANGLED = 120  # arrows; more cannot be traced, however they are drawn

# For each role of a line: its size, its colour, and whether it is bold.
ROLES = {
    "title": (13, "ink", True),
    "formula": (12, "ink", False),
    "value": (13, "ink", False),
    "grad": (13, "grad", False),
    "weights": (11, "soft", False),
    "note": (11, "soft", False),
    "alarm": (11, "alarm", True),
    "heading": (17, "ink", True),
    "text": (14, "ink", False),
    "key": (12, "soft", False),
}
# What each mark changes, later ones winning. Colours go by their names in the palette.
BOXES = {
    "folded": {"fillcolor": "folded", "penwidth": "2.2"},
    "constant": {"color": "faint"},
    "leaf": {"fillcolor": "leaf"},
    "earlier": {"fillcolor": "earlier", "color": "grad", "style": "filled", "penwidth": "0.7"},
    "added": {"fillcolor": "added", "color": "grad", "style": "filled"},
    "closed": {"fillcolor": "folded", "style": "rounded,filled,dashed"},
    "dim": {"fillcolor": "box", "color": "ghost"},
    "target": {"color": "grad", "penwidth": "2.2"},
    "fault": {"fillcolor": "blush", "color": "alarm", "penwidth": "2.6"},
}
ARROWS = {
    "added": {"color": "grad"},
    "constant": {"color": "faint", "penwidth": "1"},
    "bundle": {"penwidth": "2"},
    "closed": {"style": "dashed"},
    "dim": {"color": "ghost", "fontcolor": "faint"},
    "lit": {"color": "grad", "fontcolor": "grad", "penwidth": "2.2"},
    "blamed": {"color": "alarm", "fontcolor": "alarm", "penwidth": "3.5"},
}


def to_digraph(
    scene: Scene, *, caption: bool = True, room: dict[str, int] | None = None
) -> Digraph:
    """Describe a scene to Graphviz. `room` keeps space in a box, by id, for so many characters."""
    from graphviz import Digraph

    spans = _spans(scene)
    tagged = _tagged(spans)
    spans |= dict.fromkeys(tagged, 1)
    span = sum(spans.values())
    if span > MAX_SPAN:
        raise too_large(f"arrows that cross more than {MAX_SPAN:,} columns in all")
    easy = span <= _EASY_SPAN
    users = Counter(arrow.tail for arrow in scene.arrows)
    pairs = Counter((arrow.tail, arrow.head) for arrow in scene.arrows)
    feeders = Counter(arrow.head for arrow in scene.arrows if "leaf" not in arrow.tail.marks)
    # The neurons of one layer all feed those of the next, and their arrows need room to cross.
    dense = any(count > 1 and "neuron" in box.marks for box, count in feeders.items())
    labelled = easy and any(arrow.label for arrow in scene.arrows)
    # So do those of a kernel and an image, where several boxes share several operands.
    shared = Counter(head for tail, head in pairs if users[tail] > 2)
    tangled = labelled and sum(n > 2 for n in shared.values()) > 2
    tangled = tangled and len(pairs) == len(spans) <= _MOST_TANGLED
    labelled = labelled and not tangled
    gap = 3.6 if tangled else 1 if dense or not easy else 0.3 if labelled else 0.45

    graph = Digraph("gradients")
    graph.attr(rankdir="TB" if scene.spec.vertical else "LR", bgcolor=LIGHT["paper"], pad="0.15")
    graph.attr(nodesep="0.4" if tangled else "0.22", ranksep=str(gap))
    if not easy:
        graph.attr(nslimit="0.2", mclimit="0.2")
    if span > _CURVED_SPAN:
        graph.attr(splines="line")
    # Straight arrows can be traced through a crossing, where curved ones merge.
    fans = any(arrow.label and users[arrow.tail] > 1 for arrow in scene.arrows)
    if tangled or (dense and span == len(spans) and not fans):
        tail, head = "sn" if scene.spec.vertical else "ew"
        graph.attr(splines="line" if span == len(spans) else "polyline")
        graph.attr("edge", tailport=tail, headport=head)
    graph.attr("node", shape="box", style="rounded,filled", fontname="Arial", margin="0.1,0.05")
    graph.attr("node", **_coloured({"color": "line", "fillcolor": "box", "penwidth": "1.1"}))
    graph.attr("edge", **_coloured({"color": "line", "fontcolor": "soft", "penwidth": "1.1"}))
    graph.attr("edge", fontname="Arial", fontsize="12", arrowsize="0.7")
    if caption and scene.caption:
        graph.attr(label=_table(scene.caption, caption=True), labeljust="l", fontname="Arial")

    for box in scene.boxes.values():
        look = _look(box, BOXES)
        if easy and feeders[box] > 2 and "added" not in box.marks:
            look["ordering"] = "in"  # samples and neurons from top to bottom, as they are numbered
        width = (room or {}).get(box.id, 0)
        graph.node(box.id, _table(box.lines, dim="dim" in box.marks, room=width), **look)
    for arrow in scene.arrows:
        look = _look(arrow, ARROWS)
        if arrow.label:
            look["label" if labelled else "xlabel"] = f" {arrow.label} "
            look["class"] += " loose" * (not labelled)
            # Between two arrows, a label could be either's, so it goes on its own.
            parallel = labelled and pairs[arrow.tail, arrow.head] > 1
            look["class"] += " inline" * (tangled or parallel)
        if arrow in tagged:
            look["weight"] = "0"  # so that the boxes stay in a line
        elif not dense and "folded" in arrow.tail.marks and "leaf" not in arrow.tail.marks:
            look["weight"] = "20"  # layers and time steps in a line; shared weights bend to them
        tail = arrow.tail.id
        if arrow in tagged:
            tail, name = f"t{arrow.id}", arrow.tail.lines[0][1].partition(" = ")[0]
            graph.node(tail, _table([("note", name)]), id=tail, shape="plain", style="")
        graph.edge(tail, arrow.head.id, **look)
    return graph


def _spans(scene: Scene) -> dict[Arrow, int]:
    """Estimate how many columns each arrow crosses. Their sum governs the time for a layout."""
    column = dict.fromkeys(scene.boxes.values(), 0)
    for arrow in reversed(scene.arrows):
        column[arrow.tail] = max(column[arrow.tail], column[arrow.head] + 1)
    return {arrow: abs(column[arrow.tail] - column[arrow.head]) for arrow in scene.arrows}


def _tagged(spans: dict[Arrow, int]) -> set[Arrow]:
    """Pick the long arrows of a box that has very many. Each starts from a tag with its name."""
    long = [arrow for arrow, span in spans.items() if span > 2]
    counts = Counter(arrow.tail for arrow in long)
    return {arrow for arrow in long if counts[arrow.tail] > _MOST_LONG_ARROWS}


def look_of(marks: list[str], looks: dict[str, dict[str, str]]) -> dict[str, str]:
    """Return the attributes that these marks give a box or an arrow."""
    return _coloured({key: x for mark in looks if mark in marks for key, x in looks[mark].items()})


def _look(part: Box | Arrow, looks: dict[str, dict[str, str]]) -> dict[str, str]:
    return look_of(part.marks, looks) | {"id": part.id, "class": " ".join(part.marks)}


def _coloured(look: dict[str, str]) -> dict[str, str]:
    return {key: LIGHT[x] if key.endswith("color") else x for key, x in look.items()}


def _table(lines: list[Line], *, dim: bool = False, caption: bool = False, room: int = 0) -> str:
    rows = ['<tr><td height="8"></td></tr>'] if caption else []
    for role, text in lines:
        size, colour, bold = ROLES[role]
        text = f"<b>{escape(text)}</b>" if bold else escape(text)
        colour = LIGHT["faint" if dim and role != "alarm" else colour]
        cell = 'align="left" cellpadding="3"' if caption else f'width="{room * 7}"'
        rows.append(
            f'<tr><td {cell}><font point-size="{size}" color="{colour}">{text}</font></td></tr>'
        )
    return f'<<table border="0" cellspacing="0" cellpadding="1">{"".join(rows)}</table>>'


def escape(text: str) -> str:
    """Keep a text as it is in one of Graphviz's HTML-like labels, which a bare "]" would end."""
    return html.escape(visible(text).replace("\\", "\\\\")).replace("]", "&#93;")
