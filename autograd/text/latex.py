"""Mathematics as text and as LaTeX at once. The LaTeX is ASCII, and needs amsmath alone."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from autograd.text import notation


@dataclass(frozen=True)
class Math:
    """One piece of mathematics, written both ways."""

    text: str
    latex: str

    def __add__(self, other: Math) -> Math:
        return Math(self.text + other.text, self.latex + other.latex)

    def join(self, parts: Iterable[Math]) -> Math:
        """Put this between the parts, as `str.join` does."""
        parts = list(parts)
        return Math(self.text.join(x.text for x in parts), self.latex.join(x.latex for x in parts))


# fmt: off
_SIGNS = {
    "\\": r"\backslash ", "^": r"{\wedge}", "~": r"{\sim}", '"': "{}''", "`": "{}'", "′": "{}'",
    "'": "{}'", "−": "-", "·": r"\cdot ", "×": r"\times ", "…": r"\dots ", "∂": r"\partial ",
    "∇": r"\nabla ", "∞": r"\infty ", "ℓ": r"\ell ", "⊙": r"\odot ", "≤": r"\le ", "≥": r"\ge ",
    "→": r"\to ", "√": r"\surd ", " ": r"\ ", **{c: "\\" + c for c in "#$%&_{}"},
}
_ACCENTS = {
    "\u0300": "grave", "\u0301": "acute", "\u0302": "hat", "\u0303": "tilde", "\u0304": "bar",
    "\u0306": "breve", "\u0307": "dot", "\u0308": "ddot", "\u030c": "check", "\u20d7": "vec",
}
# fmt: on
_GREEK = "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ"  # the other letters have no command
_NUMBER = r"[0-9]+(?:\.[0-9]+)?(?:e[+-][0-9]+)?"
_RAISED = "[⁻⁽⁾⁰¹²³⁴⁵⁶⁷⁸⁹ᵀ]+"
_ACCENT = f"[{''.join(_ACCENTS)}]"
_NAME_PART = re.compile(rf"[A-Za-z]+(?!{_ACCENT})|[0-9]+|[₀-₉]+|{_RAISED}|.{_ACCENT}*", re.S)
_TOKEN = re.compile(rf"{_NUMBER}|[A-Za-z][A-Za-z0-9_]*|{_RAISED}|\S")


def name(label: str) -> Math:
    """Write a user's name. Whatever it holds is shown, and none of it is run as LaTeX."""
    latex, before = "", ""
    for part in _NAME_PART.findall(unicodedata.normalize("NFD", label)):
        if re.fullmatch("[₀-₉]+", part) or (re.fullmatch("[0-9]+", part) and before.isalpha()):
            latex = f"{{{latex}}}_{{{unicodedata.normalize('NFKC', part)}}}"
        elif re.fullmatch(_RAISED, part):
            latex = f"{{{latex}}}^{{{_lowered(part)}}}"
        elif re.fullmatch("[A-Za-z]{2,}", part):
            latex += rf"\mathit{{{part}}}"
        else:
            latex += _characters(part)
        before = part
    if notation.atom(label) != label:  # a label such as "x + y"
        return Math(f"({label})", f"({latex})")
    return Math(label, f"{{{latex}}}")


def partial(top: Math, bottom: Math) -> Math:
    """Write ∂top/∂bottom."""
    latex = rf"\frac{{\partial {top.latex}}}{{\partial {bottom.latex}}}"
    return Math(f"∂{top.text}/∂{bottom.text}", latex)


def direct(slope: Math) -> Math:
    """Mark a slope as that of the direct route alone, where it would read as the whole gradient."""
    return Math(f"{slope.text}|direct", rf"\left.{slope.latex}\right|_\text{{direct}}")


def code(source: str) -> Math:
    """Write a piece of Python."""
    return Math(source, rf"\mathtt{{{_characters(source)}}}")


def typeset(text: str, symbols: Mapping[str, Math] | None = None) -> Math:
    """Typeset what `notation` wrote. A character that is a key of `symbols` stands for a name."""
    symbols = symbols or {}
    plain = "".join(symbols[c].text if c in symbols else c for c in text)
    return Math(plain, "".join(_items(iter(_TOKEN.findall(text)), symbols)))


def _items(tokens: Iterator[str], symbols: Mapping[str, Math]) -> list[str]:
    """Translate up to the next closing bracket. A bracket and its function's name are one item."""
    items: list[str] = []
    for token in tokens:
        if token == ")":
            break
        if token == "(":
            is_call = bool(items) and items[-1].startswith((r"\operatorname", r"\sigma"))
            function = items.pop() if is_call else ""
            items.append(f"{function}({''.join(_items(tokens, symbols))})")
        elif token in symbols:
            items.append(symbols[token].latex)
        elif re.fullmatch(_RAISED, token):
            items += "^", _lowered(token)
        elif re.fullmatch(_NUMBER, token):
            items.append(re.sub(r"e\+?(-?)0*(\d+)", r"{\\times}10^{\1\2}", token))
        elif token[0].isascii() and token[0].isalpha():
            items.append(
                r"\infty " if token == "inf" else rf"\operatorname{{{_characters(token)}}}"
            )
        else:
            items.append(token if token == "^" else _characters(token))
    while "^" in items:
        k = items.index("^")
        base, exponent = "".join(items[max(k - 1, 0) : k]), "".join(items[k + 1 : k + 2])
        exponent = _SIGNS["^"] if exponent == "^" else re.sub(r"^\((.*)\)$", r"\1", exponent)
        items[max(k - 1, 0) : k + 2] = [f"{{{base}}}^{{{exponent}}}"]
    return items


def _lowered(raised: str) -> str:
    return _characters(unicodedata.normalize("NFKC", raised))


def _characters(text: str) -> str:
    """Escape each character. One that LaTeX has no glyph for is written as its code point."""
    written: list[str] = []
    for c in text:
        if c in _ACCENTS and written:
            written.append(rf"\{_ACCENTS[c]}{{{written.pop()}}}")
        elif c in _SIGNS:
            written.append(_SIGNS[c])
        elif c in _GREEK:
            letter = unicodedata.name(c).split()[-1].replace("LAMDA", "LAMBDA")
            written.append(rf"\{letter.title() if c.isupper() else letter.lower()} ")
        elif c.isascii() and c.isprintable():
            written.append(c)
        else:
            written.append(rf"\langle\mathrm{{U{{+}}{ord(c):04X}}}\rangle ")
    return "".join(written)
