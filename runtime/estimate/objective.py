"""The OFV and its exact gradient, as a function of the parameters."""

import math
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from covaria.compiler.native.layout import LANES
from covaria.runtime.data.table import Floats, Integers
from covaria.runtime.engine import state
from covaria.runtime.engine.state import BATCH, CURVATURE, ETA, FAULTS, FOLLOW, RIVALLED
from covaria.runtime.estimate.crew import Crew
from covaria.runtime.estimate.nodes import Rule, integration_rule
from covaria.runtime.estimate.parameters import Parameters
from covaria.runtime.estimate.workspace import design_of, marginal_of

if TYPE_CHECKING:
    from covaria.runtime.estimate.problem import Problem

METHODS = {
    "focei": state.FOCEI,
    "foce": state.FOCE,
    "fo": state.FO,
    "laplace": state.LAPLACE,
    "saem": state.QUADRATURE,
}


class Evaluation(NamedTuple):
    ofv: float
    """Infinite where the likelihood cannot be had."""
    scores: Floats
    """[subject, parameter] each subject's share of the gradient. The next evaluation reuses it."""
    information: Floats | None
    """[parameter, parameter] the expected second derivatives, if they were asked for."""


def failure(problem: "Problem", fault: Integers, fault_time: Floats) -> str:
    """Why the first subject that failed did so."""
    subject = int(np.flatnonzero(fault)[0])
    when = f" at time {fault_time[subject]:g}" if math.isfinite(fault_time[subject]) else ""
    return f"subject {problem.table.subjects[subject]}{when}: {FAULTS[int(fault[subject])]}"


class Objective:
    """Each subject's search for its mode starts from the last evaluation that was accepted."""

    def __init__(
        self,
        problem: "Problem",
        parameters: Parameters,
        method: int | None = None,
        rule: Rule | None = None,
    ) -> None:
        self.problem, self.parameters = problem, parameters
        self.design = design_of(problem, parameters)
        self.method = METHODS[problem.control.est] if method is None else method
        n, q = problem.table.n_subjects, len(problem.inputs.eta_names)
        rule = (rule or integration_rule(q)) if self.method == state.QUADRATURE else None
        self._known, self._found = np.zeros((2, n, q, CURVATURE + self.design.all_blocks * LANES))
        self._known_values = parameters.start.copy()
        self.warm = False
        self.subject_ofv, self.fault_time = np.zeros((2, n))
        self._scores = np.zeros((n, len(parameters.names)))
        self._informations = np.zeros((-(-n // BATCH), *self._scores.shape[1:] * 2))
        self.fault, self._improved = np.zeros((2, n), dtype=np.int64)
        self.marginal = partial(
            marginal_of,
            problem,
            self.design,
            self.method,
            known=self._known,
            known_values=self._known_values,
            found=self._found,
            ofv=self.subject_ofv,
            scores=self._scores,
            fault=self.fault,
            fault_time=self.fault_time,
            improved=self._improved,
            informations=self._informations,
            **({"nodes": rule.nodes, "node_weights": rule.log_weights} if rule else {}),
        )
        """Makes a struct for one thread. A method would form a cycle, and outlive the fit."""
        self._crew = Crew("evaluate", self.marginal, n, problem.control.threads)
        self.evaluations, self.failure = 0, ""

    def __call__(self, values: Floats, effort: int = FOLLOW, informed: bool = False) -> Evaluation:
        self.design.values[:] = values
        if informed:
            self._informations[:] = 0
        self._crew.run(effort=effort, warm=self.warm, informed=informed)
        self.evaluations += 1
        ofv = float(self.subject_ofv.sum())
        if ofv == math.inf:
            self.failure = failure(self.problem, self.fault, self.fault_time)
            self.fault[:] = 0
        return Evaluation(ofv, self._scores, self._informations.sum(axis=0) if informed else None)

    def accept(self) -> None:
        self._known[:], self._known_values[:], self.warm = self._found, self.design.values, True

    @property
    def improved(self) -> bool:
        """Whether fresh starts found a lower mode than the last evaluation had followed."""
        return bool(self._improved.any())

    @property
    def rivalled(self) -> int:
        """How many subjects have more than one mode, or a mode on a kink."""
        return int(self._known[:, :1, RIVALLED].sum())

    @property
    def etas(self) -> Floats:
        return self._known[:, :, ETA].copy()

    @property
    def modes(self) -> Floats:
        """What another objective needs to go on from the same parameter values."""
        return self._known[:, :, : CURVATURE + self._known.shape[1]].copy()

    def resume(self, modes: Floats, values: Floats) -> None:
        self._known[:, :, : modes.shape[2]], self._known_values[:], self.warm = modes, values, True
