"""A replicate of a simulation study: new data, each procedure's search, and the true model."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from math import exp

from numpy.random import Generator, default_rng

from covaria.compiler.errors import Refusal
from covaria.compiler.search.plan import SearchPlan
from covaria.compiler.study.truth import TrueEffect, Truth, same_curve
from covaria.runtime.estimate.intervals import Intervals
from covaria.runtime.estimate.problem import Problem
from covaria.runtime.search.adjusted import plain_and_adjusted
from covaria.runtime.search.criterion import chi_square_log_p
from covaria.runtime.search.results import SearchResult
from covaria.runtime.search.retries import nesting_slack
from covaria.runtime.search.run import fit_terms
from covaria.runtime.search.scope import build_scope
from covaria.runtime.search.structures import check_likelihoods
from covaria.runtime.search.terms import Term
from covaria.runtime.study.answers import answers, tested_pairs
from covaria.runtime.study.contrasts import Estimates, merged_levels, re_expressed
from covaria.runtime.study.diagnostics import checks
from covaria.runtime.study.findings import Findings, Reference, Searched
from covaria.runtime.study.replicate import Log, outcome_of, quiet
from covaria.runtime.study.simulator import TrialSimulator, true_terms
from covaria.runtime.study.thresholds import strongest

TRUE_MODEL = "true model"
CHECKED_TRIALS = 10


@dataclass(frozen=True, eq=False)
class Simulated:
    simulator: TrialSimulator
    calibrating: bool = False
    """Looks for thresholds, in place of fitting the true model."""

    def check(self) -> Problem:
        """Raises what would stop any replicate before its first fit, and compiles its models.

        What stops only some is a failure to count, as is whatever measurement error does. The
        trials that tell the two apart are the same for every seed.
        """
        scenario = self.simulator.scenario
        errors = tuple(replace(error, size=0.0) for error in scenario.design.errors)
        exact = replace(scenario, design=replace(scenario.design, errors=errors))
        simulator = replace(self.simulator, scenario=exact)
        for number in range(1, CHECKED_TRIALS):
            with suppress(Refusal):
                return _checked(simulator, default_rng(number))
        return _checked(simulator, default_rng(0))

    def run(self, rng: Generator, log: Log) -> Findings:
        simulator, scenario = self.simulator, self.simulator.scenario
        trial = simulator.trial(rng)
        problem = simulator.problem(trial.table, true=False)
        terms = _estimable(true_terms(scenario.truth.active, problem.table))
        outcomes = {
            name: self._outcome(name, quiet(plan), problem, log)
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

    def _outcome(self, name: str, plan: SearchPlan, problem: Problem, log: Log) -> Searched:
        try:
            scope = build_scope(plan, problem.table, self.simulator.readings_of(problem.table))
            result = log.search(name, problem, scope, not self.calibrating)
        except Refusal as refusal:
            return Searched(refusal.cause)
        if result.failure:
            return outcome_of(result)
        if self.calibrating:
            null = answers(plan, self.simulator.scenario.truth).null
            return outcome_of(result, strongest=strongest(problem, result, null, log))
        return _estimated(result, self.simulator.scenario.truth, log)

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
        return Reference(True, _named(log.intervals(full), full.result.estimated), p_values)


def _checked(simulator: TrialSimulator, rng: Generator) -> Problem:
    table = simulator.trial(rng).table
    true_terms(simulator.scenario.truth.active, table)
    simulator.problem(table, true=True)
    problem = simulator.problem(table, true=False)
    for plan in simulator.scenario.procedures.values():
        check_likelihoods(problem, build_scope(plan, problem.table, simulator.readings_of(table)))
    return problem


def _estimable(terms: Sequence[tuple[TrueEffect, Term]]) -> list[Term]:
    """Each starts at its truth, as far as the recorded covariates allow. A level may be absent."""
    return [
        replace(term, start=_within_bounds(true.coefficients, term), held=true.held)
        for true, term in terms
        if true.held or all(piece.low < piece.high for piece in term.pieces)
    ]


def _within_bounds(values: Mapping[str, float], term: Term) -> dict[str, float]:
    return {e.name: min(max(values[e.name], e.lower), e.upper) for e in term.effects}


def _named(found: Intervals, names: Iterable[str]) -> Estimates:
    return {name: (found.estimates[name], found.ends.get(name)) for name in names}


def _estimated(result: SearchResult, truth: Truth, log: Log) -> Searched:
    """With the estimates of the truth's relations, those of size 0 included, where selected."""
    final, scope = result.final, result.scope
    pairs = {relation.pair for relation in final.relations}
    stated = [e for e in truth.effects if e.relation.pair in pairs and not e.held]
    terms = _estimable(true_terms(stated, scope.table))
    written = [
        t.name for r in final.relations for t in scope.plan.written.get(r, ()) if not t.fixed
    ]
    if not terms and not written:
        return outcome_of(result)
    plain, adjusted = plain_and_adjusted(result, log.intervals)
    selected, allowing = _named(plain, written), _named(adjusted, written)
    overall = {name: value for name, (value, _) in selected.items()}
    for pair, shape in {term.relation.pair: term.relation.shape for term in terms}.items():
        chosen = [relation for relation in final.relations if relation.pair == pair]
        if fitted := [effect for r in chosen for effect in scope.terms[r].effects]:
            true = [effect for t in terms if t.relation.pair == pair for effect in t.effects]
            contrasts = re_expressed(fitted, true, plain)
            overall |= {name: value for name, (value, _) in contrasts.items()}
            if same_curve(chosen[0].shape, shape):
                apart = contrasts.keys() - (merged_levels(fitted, true) if chosen[0].level else ())
                selected |= {name: x for name, x in contrasts.items() if name in apart}
                contrasts = re_expressed(fitted, true, adjusted)
                allowing |= {name: x for name, x in contrasts.items() if name in apart}
    allowing = {name: found for name, found in allowing.items() if found[1]}
    return outcome_of(result, estimates=selected, adjusted=allowing, overall=overall)
