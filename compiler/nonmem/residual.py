"""Y as an endpoint. As in NONMEM, its mean is Y at EPS = 0, and its variance is H SIGMA H',
where H holds the derivatives of Y by each EPS."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from covaria.compiler.errors import Position, Refusal
from covaria.compiler.nonmem.algebra import ONE, ZERO, call, simplified, slope, total
from covaria.compiler.nonmem.liveness import folded, own_reads
from covaria.compiler.nonmem.parameters import Numbering
from covaria.compiler.text.syntax import Assign, Call, Expr, If, Name, Number, Statement, Tilde
from covaria.compiler.text.walk import (
    assigned,
    assignments,
    carried,
    chained,
    expressions,
    flattened,
    names,
    nodes,
)

Y, F_FLAG, VARIANCE = Name("Y"), Name("F_FLAG"), Name("Y.var")
_LARGEST = 2000
"""Nodes in one derivative."""


class Residual:
    """`statements` are those given at EPS = 0, with what the variance needs among them."""

    def __init__(
        self, statements: Sequence[Statement], parameters: Numbering, grouped: bool
    ) -> None:
        """Rows that are `grouped` by L2 share their EPS."""
        self.parameters, self.given, self.grouped = parameters, statements, grouped
        self.moved = _moved(statements)
        """For each EPS and each variable that depends on one, the numbers of those."""
        for name in set(carried(expressions(statements))) & self.moved.keys():
            remedy = "Compute it from the prediction, not from Y."
            at = next(s.at for s in assignments(statements) if s.target == Name(name))
            raise Refusal(f"{name} carries an EPS to the next record", remedy, at)
        self.at_zero = {name: ZERO for name in self.moved if re.fullmatch("EPS[0-9]+", name)}
        self.is_read = grouped or any(Y.name in own_reads(s) for s in flattened(statements))
        self.curved: Position | None = None
        """A line that is not linear in an EPS."""
        self.statements = tuple(folded(self._differentiated(statements), self.at_zero))
        if self.is_read and Y.name in self.moved:
            slopes = {i: _slope_name(Y.name, i) for i in self.moved[Y.name]}
            self.statements += (Assign(VARIANCE, self.variance(slopes)),)

    def slopes(self, value: Expr, numbers: Iterable[int]) -> dict[int, Expr]:
        found = {}
        for i in numbers:
            known = {n: _slope_name(n, i) for n in names(value) if i in self.moved.get(n, ())}
            found[i] = slope(value, known | {f"EPS{i}": ONE})
            _check_size(found[i], value.at)
            if not self.moved.keys().isdisjoint(names(found[i])):
                self.curved = value.at
        return {i: simplified(expr, self.at_zero) for i, expr in found.items()}

    def variance(self, slopes: Mapping[int, Expr]) -> Expr:
        terms = []
        for i, j in ((i, j) for i in slopes for j in slopes if j <= i):
            product = call("*", 2, call("*", slopes[j], slopes[i]))
            factor = call("^", slopes[i], 2) if i == j and slopes[i] != ZERO else product
            terms.append(call("*", factor, self.sigma(i, j)))
        return total(terms)

    def sigma(self, i: int, j: int) -> Expr:
        return self.parameters.element("SIGMA", i, j, Position())

    def error_terms(self) -> list[Expr]:
        """Those of the `~` line, in the plainest form that fits. None if Y has no EPS."""
        if Y.name not in self.moved:
            return []
        general = [call("add", call("sqrt", VARIANCE))]
        if self.grouped:
            return [*general, Call("shared", self._loadings(), (("by", Name("L2")),))]
        last, numbers = self.given[-1], self.moved[Y.name]
        if not isinstance(last, Assign) or assigned(self.given).count(Y.name) > 1:
            return general
        if last.target != Y or self.is_read:
            return general
        slopes, mean = self.slopes(last.value, numbers), simplified(last.value, self.at_zero)
        kinds = {ONE: "add", self._origin(mean): "prop"}
        terms = {kinds.get(self._origin(h)): self.sigma(i, i) for i, h in slopes.items()}
        independent = all(self.sigma(i, j) == ZERO for i in numbers for j in numbers if i != j)
        if None not in terms and len(terms) == len(slopes) and independent:
            return [call(k, call("sqrt", terms[k])) for k in ("add", "prop") if k in terms]
        match list(slopes.items()):
            case [(i, h)] if self.sigma(i, i) == ONE and not _may_be_negative(h, self.parameters):
                return [call("add", h)]
        return general

    def _loadings(self) -> tuple[Expr, ...]:
        """H L, where L L' is SIGMA: Y's slopes along independent errors of variance 1."""
        numbers, root = self.moved[Y.name], dict[tuple[int, int], Expr]()
        for i, j in ((i, j) for i in numbers for j in numbers if j <= i):
            known = total(call("*", root[i, k], root[j, k]) for k in numbers if k < j)
            rest = call("-", self.sigma(i, j), known)
            root[i, j] = call("sqrt", rest) if i == j else call("/", rest, root[j, j])
            _check_size(root[i, j], self.given[-1].at)
        return tuple(
            total(call("*", _slope_name(Y.name, i), root[i, k]) for i in numbers if i >= k)
            for k in numbers
        )

    def _origin(self, expr: Expr) -> Expr:
        """What a variable is a mere copy of, as IPRED and W often are of F."""
        for statement in reversed(self.given):
            if isinstance(expr, Name) and expr.name in assigned([statement]):
                if not (isinstance(statement, Assign) and isinstance(statement.value, Name)):
                    break
                later = self.given[self.given.index(statement) :]
                if statement.value.name in assigned(later):
                    break
                expr = statement.value
        return expr

    def _differentiated(self, statements: Iterable[Statement]) -> Iterator[Statement]:
        for statement in statements:
            match statement:
                case If(_, then, otherwise):
                    then, otherwise = (tuple(self._differentiated(b)) for b in (then, otherwise))
                    statement = replace(statement, then=then, otherwise=otherwise)
                case Assign(Name(name), value) if name in self.moved:
                    slopes = self.slopes(value, self.moved[name])
                    lines = {_slope_name(name, i): expr for i, expr in slopes.items()}
                    if name == Y.name and not self.is_read:
                        lines = {VARIANCE: self.variance(slopes)}
                    yield from (Assign(*line, at=statement.at) for line in lines.items())
                case Assign(Call(), value) if not self.moved.keys().isdisjoint(names(value)):
                    remedy = "EPS belongs in $ERROR or $PRED."
                    raise Refusal("the states cannot depend on an EPS", remedy, statement.at)
            yield statement


def endpoint(terms: Sequence[Expr], flags: set[float], at: Position) -> Tilde:
    """`flags` are the values that F_FLAG can take: Y is then a prediction (0), a likelihood (1),
    or -2 log of one (2)."""
    of_one, of_two = call("log", Y), call("/", call("-", Y), 2)
    log_likelihood = of_one if 2 not in flags else of_two
    if flags >= {1, 2}:
        log_likelihood = call("ifelse", call("==", F_FLAG, 1), of_one, of_two)
    if flags - {0} and not (0 in flags and terms):
        return Tilde(Call("ll", (Name("likelihood"),)), log_likelihood, at=at)
    if not terms:
        remedy = "Add an EPS with a variance in $SIGMA; data of a single subject need one too."
        raise Refusal("Y has no residual error, and is not a likelihood", remedy, at)
    if flags - {0}:
        terms = [*terms, Call("ll", (log_likelihood,), (("when", call("!=", F_FLAG, 0)),))]
    return Tilde(Y, chained("+", terms), at=at)


def flag_values(statements: Iterable[Statement]) -> set[float]:
    values = [s.value for s in assignments(statements) if s.target == F_FLAG]
    if all(value in (ZERO, ONE, Number(2)) for value in values):
        return {value.value for value in values if isinstance(value, Number)} or {0}
    return {0, 1, 2}


def _check_size(expr: Expr, at: Position) -> None:
    if any(count > _LARGEST for count, _ in enumerate(nodes(expr))):
        remedy = "Split the statement, or use smaller blocks in $SIGMA."
        raise Refusal("the variance of Y is too long to write out", remedy, at)


def _slope_name(name: str, i: int) -> Name:
    return Name(f"{name}.eps{i}")


def _moved(statements: Sequence[Statement]) -> dict[str, list[int]]:
    moved: dict[str, set[int]] = {}
    for statement in assignments(statements):
        read = names(statement.value)
        moved |= {name: {int(name[3:])} for name in read if re.fullmatch("EPS[0-9]+", name)}
        numbers = set().union(*(moved.get(name, ()) for name in read))
        if numbers and isinstance(statement.target, Name):
            moved.setdefault(statement.target.name, set()).update(numbers)
    return {name: sorted(numbers) for name, numbers in moved.items()}


def _may_be_negative(sd: Expr, parameters: Numbering) -> bool:
    """A theta that add() names is bounded by 0, which NONMEM's need not be."""
    theta = re.fullmatch("THETA([0-9]+)", sd.name) if isinstance(sd, Name) else None
    return bool(theta and parameters.thetas[int(theta[1]) - 1].lower < 0)
