"""The OFV and its exact gradient, as a function of the parameters."""

import math
from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple

import numpy as np

from covaria.runtime.data.table import Floats
from covaria.runtime.engine import state
from covaria.runtime.engine.state import (
    CHECK,
    CURVATURE,
    ETA,
    EXPLORE,
    FOLLOW,
    MODE_TOLERANCE,
    RIVALLED,
    RIVALS,
)
from covaria.runtime.estimate.job import Modes
from covaria.runtime.estimate.mixture import mixed
from covaria.runtime.estimate.nodes import Rule, integration_rule
from covaria.runtime.estimate.parameters import Parameters
from covaria.runtime.estimate.predictions import failure
from covaria.runtime.estimate.priors import penalty
from covaria.runtime.estimate.problem import Problem
from covaria.runtime.estimate.threads import Threads
from covaria.runtime.estimate.workspace import marginal_of, wiring_of

METHODS = {
    "focei": state.FOCEI,
    "foce": state.FOCE,
    "fo": state.FO,
    "laplace": state.LAPLACE,
    "saem": state.QUADRATURE,
}

LOOSEST_MODE = 0.03
ABSURD = 1e6
"""A trial point fails if a subject starts this many times as high as the worst one was."""
FEWEST_SUSPECTS, SUBJECTS_PER_SUSPECT = 3, 12
NO_SLACK = 1e-3
_RESULTS = ("found", "ofv", "heights", "gradients", "omega_gradients", "unabsorbed")
_total = np.add.reduce
UNMIXED = 0.01
"""A mixture's information is that of its scores. This share of the information that known
subpopulations would give keeps it positive when the subjects are few."""


class Evaluation(NamedTuple):
    ofv: float
    """Infinite where the likelihood cannot be had."""
    scores: Floats
    """[subject, parameter] each subject's share of the gradient. The next evaluation reuses it."""
    information: Floats | None
    """[parameter, parameter] the expected second derivatives, if they were asked for."""


class Handover(NamedTuple):
    """An evaluation's results, for a fit that starts from its values with more coefficients."""

    directions: object
    results: dict[str, Floats]


@dataclass
class _Last:
    """Of the evaluation whose results the engine holds."""

    informed: bool = False
    accepted: bool = False
    borrowed: bool = False
    """It was another objective's."""


class Objective:
    """Each subject's search for its mode starts from the last evaluation that was accepted."""

    def __init__(
        self,
        problem: Problem,
        parameters: Parameters,
        method: int | None = None,
        rule: Rule | None = None,
    ) -> None:
        self.problem, self.parameters = problem, parameters
        loaded = self._loaded = problem.by_subpopulation
        self.wiring, subjects = wiring_of(loaded, parameters), problem.table.n_subjects
        if loaded is not problem:
            self.wiring.subpopulation[:] = 1 + np.arange(loaded.table.n_subjects) // subjects
        self.method = METHODS[problem.control.est] if method is None else method
        q = len(problem.arrays.eta_names)
        rule = (rule or integration_rule(q)) if self.method == state.QUADRATURE else None
        self.marginal = m = marginal_of(loaded, self.wiring, self.method, rule)
        self._known, self._known_values, self._found = m.known, m.known_values, m.found
        self._values, self._scores = self.wiring.values, m.scores
        self.subject_ofv, self.fault = m.ofv, m.fault
        self._threads = Threads("evaluate", m, problem.control.threads)
        self.warm, self._kinked = False, problem.arrays.kinked
        self.chances = np.ones((1, subjects))
        """[subpopulation, subject] given the subject's data, at the last evaluation."""
        self.evaluations, self.wide_searches, self.failure = 0, 0, ""
        self._ceiling, self._scouts, self._last = math.inf, bool(m.scouts), _Last()
        self.slack = 0.0
        """What the last evaluation used of the slack that it was allowed."""
        self.information = np.zeros((len(self._values),) * 2)
        """The last that was asked for, where the OFV was finite."""

    def __call__(
        self, values: Floats, effort: int = FOLLOW, informed: bool = False, slack: float = 0.0
    ) -> Evaluation:
        """`slack` is the gain that all subjects' modes together may leave, far from an optimum."""
        m, subjects = self.marginal, len(self.fault)
        self._values[:] = values
        slack = min(slack, LOOSEST_MODE * subjects) if effort == FOLLOW and not self._kinked else 0
        if effort != EXPLORE or not self._suspects_have_one_mode(informed):
            self._run(effort, informed, slack)
        self.evaluations += 1
        self.wide_searches += effort >= RIVALS
        scores, information = self._scores, _total(m.informations) if informed else None
        if (subpopulations := self.problem.model.subpopulations) > 1:
            self.subject_ofv, scores, self.chances = mixed(m, subpopulations)
            if information is not None:
                information = 0.5 * scores.T @ scores + UNMIXED * information
        ofv = float(_total(self.subject_ofv))
        if ofv == math.inf:
            self.failure = failure(self._loaded, self.fault, m.fault_time)
            self.fault[:] = 0
        elif self.problem.model.priors:
            ofv, scores, information = self._with_priors(
                Evaluation(ofv, scores, information), values
            )
        if information is not None and ofv < math.inf:
            self.information = information
        self.slack = float(_total(m.slack)) if slack else 0.0
        return Evaluation(ofv, scores, information)

    def _run(self, effort: int, informed: bool, slack: float = 0.0) -> None:
        recall = self._can_recall(effort, informed)
        if informed:
            self.marginal.informations[:] = 0
        self._threads.run(
            effort=effort,
            warm=self.warm,
            informed=informed,
            recall=recall,
            tolerance=max(MODE_TOLERANCE, slack / len(self.fault)),
            ceiling=self._ceiling if slack else math.inf,
            # Between kinks, Newton's steps reach modes that the scouts' steps pass by.
            scouts=self._scouts and not (self._kinked and effort >= RIVALS),
        )
        self._last = _Last(informed)

    def _can_recall(self, effort: int, informed: bool) -> bool:
        """Whether the last results still hold, so that only other modes are to be looked for."""
        last = self._last
        if not (informed if last.borrowed else last.accepted and effort >= RIVALS):
            return False
        precise = self.slack < NO_SLACK and self.method != state.QUADRATURE
        same = self._values.tolist() == self._known_values.tolist()
        return precise and same and (last.informed or not informed)

    def _suspects_have_one_mode(self, informed: bool) -> bool:
        """Evaluates, with a wide search only for the subjects that fit worst. A subject in the
        wrong mode fits badly, and a model that gives rival modes gives them to several subjects."""
        suspect = self.marginal.suspect
        count = FEWEST_SUSPECTS + len(suspect) // SUBJECTS_PER_SUSPECT
        if self._kinked or self.rivalled:
            return False
        effort = CHECK if self.warm else RIVALS
        if not self.warm:
            self._run(FOLLOW, informed)
            if self.fault.any():
                return False
            self.accept()
        squares = self._scores**2
        misfit = squares @ (1 / squares.sum(axis=0).clip(min=1e-300))
        suspect[np.argsort(-misfit, kind="stable")[:count]] = 1
        self._run(effort, informed)
        suspect[:] = 0
        return not (self.fault.any() or self.improved or self._found[:, :1, RIVALLED].any())

    def _with_priors(self, data: Evaluation, values: Floats) -> Evaluation:
        """The subjects share their gradient equally."""
        prior = penalty(self.parameters, values)
        if prior.value == math.inf:
            self.failure = "an omega that has a prior and is singular"
        return Evaluation(
            data.ofv + prior.value,
            data.scores + prior.gradient / len(data.scores),
            None if data.information is None else data.information + prior.information,
        )

    def accept(self) -> None:
        if self._last.informed or self._ceiling == math.inf:
            self._ceiling = ABSURD * (1 + float(np.abs(self.subject_ofv).max()))
        self._known[:], self._known_values[:] = self._found, self._values
        self.warm = self._last.accepted = True

    @property
    def improved(self) -> bool:
        """Whether fresh starts found a lower mode than the last evaluation had followed."""
        return bool(np.count_nonzero(self.marginal.improved))

    @property
    def rivalled(self) -> int:
        """How many subjects have more than one mode, or a mode on a kink."""
        return int(np.count_nonzero(self._known[:, :1, RIVALLED]))

    @property
    def etas(self) -> Floats:
        """As a `Predictor` takes them: in a mixture, those of the likeliest subpopulation."""
        if len(self.chances) == 1:
            return self._known[:, :, ETA].copy()
        likeliest, n = self.chances.argmax(axis=0), self.chances.shape[1]
        return np.column_stack([self._known[likeliest * n + np.arange(n), :, ETA], likeliest + 1])

    @property
    def modes(self) -> Modes:
        """What another objective needs to go on from here."""
        known = self._known[:, :, : CURVATURE + self._known.shape[1]].copy()
        return Modes(known, self.parameters.named(self._known_values))

    def resume(self, modes: Modes) -> None:
        self._know(modes.known, self.parameters.vector(modes.values))

    def _know(self, known: Floats, values: Floats) -> None:
        self._known[:, :, : known.shape[2]], self._known_values[:], self.warm = known, values, True

    def unintegrated(self) -> "Objective":
        """For rough questions FOCEi stands in for an integral, which costs hundreds of walks."""
        other = Objective(self.problem, self.parameters, state.FOCEI)
        other.resume(self.modes)
        return other

    def handover(self) -> Handover:
        """After an informed evaluation, which it accepts."""
        self.accept()
        results = {name: getattr(self.marginal, name).copy() for name in _RESULTS}
        return Handover(self._directions, results)

    def take_over(self, other: Handover) -> None:
        """At the start. With the same directions, its first informed evaluation needs no walk."""
        found, values = other.results["found"], self.parameters.start
        if other.directions != self._directions:
            self._know(found[:, :, : CURVATURE + found.shape[1]], values)
            return
        for name, array in other.results.items():
            getattr(self.marginal, name)[:] = array
        self._know(found, values)
        self._last = _Last(informed=True, borrowed=True)

    @property
    def _directions(self) -> object:
        """Equal for two objectives of a problem whose walks carry the same derivatives."""
        wiring = self.wiring
        own = wiring.direction[wiring.n_thetas :].tolist()
        return self.method, wiring.seeded.tolist(), [*compress(own, wiring.varying.tolist())]
