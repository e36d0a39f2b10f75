"""nlmixr2, given the same models and rows as Covaria."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from math import inf
from pathlib import Path
from typing import Any

from benchmarks.measure import measure
from benchmarks.tables import Row, figure, verdict
from benchmarks.workloads import dataset
from covaria.compiler.model.definition import Model
from covaria.compiler.model.lincmt import expanded, structure
from covaria.compiler.model.writing import model_text
from covaria.compiler.spec import Spec
from covaria.compiler.text.syntax import Assign, Call, Expr, Name, Number, Text
from covaria.compiler.text.walk import mapped, rewritten
from covaria.runtime.data.table import EventTable
from covaria.runtime.estimate.fit import fit as estimate
from covaria.runtime.estimate.job import FitJob
from covaria.runtime.estimate.problem import Problem
from covaria.runtime.runs.columns import data_columns

SCRIPT = Path(__file__).with_name("peer.R")
NO_HIGHER = 0.01
AGREES = 0.1


@dataclass(frozen=True)
class Answer:
    """Empty if nlmixr2 was not run."""

    fits: Sequence[dict[str, Any]] = ()
    evaluations: Sequence[dict[str, Any]] = ()
    megabytes: float | None = None
    process_seconds: float = inf
    as_ode: bool = False

    def total(self) -> float | None:
        return sum(fit["seconds"] for fit in self.fits) if self.fits else None

    @property
    def cells(self) -> Row:
        return {
            "nlmixr2 s": figure(self.total()) + " (as ODEs)" * self.as_ode,
            "nlmixr2 MB": figure(self.megabytes),
        }


class Peer:
    def __init__(self, rscript: Sequence[str]) -> None:
        self.rscript, self.version = rscript, ""

    def ask(
        self,
        spec: Spec,
        fit: Sequence[Model] = (),
        evaluate: Sequence[Model] = (),
        *,
        as_ode: bool = False,
        limit: float = inf,
    ) -> Answer:
        """Fits some models to the spec's data, and evaluates others at their starting values."""
        if not self.rscript:
            return Answer()
        data, control = dataset(spec), spec.control
        factors = {c.name: c.values for c in data.table.covariates.values() if c.levels}
        data_columns(data).with_numbers(factors).save(Path("peer.csv"))
        fit, evaluate = ([_coded(m, data.table) for m in models] for models in (fit, evaluate))
        task = {
            "data": "peer.csv",
            "fit": [model_text(_with_odes(model) if as_ode else model) for model in fit],
            "evaluate": [model_text(model) for model in evaluate],
            "method": control.est,
            "nBurn": control.n_burn,
            "nEm": control.n_em,
            "nmc": control.chains,
        }
        Path("task.json").write_text(json.dumps(task))
        process = measure([*self.rscript, SCRIPT, "task.json", "answer.json"], limit=limit)
        answer = json.loads(Path("answer.json").read_text())
        self.version = answer["version"]
        return Answer(
            answer["fits"], answer["evaluations"], process.megabytes, process.seconds, as_ode
        )

    def quicker(self, spec: Spec, evaluate: Sequence[Model] = ()) -> Answer:
        """A fit by linCmt() or by ODEs. The second form is stopped once it is the slower."""
        if not structure(spec.model):
            return self.ask(spec, [spec.model], evaluate)
        answers = [self.ask(spec, [spec.model], evaluate)]
        with suppress(TimeoutError):
            limit = answers[0].process_seconds
            answers.append(self.ask(spec, [spec.model], as_ode=True, limit=limit))
        quicker = min(answers, key=lambda answer: answer.total() or inf)
        return replace(quicker, evaluations=answers[0].evaluations)


def _coded(model: Model, table: EventTable) -> Model:
    """Levels as numbers: given text, nlmixr2 5.0 can take one level for another."""

    def change(node: Expr) -> Expr:
        match node:
            case Call(test, (Name(name) as factor, Text(level))):
                return Call(test, (factor, Number(table.covariate(name).code(level))))
        return node

    return replace(model, statements=mapped(model.statements, lambda e: rewritten(e, change)))


def _with_odes(model: Model) -> Model:
    """nlmixr2 wants a name before `~`, where linCmt() has become an expression."""
    model = expanded(model)
    (endpoint,) = model.endpoints
    return replace(
        model,
        statements=(*model.statements, Assign(Name("conc"), endpoint.prediction)),
        endpoints=(replace(endpoint, name="conc", prediction=Name("conc")),),
    )


def likelihood_at(theirs: dict[str, Any], problem: Problem, job: FitJob) -> dict[str, Any]:
    """One of nlmixr2's fits, with Covaria's OFV at its estimates in place of its own."""
    there = estimate(problem, replace(job, start=theirs["estimates"], evaluate_only=True))
    return theirs | {"ofv": inf if there.ofv is None else there.ofv}


def same_optimum(ours: Sequence[float], answer: Answer) -> Row:
    """The worst of some models: our OFV less nlmixr2's, and less nlmixr2's at our estimates."""
    if not answer.fits:
        return {}
    above = max(ofv - fit["ofv"] for ofv, fit in zip(ours, answer.fits, strict=True))
    gaps = [ofv - there["ofv"] for ofv, there in zip(ours, answer.evaluations, strict=False)]
    gap = max(gaps, key=abs, default=0.0)
    return {
        "ΔOFV, own fits": f"{above:+.3f}",
        "ΔOFV, our estimates": f"{gap:+.3f}" if gaps else "",
        "same optimum": verdict(above <= NO_HIGHER and abs(gap) <= AGREES),
    }
