"""The likelihood profile: the lowest OFV with one parameter held at a value.

Its signed root, sqrt(rise above the optimum), is close to a line in that value. So a secant finds
an interval's end in one or two points, each started where the information predicts its optimum.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from covaria.runtime.data.table import Floats
from covaria.runtime.estimate.coordinates import on_limits
from covaria.runtime.estimate.fit import fit
from covaria.runtime.estimate.job import Z_95, FitJob, FitResult
from covaria.runtime.estimate.problem import Problem
from covaria.runtime.estimate.scaled import inverse_root
from covaria.runtime.estimate.shared_modes import explored

MOST_POINTS, LONGEST_STRIDE = 10, 4.0
"""An end that these do not reach is infinite, or the parameter's bound."""
CLOSE, CLOSE_IF_QUICK = 0.005, 0.06
"""The share by which the root may miss, for the secant to give the end without another point."""
SMALL_GAIN = 0.4


class Profile:
    """Of a fit that converged. One entry of an omega block cannot be held without the others.

    `refit` makes each fit. If `quick`, a point that is predicted to within SMALL_GAIN of its
    optimum is not refitted: one evaluation, less that gain, gives the end to about 1%.
    """

    def __init__(
        self,
        problem: Problem,
        job: FitJob,
        result: FitResult,
        refit: Callable[[FitJob], FitResult] | None = None,
        quick: bool = False,
    ) -> None:
        self._job, self._quick = job.at(result), quick
        self._refit = refit or partial(fit, problem)
        self._objective = explored(problem, self._job)
        self._parameters = parameters = self._objective.parameters
        self._ofv, _, information = self._objective(parameters.start, informed=True)
        self._objective.accept()
        if self._objective.rivalled:
            self._job = replace(self._job, modes=self._objective.modes)
        assert information is not None
        self._information = information
        limited = on_limits(parameters, parameters.start)
        self._moving = parameters.free & ~np.isin(parameters.names, limited)

    def interval(self, name: str, rise: float = Z_95**2) -> tuple[float, float]:
        return self.end(name, -1, rise), self.end(name, 1, rise)

    def end(self, name: str, side: int, rise: float, least: float = 0.0) -> float:
        """Where the OFV has risen so far on that side, but at least `least` from the estimate."""
        parameters, goal = self._parameters, math.sqrt(rise)
        k = parameters.index[name]
        estimate = float(parameters.start[k])
        bound = float((parameters.upper if side > 0 else parameters.floors)[k])
        room, close = side * (bound - estimate), CLOSE_IF_QUICK if self._quick else CLOSE
        distance = max(least, goal * math.sqrt(self._covariances(k)[k]))
        inner, outer, last = 0.0, math.inf, (0.0, 0.0)
        for _ in range(MOST_POINTS):
            if (distance := min(distance, room)) <= 0:
                return bound
            root = math.sqrt(max(self.rise(name, estimate + side * distance), 0.0))
            if root < goal and distance == room:
                return bound
            if root >= goal and distance <= least:
                return estimate + side * distance
            inner, outer = (distance, outer) if root < goal else (inner, distance)
            slope = (root - last[1]) / (distance - last[0]) if distance != last[0] else 0.0
            secant = distance + (goal - root) / slope if 0 < slope < math.inf else math.inf
            if abs(root - goal) < close * goal and abs(secant - distance) < 2 * close * distance:
                return estimate + side * min(max(secant, least), room)
            if not inner < secant < outer:
                secant = (inner + outer) / 2
            last, distance = (distance, root), max(min(secant, LONGEST_STRIDE * distance), least)
        return estimate + side * outer if outer < math.inf else bound

    def rise(self, name: str, value: float) -> float:
        """Of the OFV above the optimum. Infinite where the model cannot be evaluated."""
        parameters = self._parameters
        k = parameters.index[name]
        along = self._covariances(k)
        predicted = parameters.start + along * (value - parameters.start[k]) / along[k]
        predicted[k] = value
        alone = parameters.start.copy()
        alone[k] = value
        ofv, gain = math.inf, math.inf
        if (parameters.floors <= predicted).all() and (predicted <= parameters.upper).all():
            ofv, gain = self._evaluated(predicted, k)
        if self._quick and gain < SMALL_GAIN:
            return ofv - gain - self._ofv
        start = parameters.named(predicted if ofv < self._evaluated(alone, k)[0] else alone)
        found = self._refit(replace(self._job, start=start, frozen=self._job.frozen | {name}))
        return math.inf if found.ofv is None else found.ofv - self._ofv

    def _evaluated(self, values: Floats, held: int) -> tuple[float, float]:
        """The OFV, and what a Newton step of the other parameters is predicted to gain."""
        ofv, scores, _ = self._objective(values)
        if ofv == math.inf:
            return ofv, math.inf
        others = self._moving & (np.arange(len(values)) != held)
        gradient = scores.sum(axis=0)[others]
        return ofv, float(gradient @ _solved(self._information[others][:, others], gradient) / 2)

    def _covariances(self, k: int) -> Floats:
        """Of one parameter with each, by the expected information."""
        unit = np.arange(len(self._moving)) == k
        free, found = self._moving | unit, np.zeros(len(unit))
        found[free] = 2 * _solved(self._information[free][:, free], 1.0 * unit[free])
        return found


def _solved(information: Floats, vector: Floats) -> Floats:
    root = inverse_root(information, 1e-6, 1e-6)
    return np.asarray(root @ (root.T @ vector))
