"""A replicate of a simulation study: new data, each procedure's search, and the true model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from math import exp

from numpy.random import Generator

from covaria.compiler.errors import Refusal
from covaria.compiler.search.plan import SearchPlan
from covaria.compiler.study.truth import TrueEffect, same_curve
from covaria.runtime.estimate.problem import Problem
from covaria.runtime.search.criterion import chi_square_log_p
from covaria.runtime.search.results import Attempt, SearchResult
from covaria.runtime.search.retries import nesting_slack
from covaria.runtime.search.run import fit_terms
from covaria.runtime.search.scope import build_scope
from covaria.runtime.search.terms import Term
from covaria.runtime.study.answers import answers, tested_pairs
from covaria.runtime.study.contrasts import Estimates, merged_levels, re_expressed
from covaria.runtime.study.diagnostics import checks
from covaria.runtime.study.findings import Findings, Reference, Searched
from covaria.runtime.study.replicate import Log, outcome_of, quiet
from covaria.runtime.study.simulator import Simulator, true_terms
from covaria.runtime.study.thresholds import strongest

TRUE_MODEL = "true model"


@dataclass(frozen=True, eq=False)
class Simulated:
    simulator: Simulator
    calibrating: bool = False
    """Looks for thresholds, in place of fitting the true model."""

    def check(self, rng: Generator) -> Problem:
        """Raises what would stop this replicate before its first fit, and compiles its models."""
        simulator = self.simulator
        table = simulator.trial(rng).table
        true_terms(simulator.scenario.truth, table)
        simulator.problem(table, true=True)
        problem = simulator.problem(table, true=False)
        for plan in simulator.scenario.procedures.values():
            build_scope(plan, problem.table)
        return problem

    def run(self, rng: Generator, log: Log) -> Findings:
        simulator, scenario = self.simulator, self.simulator.scenario
        trial = simulator.trial(rng)
        problem = simulator.problem(trial.table, true=False)
        terms = _estimable(true_terms(scenario.truth, problem.table))
        outcomes = {
            name: self._outcome(name, quiet(plan), problem, terms, log)
            for name, plan in scenario.procedures.items()
        }
        if self.calibrating:
            return Findings(outcomes)
        if scenario.truth.model != scenario.model:
            problem = simulator.problem(trial.table, true=True)
        reference = self._reference(problem, terms, log)
        return Findings(
            outcomes, replace(reference, checks=checks(scenario, simulator.files, trial))
        )

    def failed(self, reason: str) -> Findings:
        outcomes = dict.fromkeys(self.simulator.scenario.procedures, Searched(reason))
        return Findings(outcomes, None if self.calibrating else Reference())

    def _outcome(
        self, name: str, plan: SearchPlan, problem: Problem, terms: Sequence[Term], log: Log
    ) -> Searched:
        try:
            result = log.search(name, problem, build_scope(plan, problem.table))
        except Refusal as refusal:
            return Searched(refusal.cause)
        if result.failure:
            return outcome_of(result, {}, None)
        if self.calibrating:
            null = answers(plan, self.simulator.scenario.truth).null
            return outcome_of(result, {}, strongest(problem, result, null, log))
        return outcome_of(result, _selected_estimates(problem, result, terms, log), None)

    def _reference(self, problem: Problem, terms: Sequence[Term], log: Log) -> Reference:
        log.procedure, truth = TRUE_MODEL, self.simulator.scenario.truth
        settings = next(iter(self.simulator.scenario.procedures.values())).settings
        full, valid = fit_terms(problem, terms, log, truth.values, settings)
        if not valid:
            return Reference()
        p_values = {}
        for label, effects in tested_pairs(truth).items():
            others = [term for term in terms if term.relation.pair != effects[0].relation.pair]
            if df := sum(term.df for term in terms) - sum(term.df for term in others):
                reduced, valid = fit_terms(problem, others, log, full.result.estimates, settings)
                if valid and reduced.ofv >= full.ofv - nesting_slack(settings, problem.control):
                    p_values[label] = exp(chi_square_log_p(reduced.ofv - full.ofv, df))
        return Reference(True, _with_errors(problem, full, full.result.estimated, log), p_values)


def _estimable(terms: Sequence[tuple[TrueEffect, Term]]) -> list[Term]:
    """Each starts at its truth, as far as the recorded covariates allow. A level may be absent."""
    return [
        replace(term, start=_within_bounds(true.coefficients, term), held=true.held)
        for true, term in terms
        if true.held or all(piece.low < piece.high for piece in term.pieces)
    ]


def _within_bounds(values: Mapping[str, float], term: Term) -> dict[str, float]:
    return {e.name: min(max(values[e.name], e.lower), e.upper) for e in term.effects}


def _with_errors(problem: Problem, attempt: Attempt, names: Sequence[str], log: Log) -> Estimates:
    errors = log.uncertainty(problem, attempt).se if names else {}
    return {name: (attempt.result.estimates[name], errors.get(name)) for name in names}


def _selected_estimates(
    problem: Problem, result: SearchResult, terms: Sequence[Term], log: Log
) -> Estimates:
    """Of the relations that were selected in their true shape, or kept in the model's text."""
    final, written = result.final, result.scope.plan.written
    names = [theta.name for r in final.relations for theta in written.get(r, ()) if not theta.fixed]
    estimates = _with_errors(problem, final, names, log)
    for pair, shape in {t.relation.pair: t.relation.shape for t in terms if not t.held}.items():
        chosen = [r for r in final.relations if r.pair == pair and same_curve(r.shape, shape)]
        if fitted := [effect for r in chosen for effect in result.scope.terms[r].effects]:
            true = [effect for t in terms if t.relation.pair == pair for effect in t.effects]
            found = log.uncertainty(problem, final)
            contrasts = re_expressed(fitted, true, final.result.estimates, found)
            unselected = merged_levels(fitted, true) if chosen[0].level else ()
            estimates |= {name: both for name, both in contrasts.items() if name not in unselected}
    return estimates
