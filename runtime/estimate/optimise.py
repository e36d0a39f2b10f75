"""Fisher scoring and then BFGS, in a box, and within the lasso's bound if there is one.

The expected curvature takes the long steps. Near the optimum BFGS corrects it towards the observed
one. The search stops when both predict little gain, whatever the parameters' units.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple

import numpy as np

from covaria.runtime.data.table import Flags, Floats
from covaria.runtime.engine.library import engine
from covaria.runtime.engine.state import Quadratic
from covaria.runtime.estimate.multiplier import Multiplier
from covaria.runtime.estimate.workspace import quadratic_of

FAR = 5.0
"""After a step that was to gain this much, the expected curvature is worked out afresh."""
SLACK = 0.01
"""A trial point is evaluated only to this share of the gain that is expected there."""


class Point(NamedTuple):
    x: Floats
    value: float
    gradient: Floats
    information: Floats | None
    slack: float = 0.0
    """The gain that the subjects' modes may have left. Its value is off by a small part of that."""


class Stop(Enum):
    CONVERGED = ""
    STALLED = "no step lowers the OFV, though its gradient predicts a gain of {gain:.3g}"
    OUTDONE = "given up, since another start has ended far lower than this one can"
    CRAWLING = "stopped {short:.1f} above the search's target, with steps too small to get there"
    EXHAUSTED = "maxOuterIterations was reached with a gain of about {gain:.3g} left"


@dataclass
class Optimiser:
    evaluate: Callable[[Floats, bool, float], Point]
    """With the information, if that is asked for, and with at most so much slack."""
    accept: Callable[[Point, int], None]
    """With the number of the step."""
    lower: Sequence[float]
    upper: Sequence[float]
    reach: Floats
    """The longest step in each coordinate."""
    multiplier: Multiplier | None
    tolerance: float
    exhausted: Callable[[int], bool] = lambda _: False
    """After so many steps."""
    ceiling: float = math.inf
    """Near an optimum, the search is given up when several times its predicted gain ends above."""
    leeway: Callable[[float], float] = lambda _: 0.0
    """At an OFV: the search ends when the last two steps and the next gain less than this."""
    gain: float = math.inf
    iterations: int = 0
    trust: float = 1.0
    """The share of the reach that the last steps have earned."""

    informed: Point = field(init=False)
    """The last point at which the expected curvature was worked out."""
    kinked: bool = False
    """Whether a line search has failed, as it does where the OFV is not smooth."""

    def __post_init__(self) -> None:
        self._quadratic = quadratic_of(self.lower, self.upper)
        if self.multiplier:
            self._quadratic.penalty = self.multiplier.penalty
        self._quadratic.reach[:] = self.reach
        self._ridge, self._solve = 1e-4 / (self.reach * self.reach), engine("step")

    @property
    def rough_tolerance(self) -> float:
        """The gain that may be left where the OFV is too rough for a line search to go on."""
        return max(0.01, 25 * self.tolerance)

    def hold(self, held: Flags) -> None:
        self._quadratic.reach[held] = 0.0

    def minimise_holding(self, held: Flags, point: Point, tolerance: float) -> tuple[Point, Stop]:
        """Over the other coordinates alone. The last point comes with its information."""
        kept, self.tolerance, reach = self.tolerance, tolerance, self._quadratic.reach.copy()
        self.hold(held)
        point, ending = self.minimise(self.informed_at(point))
        self.tolerance, self._quadratic.reach[:], self.trust = kept, reach, 1.0
        return self.informed_at(point), ending

    def informed_at(self, point: Point) -> Point:
        return point if point.information is not None else self.evaluate(point.x, True, 0.0)

    def minimise(self, point: Point) -> tuple[Point, Stop]:
        """The starting point comes with its information."""
        curvature, learn = self._quadratic.curvature, False
        curvature[:] = expected = self._expected(point)
        restarted_at, before = self._height(point), (math.inf, math.inf)
        while True:
            step = self._step(point, self.trust, learn)
            if point.slack > max(step.gain, 10 * self.tolerance):
                point, learn = self.evaluate(point.x, False, 0.0), False
                self.accept(point, self.iterations)
                continue
            stuck = restarted_at - self._height(point) < 10 * self.tolerance
            if step.gain < self.tolerance:
                # BFGS may never have explored a flat ridge; the expected curvature knows of it.
                curvature[:], restarted_at = expected, self._height(point)
                step = self._step(point, 1.0)
                if (stuck and step.gain < self.rough_tolerance) or step.gain < 10 * self.tolerance:
                    return point, Stop.CONVERGED
                stuck = True
            self.gain = step.gain
            if self.iterations and self.trust == 1 and point.value - 3 * step.gain > self.ceiling:
                return point, Stop.OUTDONE
            if 0 < before[0] - point.value + step.gain < self.leeway(point.value):
                return point, Stop.CRAWLING
            if self.exhausted(self.iterations):
                return point, Stop.EXHAUSTED
            self.iterations += 1
            found = self._line_search(point, step)
            self.kinked |= found is None
            if found is None and stuck:
                return (
                    point,
                    Stop.CONVERGED if step.gain < self.rough_tolerance else Stop.STALLED,
                )
            if found is None:
                found, restarted_at = self.evaluate(point.x, True, 0.0), self._height(point)
            if found.information is not None:
                curvature[:] = expected = self._expected(found)
            learn = point.value - found.value < 4 * FAR or found.information is None
            point, before = found, (before[1], point.value)

    def poll(self, point: Point) -> Point | None:
        """Where the OFV jumps, a full step meets a wall. Some part of it may still lead down.

        Tries each coordinate alone, and then seeded halves of them. The point has its information.
        """
        self._quadratic.curvature[:] = self._expected(point)
        best, rng, p = point, np.random.default_rng(0), len(point.x)
        reach = self._quadratic.reach.copy()
        for held in (*~np.eye(p, dtype=bool), *(rng.random((2 * p, p)) < 0.5)):
            self.hold(held)
            step = self._step(best, 1.0)
            step.reach[:] = reach
            for length in (1.0, 0.25):
                if length * step.gain < self.rough_tolerance:
                    break
                trial = self.evaluate(_moved(step, length), False, 0.0)
                if self._height(trial) < self._height(best):
                    self.accept(best := trial, self.iterations)
                    break
        return (
            best if self._height(best) < self._height(point) - 10 * self.rough_tolerance else None
        )

    def probe(self, point: Point) -> tuple[float, int]:
        """The largest gain from a short move of one coordinate, and which. No gradient is used."""
        sizes = np.minimum(np.abs(self._expected(point).diagonal()) ** -0.5, 0.05 * self.reach)
        moves = [(k, sign * change) for k, change in enumerate(np.diag(sizes)) for sign in (1, -1)]
        trials = ((k, (point.x + change).clip(self.lower, self.upper)) for k, change in moves)
        return max(
            (self._height(point) - self._height(self.evaluate(x, False, 0.0)), k) for k, x in trials
        )

    def _height(self, point: Point) -> float:
        return point.value + (self.multiplier.height(point.x) if self.multiplier else 0.0)

    def _expected(self, point: Point) -> Floats:
        """A little is added to the diagonal, for parameters that the data say nothing of."""
        assert point.information is not None
        self.informed = point
        curvature = point.information.copy()
        diagonal = curvature.reshape(-1)[:: len(curvature) + 1]
        diagonal += 1e-9 * np.abs(diagonal) + self._ridge
        return curvature

    def _step(self, point: Point, trust: float, learn: bool = False) -> Quadratic:
        """To the quadratic's minimum within the bounds and that share of the reach."""
        step = self._quadratic
        step.x[:], step.gradient[:], step.trust, step.learn = point.x, point.gradient, trust, learn
        if self.multiplier:
            self.multiplier.settle(self._solved)
        else:
            self._solved()
        return step

    def _solved(self) -> Floats:
        step = self._quadratic
        self._solve(step.address, 0, 0)
        if step.singular:
            step.curvature[:] = _made_positive(step.curvature, self.reach)
            self._solve(step.address, 0, 0)
        return step.target

    def _line_search(self, point: Point, step: Quadratic) -> Point | None:
        height, length, best = self._height(point), 1.0, None
        for _ in range(30):
            x = _moved(step, length)
            trial = self.evaluate(x, step.gain > FAR, SLACK * min(length, 1.0) * step.gain)
            rise = self._height(trial) - height
            if best is not None and not rise < self._height(best) - height:
                break
            slope = step.slope + float((trial.gradient - point.gradient) @ step.change)
            # Near the optimum an ODE solver's noise outweighs the gain, but not the gradient.
            levelled = max(rise, step.gain) < 1e-3 and abs(slope) < -0.6 * step.slope
            if rise <= 1e-4 * length * step.slope or levelled:
                self.accept(best := trial, self.iterations)
                steep = length >= 1 and slope < 0.8 * step.slope and not self.multiplier
                if not steep or 3 * length * step.longest > 1:
                    break
                length *= 3
            else:
                parabola = -0.5 * step.slope * length / (rise - step.slope * length)
                length *= max(0.1, min(0.5, parabola))
                if -step.slope * length < max(0.1 * self.tolerance, min(1e-3 * step.gain, 1e-3)):
                    break
        taken = length * step.longest
        self.trust = min(1.0, max(0.02, 2 * taken) if length < 1 else max(self.trust, 3 * taken))
        return best


def _moved(step: Quadratic, length: float) -> Floats:
    if length == 1:
        return step.target.copy()
    return np.asarray((step.x + length * step.change).clip(step.lower, step.upper))


def _made_positive(curvature: Floats, reach: Floats) -> Floats:
    """Censored rows can weigh less than 0, and rounding tells along a ridge that is level."""
    if not np.isfinite(curvature).all():
        return np.diag(1 / reach**2)
    scale = np.sqrt(np.abs(curvature.diagonal()) + 1e-4 / reach**2)
    least = np.linalg.eigvalsh(curvature / scale / scale[:, None])[0]
    return np.asarray(curvature + np.diag((1e-3 - 2 * min(least, 0.0)) * scale**2))
