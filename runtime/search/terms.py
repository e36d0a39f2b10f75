"""Relations on one data set: the numbers that a fit takes, and the text that means the same."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import isfinite
from typing import NamedTuple

import numpy as np

from covaria.compiler.errors import NOWHERE, Position, Refusal, nearest
from covaria.compiler.search.entries import Init
from covaria.compiler.search.relation import Relation, level_text
from covaria.compiler.search.settings import SearchSettings
from covaria.compiler.search.shapes import CENTER, COV, LEVEL, MISSING, SHAPES, STATISTICS, Shape
from covaria.compiler.text.arrays import evaluate_arrays
from covaria.compiler.text.functions import RESERVED
from covaria.compiler.text.printer import expression_text
from covaria.compiler.text.syntax import Call, Expr, Name, Number, Text
from covaria.compiler.text.walk import names, substituted
from covaria.runtime.data.table import Covariate, EventTable, Flags, Floats, Integers
from covaria.runtime.estimate.job import Effect
from covaria.runtime.search.covariates import Summary, continuous, factor

_INSIDE = 1 - 1e-6  # keeps a proportional factor above 0 at its bound


class Piece(NamedTuple):
    """What one coefficient multiplies, on whichever parameter."""

    side: str
    level: str
    expr: Expr
    text: str
    values: Floats
    low: float
    high: float


@dataclass(frozen=True, eq=False)
class Term:
    """A relation, ready to be fitted. One that the model's text holds has no effects or pieces."""

    relation: Relation
    start: Mapping[str, float]
    """By coefficient."""
    held: bool = False
    """The coefficients stay at their start."""
    effects: tuple[Effect, ...] = ()
    pieces: tuple[Piece, ...] = ()

    def take(self, rows: Integers) -> "Term":
        """For a fit to a table that is made of these rows."""
        return replace(self, effects=tuple(effect.take(rows) for effect in self.effects))

    @property
    def df(self) -> int:
        return len(self.start)

    @cached_property
    def text(self) -> str:
        """JSON that determines the effects, given the data. The registry stores it with a fit."""
        added = [_entry(*pair, self.held) for pair in zip(self.effects, self.pieces, strict=True)]
        entries = added or [{"coefficient": name} for name in self.start]
        return json.dumps(entries, ensure_ascii=False, separators=(",", ":"))


@dataclass
class Terms:
    """Makes the terms of relations on one table, working out what they share once."""

    table: EventTable
    settings: SearchSettings = field(default_factory=SearchSettings)
    shapes: Mapping[str, Shape] = field(default_factory=lambda: SHAPES)
    summaries: dict[tuple[str, bool], Summary] = field(default_factory=dict)
    _pieces: dict[tuple[object, ...], tuple[Piece, ...]] = field(default_factory=dict)

    def summary(self, relation: Relation, at: Position = NOWHERE) -> Summary:
        """The relation's covariate, as a factor or as a number, whichever its shape needs."""
        name, shape = relation.covariate, self.shapes[relation.shape]
        key, starts = (name.lower(), shape.factor), self.table.starts
        if key not in self.summaries:
            column = self._column(name, at)
            centers = {name.lower(): value for name, value in self.settings.centers.items()}
            digits = self.settings.center_digits
            self.summaries[key] = (
                factor(name, column, starts, self.settings.cat_cutoff)
                if shape.factor
                else continuous(name, column, starts, centers.get(name.lower()), digits)
            )
        summary = self.summaries[key]
        if summary.column.levels and not shape.suits_text:
            cause = f"the shape {relation.shape} needs numbers, but {name} holds text"
            raise Refusal(cause, f"List it in catvarsVec, or write cat({name}).", at)
        if relation.level:
            _check_level(relation, summary.column, at)
        return summary

    def term(
        self,
        relation: Relation,
        start: Init | None = None,
        center: float | None = None,
        at: Position = NOWHERE,
    ) -> Term:
        """`center` replaces the covariate's own."""
        start, shape = start or Init(), self.shapes[relation.shape]
        key = (relation.covariate.lower(), relation.shape, relation.level, center)
        if key not in self._pieces:
            self._pieces[key] = self._make_pieces(relation, center, at)
        pieces = self._pieces[key]
        starts = self._starts(relation, pieces, start) if start.formulas else [start] * len(pieces)
        pairs = list(zip(pieces, starts, strict=True))
        effects = tuple(_effect(relation, piece, shape, own, at) for piece, own in pairs)
        values = {effect.name: own.value for effect, own in zip(effects, starts, strict=True)}
        return Term(relation, values, start.fixed, effects, pieces)

    def _starts(self, relation: Relation, pieces: Sequence[Piece], start: Init) -> list[Init]:
        """A factor's coefficients count from its most frequent level."""
        summary = self.summary(relation)
        order = sorted(range(len(pieces)), key=lambda i: -summary.counts.get(pieces[i].level, 0))
        statistics = {CENTER.name: summary.center, **self._statistics(summary)}
        return [start.of(order.index(i), statistics) for i in range(len(pieces))]

    def _statistics(self, summary: Summary) -> dict[str, float]:
        values, digits = summary.column.values, self.settings.center_digits
        found = map(float, (np.nanmin(values), np.nanmax(values), np.nanmean(summary.by_subject)))
        rounded = (x if digits is None else round(x, digits) for x in found)
        return dict(zip(STATISTICS, rounded, strict=True))

    def _coded(self, name: str) -> Flags:
        """NONMEM's data keep `missingToken` as a number, which only relations take for missing."""
        token, values = self.settings.missing_token, self.table.covariate(name).values
        return np.zeros(values.size, bool) if token is None else np.equal(values, token)

    def _column(self, name: str, at: Position) -> Covariate:
        if name.lower() == "time" or name in RESERVED:
            cause = f"a relation cannot read {name}, which in a model is not a column"
            remedy = "Copy the column under another name. Its value then holds from row to row."
            raise Refusal(cause, remedy, at)
        if name.lower() not in self.table.covariates:
            hint = nearest(name, (column.name for column in self.table.covariates.values()))
            raise Refusal(f"the data have no column {name}", hint + "Check its name.", at)
        column, coded = self.table.covariate(name), self._coded(name)
        return (
            replace(column, values=np.where(coded, np.nan, column.values))
            if coded.any()
            else column
        )

    def _make_pieces(
        self, relation: Relation, center: float | None, at: Position
    ) -> tuple[Piece, ...]:
        summary, shape = self.summary(relation, at), self.shapes[relation.shape]
        levels = summary.tested if shape.factor and not relation.level else [relation.level]
        center = summary.center if center is None else center
        missing = Call("is.na", (Name(summary.name),))
        if self._coded(summary.name).any():
            missing = Call("==", (Name(summary.name), Number(self.settings.missing_token or 0.0)))
        read = any(name in STATISTICS for term in shape.terms.values() for name in names(term))
        given = {name: Number(x) for name, x in self._statistics(summary).items()} if read else {}
        pieces = tuple(
            _piece(summary, side, substituted(template, given), level, center, missing)
            for level in levels
            for side, template in shape.terms.items()
        )
        for piece in pieces:
            defined = np.isfinite(piece.values) & ~(shape.positive & (summary.column.values <= 0))
            if not defined.all():
                raise self._undefined(relation, summary, piece, int(defined.argmin()), at)
        return pieces

    def _undefined(
        self, relation: Relation, summary: Summary, piece: Piece, row: int, at: Position
    ) -> Refusal:
        value, line = level_text(summary.column.values[row]), self.table.events["line"][row]
        cause = (
            f"{relation} has no value where {summary.name} is {value} "
            f"({self.table.file or 'the data'}, line {line}): its term is {piece.text}"
        )
        remedy = (
            "power and log need positive values and a positive centre. Use another shape, "
            "such as lin, or set missingToken if this value stands for a missing one."
        )
        return Refusal(cause, remedy, at)


def _entry(effect: Effect, piece: Piece, held: bool) -> dict[str, object]:
    flags = {"level": piece.level, "proportional": effect.proportional, "held": held}
    bounds = {"lower": effect.lower, "upper": effect.upper}
    return {
        "coefficient": effect.name,
        "multiplies": piece.text,
        **{key: flag for key, flag in flags.items() if flag},
        **{key: bound for key, bound in bounds.items() if isfinite(bound)},
    }


def _check_level(relation: Relation, column: Covariate, at: Position) -> None:
    """A numeric level that no subject has is no fault: a resampled table may have lost it."""
    cause = f"{relation.covariate} has no level {relation.level}"
    if column.levels and relation.level not in column.levels:
        remedy = f"{nearest(relation.level, column.levels)}It has {', '.join(column.levels[:20])}."
        raise Refusal(cause, remedy, at)
    try:
        if not column.levels and level_text(float(relation.level)) != relation.level:
            raise ValueError
    except ValueError:
        raise Refusal(cause, "Its levels are numbers: write one as 1 or 2.5.", at) from None


def _piece(
    summary: Summary, side: str, template: Expr, level: str, center: float, guard: Expr
) -> Piece:
    """`guard` is how a model tells that the covariate is missing."""
    column = summary.column
    missing = np.isnan(column.values)
    numbers = {CENTER.name: center, LEVEL.name: summary.value_of(level) if level else 0.0}
    filled = np.where(missing, summary.typical, column.values)
    values = evaluate_arrays(template, {COV.name: filled, MISSING.name: missing * 1.0, **numbers})
    written: dict[str, Expr] = {
        name: Text(column.levels[int(x)]) if column.levels else Number(x)
        for name, x in numbers.items()
    }
    expr = substituted(template, {COV.name: Name(summary.name), MISSING.name: guard, **written})
    if missing.any() and MISSING.name not in names(template):
        expr = Call("ifelse", (guard, Number(float(values[missing.argmax()])), expr))
    low, high = float(values.min()), float(values.max())
    return Piece(side, level, expr, expression_text(expr), values, low, high)


def _effect(relation: Relation, piece: Piece, shape: Shape, start: Init, at: Position) -> Effect:
    lower, upper = start.lower, start.upper
    if shape.proportional:
        lower = max(lower, -_INSIDE / piece.high) if piece.high > 0 else lower
        upper = min(upper, -_INSIDE / piece.low) if piece.low < 0 else upper
    if not lower <= start.value <= upper:
        cause = f"{relation} starts at {start.value:g}, where its factor is not always positive"
        raise Refusal(cause, f"Start it between {lower:.4g} and {upper:.4g}.", at)
    name = relation._replace(level=piece.level).coefficient(piece.side)
    return Effect(name, relation.parameter, piece.values, shape.proportional, lower, upper)
