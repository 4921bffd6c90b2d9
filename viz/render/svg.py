"""Tidying Graphviz's SVG: a third of the size, text centred in any font, and ready for a page."""

import re
from base64 import b64encode
from html import escape
from operator import mul
from xml.etree.ElementTree import Element, SubElement, fromstring, tostring

from viz.render.dot import visible
from viz.render.palette import DARK, fill_in, recolour
from viz.scene.labels import Line

_NUMBER = re.compile(r"-?\d+(?:\.\d+)?")


def tidy(raw: bytes, lines: dict[str, list[Line]], title: str) -> Element:
    """Return the drawing as a tree. Each line of a box has its role as its class."""
    svg = fromstring(raw)
    for element in svg.iter():
        element.tag, element.tail = element.tag.rpartition("}")[2], None
        element.text = (element.text or "").replace("\xa0", " ") * (element.tag == "text")
        element[:] = [child for child in element if not child.tag.endswith("title")]
        for key, value in list(element.attrib.items()):
            if key == "font-family" or (key.endswith("space") and "  " not in element.text):
                del element.attrib[key]
            elif key in ("d", "points", "x", "y", "font-size"):
                element.set(key, _NUMBER.sub(lambda match: _short(float(match[0])), value))
    for group in svg.iter("g"):
        if box := lines.get(group.get("id", "")):
            shape, *texts = group
            middle = _as_rectangle(shape)
            for text, (role, line) in zip(texts, box, strict=True):
                text.attrib |= {"x": middle, "text-anchor": "middle", "class": role}
                text.text = visible(line)
        elif group.get("class", "").startswith("edge"):
            for text in group.findall("text"):  # Graphviz sets it on the line itself
                x, y = float(text.attrib["x"]), float(text.attrib["y"])
                if "loose" in group.attrib["class"]:  # or, if it had no time, somewhere near
                    x, y = _halfway(group[0].attrib["d"])
                text.attrib |= {"x": _short(x), "y": _short(y - 2.5)}
    svg.attrib |= {
        "xmlns": "http://www.w3.org/2000/svg",
        "font-family": "Arial, Helvetica, 'Liberation Sans', sans-serif",
        "style": "max-width:100%;height:auto",
        "role": "img",
    }
    SubElement(svg, "title").text = visible(title)
    return svg


def _as_rectangle(shape: Element) -> str:
    """Turn a box's outline into a `rect`, and return the x of its middle."""
    outline = shape.attrib.pop("d", "") or shape.attrib.pop("points")
    numbers = [float(x) for x in _NUMBER.findall(outline)]
    xs, ys = numbers[::2], numbers[1::2]
    sizes = {"x": min(xs), "y": min(ys), "width": max(xs) - min(xs), "height": max(ys) - min(ys)}
    sizes["rx"] = 11 if shape.tag == "path" else 0
    shape.tag = "rect"
    shape.attrib |= {key: _short(x) for key, x in sizes.items()}
    return _short((min(xs) + max(xs)) / 2)


def _halfway(path: str) -> tuple[float, float]:
    """Return a point in the middle of a chain of cubic curves."""
    numbers = [float(x) for x in _NUMBER.findall(path)]
    curves = len(numbers) // 6
    weights = (1, 3, 3, 1) if curves % 2 else (8, 0, 0, 0)
    start = 6 * (curves // 2)
    x, y = (sum(map(mul, weights, numbers[start + axis :: 2])) / 8 for axis in (0, 1))
    return x, y


def _short(x: float) -> str:
    return f"{x:.1f}".removesuffix(".0")


def write(svg: Element) -> str:
    """Return a tree as text."""
    return tostring(svg, encoding="unicode")


def image(svg: str, description: str, css: str = "") -> str:
    """Wrap a drawing as an `<img>`, which follows a dark theme and survives untrusted pages."""
    dark = recolour(DARK, svg) + fill_in(DARK, css)
    style = f"<style>@media (prefers-color-scheme:dark){{{dark}}}</style></svg>"
    data = b64encode((svg.removesuffix("</svg>") + style).encode()).decode()
    return (
        f'<img alt="{escape(visible(description))}" style="max-width:100%;height:auto" '
        f'src="data:image/svg+xml;base64,{data}">'
    )
