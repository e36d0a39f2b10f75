"""How LaTeX and MathML spell each part of an equation, side by side."""

import re
from collections.abc import Callable, Mapping
from html import escape
from typing import NamedTuple


class Notation(NamedTuple):
    escaped: Callable[[str], str]
    forms: Mapping[str, str]
    signs: Mapping[str, str]


def _latex_text(text: str) -> str:
    words = {"\\": "backslash", "~": "asciitilde", "^": "asciicircum", "<": "less", ">": "greater"}
    return re.sub(
        r"[\\~^<>{}$&#_%]",
        lambda found: rf"\text{words[found[0]]}{{}}" if found[0] in words else "\\" + found[0],
        " ".join(text.split()),
    )


_SIGNS = {
    "-": ("-", "&minus;"),
    "*": (r"\cdot", "&sdot;"),
    "<": ("<", "&lt;"),
    "<=": (r"\le", "&le;"),
    ">": (">", "&gt;"),
    ">=": (r"\ge", "&ge;"),
    "==": ("=", "="),
    "!=": (r"\ne", "&ne;"),
    "&&": (r"\land", "&and;"),
    "||": (r"\lor", "&or;"),
    "~": (r"\sim", "&sim;"),
}
_FORMS = {
    "name": (r"\textit{{{0}}}", '<mi class="name">{0}</mi>'),
    "word": (r"\operatorname{{{0}}}", '<mi mathvariant="normal">{0}</mi>'),
    "text": (r"\text{{{0}}}", "<mtext>{0}</mtext>"),
    "number": ("{0}", "<mn>{0}</mn>"),
    "sign": (" {0} ", "<mo>{0}</mo>"),
    "negative": ("-{0}", '<mo form="prefix">&minus;</mo>{0}'),
    "fraction": (r"\frac{{{0}}}{{{1}}}", "<mfrac><mrow>{0}</mrow><mrow>{1}</mrow></mfrac>"),
    "power": ("{{{0}}}^{{{1}}}", "<msup><mrow>{0}</mrow><mrow>{1}</mrow></msup>"),
    "index": ("{{{0}}}_{{{1}}}", "<msub><mrow>{0}</mrow><mrow>{1}</mrow></msub>"),
    "sqrt": (r"\sqrt{{{0}}}", "<msqrt>{0}</msqrt>"),
    "abs": (r"\left|{0}\right|", "<mrow><mo>|</mo>{0}<mo>|</mo></mrow>"),
    "()": (r"\left({0}\right)", "<mrow><mo>(</mo>{0}<mo>)</mo></mrow>"),
    "[]": (r"\left[{0}\right]", "<mrow><mo>[</mo>{0}<mo>]</mo></mrow>"),
    "(": (r"\Bigl(", '<mo form="prefix" stretchy="false">(</mo>'),
    ")": (r"\Bigr)", '<mo form="postfix" stretchy="false">)</mo>'),
    "cases": (r"\begin{{cases}}{0}\end{{cases}}", "<mrow><mo>{{</mo><mtable>{0}</mtable></mrow>"),
    "case": (r"{0} & {1} \\ ", "<mtr><mtd>{0}</mtd><mtd>{1}</mtd></mtr>"),
    "if": (r"\text{{if }}", "<mtext>if&nbsp;</mtext>"),
    "Φ": (r"\Phi", '<mi mathvariant="normal">&Phi;</mi>'),
    "log Φ": (r"\log\Phi", "<mi>log&nbsp;&Phi;</mi>"),
    "inf": (r"\infty", "<mi>&infin;</mi>"),
    "pi": (r"\pi", "<mi>&pi;</mi>"),
}


def _notation(escaped: Callable[[str], str], side: int) -> Notation:
    forms, signs = ({key: both[side] for key, both in table.items()} for table in (_FORMS, _SIGNS))
    return Notation(escaped, forms, signs)


LATEX, MATHML = _notation(_latex_text, 0), _notation(escape, 1)
