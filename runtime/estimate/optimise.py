"""BFGS in a box, for an OFV that is a sum over subjects, with an optional lasso penalty.

Its first curvature is the sum of the subjects' score products, which estimates the Hessian at no
cost. It stops when the gain that the curvature predicts is small, whatever the parameters' units.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

import numpy as np

from covaria.runtime.data.table import Floats

ROUGH_TOLERANCE = 0.01
"""The gain that may be left where the OFV is too rough for a line search to go on."""


class Point(NamedTuple):
    x: Floats
    value: float
    gradient: Floats
    scores: Floats


class Outcome(Enum):
    CONVERGED = ""
    STALLED = "no step lowers the OFV, though its gradient predicts a gain of {gain:.3g}"
    EXHAUSTED = "maxOuterIterations was reached with a gain of about {gain:.3g} left"


@dataclass
class Optimiser:
    evaluate: Callable[[Floats], Point]
    accept: Callable[[Point], None]
    lower: Floats
    upper: Floats
    reach: Floats
    """The longest step in each coordinate."""
    penalty: Floats | None
    tolerance: float
    gain: float = math.inf
    iterations: int = 0

    def minimise(self, point: Point, most_iterations: int) -> tuple[Point, Outcome]:
        curvature, restarted_at = self._score_products(point), self._height(point)
        while True:
            step, gradient, box = self._direction(point, curvature)
            progress = restarted_at - self._height(point)
            if self.gain < self.tolerance:
                # BFGS may never have explored a flat ridge; the scores know of it.
                curvature, restarted_at = self._score_products(point), self._height(point)
                step, gradient, box = self._direction(point, curvature)
                if self.gain < 10 * self.tolerance or progress < 10 * self.tolerance:
                    return point, Outcome.CONVERGED
                progress = 0.0
            if self.iterations >= most_iterations:
                return point, Outcome.EXHAUSTED
            self.iterations += 1
            found = self._line_search(point, step, gradient, box)
            if found is None:
                if progress < 10 * self.tolerance:
                    rough = self.gain < ROUGH_TOLERANCE
                    return point, Outcome.CONVERGED if rough else Outcome.STALLED
                curvature, restarted_at = self._score_products(point), self._height(point)
                continue
            if point.value - found.value > len(
                point.scores
            ):  # far out, where curvature changes fast
                curvature = self._score_products(found)
            curvature = _updated(curvature, found.x - point.x, found.gradient - point.gradient)
            point = found

    def _height(self, point: Point) -> float:
        return point.value + (
            0.0 if self.penalty is None else float(self.penalty @ np.abs(point.x))
        )

    def _score_products(self, point: Point) -> Floats:
        n, p = point.scores.shape
        centred = point.scores - point.gradient / n
        curvature: Floats = 0.5 * centred.T @ centred
        diagonal = curvature.reshape(-1)[:: p + 1]
        diagonal *= 1 + min(1.0, max(1e-8, (p / n) ** 4))  # few subjects leave it nearly singular
        diagonal += 1e-3 / self.reach**2
        return curvature

    def _direction(
        self, point: Point, curvature: Floats
    ) -> tuple[Floats, Floats, tuple[Floats, Floats]]:
        """The step to the quadratic's minimum in the box, the gradient it used, and the box."""
        x, gradient, lower, upper = point.x, point.gradient, self.lower, self.upper
        if self.penalty is not None:
            # Within one orthant the penalty is linear. A coefficient at 0 picks the downhill side.
            side = np.where(x == 0, np.where(gradient > 0, -1.0, 1.0), np.sign(x))
            gradient = gradient + side * self.penalty
            lower = np.where(side * self.penalty > 0, np.maximum(lower, 0.0), lower)
            upper = np.where(side * self.penalty < 0, np.minimum(upper, 0.0), upper)
        step = _boxed_minimum(curvature, gradient, lower - x, upper - x)
        self.gain = -float(step @ (gradient + 0.5 * curvature @ step))
        return step, gradient, (lower, upper)

    def _line_search(
        self, point: Point, step: Floats, gradient: Floats, box: tuple[Floats, Floats]
    ) -> Point | None:
        slope, height = float(gradient @ step), self._height(point)
        longest = 1 / float((np.abs(step) / self.reach).max())
        length, best = min(1.0, longest), None
        for _ in range(30):
            trial = self.evaluate(_moved(point.x, length * step, *box))
            rise = self._height(trial) - height
            if best is not None and not rise < self._height(best) - height:
                break
            end_slope = slope + float((trial.gradient - point.gradient) @ step)
            # Near the optimum an ODE solver's noise outweighs the gain, but not the gradient.
            levelled = max(rise, self.gain) < 1e-3 and abs(end_slope) < -0.6 * slope
            if rise <= 1e-4 * length * slope or levelled:
                self.accept(best := trial)
                if end_slope > 0.8 * slope or not 1 <= length < 0.6 * longest:
                    break
                length = min(4 * length, longest)
            else:
                length *= max(0.1, min(0.5, -0.5 * slope * length / (rise - slope * length)))
                if -slope * length < 0.1 * self.tolerance:
                    break
        return best


def _moved(x: Floats, step: Floats, lower: Floats, upper: Floats) -> Floats:
    """A step that was worked out to end on a bound ends exactly there."""
    return np.where(step <= lower - x, lower, np.where(step >= upper - x, upper, x + step))


def _boxed_minimum(curvature: Floats, gradient: Floats, lower: Floats, upper: Floats) -> Floats:
    """The minimum of g's + s'Bs/2 for lower <= s <= upper, by an active set that starts at s = 0."""
    held = ((lower == 0) & (gradient > 0)) | ((upper == 0) & (gradient < 0))
    step = np.zeros(len(gradient))
    for _ in range(3 * len(gradient) + 1):
        change, pull = np.zeros(len(step)), gradient + curvature @ step
        if held.any():
            change[~held] = np.linalg.solve(curvature[~held][:, ~held], -pull[~held])
        else:
            change = np.linalg.solve(curvature, -pull)
        target = step + change
        outside = (target < lower) | (target > upper)
        if outside.any():
            wall = np.where(change < 0, lower, upper)
            shares = (wall - step)[outside] / change[outside]
            first = np.flatnonzero(outside)[shares.argmin()]
            step = (step + shares.min() * change).clip(lower, upper)
            step[first], held[first] = wall[first], True
            continue
        step = target
        if not held.any():
            break
        pull = gradient + curvature @ step
        freed = held & (lower < upper) & np.where(step <= lower, pull < 0, pull > 0)
        if not freed.any():
            break
        held &= ~freed
    return step


def _updated(curvature: Floats, step: Floats, change: Floats) -> Floats:
    """BFGS with Powell's damping, which keeps the curvature positive."""
    expected = curvature @ step
    assumed, seen = float(step @ expected), float(step @ change)
    if not assumed > 0:
        return curvature
    if seen < 0.2 * assumed:
        share = 0.8 * assumed / (assumed - seen)
        change, seen = share * change + (1 - share) * expected, 0.2 * assumed
    return curvature + change[:, None] * (change / seen) - expected[:, None] * (expected / assumed)
