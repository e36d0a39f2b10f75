"""What generated kernels and the engine agree on.

A *jet* is a value with its derivatives: the first ones in some directions, and the second ones
between each eta and each direction. The first directions are the etas. Directions are seeded at
run time, so one compiled model serves any number of occasions and relations.

A *bank* holds the jets of several variables as an array [slab, variable, lane]. Slab 0 has the
values, in lane 0. Each block of LANES directions then has one slab of first derivatives, followed
by one slab of second derivatives per eta.

Every kernel is `kernel(registers, source, target, blocks, n_etas)` on three banks. No blocks gives
values alone; no etas gives first derivatives alone.
"""

from dataclasses import dataclass
from typing import NamedTuple

LANES = 4

# Registers. Jets: the clock, the length of the interval to cross, and the time of a dose's arrival.
TIME, SPAN = 0, 1
# Plain numbers: how much of the interval is crossed, fields of the current row, a standard normal
# draw, a factor on estimated lags, the closed form's verdict on its own precision, and the time at
# which the subject's clock starts.
FRACTION, AMOUNT, RATE, DURATION, DV, CENS, LIMIT, NOISE, LAG_SCALE, TRUSTED, ORIGIN = range(2, 13)
# The endpoint's last scored DV, and the subject's subpopulation, from 1.
PREVIOUS_DV, SUBPOPULATION = 13, 14
# A dose before a state's last one. Its time is a jet.
EARLIER_TIME, EARLIER_AMOUNT = 15, 16
# Then these for each compartment, and once more for all compartments together.
FIRST_COMPARTMENT = 17
INFUSION, LAST_DOSE_TIME, FIRST_DOSE_TIME, LAST_DOSE_AMOUNT = range(4)
PER_COMPARTMENT = 4
# Then the inputs (thetas, etas, relation offsets, data columns), the values carried from the row
# before, and what `prepare` stores.

# A dose, once lag, bioavailability, rate and duration are applied. A bolus has no length.
DOSE_START, DOSE_AMOUNT, DOSE_RATE, DOSE_LENGTH = range(4)
DOSE_WIDTH = 4

# An observation. BOUND is the residual of LIMIT; SLOPE and CURVE differentiate the variance with
# respect to the mean. A model has only the first `Layout.record_width` of these.
RESIDUAL, VARIANCE, JACOBIAN, BOUND, SIDE, SLOPE, CURVE = range(7)
# OTHER is 1 where the row is not normal. Its whole term is then in JACOBIAN, and the first two
# fields are its family's `information`, with these weights. Correlations by endpoint follow.
OTHER, FIRST_WEIGHT, SECOND_WEIGHT, CORRELATIONS = range(7, 11)

# A reported row; the model's individual parameters follow. The two rates are 0 unless the model
# starts with a depot: they are its own, and that at which the compartment that it feeds loses drug.
PREDICTION, STANDARDISED, SIMULATED, ABSORPTION, ELIMINATION = range(5)
REPORT_WIDTH = 5


class Needs(NamedTuple):
    """What the data ask of the kernels, which leave the rest out."""

    censoring: bool
    infused: tuple[int, ...]
    """The states that any row infuses."""
    steady: bool


@dataclass(frozen=True)
class Layout:
    """What the runtime must know of one compiled model."""

    registers: int
    first_input: int
    columns: tuple[tuple[str, str | None], ...]
    """The data inputs: a column's value, or whether it equals a level."""
    direction: tuple[int, ...]
    """For each theta, eta and offset: the first input that always has the same derivative."""
    dynamic: tuple[bool, ...]
    """For each theta, eta and offset: whether the states depend on it."""
    timing: tuple[bool, ...]
    """For each theta, eta and offset: whether a lag, rate, duration or switch depends on it."""
    observed: tuple[bool, ...]
    """For each state: whether an endpoint reads it."""
    sinks: tuple[bool, ...]
    """For each state: whether it only accumulates, and so has no steady state."""
    parameters: tuple[str, ...]
    record_width: int
    family_width: int
    """A reported row ends in its details: in this many columns, whether the row has its endpoint's
    family, and then the family's parameters; any correlations; any subpopulations' shares."""
    detail_width: int
    cumulative: tuple[int, ...]
    """For each endpoint: the state that sums its hazard, or -1. These follow the model's states."""
    reads_previous_dv: bool
    carried: int
    """How many values previous() reads."""
    switches: int
    """How many times there are at which a rate jumps."""
    linear: bool
    plain_oral: bool
    """Whether a depot feeds one linear compartment, whose ka and k can change places."""
    peripheral_oral: bool
    """Whether a depot feeds a compartment that exchanges with others."""
    moving: bool
    """Whether any event's time depends on a parameter."""
    thresholds: bool
    """Whether a condition depends on a state or a parameter. Derivatives miss what jumps there."""
    reads_time: bool
    """Whether a rate does. A hazard counts only if it reads the time of a dose too."""
    hazards_read_time: bool
    reads_doses: bool
    doses_read_time: bool
    """Whether a dose's amount, rate or length depends on the time or on other doses."""
    cycles: bool
    drifts: bool
    """Whether the states follow a rhythm, or a drift: see `clock`."""
