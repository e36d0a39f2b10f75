"""The coefficients of the two Runge-Kutta methods. Both are of order 5, and end on a stage."""

import numpy as np

# Dormand and Prince 1980. The last row is the embedded solution, of order 4.
_DORMAND_PRINCE = [
    [],
    [1 / 5],
    [3 / 40, 9 / 40],
    [44 / 45, -56 / 15, 32 / 9],
    [19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729],
    [9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656],
    [35 / 384, 0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84],
    [5179 / 57600, 0, 7571 / 16695, 393 / 640, -92097 / 339200, 187 / 2100, 1 / 40],
]
STAGES = 7
WEIGHTS = np.array([row + [0] * (STAGES - len(row)) for row in _DORMAND_PRINCE], dtype=np.float64)
"""A row for each stage, and then one for the error."""
WEIGHTS[STAGES] = WEIGHTS[STAGES - 1] - WEIGHTS[STAGES]
NODES = WEIGHTS.sum(axis=1)

# Radau IIA: collocation at three points (Hairer and Wanner 1996, sections IV.5 and IV.8).
POINTS = 3
RADAU_NODES = np.array([0.4 - 0.1 * 6**0.5, 0.4 + 0.1 * 6**0.5, 1.0])
_POWERS = np.vander(RADAU_NODES, increasing=True)
RADAU_WEIGHTS = (_POWERS * RADAU_NODES[:, None] / (1, 2, 3)) @ np.linalg.inv(_POWERS)
END_RATE = np.linalg.inv(RADAU_WEIGHTS)[-1]
"""From the stages' increments to the step times the rate at its end."""
GAMMA = 1 / (3 + 9 ** (1 / 3) - 3 ** (1 / 3))
"""The weight of the rate at a step's start in the embedded solution, which is of order 3."""
RADAU_ERROR = GAMMA / 3 * np.array([-13 - 7 * 6**0.5, -13 + 7 * 6**0.5, -1])
"""With those of the increments, that solution's distance from the last stage."""
