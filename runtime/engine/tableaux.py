"""Two Runge-Kutta pairs. In both, the last stage is the new state and the next step's first."""

import numpy as np

from covaria.runtime.data.table import Floats

EXPLICIT, IMPLICIT = 0, 1

# Dormand and Prince 1980, order 5(4). The last row is the embedded solution.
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

# Kennedy and Carpenter 2003, ESDIRK4(3)6L[2]SA: L-stable, with GAMMA on the diagonal.
GAMMA = 1 / 4
_KENNEDY_CARPENTER = [
    [],
    [1 / 4, GAMMA],
    [8611 / 62500, -1743 / 31250, GAMMA],
    [5012029 / 34652500, -654441 / 2922500, 174375 / 388108, GAMMA],
    [
        *(15267082809 / 155376265600, -71443401 / 120774400),
        *(730878875 / 902184768, 2285395 / 8070912, GAMMA),
    ],
    [82889 / 524892, 0, 15625 / 83664, 69875 / 102672, -2260 / 8211, GAMMA],
    [
        *(4586570599 / 29645900160, 0, 178811875 / 945068544),
        *(814220225 / 1159782912, -3700637 / 11593932, 61727 / 225920),
    ],
]

MOST_STAGES = 7
STAGES = np.array([7, 6])
ORDER = np.array([5, 4])


def _padded(rows: list[list[float]]) -> Floats:
    table = np.zeros((MOST_STAGES + 1, MOST_STAGES))
    for i, row in enumerate(rows):
        table[i, : len(row)] = row
    return table


WEIGHTS = np.array([_padded(_DORMAND_PRINCE), _padded(_KENNEDY_CARPENTER)])
NODES = WEIGHTS.sum(axis=2)
ERROR_WEIGHTS = np.array([WEIGHTS[m, n - 1] - WEIGHTS[m, n] for m, n in enumerate(STAGES)])
