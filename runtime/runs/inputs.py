"""A request's spec and data, checked and ready to fit."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from hashlib import sha256
from pathlib import Path

import numpy as np

from covaria.compiler.choices.check import check_forms
from covaria.compiler.choices.space import Form
from covaria.compiler.errors import Position, Refusal
from covaria.compiler.model.writing import model_text
from covaria.compiler.search.plan import SearchPlan
from covaria.compiler.settings.control import Control
from covaria.compiler.settings.table import resolved
from covaria.compiler.spec import Spec, read_spec
from covaria.registry.records import Record, Setup
from covaria.runtime.data.load import Dataset, load_data
from covaria.runtime.data.sheet import LeftOut
from covaria.runtime.data.table import EventTable
from covaria.runtime.estimate.problem import Problem
from covaria.runtime.runs.facts import ROWS_LEFT_OUT, ROWS_USED, RowsLeftOut
from covaria.runtime.runs.latest import loaded
from covaria.runtime.runs.request import Request
from covaria.runtime.runs.session import key_of, settings_text
from covaria.runtime.search.readings import Readings, read_forms
from covaria.runtime.search.run import search_control
from covaria.runtime.search.scope import Scope, build_scope
from covaria.runtime.search.structures import check_likelihoods
from covaria.runtime.search.variant import Structure, Variant

_NO_BEARING = ("cores", "print", "covMethod")
"""The settings of `control` that cannot change a fit."""


@dataclass(frozen=True, eq=False)
class Inputs:
    request: Request
    spec: Spec
    dataset: Dataset
    control: Control
    plan: SearchPlan | None
    """Outside a search it tests nothing, and holds what the `scm` block puts in or keeps out."""

    @classmethod
    def of(cls, request: Request, search: bool = False, need_dv: bool = True) -> "Inputs":
        spec = request.spec
        plan = spec.search if search else spec.search and spec.search.base
        if search and not plan:
            remedy = "Add scm({ ... }) with the relations to test, or run a fit."
            raise Refusal("the spec has no scm block", remedy, Position(spec.file))
        if request.scheduler and not request.parent:
            remedy = "Leave it out: `workers` shares one fit or search among this machine's cores."
            raise Refusal("a scheduler runs no single fit or search", remedy)
        if plan and plan.choices:
            check_forms(plan.choices)
        elif not search:
            announce_start(spec)
        dataset = _dataset(request, spec, plan, need_dv)
        if not need_dv:  # what stands in DV is a placeholder, which the error model need not allow
            dataset.table.events["dv"] = np.nan
        control = spec.control
        control = search_control(control, plan) if search and plan else request.threaded(control)
        return cls(request, spec, dataset, control, plan)

    def restructured(self, text: str) -> "Inputs":
        """For another structure of the same run, given as its `Structure.text`."""
        other = read_spec(text)
        data = other.data if any(block.name == "data" for block in other.blocks) else self.spec.data
        plan = self.plan and self.plan.of_model(other.model).held
        spec = replace(self.spec, model=other.model, data=data, search=plan)
        return replace(self, spec=spec, dataset=_dataset(self.request, spec, plan), plan=plan)

    @property
    def data_file(self) -> Path | None:
        """None for a DataFrame."""
        path = self.dataset.source.path
        return path and path.resolve()

    @cached_property
    def problem(self) -> Problem:
        """Asking for it compiles the model."""
        targets = self.plan.targets if self.plan else ()
        return Problem(self.spec.model, self.dataset.table, self.control, targets)

    @cached_property
    def scope(self) -> Scope:
        assert self.plan
        scope = build_scope(self.plan, self.problem.table, self.readings)
        check_likelihoods(self.problem, scope)
        return scope

    @cached_property
    def readings(self) -> Readings:
        plan, filling = self.plan, self.spec.control.covs_interpolation
        if not (plan and plan.choices):
            return Readings()

        def load(form: Form) -> EventTable:
            source = self.dataset.source
            return load_data(source, form.model, form.data, plan.covariates, True, filling).table

        return read_forms(plan.choices, self.dataset.table, load, self.spec.data.missing_token)

    @cached_property
    def structure(self) -> Structure:
        return Structure(self.problem, self.scope.terms if self.plan else {})

    @property
    def base(self) -> Variant:
        """The model with its fixed and forced relations: what every command means by the spec."""
        return Variant.of(self.scope.start if self.plan else ())

    @cached_property
    def key(self) -> str:
        """Of all that a fit depends on beside its job: model, data, control and engine."""
        table, arrays = self.dataset.table, sha256()
        columns = [table.events[name] for name in table.events.dtype.names or ()]
        covariates = [table.covariate(name).values for name in self.spec.model.covariates]
        for values in (table.starts, *columns, *covariates):
            arrays.update(values.tobytes())
        return key_of(
            model_text(self.spec.model),
            self.plan.targets if self.plan else (),
            self.dataset.sha256,
            {k: x for k, x in resolved(self.spec.data).items() if k not in ("file", "units")},
            arrays.hexdigest(),
            {
                name: value
                for name, value in resolved(self.control).items()
                if name not in _NO_BEARING
            },
        )

    @property
    def setup(self) -> Setup:
        search = {"scm": self.plan.settings} if self.plan else {}
        return Setup(
            self.key,
            settings_text(self.spec, **search),
            self.control.seed,
            model_text(self.spec.model),
            self.problem.code_hash,
            self.dataset.source.name,
            self.dataset.sha256,
            self.problem.table.n_observed,
            self.problem.table.n_observations,
        )

    @property
    def uninformative(self) -> list[LeftOut]:
        lines = self.problem.table.events["line"][list(self.problem.left_out)].tolist()
        return [LeftOut("DV and the prediction are both 0", tuple(lines))] if lines else []

    def summary(self) -> list[tuple[str, str]]:
        from covaria.runtime.data.summary import summarise

        left_out = [("left out", f"{len(r.lines):,} ({r.reason})") for r in self.uninformative]
        return summarise(self.dataset, self.spec.model) + left_out

    def unit(self, name: str) -> str:
        """Of a column, or of an endpoint, which has DV's unless the `data` block names it."""
        units = {key.lower(): unit for key, unit in self.spec.data.units.items()}
        units |= {"time": "h"} if self.dataset.clock else {}
        is_endpoint = any(e.name.lower() == name.lower() for e in self.spec.model.endpoints)
        return units.get(name.lower(), units.get("dv", "") if is_endpoint else "")

    def facts(self) -> Iterator[Record]:
        used = np.delete(self.dataset.sheet.lines, list(self.problem.left_out))
        yield ROWS_USED.of(spans(used.tolist()))
        left_out = (*self.dataset.left_out, *self.uninformative)
        yield ROWS_LEFT_OUT.of(
            [RowsLeftOut(rows.reason, len(rows.lines), spans([*rows.lines])) for rows in left_out]
        )


def announce_start(spec: Spec) -> None:
    """For a command that takes one model from a spec that has several."""
    if choices := spec.choices:
        values = [
            *map(str, choices.start),
            *["no optional eta or covariance"] * bool(choices.entries),
        ]
        logging.getLogger("covaria").warning(
            f"This is the model that the search starts with ({', '.join(values)}). "
            "`covaria run` searches the spec's choices."
        )


def _dataset(
    request: Request, spec: Spec, plan: SearchPlan | None, need_dv: bool = True
) -> Dataset:
    covariates, interpolation = plan.covariates if plan else (), spec.control.covs_interpolation
    if need_dv:
        return loaded(request.source(), spec, covariates)
    return load_data(request.source(), spec.model, spec.data, covariates, False, interpolation)


def spans(lines: list[int]) -> list[str]:
    """Rising line numbers as runs: 2, 3, 4, 9 become 2-4 and 9."""
    starts = [i for i, line in enumerate(lines) if not i or line > lines[i - 1] + 1]
    ends = [(lines[i], lines[j - 1]) for i, j in zip(starts, [*starts[1:], 0], strict=False)]
    return [f"{first}-{last}" if last > first else str(first) for first, last in ends]
