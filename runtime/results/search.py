"""A covariate search as users see it, made from its records."""

from collections.abc import Iterator, Mapping, Sequence
from math import exp
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from covaria.registry.records import Candidate, Covariate, Decision, Fit, Model
from covaria.runtime.display import Part, Table, decimals, frame
from covaria.runtime.results.estimate_tables import frem_tables
from covaria.runtime.results.fit import (
    FittedModel,
    ModelRun,
    data_summary,
    reuse_summary,
)
from covaria.runtime.runs.facts import FOLDER, Topic
from covaria.runtime.runs.stored import OF_A_FIT, Stored
from covaria.runtime.search.explained import Explained
from covaria.runtime.search.steps import difference_text, step_table, variant_text

if TYPE_CHECKING:
    from pandas import DataFrame

    from covaria.runtime.runs.fitted import Fitted

_TEST = (*Candidate._fields[: Candidate._fields.index("fit")], "outcome")
_DECISION = Decision._fields[: Decision._fields.index("fit")]
OF_A_TEST = ("added", "rejected", "dropped", "retained")
_MOST_TESTS_SHOWN = 40
_MOST_RANKED = 10


class RankedModel(NamedTuple):
    relations: list[str]
    score: float | None
    bound: float | None = None
    fit: int | None = None
    """In a search over choices."""


class Weighed(NamedTuple):
    """A variant of a search over choices. The weights of all that were fitted add up to 1."""

    choices: Mapping[str, str]
    relations: Sequence[str]
    ofv: float | None
    parameters: int
    score: float
    weight: float
    undetermined: Sequence[str]


NOTES = Topic("notes", list[str])
RANKING = Topic("ranking", list[RankedModel])
CHOICES = Topic("choices", dict[str, Any])
EXPLAINED = Topic("frem", list[Explained])


class SearchRun(ModelRun):
    RECORDS = (*OF_A_FIT, Candidate, Decision, Covariate)

    def __init__(
        self,
        stored: Stored,
        base: "Fitted | None" = None,
        final: "Fitted | None" = None,
    ) -> None:
        super().__init__(stored)
        fits = {fit.fit: fit for fit in stored.rows(Fit)}
        roles = {model.role: model.fit for model in stored.rows(Model)}
        moves = [decision.fit for decision in stored.rows(Decision) if decision.fit]
        self.base = FittedModel(stored, "base", fits[roles.get("base", 1)], base)
        last = fits[roles.get("final", moves[-1] if moves else 1)]
        self.final = FittedModel(stored, "final", last, final)
        """If the search did not finish, the last model that it stood on, without estimates."""

    @property
    def title(self) -> str:
        return "Model search" if self.choices else "Covariate search"

    @property
    def selected(self) -> list[str]:
        """The final model's relations, fixed ones included."""
        return list(self.final.fit.relations)

    @property
    def choices(self) -> dict[str, Any]:
        """The final model's value of each choice, and whether it has each eta and covariance."""
        return self.stored[CHOICES]

    @property
    def variants(self) -> "DataFrame":
        """All that a search over choices fitted: the selected one, and then the runners-up."""
        return frame(self._variants(), Weighed._fields)

    @property
    def candidates(self) -> "DataFrame":
        return frame(map(attrgetter(*_TEST), self.stored.rows(Candidate)), _TEST)

    @property
    def decisions(self) -> "DataFrame":
        return frame((row[: len(_DECISION)] for row in self.stored.rows(Decision)), _DECISION)

    @property
    def covariates(self) -> "DataFrame":
        """Centres, reference and merged levels, and counts of subjects without a value."""
        return frame(self.stored.rows(Covariate), Covariate._fields)

    @property
    def frem(self) -> "DataFrame":
        """Each coefficient given all covariates and given its own, and the variance explained."""
        return frame(self.stored[EXPLAINED], Explained._fields)

    @property
    def notes(self) -> list[str]:
        return self.stored[NOTES]

    @property
    def folder(self) -> Path | None:
        """Where the tables, the log and the accepted models were written."""
        folder = self.stored[FOLDER]
        return Path(folder) if folder else None

    def to_dict(self) -> dict[str, Any]:
        rows = self.stored.rows
        return super().to_dict() | {
            "base": self.base.to_dict(),
            "final": self.final.to_dict(),
            "selected": self.selected,
            "choices": self.choices,
            "variants": [row._asdict() for row in self._variants()],
            "candidates": [{key: getattr(test, key) for key in _TEST} for test in rows(Candidate)],
            "decisions": [dict(zip(_DECISION, row, strict=False)) for row in rows(Decision)],
            "notes": self.notes,
            "frem": [row._asdict() for row in self.stored[EXPLAINED]],
        }

    def findings(self) -> Iterator[Part]:
        yield from data_summary(self.stored)
        base = self.base.fit
        yield f"Base model: {base.status.replace('_', ' ')}. OFV {decimals(base.ofv) or 'unknown'}."
        yield from self._steps()
        yield self.best_models()
        others = [
            (row.relation or "", row.decision.replace("_", " "), row.reason)
            for row in self.stored.rows(Decision)
            if row.decision not in (*OF_A_TEST, "set_aside")
        ]
        yield Table("", ("relation", "decision", "reason"), "<<<", others)
        if self.final.estimates:
            yield f"Selected: {variant_text(self.final.fit) or 'no relation'}."
            yield from self.final.parts()
            yield from frem_tables(self.stored[EXPLAINED])
        yield from self.notes
        yield from reuse_summary(self.stored)
        if self.folder:
            yield f"Tables, log and models are in {self.folder}."

    def _steps(self) -> Iterator[Part]:
        """All tests of a small search; of a large one, those that decided a step or failed."""
        tests = self.stored.rows(Candidate)
        decided = {row[:4] for row in self.stored.rows(Decision)}
        shown = [
            test
            for test in tests
            if len(tests) <= _MOST_TESTS_SHOWN
            or test.decision == "failed"
            or (*test[:3], test.decision) in decided
        ]
        yield step_table(shown)
        if len(shown) < len(tests):
            yield f"{len(shown)} of {len(tests):,} tests are shown; the view candidates has all."

    def best_models(self) -> Table:
        """The lasso's path may hold one model at several bounds: its best is shown."""
        if self.choices:
            return self._runners_up()
        ranked = [(m.score, m.relations) for m in self.stored[RANKING] if m.score is not None]
        best: dict[str, float] = {}
        for score, relations in sorted(ranked, key=lambda entry: entry[0]):
            best.setdefault("; ".join(relations) or "no relation", score)
        rows = [(decimals(score), text) for text, score in best.items()][:_MOST_RANKED]
        title = f"The best of {len(best):,} models, by the score that the search minimised"
        return Table(title, ("score", "relations"), "><", rows)

    def _ranked(self) -> list[tuple[Fit, float]]:
        fits = {fit.fit: fit for fit in self.stored.rows(Fit)}
        return [
            (fits[m.fit], m.score) for m in self.stored[RANKING] if m.fit and m.score is not None
        ]

    def _variants(self) -> list[Weighed]:
        ranked = self._ranked()
        lowest = min((score for _, score in ranked), default=0.0)
        total = sum(exp((lowest - score) / 2) for _, score in ranked)
        return [
            Weighed(
                fit.edits or {},
                fit.relations,
                fit.ofv,
                len(fit.estimates) - len(fit.fixed),
                score,
                exp((lowest - score) / 2) / total,
                fit.undetermined or (),
            )
            for fit, score in ranked
        ]

    def _runners_up(self) -> Table:
        variants, final = self._variants(), self.final.fit
        rows = [
            (
                decimals(row.score),
                f"{row.weight:.3f}",
                decimals(row.ofv),
                str(row.parameters),
                (difference_text(final, fit) or "selected")
                + f" (undetermined: {', '.join(row.undetermined)})" * bool(row.undetermined),
            )
            for row, (fit, _) in zip(variants[:_MOST_RANKED], self._ranked(), strict=False)
        ]
        title = f"The best of {len(variants):,} variants that were fitted, by OFV plus penalty"
        header = ("score", "weight", "OFV", "parameters", "difference from the selected one")
        return Table(title, header, ">>>><", rows)
