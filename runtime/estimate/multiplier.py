"""The lasso's bound, as a penalty whose Lagrange multiplier is found afresh for each step.

No fixed penalty would do. An eta's variance absorbs an effect that is shrunk, so the penalised OFV
is not convex, and its optimum jumps past most bounds.
"""

import math
from collections.abc import Callable

import numpy as np

from covaria.runtime.data.table import Floats

MOST_TRIALS, CLOSE = 60, 1e-7


class Multiplier:
    def __init__(self, weights: Floats, total: float) -> None:
        self._weights, self._total, self._value = weights, total, 1 / total
        self.penalty = np.zeros(len(weights))
        """The multiplier times the weights. The optimiser's step reads this array."""

    def height(self, x: Floats) -> float:
        """What the Lagrangian adds to the OFV."""
        return self._value * self._excess(x)

    def settle(self, step: Callable[[], Floats]) -> None:
        """`step` says where the penalty now leads. That ends on the bound, or inside with none.

        The excess falls with the multiplier in straight pieces, so a secant finds its root.
        """
        low, high, value, last = -1.0, math.inf, self._value, None
        for _ in range(MOST_TRIALS):
            self._value, self.penalty[:] = value, value * self._weights
            excess = self._excess(step())
            if abs(excess) < CLOSE * self._total or (excess < 0 and value == 0):
                return
            low, high = (value, high) if excess > 0 else (low, value)
            guess = value * (1.1 if excess > 0 else 0.9)
            if last:
                fall = (last[1] - excess) / (value - last[0]) if value != last[0] else 0.0
                guess = max(value + excess / fall, 0.0) if fall > 0 else math.inf
            if not low < guess < high:
                guess = (
                    4 * value + 1 / self._total if high == math.inf else (max(low, 0) + high) / 2
                )
            last, value = (value, excess), guess

    def _excess(self, x: Floats) -> float:
        return float(self._weights @ np.abs(x)) - self._total
