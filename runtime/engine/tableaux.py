"""The coefficients of the two Runge-Kutta methods. Both are of order 5, and end on a stage."""

import numpy as np

# Tsitouras 2011, Comput Math Appl 62:770.
# fmt: off
_TSITOURAS = [
    [],
    [0.161],
    [-0.008480655492356989, 0.335480655492357],
    [2.8971530571054935, -6.359448489975075, 4.3622954328695815],
    [5.325864828439257, -11.748883564062828, 7.4955393428898365, -0.09249506636175525],
    [5.86145544294642, -12.92096931784711, 8.159367898576159, -0.071584973281401,
     -0.028269050394068383],
    [0.09646076681806523, 0.01, 0.4798896504144996, 1.379008574103742, -3.290069515436081,
     2.324710524099774],
    [-0.00178001105222577714, -0.0008164344596567469, 0.007880878010261995, -0.1447110071732629,
     0.5823571654525552, -0.45808210592918697, 1 / 66],
]
# fmt: on
STAGES = 7
WEIGHTS = np.array([row + [0] * (STAGES - len(row)) for row in _TSITOURAS], dtype=np.float64)
"""A row for each stage, and then one for the distance to the embedded solution, of order 4."""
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
