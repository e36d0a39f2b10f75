"""A stored fit as an attempt again. Its model comes from the record, not from the spec."""

import json
from math import inf, nan
from typing import cast

from covaria.compiler.choices.block import Edit
from covaria.compiler.search.relation import Relation, read_relation
from covaria.compiler.text.arrays import evaluate_arrays
from covaria.compiler.text.parser import parse_expression
from covaria.compiler.text.syntax import Call, Expr, Number, Text
from covaria.compiler.text.walk import names, rewritten
from covaria.registry import records
from covaria.runtime.data.table import Covariate, EventTable
from covaria.runtime.estimate.job import Effect, FitJob, FitResult, Status
from covaria.runtime.runs.inputs import Inputs
from covaria.runtime.search.results import Attempt, Purpose
from covaria.runtime.search.terms import Piece, Term
from covaria.runtime.search.variant import Structure, Variant


def fit_result(fit: records.Fit) -> FitResult:
    return FitResult(
        cast(Status, fit.status),
        fit.ofv,
        {name: nan if value is None else value for name, value in fit.estimates.items()},
        tuple(name for name in fit.estimates if name not in fit.fixed),
        fit.n_observations,
        fit.n_censored,
        fit.message or "",
        inf if fit.ofv_error is None else fit.ofv_error,
        fit.evaluations,
        fit.seconds,
        undetermined=fit.undetermined or (),
        start=fit.start,
        reason=fit.reason or "",
        n_other=fit.n_other or 0,
    )


def attempt_of(fit: records.Fit, inputs: Inputs) -> Attempt:
    """`inputs` are those of the fit's own structure."""
    edits = tuple(Edit(k, x, k in fit.estimates) for k, x in (fit.edits or {}).items())
    variant = Variant(tuple(map(_relation, fit.relations)), edits)
    if fit.terms is None:  # Format 1 stored no terms.
        structure = inputs.structure
    else:
        terms = (_term(*entry, fit, inputs.problem.table) for entry in fit.terms.items())
        structure = Structure(inputs.problem, {term.relation: term for term in terms}, edits)
    job = FitJob(structure.effects_of(variant), fit.start, frozenset(fit.fixed))
    return Attempt(
        fit.fit, "", variant, structure, job, fit_result(fit), cast(Purpose, fit.purpose)
    )


def _relation(text: str) -> Relation:
    return read_relation(parse_expression(text))


def _term(name: str, text: str, fit: records.Fit, table: EventTable) -> Term:
    """Reads `Term.text`."""
    relation, entries = _relation(name), json.loads(text)
    added = [entry for entry in entries if "multiplies" in entry]
    pieces = tuple(
        _piece(entry["multiplies"], entry.get("level", ""), table.covariate(relation.covariate))
        for entry in added
    )
    effects = tuple(
        Effect(
            entry["coefficient"],
            relation.parameter,
            piece.values,
            entry.get("proportional", False),
            entry.get("lower", -inf),
            entry.get("upper", inf),
        )
        for entry, piece in zip(added, pieces, strict=True)
    )
    start = {entry["coefficient"]: fit.start[entry["coefficient"]] for entry in entries}
    return Term(relation, start, any(entry.get("held") for entry in added), effects, pieces)


def _piece(text: str, level: str, column: Covariate) -> Piece:
    def coded(node: Expr) -> Expr:
        match node:
            case Text(value):
                return Number(column.code(value))
            case Call("is.na", (name,)):
                return Call("!=", (name, name))
        return node

    expr = parse_expression(text)
    read = {name: column.values for name in names(expr) if name.lower() == column.name.lower()}
    values = evaluate_arrays(rewritten(expr, coded), read)
    return Piece("", level, expr, text, values, float(values.min()), float(values.max()))
