"""From our SVG to PNG and PDF. Graphviz cannot read SVG, but it paints what it is told to.

Shapes become the graph's background, in xdot's language, and each text a node pinned in place.
"""

from collections.abc import Sequence
from math import cos, pi, sin
from xml.etree.ElementTree import Element, fromstring

from viz.render.dot import escape
from viz.render.layout import render
from viz.render.palette import LIGHT
from viz.render.shapes import MONO, Point, points

_MOST_PIXELS = 9000  # on a side: more than Graphviz and some viewers can handle otherwise
_BASELINE = 0.3  # how far a line's baseline is below its middle, in ems
_ROOM = 4000  # the width of the cell in which a text is set to the left or right


def export(svg: str, kinds: Sequence[str], dpi: int) -> list[bytes]:
    """Return a drawing as each of the kinds "png" and "pdf"."""
    tree = fromstring(svg)
    width, height = map(float, tree.attrib["viewBox"].split()[2:])
    # Graphviz's own drawings sit in one shifted group. Its y runs up.
    [*_, (left, top)] = points(tree[0].get("transform", "0 0").rpartition("(")[2])
    shapes: list[str] = []
    texts: list[str] = []
    for part in tree.iter():
        tag = part.tag.rpartition("}")[2]
        if tag == "text" and part.text:
            texts.append(_text(f"t{len(texts)}", part, left, height - top))
        elif tag in ("rect", "polygon", "path"):
            shapes.append(_shape(tag, part, left, height - top))
    background = "\\\n".join(shapes)  # the parser takes only so much on one line
    source = (
        f'digraph {{ layout=nop2; notranslate=true; pad=0; bgcolor="{LIGHT["paper"]}"; '
        f'viewport="{width},{height},1,{width / 2},{height / 2}"; _background="{background}"; '
        f'node [shape=plain]; a [pos="0,0", label=""]; b [pos="{width},{height}", label=""]; '
        + "\n".join(texts)
    )
    dpis = {"png": min(dpi, 72 * _MOST_PIXELS / max(width, height)), "pdf": 72}
    return render([f"{source} dpi={dpis[kind]:.3f} }}" for kind in kinds], kinds)


def _shape(tag: str, part: Element, left: float, top: float) -> str:
    def operation(letter: str, corners: list[Point]) -> str:
        listed = " ".join(f"{left + x:.2f} {top - y:.2f}" for x, y in corners)
        return f"{letter} {len(corners)} {listed} "

    def word(letter: str, text: str) -> str:
        return f"{letter} {len(text)} -{text} "

    fill, stroke = part.get("fill", "none"), part.get("stroke", "none")
    alpha = f"{round(255 * float(part.get('fill-opacity', 1))):02x}"
    pen = word("c", stroke if stroke.startswith("#") else "#ffffff00")
    pen += word("S", f"setlinewidth({part.get('stroke-width', 1)}) {_dashes(part)}")
    pen += word("C", fill + alpha) if fill.startswith("#") else ""
    polygon = "P" if fill.startswith("#") else "p"
    if tag == "rect":
        return pen + operation(polygon, _outline(part))
    if tag == "polygon":
        return pen + operation(polygon, points(part.attrib["points"]))
    if "h" not in (path := part.attrib["d"]):
        return pen + operation("B" if "C" in path else "L", points(path))
    cells = [points(cell + " 0") for cell in path.split("z")[:-1]]  # "M x y h w v h h -w z"
    return pen + "\\\n".join(
        operation(polygon, [(x, y), (x + w, y), (x + w, y + h), (x, y + h)])
        for (x, y), (w, h), _ in cells
    )


def _dashes(part: Element) -> str:
    return "dashed" if "stroke-dasharray" in part.attrib else "solid"


def _outline(rect: Element) -> list[Point]:
    x, y, width, height, r = (float(rect.get(k, 0)) for k in ("x", "y", "width", "height", "rx"))
    right, bottom = x + width - r, y + height - r
    centres = [(right, bottom), (x + r, bottom), (x + r, y + r), (right, y + r)]
    return [
        (cx + r * cos(angle), cy + r * sin(angle))
        for quarter, (cx, cy) in enumerate(centres)
        for angle in ((quarter + k / 6) * pi / 2 for k in range(7 if r else 1))
    ]


def _text(name: str, part: Element, left: float, top: float) -> str:
    size, anchor = float(part.attrib["font-size"]), part.get("text-anchor", "start")
    side, align = {"start": (1, "left"), "middle": (0, "center"), "end": (-1, "right")}[anchor]
    x = left + float(part.attrib["x"]) + side * _ROOM / 2
    y = top - float(part.attrib["y"]) + _BASELINE * size
    text = escape(part.text or "")
    text = f"<b>{text}</b>" if part.get("font-weight") == "bold" else text
    cell = f'<td width="{_ROOM}" align="{align}">{text}</td>'
    font = "monospace" if part.get("font-family") == MONO else "Arial"
    return (
        f'{name} [pos="{x:.2f},{y:.2f}", fontname={font}, fontsize={size}, '
        f'fontcolor="{part.get("fill", LIGHT["ink"])}", '
        f'label=<<table border="0" cellspacing="0" cellpadding="0"><tr>{cell}</tr></table>>];'
    )
