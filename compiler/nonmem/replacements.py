"""$ABBREVIATED: the text that REPLACE changes in abbreviated code, and the other options."""

import re
from collections.abc import Collection, Iterable, Iterator

from covaria.compiler import limits
from covaria.compiler.errors import Position, Refusal
from covaria.compiler.nonmem.parser import unquoted
from covaria.compiler.nonmem.records import Line, Record, Remarks

_SIDE = r"""("[^"]*"|'[^']*'|(?:[^\s=(]|\s*\([^()]*\))+)"""
_REPLACE = re.compile(rf"(?<![^\s,])REPL?A?C?E?\s+{_SIDE}\s*=\s*{_SIDE}")
_SUBSCRIPTED = re.compile(r"(\w+)\s*\((.*)\)")
_RANGE = re.compile(r"(\d{1,4})(?:\s*(?:TO|:)\s*(\d{1,4})(?:\s*BY\s*-?([1-9]\d{0,3}))?)?")
_PHRASE = re.compile(r"\b[A-Z]\w*(\s*\(\s*\w+\s*\))?")


class Replacements:
    def __init__(self, records: Iterable[Record], columns: Collection[str], remarks: Remarks):
        self.texts: dict[str, str] = {}
        self.protect = False
        self.integers: set[str] = set()
        for line in (line for record in records for line in record.lines):
            text = line.text.upper()
            for left, right in _REPLACE.findall(text):
                self.texts |= _pairs(unquoted(left), unquoted(right), columns, line.at)
            rest = " ".join(_REPLACE.sub("", text).split())
            self.integers.update(re.findall(r"\b(?:INTEGER|DOWHILE) (\w+)", rest))
            if found := re.search(r"\b(?:FUNC|VECT|REPL)\w*", rest):
                cause = f"{found[0]} in $ABBREVIATED is not supported in this form"
                raise Refusal(cause, "Write the code out in full.", line.at)
            self.protect |= bool(re.search(r"\bPROT", rest))
            if rest := re.sub(r"\bPROT\w*", "", rest).strip():
                remarks.no_effect(f"$ABBREVIATED {rest}", line.at)

    def __call__(self, line: Line) -> str:
        def changed(found: re.Match[str]) -> str:
            whole, name = "".join(found[0].split()), found[0].partition("(")[0].strip()
            inner = _PHRASE.sub(changed, found[1] or "")
            return self.texts.get(whole) or self.texts.get(name, name) + inner

        if not self.texts:
            return line.text
        text = _PHRASE.sub(changed, line.text.upper())
        if len(text) > len(line.text) + 20 * limits.NESTING:
            raise Refusal("REPLACE makes this line too long", "Split the line.", line.at)
        return text


def _pairs(left: str, right: str, columns: Collection[str], at: Position) -> dict[str, str]:
    """`THETA(CL,V)=THETA(1,2)` names several; in `ETA(OCC)=ETA(3,4)` a column chooses."""
    left, source = "".join(left.split()), _SUBSCRIPTED.fullmatch(right)
    target = _SUBSCRIPTED.fullmatch(left)
    if not (target and source and re.search(",|:|TO", source[2])):
        return {left: right}
    labels, numbers = target[2].split(","), list(_numbers(source[2], at))
    if len(labels) == len(numbers):
        pairs = zip(labels, numbers, strict=True)
        return {f"{target[1]}({label})": f"{source[1]}({n})" for label, n in pairs}
    chooser = [word for word in (labels[0], *labels[0].split("_")) if word in columns]
    if labels[1:] or not chooser:
        remedy = "Give as many names as numbers, or one column of $INPUT."
        raise Refusal(f"REPLACE cannot pair {left} with {right}", remedy, at)
    terms = [f"({chooser[0]}=={i})*{source[1]}({n})" for i, n in enumerate(numbers, 1) if n]
    return {left: f"({'+'.join(terms)})"}


def _numbers(text: str, at: Position) -> Iterator[int]:
    for part in filter(None, map(str.strip, text.split(",")[: limits.THETAS])):
        found = _RANGE.fullmatch(part)
        if not found or max(int(found[1]), int(found[2] or 0)) > limits.THETAS:
            raise Refusal(f"{part} is not a number or a range", "Write 3, or 3 TO 7 BY 2.", at)
        first, last, step = int(found[1]), int(found[2] or found[1]), int(found[3] or 1)
        yield from range(first, last + 1, step) if first <= last else range(first, last - 1, -step)
