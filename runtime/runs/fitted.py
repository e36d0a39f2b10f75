"""A fit together with its model and data, from which all else about it can be worked out."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from covaria.compiler.model.definition import Model
from covaria.compiler.spec import spec_text
from covaria.registry import records
from covaria.runtime.estimate.diagnostics import Individuals, individuals, residuals
from covaria.runtime.estimate.intervals import Intervals, intervals
from covaria.runtime.estimate.job import Uncertainty
from covaria.runtime.estimate.predictions import PredictionError
from covaria.runtime.estimate.uncertainty import uncertainty
from covaria.runtime.runs.columns import Columns, data_columns
from covaria.runtime.runs.facts import EPSILON, EpsilonShrinkage
from covaria.runtime.runs.inputs import Inputs
from covaria.runtime.runs.parameters import parameter_records
from covaria.runtime.runs.request import Request
from covaria.runtime.runs.search_records import covariance_record
from covaria.runtime.runs.session import Session
from covaria.runtime.runs.stored import Stored
from covaria.runtime.runs.stored_fits import attempt_of
from covaria.runtime.search.adjusted import plain_and_adjusted
from covaria.runtime.search.models import model_of
from covaria.runtime.search.results import Attempt, SearchResult


@dataclass(frozen=True, eq=False)
class Fitted:
    inputs: Inputs
    """Of the fit's own structure."""
    attempt: Attempt

    @classmethod
    def restored(cls, stored: Stored, fit: records.Fit) -> "Fitted":
        """From the registry alone."""
        inputs = Inputs.of(Request.recalled(stored), search=stored.run.kind == "scm")
        return cls.of(inputs, fit, stored)

    @classmethod
    def of(cls, inputs: Inputs, fit: records.Fit, stored: Stored) -> "Fitted":
        """`inputs` and `stored` are those of the fit's run."""
        if fit.edits:
            inputs = inputs.restructured(dict(stored.rows(records.Structure))[fit.structure or ""])
        return cls(inputs, attempt_of(fit, inputs))

    @classmethod
    def made(cls, inputs: Inputs, attempt: Attempt) -> "Fitted":
        """Of a fit that the run has just made."""
        edited = attempt.variant.edits
        return cls(inputs.restructured(attempt.structure.text) if edited else inputs, attempt)

    @cached_property
    def model(self) -> Model:
        """With its relations in its text, starting at its estimates."""
        return model_of(self.attempt)

    @cached_property
    def individuals(self) -> Individuals:
        return individuals(self.inputs.problem, self.attempt.job, self.attempt.result)

    @cached_property
    def uncertainty(self) -> Uncertainty:
        return uncertainty(self.inputs.problem, self.attempt.job, self.attempt.result)

    @cached_property
    def intervals(self) -> Intervals:
        attempt = self.attempt
        return intervals(self.inputs.problem, attempt.job, attempt.result, self.uncertainty)

    def by_row(self) -> Columns:
        found = residuals(self.inputs.problem, self.attempt.job, self.attempt.result)
        return data_columns(self.inputs.dataset).with_numbers(found | self.individuals.changing)

    def by_subject(self) -> Columns:
        subjects = Columns({"ID": list(self.inputs.problem.table.subjects)})
        return subjects.with_numbers({**self.individuals.etas, **self.individuals.parameters})

    def record(self, session: Session, role: str, search: SearchResult | None = None) -> None:
        """Records it as a model that the run ends with, and that `search` selected."""
        attempt, inputs = self.attempt, self.inputs
        if attempt.result.ofv is None:
            return
        with session.timing("standard_errors"):
            if search:
                plain, adjusted = plain_and_adjusted(search, self._intervals_of)
            else:
                plain, adjusted = self.intervals, Intervals({})
        if all(row.fit != attempt.id for row in session.stored.rows(records.Covariance)):
            session.add(covariance_record(attempt.id, plain.uncertainty))
        file = inputs.data_file.as_posix() if inputs.data_file else None
        names = [name for r in attempt.relations for name in attempt.structure.terms[r].start]
        shrinkage = {}
        with suppress(PredictionError):  # The fit stands, and `individuals` says what is wrong.
            shrinkage = self.individuals.shrinkage
            session.add(EPSILON.of([EpsilonShrinkage(role, self.individuals.epsilon_shrinkage)]))
        session.add(
            records.Model(role, attempt.id, spec_text(inputs.spec, self.model, file)),
            *parameter_records(role, self.model, attempt.result, plain, adjusted, shrinkage, names),
        )

    def _intervals_of(self, attempt: Attempt) -> Intervals:
        return (self if attempt is self.attempt else Fitted(self.inputs, attempt)).intervals
