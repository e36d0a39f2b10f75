"""The initial estimates of $THETA, $OMEGA and $SIGMA, and of their priors."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from math import inf, isfinite, sqrt
from typing import Any

import numpy as np
from lark import Token

from covaria.compiler import limits
from covaria.compiler.errors import Position, Refusal
from covaria.compiler.nonmem.parser import number, parse, place
from covaria.compiler.nonmem.records import Record, full_name

UNBOUNDED = 1e6
"""NONMEM reads a bound of this size as none."""
_NUMBERING = re.compile(r"^(?i:(?:TH(?:ETA)?|ETA|EPS)? ?\(?[0-9]+\)?(?:[-_:;) ]|\.(?![0-9]))+)")
_SHIFTS = (0.0, 1e-6, 1e-5, 1e-4, 1e-3)
_SCALES = ("VARIANCE", "STANDARD", "SD", "COVARIANCE", "CORRELATION", "CORRELATON", "CHOLESKY")
_OF_A_VALUE = ("FIXED", "UNINT", *_SCALES)
_WITH_A_LIST = ("BLOCK", "DIAGONAL", "SAME", "VALUES", "NAMES")
_OF_A_SEARCH = ("NUMBERPOINTS", "NUMBERPTS", "NUMPOINTS", "NUMPTS", "ABORT", "NOABORTFIRST")
_KEYWORDS = (*_OF_A_VALUE, *_WITH_A_LIST, *_OF_A_SEARCH)


@dataclass
class _Entry:
    """A number, or what a pair of brackets holds, with None for an empty place."""

    values: list[float | None]
    at: Position
    words: set[str] = field(default_factory=set)
    name: str = ""
    repeats: int = 1


@dataclass(frozen=True)
class Initial:
    """A theta's."""

    start: float
    lower: float
    upper: float
    fixed: bool
    name: str
    """What the code may write in place of its number."""
    label: str
    at: Position


@dataclass(frozen=True)
class Matrix:
    """A block of OMEGA or SIGMA."""

    first: int
    """The number of its first eta or epsilon, from 1."""
    rows: tuple[tuple[float, ...], ...]
    """The lower triangle, as variances and covariances."""
    fixed: bool
    names: tuple[str, ...]
    labels: tuple[str, ...]
    at: Position
    source: int
    """`first`, or under SAME that of the block which it repeats."""

    @property
    def numbers(self) -> range:
        return range(self.first, self.first + len(self.rows))


class _Contents:
    """One record's entries, and the keywords that stand among them."""

    def __init__(self, record: Record) -> None:
        self.record, self.entries = record, list[_Entry]()
        self.words: set[str] = set()
        self.lists: dict[str, list[Token]] = {}
        name, before = "", ""
        for item in parse(record.lines, "estimates").children:
            word = ""
            if not isinstance(item, Token) and item.data == "label":
                name = str(item.children[0])
            elif isinstance(item, Token) and item.type == "KEYWORD":
                self.words.add(word := self.keyword(item))
                if self.entries:
                    self.entries[-1].words.add(word)
            elif before in _WITH_A_LIST and not isinstance(item, Token):
                self.lists[before] = [t for t in item.children[:-1] if t.type != "SLOT"]
            elif full_name(name, _OF_A_SEARCH[:4]) and isinstance(item, Token):
                name = ""
            else:
                self.entries.append(self.entry(item, name))
                name = ""
            before = word
        if sum(e.repeats * len(e.values) for e in self.entries) > limits.ETAS * limits.ETAS:
            raise limits.too_many(record.at)

    def keyword(self, token: Token) -> str:
        word = full_name(token, _KEYWORDS)
        if word is None:
            cause = f"the option {token} of ${self.record.name} is not supported"
            raise Refusal(cause, "A comment starts with ;.", place(self.record.lines, token))
        return {"SD": "STANDARD", "CORRELATON": "CORRELATION"}.get(word, word)

    def entry(self, item: Any, name: str) -> _Entry:
        children: list[Any] = [item, None] if isinstance(item, Token) else item.children
        *tokens, repeat = children
        at = place(self.record.lines, tokens[-1]) if tokens else self.record.at
        entry = _Entry([], at, name=name, repeats=int(repeat[1:]) if repeat else 1)
        after = "SLOT"
        for token in tokens:
            if token.type == "KEYWORD":
                entry.words.add(self.keyword(token))
            elif token.type == "ESTIMATE" or after == "SLOT":
                entry.values.append(None if token.type == "SLOT" else number(token, at))
            after = token.type
        return entry

    def count(self, word: str) -> int | None:
        match self.lists.get(word):
            case None:
                return None
            case [token] if token.isdigit() and 0 < int(token[:9]) <= limits.THETAS:
                return int(token)
        raise Refusal(f"{word} needs a size", f"Write {word}(2).", self.record.at)

    def comment(self, at: Position) -> str:
        return _NUMBERING.sub("", self.record.lines[at.line - self.record.at.line].comment)


def read_thetas(records: Iterable[Record]) -> list[Initial]:
    thetas: list[Initial] = []
    for record in records:
        contents = _Contents(record)
        entries = [entry for entry in contents.entries for _ in range(entry.repeats)]
        names = dict(enumerate(map(str, contents.lists.get("NAMES", []))))
        labels = _labels(contents, entries)
        for i, entry in enumerate(entries):
            thetas.append(_theta(entry, entry.name or names.get(i, ""), labels[i]))
        if len(thetas) > 2 * limits.THETAS:
            raise limits.too_many(record.at)
    return thetas


def _labels(contents: _Contents, entries: Sequence[_Entry]) -> list[str]:
    """A comment belongs to an estimate that has its line to itself."""
    lines = [entry.at.line for entry in entries]
    return [contents.comment(e.at) if lines.count(e.at.line) == 1 else "" for e in entries]


def _theta(entry: _Entry, name: str, label: str) -> Initial:
    values = [None, *entry.values] if len(entry.values) == 1 else entry.values
    lower, start, upper, *extra = [*values, None, None, None][: max(3, len(values))]
    lower = -inf if lower is None or lower <= -UNBOUNDED else lower
    upper = inf if upper is None or upper >= UNBOUNDED else upper
    start = (lower + upper) / 2 if start is None else start
    if extra or not isfinite(start):
        remedy = "Write 1, (0, 1) or (0, 1, 5)."
        raise Refusal("this theta has no usable initial estimate", remedy, entry.at)
    if "FIXED" in entry.words or lower == upper == start:
        return Initial(start, -inf, inf, True, name, label or name, entry.at)
    return Initial(start, lower, upper, False, name, label or name, entry.at)


def read_matrices(records: Iterable[Record]) -> list[Matrix]:
    found: list[Matrix] = []
    for record in records:
        contents = _Contents(record)
        if "SAME" in contents.words:
            blocks = _same(contents, found[-1:])
        else:
            blocks = _block(contents) if "BLOCK" in contents.words else _diagonal(contents)
        for block in blocks:
            first = found[-1].numbers.stop if found else 1
            found.append(replace(block, first=first, source=block.source or first))
            if found[-1].numbers.stop > 4 * limits.ETAS:
                raise limits.too_many(record.at)
    return found


def _same(contents: _Contents, before: Sequence[Matrix]) -> Iterator[Matrix]:
    at, size = contents.record.at, contents.count("BLOCK")
    if not before or size not in (None, len(before[0].rows)) or contents.entries:
        remedy = "Put it, without values, after a block of the same size."
        raise Refusal("SAME has no block to repeat", remedy, at)
    none = ("",) * len(before[0].rows)
    names = tuple(map(str, contents.lists.get("NAMES", none)))
    yield from [replace(before[0], names=names, labels=none, at=at)] * (contents.count("SAME") or 1)


def _singles(contents: _Contents) -> list[tuple[float, _Entry]]:
    entries = [entry for entry in contents.entries for _ in range(entry.repeats)]
    found = [(value, entry) for entry in entries for value in entry.values if value is not None]
    if not all(isfinite(value * value) for value, _ in found):
        raise Refusal("a variance must be finite", "Write a smaller one.", contents.record.at)
    return found


def _diagonal(contents: _Contents) -> Iterator[Matrix]:
    singles, at = _singles(contents), contents.record.at
    _check_count(len(singles), contents.count("DIAGONAL") or len(singles), at)
    labels = _labels(contents, [entry for _, entry in singles])
    names = dict(enumerate(map(str, contents.lists.get("NAMES", []))))
    leading = contents.words.difference(*(entry.words for entry in contents.entries))
    for i, (value, entry) in enumerate(singles):
        words, name = entry.words | leading, entry.name or names.get(i, "")
        rows = _variances([[value]], words)
        yield Matrix(0, rows, "FIXED" in words, (name,), (labels[i] or name,), entry.at, 0)


def _block(contents: _Contents) -> Iterator[Matrix]:
    size, at = contents.count("BLOCK") or 0, contents.record.at
    if not 0 < size <= 2 * limits.ETAS:
        raise limits.too_many(at) if size else Refusal("BLOCK needs a size", "Write BLOCK(2).", at)
    singles, cells = _singles(contents), [(i, j) for i in range(size) for j in range(i + 1)]
    if (given := contents.lists.get("VALUES")) is not None:
        pair = [number(token, at) for token in given if token.type == "ESTIMATE"]
        _check_count(len(pair), 2, at)
        singles += [(pair[i != j], _Entry([], at)) for i, j in cells]
    _check_count(len(singles), len(cells), at)
    rows = [singles[i * (i + 1) // 2 :][: i + 1] for i in range(size)]
    words = contents.words.union(*(entry.words for entry in contents.entries))
    names = tuple(map(str, contents.lists.get("NAMES", []))) or tuple(r[0][1].name for r in rows)
    labels = tuple(_labels(contents, [row[-1][1] for row in rows]))
    values = definite(_variances([[value for value, _ in row] for row in rows], words))
    yield Matrix(0, values, "FIXED" in words, names, labels, at, 0)


def definite(rows: Sequence[Sequence[float]]) -> tuple[tuple[float, ...], ...]:
    """Like NONMEM, this widens a block that only rounding keeps from being positive definite."""
    lower = np.array([[*row, *[0.0] * (len(rows) - len(row))] for row in rows])
    for shift in _SHIFTS:
        with suppress(np.linalg.LinAlgError), np.errstate(all="ignore"):
            np.linalg.cholesky(widened := lower + shift * np.diag(lower.diagonal()))
            lower = widened
            break
    return tuple(tuple(row[: i + 1]) for i, row in enumerate(lower.tolist()))


def _check_count(given: int, needed: int, at: Position) -> None:
    if given != needed:
        remedy = "Give every initial estimate; of a block, the lower triangle by rows."
        raise Refusal(f"this record needs {needed} value(s), and has {given}", remedy, at)


def _variances(rows: list[list[float]], words: set[str]) -> tuple[tuple[float, ...], ...]:
    def entry(i: int, j: int) -> float:
        if "CHOLESKY" in words:
            return sum(a * b for a, b in zip(rows[i], rows[j], strict=False))
        if i == j:
            return rows[i][i] * rows[i][i] if "STANDARD" in words else rows[i][i]
        spread = sqrt(abs(entry(i, i) * entry(j, j)))
        return rows[i][j] * spread if "CORRELATION" in words else rows[i][j]

    return tuple(tuple(entry(i, j) for j in range(i + 1)) for i in range(len(rows)))
