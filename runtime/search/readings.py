"""The data as each form of a search reads them, and the refusal of forms that cannot be compared.

Forms share their rows and their observations. They may differ in the doses: in the compartment
that one enters, say, or in whether it is infused.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from covaria.compiler.choices.block import Edits, named_part
from covaria.compiler.choices.space import Choices, Form, under
from covaria.compiler.errors import Position, Refusal
from covaria.compiler.model.families import family_of
from covaria.compiler.settings.data import DataSettings
from covaria.compiler.settings.table import written
from covaria.compiler.text.printer import block_text
from covaria.compiler.text.syntax import Block, Call
from covaria.compiler.text.walk import assignments
from covaria.runtime.data.table import EventTable, Integers
from covaria.runtime.estimate.problem import Problem

Fields = Mapping[str, NDArray[Any]]
_OBSERVED = ("line", "scored", "dv", "censored", "limit")
_SEPARATELY = "Search each in a run of its own, and compare them by other means than the OFV."


@dataclass(frozen=True, eq=False)
class Readings:
    """How forms differ from the one that the search starts with."""

    fields: Mapping[Edits, Fields] = field(default_factory=dict)
    """Of the events, with a value for each row."""
    texts: Mapping[Edits, str] = field(default_factory=dict)
    """The `data` blocks."""

    def table(self, edits: Edits, start: EventTable) -> EventTable:
        fields = self.fields.get(named_part(edits))
        if not fields:
            return start
        events = start.events.copy()
        for name, values in fields.items():
            events[name] = values
        return replace(start, events=events)

    def take(self, rows: Integers) -> "Readings":
        shared = {id(fields): fields for fields in self.fields.values()}
        taken = {key: {k: x[rows] for k, x in fields.items()} for key, fields in shared.items()}
        return replace(self, fields={edits: taken[id(f)] for edits, f in self.fields.items()})


def read_forms(
    choices: Choices, table: EventTable, load: Callable[[Form], EventTable], token: float | None
) -> Readings:
    """`table` is the first form's. `token` is the spec's missingToken, wherever it was set."""
    first, read = choices.distinct[0], dict[object, Fields]()
    fields, texts = dict[Edits, Fields](), dict[Edits, str]()
    read[_needs(first)] = {}
    for form in choices.distinct:
        data = replace(form.data, missing_token=token)
        try:
            _check_source(form.data, first.data, choices.declared.at)
            if (needs := _needs(form)) not in read:
                other = load(replace(form, data=data))
                read[needs] = _differences(other, table, choices.declared.at)
        except Refusal as refusal:
            raise under(form.edits, refusal) from None
        fields[form.edits] = read[needs]
        if form.data != first.data:
            texts[form.edits] = block_text(Block("data", written(replace(data, file=None))))
    return Readings(fields, texts)


def check_comparable(problem: Problem, start: Problem, at: Position) -> None:
    """What only a compiled model shows."""
    if len(lines := _left_out(problem) ^ _left_out(start)):
        cause = (
            f"only some variants leave out line {min(lines)} of the data, where DV and the "
            "prediction are both 0, so their OFVs cannot be compared"
        )
        remedy = "Set MDV to 1 on such rows, or give every error model an additive part."
        raise Refusal(cause, remedy, at)
    if problem.control.est != start.control.est:
        cause = "the variants would be fitted by different methods, whose OFVs cannot be compared"
        raise Refusal(cause, 'Set est to "laplace" or "saem".', at)
    if problem.n_other != start.n_other or _measures(problem) != _measures(start):
        cause = "the variants take DV on different scales, so their OFVs cannot be compared"
        raise Refusal(cause, _SEPARATELY, at)
    if problem.model.priors != start.model.priors:
        cause = "the variants have different priors, so their OFVs cannot be compared"
        raise Refusal(cause, "Keep priors only on parameters that all of them have.", at)


def _left_out(problem: Problem) -> set[int]:
    return set(problem.table.events["line"][problem.left_out].tolist())


def _measures(problem: Problem) -> set[tuple[bool, bool]]:
    """A probability is no density. A likelihood that the user writes may be either."""
    scales = [(family_of(end).scale, end.interval) for end in problem.model.endpoints]
    return {(scale in ("count", "category") or gaps, scale == "unknown") for scale, gaps in scales}


def _needs(form: Form) -> object:
    """All that the reading of the data depends on."""
    model = form.model
    dosing = {s.target for s in assignments(model.statements) if isinstance(s.target, Call)}
    modelled = frozenset(target for target in dosing if target.function != "d/dt")
    occasions = frozenset(block.occasion for block in model.omegas)
    return repr(form.data), model.compartments, model.covariates, occasions, modelled


def _check_source(data: DataSettings, first: DataSettings, at: Position) -> None:
    if (data.file, data.sheet, data.missing_token) != (
        first.file,
        first.sheet,
        first.missing_token,
    ):
        cause = "the variants read other data, so their OFVs cannot be compared"
        raise Refusal(cause, "Give all one file, sheet and missingToken.", at)


def _differences(table: EventTable, start: EventTable, at: Position) -> Fields:
    def same(name: str) -> bool:
        return bool(np.array_equal(table.events[name], start.events[name], equal_nan=True))

    if not (np.array_equal(table.starts, start.starts) and all(map(same, _OBSERVED))):
        what = "another DV" if same("line") and same("scored") else "other rows"
        cause = f"the variants use {what}, so their OFVs cannot be compared"
        remedy = "For another scale, transform in the error model, as lnorm() does. "
        raise Refusal(cause, remedy * same("line") + _SEPARATELY, at)
    for key, column in table.covariates.items():
        if not np.array_equal(column.values, start.covariates[key].values, equal_nan=True):
            cause = f"{column.name} is not the same column in all variants"
            raise Refusal(cause, "Choose between columns in the model block.", at)
    return {
        name: table.events[name].copy() for name in table.events.dtype.names or () if not same(name)
    }
