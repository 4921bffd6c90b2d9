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


class _Traffic:
    """How crowded a scene's arrows are, and so how they must be drawn."""

    def __init__(self, scene: Scene) -> None:
        spans = _spans(scene)
        self.tagged = _tagged(spans)
        self.span = sum(1 if arrow in self.tagged else span for arrow, span in spans.items())
        self.easy, self.short = self.span <= _EASY_SPAN, self.span == len(spans)
        self.pairs = Counter((arrow.tail, arrow.head) for arrow in spans)
        self.feeders = Counter(arrow.head for arrow in spans if "leaf" not in arrow.tail.marks)
        # The neurons of one layer all feed those of the next, and their arrows need room to cross.
        self.dense = any(n > 1 and "neuron" in box.marks for box, n in self.feeders.items())
        # So do those of a kernel and an image, where several boxes share several operands.
        users = Counter(arrow.tail for arrow in spans)
        shared = Counter(head for tail, head in self.pairs if users[tail] > 2)
        labels = self.easy and any(arrow.label for arrow in spans)
        traceable = len(self.pairs) == len(spans) <= _MOST_TANGLED
        self.tangled = labels and traceable and sum(n > 2 for n in shared.values()) > 2
        self.labelled = labels and not self.tangled  # whether Graphviz makes room for labels
        # Straight arrows can be traced through a crossing, where curved ones merge.
        fans = any(arrow.label and users[arrow.tail] > 1 for arrow in spans)
        self.straight = self.tangled or (self.dense and self.short and not fans)

    def settings(self) -> dict[str, str]:
        """Return the graph's attributes for spacing, for effort and for the shape of arrows."""
        gap = "1" if self.dense or not self.easy else "0.3" if self.labelled else "0.45"
        settings = {"nodesep": "0.22", "ranksep": gap}
        if self.tangled:
            settings = {"nodesep": "0.4", "ranksep": "3.6"}
        if not self.easy:
            settings |= {"nslimit": "0.2", "mclimit": "0.2"}
        if self.straight:
            settings["splines"] = "line" if self.short else "polyline"
        elif self.span > _CURVED_SPAN:
            settings["splines"] = "line"
        return settings


def to_digraph(
    scene: Scene, *, caption: bool = True, room: dict[str, int] | None = None
) -> Digraph:
    """Describe a scene to Graphviz. `room` keeps space in a box, by id, for so many characters."""
    from graphviz import Digraph

    traffic = _Traffic(scene)
    if traffic.span > MAX_SPAN:
        raise too_large(f"arrows that cross more than {MAX_SPAN:,} columns in all")
    graph = Digraph("gradients", graph_attr=traffic.settings())
    graph.attr(rankdir="TB" if scene.spec.vertical else "LR", bgcolor=LIGHT["paper"], pad="0.15")
    graph.attr("node", shape="box", style="rounded,filled", fontname="Arial", margin="0.1,0.05")
    graph.attr("node", **_coloured({"color": "line", "fillcolor": "box", "penwidth": "1.1"}))
    graph.attr("edge", **_coloured({"color": "line", "fontcolor": "soft", "penwidth": "1.1"}))
    graph.attr("edge", fontname="Arial", fontsize="12", arrowsize="0.7")
    if traffic.straight:
        tail, head = "sn" if scene.spec.vertical else "ew"
        graph.attr("edge", tailport=tail, headport=head)
    if caption and scene.caption:
        graph.attr(label=_table(scene.caption, caption=True), labeljust="l", fontname="Arial")

    for box in scene.boxes.values():
        look = _look(box, BOXES)
        if traffic.easy and traffic.feeders[box] > 2 and "added" not in box.marks:
            look["ordering"] = "in"  # samples and neurons from top to bottom, as they are numbered
        width = (room or {}).get(box.id, 0)
        graph.node(box.id, _table(box.lines, dim="dim" in box.marks, room=width), **look)
    for arrow in scene.arrows:
        _add_arrow(graph, arrow, traffic)
    return graph


def _add_arrow(graph: Digraph, arrow: Arrow, traffic: _Traffic) -> None:
    look, tail = _look(arrow, ARROWS), arrow.tail.id
    if arrow.label:
        look["label" if traffic.labelled else "xlabel"] = f" {arrow.label} "
        look["class"] += " loose" * (not traffic.labelled)
        # Between two arrows, a label could be either's, so it goes on its own.
        beside = arrow in traffic.tagged or traffic.pairs[arrow.tail, arrow.head] > 1
        look["class"] += " inline" * (traffic.tangled or (traffic.labelled and beside))
    if arrow in traffic.tagged:
        tail, name = f"t{arrow.id}", arrow.tail.lines[0][1].partition(" = ")[0]
        graph.node(tail, _table([("note", name)]), id=tail, shape="plain", style="")
    elif traffic.tagged:
        look["weight"] = "20"  # the boxes stay in a line, and the tags bend to them
    elif not traffic.dense and "folded" in arrow.tail.marks and "leaf" not in arrow.tail.marks:
        look["weight"] = "20"  # layers and time steps in a line; shared weights bend to them
    graph.edge(tail, arrow.head.id, **look)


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
