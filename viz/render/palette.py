"""The colours. Orange against blue suits colour-blind readers, and hue is never the only cue."""

import re

# Each has a shade for a light page and one for a dark page. No two share a light shade.
_SHADES = {
    "paper": ("#ffffff", "#111111"),
    "box": ("#fdfdfe", "#1d2026"),
    "leaf": ("#e8f1fd", "#172c47"),
    "folded": ("#eef0f4", "#2b303a"),
    "added": ("#ffe6cc", "#4a2a10"),
    "earlier": ("#fff7ed", "#2a2018"),
    "ink": ("#1b2433", "#e8ebf0"),
    "soft": ("#566274", "#a6b0bf"),
    "line": ("#6b778a", "#8792a3"),
    "faint": ("#8b95a4", "#77808e"),
    "ghost": ("#cdd3dc", "#3f4652"),
    "grad": ("#b8430b", "#ffa35c"),
    "blue": ("#0b62b8", "#74b6ff"),
    "cool": ("#2f7de1", "#4a97f5"),  # these three fill the cells of an array
    "warm": ("#ee7d12", "#f58c2e"),
    "minus": ("#7f7a75", "#a39f99"),
    "alarm": ("#b0145c", "#ff8fbd"),
    "blush": ("#fdeaf2", "#421529"),
}
LIGHT = {name: light for name, (light, _) in _SHADES.items()}
DARK = {name: dark for name, (_, dark) in _SHADES.items()}


def fill_in(shades: dict[str, str], css: str) -> str:
    """Replace each `var(--name)` with its shade, for programs that know no CSS variables."""
    return re.sub(r"var\(--(\w+)\)", lambda match: shades[match[1]], css)


def recolour(shades: dict[str, str], svg: str) -> str:
    """Write the CSS that gives the light colours in `svg` other shades."""
    return "".join(
        f'[{part}="{light}"]{{{part}:{shades[name]}}}'
        for name, light in LIGHT.items()
        for part in ("fill", "stroke")
        if f'{part}="{light}"' in svg
    )
