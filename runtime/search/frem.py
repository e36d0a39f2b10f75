"""The full random effects model (Yngman, Bjugård Nyberg, Nyberg, Jonsson and Karlsson 2022).

FREM takes the covariates' terms x and the etas as jointly normal. That distribution is the one of
x, times that of the etas given x: normal around B x, with a full omega. The second part is a full
model, so B is fitted as coefficients, with profiles and without an eta for each covariate.

A subject who lacks some of x has them as normal given the rest: their mean, and their spread times
further etas of variance 1. The distribution of x is estimated first, from the covariates alone.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np

from covaria.compiler.choices.block import Edit
from covaria.compiler.model.definition import Model, OmegaBlock, Theta
from covaria.compiler.model.edit import with_joined, with_term, with_thetas
from covaria.compiler.model.parameters import eta_of
from covaria.compiler.search.relation import Relation
from covaria.compiler.text.syntax import Call, Expr, Name, Number
from covaria.runtime.data.table import Flags, Floats
from covaria.runtime.estimate.intervals import Intervals
from covaria.runtime.estimate.job import Z_95
from covaria.runtime.estimate.problem import Problem
from covaria.runtime.estimate.scaled import pseudo_inverse
from covaria.runtime.search.explained import FREM_EDIT, Explained
from covaria.runtime.search.full import admitted, by_shape, join
from covaria.runtime.search.scope import Scope
from covaria.runtime.search.state import Search
from covaria.runtime.search.terms import Piece, Term
from covaria.runtime.search.variant import Structure

FREM = Edit.entry(FREM_EDIT)
MOST_ITERATIONS, SETTLED = 1000, 1e-9


def frem(search: Search) -> None:
    search.phase, search.step = "frem", 0
    scope, fitter = search.scope, search.best_fits.fitter
    joining = dict.fromkeys(by_shape(search, scope.pool), "FREM has all candidates")
    variant = admitted(search, joining).plus(FREM)
    relations = [relation for relation in variant.relations if relation in joining]
    fitter.adopt(_structure(fitter.root, CovariateModel(scope, relations), variant.edits))
    join(search, joining, variant, "full random effects model")


@dataclass(frozen=True, eq=False)
class CovariateModel:
    """The normal distribution of the relations' terms over subjects."""

    scope: Scope
    relations: Sequence[Relation]

    @cached_property
    def pieces(self) -> list[Piece]:
        """Each term once, with its values on the scope's rows: NaN where they are missing."""
        found = {}
        for relation in self.relations:
            term = self.scope.terms[relation]
            for piece, effect in zip(term.pieces, term.effects, strict=True):
                values = np.where(self.scope.lacking(relation), np.nan, effect.term)
                found[piece.text] = piece._replace(values=values)
        return [*found.values()]

    def place(self, piece: Piece) -> int:
        return [own.text for own in self.pieces].index(piece.text)

    @cached_property
    def values(self) -> Floats:
        """[subject, term]: a subject's mean over its rows."""
        table = self.scope.table
        rows = np.array([piece.values for piece in self.pieces]).reshape(-1, len(table.events))
        return np.asarray((np.add.reduceat(rows, table.starts[:-1], 1) / np.diff(table.starts)).T)

    @cached_property
    def patterns(self) -> Flags:
        """[pattern, term]: the sets of terms that a subject lacks."""
        return np.unique(np.isnan(self.values), axis=0)

    @cached_property
    def moments(self) -> tuple[Floats, Floats]:
        """The mean and the covariance of greatest likelihood, by EM (Little and Rubin 2002)."""
        x = self.values
        mean, covariance = np.nanmean(x, axis=0), np.diag(np.nanvar(x, axis=0))
        members = [(np.isnan(x) == lacking).all(axis=1) for lacking in self.patterns]
        for _ in range(MOST_ITERATIONS):
            filled, unseen = x.copy(), np.zeros_like(covariance)
            for lacking, rows in zip(self.patterns, members, strict=True):
                slopes, left = _regression(covariance, ~lacking)
                known = x[rows][:, ~lacking] - mean[~lacking]
                filled[np.ix_(rows, lacking)] = mean[lacking] + known @ slopes[lacking].T
                unseen += rows.sum() * left * np.outer(lacking, lacking)
            mean, before = filled.mean(axis=0), covariance
            covariance = ((filled - mean).T @ (filled - mean) + unseen) / len(x)
            if np.allclose(covariance, before, SETTLED, 0):
                break
        return mean, covariance

    @cached_property
    def etas(self) -> list[str]:
        return [f"eta.missing{k + 1}" for k in range(self.patterns.sum(axis=1).max(initial=0))]

    def term(self, piece: Piece) -> Expr:
        """Its text, with what stands in for it under each pattern of missing covariates."""
        k, (guard, _, measured) = self.place(piece), _guarded(piece)
        lacking = self._branches(k, self.patterns[self.patterns[:, k]])
        return Call("ifelse", (guard, lacking, measured))

    def _branches(self, k: int, patterns: Flags) -> Expr:
        if len(patterns) == 1:
            return self._stand_in(k, patterns[0])
        j = int((patterns != patterns[0]).any(axis=0).argmax())
        sides = (self._branches(k, patterns[patterns[:, j] == side]) for side in (True, False))
        return Call("ifelse", (_guarded(self.pieces[j])[0], *sides))

    def _stand_in(self, k: int, lacking: Flags) -> Expr:
        mean, covariance = self.moments
        slopes, left = _regression(covariance, ~lacking)
        sizes, axes = np.linalg.eigh(left[lacking][:, lacking])
        spread = (axes * sizes.clip(min=0) ** 0.5 @ axes.T)[lacking[:k].sum()]
        pieces = zip(self.pieces, lacking, strict=True)
        read = [*(piece.expr for piece, gone in pieces if not gone), *map(Name, self.etas)]
        weights = zip([*slopes[k], *spread], read, strict=False)
        parts = [Call("*", (_rounded(weight), expr)) for weight, expr in weights]
        start: Expr = _rounded(mean[k] - slopes[k] @ mean[~lacking])
        return reduce(lambda total, part: Call("+", (total, part)), parts, start)


def explained(scope: Scope, relations: Sequence[Relation], found: Intervals) -> Iterator[Explained]:
    """Each coefficient given its covariate alone, and given all."""
    relations = [relation for relation in relations if relation in scope.pool]
    covariates = CovariateModel(scope, relations)
    covariance = covariates.moments[1]
    for parameter in dict.fromkeys(relation.parameter for relation in relations):
        terms = [scope.terms[relation] for relation in relations if relation.parameter == parameter]
        owned = [(t.relation, *both) for t in terms for both in zip(t.start, t.pieces, strict=True)]
        names, at = [name for _, name, _ in owned], [covariates.place(p) for *_, p in owned]
        s, b = covariance[np.ix_(at, at)], np.array([found.estimates[name] for name in names])
        total = max(found.estimates[eta_of(scope.plan.model, parameter) or ""] + b @ s @ b, 1e-300)
        for i, (relation, name, _) in enumerate(owned):
            own = np.array([other.pair == relation.pair for other, _, _ in owned])
            slopes, left = _regression(s, own)
            alone, j = slopes.T @ b, own[:i].sum()
            value = float(alone[j])
            ends = found.around(value, dict(zip(names, slopes[:, j].tolist(), strict=True)))
            if ends:  # The slopes of the other covariates on this one are estimates too.
                n = np.isfinite(covariates.values[:, at[i]]).sum()
                more = Z_95**2 * (b @ left @ b) * np.linalg.pinv(s[own][:, own])[j, j] / n
                down, up = np.sqrt(np.subtract(ends, value) ** 2 + abs(more)).tolist()
                ends = value - down, value + up
            lower, upper = found.ends.get(name, (None, None))
            yield Explained(
                parameter,
                relation.covariate,
                name,
                found.estimates[name],
                lower,
                upper,
                value,
                ends and ends[0],
                ends and ends[1],
                float(100 * alone @ s[own][:, own] @ alone / total),
                float(100 * b @ s @ b / total),
            )


def _structure(root: Structure, covariates: CovariateModel, edits: tuple[Edit, ...]) -> Structure:
    """A relation whose covariate some subjects lack goes into the text, where it can read etas."""
    problem, terms = root.problem, dict(root.terms)
    etas = [eta_of(problem.model, relation.parameter) for relation in covariates.relations]
    unit = [OmegaBlock((eta,), ((1.0,),), fixed=True) for eta in covariates.etas]
    model: Model = with_joined(problem.model, filter(None, etas))
    model = replace(model, omegas=(*model.omegas, *unit))
    for relation in covariates.relations:
        if covariates.scope.lacking(relation).any():
            term = terms[relation]
            for effect, piece in zip(term.effects, term.pieces, strict=True):
                theta = Theta(effect.name, term.start[effect.name], effect.lower, effect.upper)
                added = Call("*", (Name(effect.name), covariates.term(piece)))
                model = with_term(with_thetas(model, [theta]), relation.parameter, added)
            terms[relation] = Term(relation, term.start)
    joint = Problem(model, problem.table, problem.control, problem.targets)
    return Structure(joint, terms, edits, root.data)


def _regression(covariance: Floats, given: Flags) -> tuple[Floats, Floats]:
    """The slopes of every term on the given ones, and the covariance that is left."""
    slopes = covariance[:, given] @ pseudo_inverse(covariance[given][:, given], 1e-15)
    return slopes, covariance - slopes @ covariance[given]


def _guarded(piece: Piece) -> tuple[Expr, ...]:
    """Of a covariate that some lack: the test of that, the median's term, and the measured one."""
    assert isinstance(piece.expr, Call)
    return piece.expr.args


def _rounded(value: float) -> Number:
    return Number(float(f"{value:.7g}"))
