"""Everything that the compiled engine reads and writes.

Each array is declared with its shape, in sizes from `estimate.loaded` and `estimate.workspace`:
n states, q etas of a subject (a set per occasion), p parameters, d directions, and others by name.
A `mean` is a theta or a coefficient. Banks and jets are described in `compiler.native.layout`.
"""

from covaria.compiler.native.layout import DOSE_WIDTH
from covaria.runtime.engine.struct import (
    Bank,
    Banks,
    Events,
    IndexMatrix,
    Indices,
    Matrices,
    Matrix,
    Struct,
    Vector,
    given,
    optional,
    scratch,
    shared,
)
from covaria.runtime.engine.tableaux import POINTS, STAGES

NO_FAULT, NOT_FINITE, BAD_DOSE, SOLVER_STALLED, STEP_LIMIT, NO_STEADY_STATE, NO_MODE = range(7)
TOO_MANY_DOSES = 7
FAULTS = {
    NOT_FINITE: "the likelihood is not finite (a variance of 0, or an undefined prediction)",
    BAD_DOSE: "a dose has a negative or undefined lag, bioavailability, rate or duration",
    SOLVER_STALLED: "the ODE solver could not keep its error small (a rate may be undefined)",
    STEP_LIMIT: "the ODE solver passed maxsteps",
    NO_STEADY_STATE: "the doses reach no steady state",
    NO_MODE: "its etas have no mode with positive curvature",
    TOO_MANY_DOSES: "too many doses are under way at once, in transit or as differing repeats",
}

FOCEI, FOCE, FO, LAPLACE, QUADRATURE = range(5)

# How hard to look for a subject's mode: from the last one alone; from its closest rival too;
# widely, if it has a rival or is a suspect; also from 0, and widely if its etas are unusual; or
# widely in any case.
FOLLOW, PAIRED, RIVALS, CHECK, EXPLORE = range(5)

MODE_TOLERANCE = 1e-8
"""On the gain that one more step to a mode would bring. That step is applied, to first order."""

BATCH = 8
"""Sums over subjects are kept by batches of this many, so that threads cannot reorder them."""

# The columns of a mode: its whitened etas, its etas, 1 (in row 0) if it has a rival, the closest
# rival's whitened etas, and the first and second derivatives of the data's -2 log L at the mode.
WHITE, ETA, RIVALLED, RIVAL, GRADIENT, CURVATURE = range(6)

# Of a chain, in each iteration of SAEM.
MOVES = 2

# A coordinate's scale: its base; where it turns linear, or 0 if it is not a log scale; and 1 if its
# plain form is the square of what is wanted.
BASE, LINEAR_BELOW, SQUARED = range(3)

# A subject's exposure, and the points between two events that bracket its peaks.
AUC, CMAX, TMAX, CTROUGH = range(4)
PEAK_GRID = 24


class Code(Struct):
    """The addresses of a model's kernels, and its layout."""

    prepare: int
    initial: int
    rates: int
    jacobian: int  # 0 for a linear system
    switches: int
    decay: int  # 0, like `flow`, if there is no closed form
    flow: int
    accumulate: int  # 0 too if no row is at steady state
    matrix: int
    score: int
    weigh: int
    share: int  # 0 unless the model is a mixture
    carry: int  # 0 unless the model has previous()
    covary: int  # 0, like `eliminate`, unless residuals are correlated
    eliminate: int
    shared_errors: int  # a record's correlations are with these, if there are any
    dose: Indices = given("n")
    earlier: Indices = given("n")  # 0 unless the state's doses are summed in a rate
    observe: Indices = given("endpoint")
    report: Indices = given("endpoint")
    cumulative: Indices = given("endpoint")  # the state that sums its hazard, or -1
    n_hazards: int  # they are the last states
    first_input: int
    linear: bool
    moving: bool
    reads_time: bool
    hazards_read_time: bool
    reads_doses: bool
    doses_read_time: bool
    cycles: bool
    drifts: bool
    sinks: Indices = given("n")
    floors: Vector = given("n")  # share of a state's peak under which its error counts as absolute
    rtol: float
    max_steps: int
    next_row_covariates: bool


class Data(Struct):
    """A table, whatever the parameters and relations."""

    events: Events = given("row")
    starts: Indices = given("subject + 1")
    ends: Indices = given("subject")  # one past the last scored row
    sample: Indices = given("row")  # rows with correlated residuals share a number; else -1
    columns: Matrix = given("row", "column")
    eta_of: IndexMatrix = given("row", "eta of the model")  # which of the q
    model_eta: Indices = given("q")  # which eta of the model
    timing: Indices = given("q")  # the eta moves events, and so puts kinks into the likelihood


class Wiring(Struct):
    """How parameters enter the model and are differentiated."""

    segment: Indices = given("row")  # rows with the same inputs share a number
    subpopulation: Indices = shared("subject")  # in a mixture, from 1
    values: Vector = given("p")  # thetas, coefficients, omega entries
    n_thetas: int
    n_offsets: int
    terms: Matrix = given("coefficient", "row")
    offset_of: Indices = given("coefficient")
    proportional: Indices = given("coefficient")
    varying: Indices = given("coefficient")  # the term changes within a subject
    direction: Indices = given("mean")  # -1 if it is not estimated
    seeded: Indices = given("input")  # the direction along which the input moves at rate 1, or -1
    of_error: Indices = given("direction")  # it is that of a residual error's parameter
    omega_entry: IndexMatrix = given("q", "q")  # which of the p, or -1
    all_blocks: int
    state_blocks: int  # the blocks in which the states have derivatives


class Solver(Struct):
    stages: Banks = scratch(STAGES, "slab", "n")  # their rates
    error: Bank = scratch("slab", "n")
    # An implicit step's unknowns are each state's increments, at each point.
    increments: Bank = scratch("slab", "unknown")
    correction: Bank = scratch("slab", "unknown")
    jacobians: Banks = scratch(POINTS, 1, "jacobian entry")
    matrix: Matrix = scratch("unknown", "unknown")  # LU factors
    pivots: Indices = scratch("unknown")
    filter: Matrix = scratch("n", "n")  # likewise
    filter_pivots: Indices = scratch("n")
    peak: Vector = scratch("n")
    scale: Vector = scratch("n")
    step: float  # in time; 0 after an event, if rates read the time
    stiff: bool
    untested: int  # steps since the last test for stiffness
    patience: int  # and until the next


class Walk(Struct):
    """One subject on its way through its events."""

    code: Code
    data: Data
    wiring: Wiring
    solver: Solver
    eta: Vector = scratch("q")
    blocks: int
    state_blocks: int
    n_etas: int  # those along which second derivatives are carried: q or 0
    slabs: int
    state_slabs: int
    time_slabs: int
    lag_scale: float
    rtol: float  # that of `code`, except far from a mode or an optimum
    loaded: int  # the segment whose parameters are in the registers
    registers: Bank = scratch("slab", "register")
    x: Bank = scratch("slab", "n")  # the states
    y: Bank = scratch("slab", "n")
    goal: Bank = scratch("slab", 1)  # the time to advance to
    switches: Bank = scratch("slab", "switch")
    infusing: bool
    # The exponential of a linear system
    system: Bank = scratch("slab", "matrix entry")
    series: Bank = scratch("slab", "matrix entry")
    series_term: Bank = scratch("slab", "matrix entry")
    product: Bank = scratch("slab", "matrix entry")
    # The trains of doses from `first_train` to `n_trains` in `order` are under way.
    trains: Banks = scratch("slot", "slab", DOSE_WIDTH)
    order: Indices = scratch("slot")
    train_row: Indices = scratch("slot")
    train_segment: Indices = scratch("slot")  # whose parameters it has read
    last: Indices = scratch("slot")  # its last repeat
    given: Indices = scratch("slot")  # the next repeat to be given
    started: Indices = scratch("slot")  # the next to start
    ended: Indices = scratch("slot")  # the next to end
    first_train: int
    n_trains: int
    n_slots: int  # those that `order` lists
    last_given: float  # the time of the last dose, before its lag; NaN if there was none
    # The doses from `first_earlier` to `n_earlier` still arrive through sumDoses().
    earlier_times: Bank = scratch("slab", "earlier")
    earlier_amounts: Vector = scratch("earlier")
    earlier_states: Indices = scratch("earlier")
    earlier_rates: Bank = scratch("slab", "n")
    first_earlier: int
    n_earlier: int
    # Steady state
    saved: Bank = scratch("slab", "n")
    trough: Bank = scratch("slab", "n")
    mapped: Vector = scratch("n")
    cycle_matrix: Matrix = scratch("n", "n")
    cycle_pivots: Indices = scratch("n")
    previous: Bank = scratch("slab", "carried")
    carried: Bank = scratch("slab", "carried")  # the same, at the end of this row
    previous_dv: Vector = scratch("endpoint")
    hazards: Bank = scratch("slab", "hazard")  # the cumulative ones, while the states are replaced
    # Results
    share: Bank = scratch("slab", 1)  # -2 log of the subpopulation's
    records: Banks = scratch("observation", "slab", "field")
    record_row: Indices = scratch("observation")
    n_records: int
    fault: int
    fault_time: float


class Predictions(Struct):
    """Predictions for every row."""

    walk: Walk
    etas: Matrix = shared("subject", "q")
    noise: Vector = shared("row")
    line: Bank = scratch(1, "reported")
    table: Matrix = optional("row", "reported")
    after_dose: Vector = optional("row")
    in_lag: Vector = optional("row")  # 1 if a dose has been given and has yet to start
    gradients: Matrix = optional("row", "2 + q")  # residual, variance, and d(residual)/d(eta)
    fault: Indices = shared("subject")
    fault_time: Vector = shared("subject")


class Exposures(Struct):
    """Each subject's exposure in a window of time."""

    walk: Walk
    etas: Matrix = shared("subject", "q")
    start: Vector = given("subject")
    end: Vector = given("subject")  # may be infinite
    opening: Indices = given("subject")  # the first row after the start
    closing: Indices = given("subject")  # the first that no longer acts
    found: Matrix = shared("subject", CTROUGH + 1)
    fault: Indices = shared("subject")
    fault_time: Vector = shared("subject")
    line: Bank = scratch(1, "reported")
    times: Vector = scratch(PEAK_GRID)
    levels: Vector = scratch(PEAK_GRID)
    anchor: Bank = scratch(1, "n")  # the states from which a peak is approached
    anchor_time: float
    reached: Bank = scratch(1, "n")


class Marginal(Struct):
    """The marginal likelihood of each subject. Etas are root @ u, so that u is standard normal."""

    walk: Walk
    method: int
    effort: int
    warm: bool
    informed: bool  # whether to fill `informations`
    recall: bool  # the results are of these values already, unless there are lower modes
    max_iterations: int
    tolerance: float  # on the gain that one more step towards a mode would bring
    ceiling: float  # a start with a higher value is not followed down; infinite except in a trial
    scouts: bool  # whether the expected Hessian is a good guide far from a mode
    suspect: Indices = shared("subject")
    known: Matrices = shared("subject", "q", "mode column")  # the modes at `known_values`
    known_values: Vector = shared("p")
    nodes: Matrix = optional("node", "q")  # for QUADRATURE
    node_weights: Vector = optional("node")  # logs
    turns: Matrices = optional("turn", "q", "q")  # of the nodes, for one subject after another
    nodes_scored: bool  # whether the gradient is integrated too
    # Results
    found: Matrices = shared("subject", "q", "mode column")
    ofv: Vector = shared("subject")
    heights: Vector = shared("subject")  # the deviance + u'u at the mode
    scores: Matrix = shared("subject", "p")  # d(ofv)/d(parameter)
    fault: Indices = shared("subject")
    fault_time: Vector = shared("subject")
    slack: Vector = shared("subject")  # the gain that its mode, or a loose ODE, may have left
    improved: Indices = shared("subject")  # a fresh start found a lower mode
    informations: Matrices = shared("batch", "p", "p")  # expected second derivatives of the OFV
    # The scores and the information by direction, of which those are made, if `informed`
    gradients: Matrix = shared("subject", "d")
    omega_gradients: Matrices = shared("subject", "q", "q")
    unabsorbed: Matrices = shared("subject", "direction", "direction")  # S of `information`
    # The likelihood given the etas
    root: Matrix = scratch("q", "q")
    u: Vector = scratch("q")
    population: Banks = scratch("linearised", "slab", "field")  # records at eta 0, for FO and FOCE
    weights: Banks = scratch("observation", "slab", 2)
    total: Bank = scratch("slab", 1)  # the data's -2 log L
    slope: Vector = scratch("d")  # its first derivatives
    curvature: Matrix = scratch("q", "d")  # its second derivatives
    information: Matrix = scratch("q", "q")  # the data's part of the eta Hessian
    information_factor: Matrix = scratch("q", "q")
    gradient: Vector = scratch("d")  # of the OFV
    omega_gradient: Matrix = scratch("q", "q")
    line: Vector = scratch("q")  # a row or a column of a matrix that is being worked on
    # The records so far of a sample with correlated residuals
    members: Indices = scratch("member")
    n_members: int
    covariances: Banks = scratch("member", "slab", "member")  # the lower triangle
    operands: Bank = scratch("slab", 4)
    outcome: Bank = scratch("slab", 1)
    # The search for a mode
    origin: Vector = scratch("q")  # of the step
    step: Vector = scratch("q")
    decrement: float  # the gain that the step predicts
    reached: float
    n_etas: int  # along which its walks carry second derivatives
    rival_value: float
    met_other: bool  # a fresh start has ended at another mode
    factor: Matrix = scratch("q", "q")  # Cholesky factor of the Hessian in u
    best: Vector = scratch("q")
    best_factor: Matrix = scratch("q", "q")
    mode: Vector = scratch("q")  # as etas
    gap: Vector = scratch("q")  # between two points, or two slopes
    scaled_gap: Vector = scratch("q")
    # The two sides of a kink, each as last seen
    piece_eta: Matrix = scratch(2, "q")
    piece_deviance: Vector = scratch(2)
    piece_slope: Matrix = scratch(2, "d")
    piece_curvature: Matrices = scratch(2, "q", "d")
    piece_slope_here: Matrix = scratch(2, "d")  # at the walk's etas
    before_kink: Vector = scratch("q")
    near_slope: Vector = scratch("q")  # of side 0, whitened
    normal: Vector = scratch("q")
    far_weight: float  # of side 1; 0 off a kink
    # The formulas of `laplace`
    covariance: Bank = scratch("q", "eta block")  # C
    spread: Matrix = scratch("q", "q")  # C = spread spread'
    scaled_information: Matrix = scratch("q", "q")  # A spread
    pulled: Banks = scratch("observation", 2, "eta block")  # 2 weight C a, of both fields
    squares: Matrix = scratch("observation", 2)  # a' C a
    w: Vector = scratch("q")
    b: Vector = scratch("q")
    p: Vector = scratch("q")
    shift: Vector = scratch("q")  # of the etas, by a step that is not taken
    sums: Bank = scratch("block", 1)
    log_det_slope: Vector = scratch("d")  # L
    # Quadrature
    centre: Vector = scratch("q")
    axes: Matrix = scratch("q", "q")  # by rows: u = centre + axes' node
    mean: Vector = scratch("q")
    moment: Matrix = scratch("q", "q")
    pull: Vector = scratch("q")
    # The expected information of all parameters
    absorbed: Matrix = scratch("direction", "q")
    rates: Vector = scratch("mean")


class Chains(Struct):
    """SAEM's Markov chains. Their likelihood is that of `marginal`, with no mode involved."""

    marginal: Marginal
    etas: Matrices = shared("subject", "chain", "q")
    normals: Matrices = shared("subject", "chain", "draw")
    thresholds: Matrices = shared("subject", "chain", MOVES)  # -2 log(uniform)
    precision: Matrices = shared("subject", "q", "q")  # the data's part of the eta Hessian
    strides: Vector = shared("subject")  # the share of a Newton step that is proposed
    adaptation: float
    informed: bool  # whether to fill `information`
    slopes: Matrix = shared("subject", "d")  # the chains' mean d(-2 log L of the data)/d(direction)
    information: Matrices = shared("subject", "d", "d")  # half its expected second derivatives
    sensitivity: Matrix = shared("subject", "mean")  # d(direction)/d(parameter)
    factor: Matrix = scratch("q", "q")  # F
    state: Vector = scratch("q")  # of the chain, whitened
    state_slopes: Vector = scratch("d")
    drift: Vector = scratch("q")  # b
    trial_slopes: Vector = scratch("d")
    trial_drift: Vector = scratch("q")


class Quadratic(Struct):
    """The optimiser's picture of the OFV around `x`, and the step to its minimum in a box."""

    x: Vector = shared("coordinate")
    gradient: Vector = shared("coordinate")
    curvature: Matrix = shared("coordinate", "coordinate")
    lower: Vector = given("coordinate")
    upper: Vector = given("coordinate")
    reach: Vector = shared("coordinate")  # the longest step in each
    trust: float  # the share of that which may be used
    penalty: Vector = shared("coordinate")  # on the absolute value of each
    learn: bool  # whether the move from the last step's x first corrects the curvature
    # Results
    singular: bool  # the curvature is not positive definite, and there is no step
    change: Vector = shared("coordinate")
    target: Vector = shared("coordinate")  # x + change, exactly on a bound that it meets
    longest: float  # the largest share of its reach that a coordinate takes
    slope: float  # along the whole of `change`
    gain: float  # what the curvature predicts
    floor: Vector = scratch("coordinate")  # the bounds, or 0 where a penalty keeps the sign
    ceiling: Vector = scratch("coordinate")
    moved: Vector = scratch("coordinate")  # the last step's x, and then the difference from it
    turned: Vector = scratch("coordinate")  # likewise for the gradient
    tilt: Vector = scratch("coordinate")  # the gradient, with the penalty's
    down: Vector = scratch("coordinate")  # the limits of `change`
    up: Vector = scratch("coordinate")
    held: Indices = scratch("coordinate")  # 1 where `change` is kept on a limit
    pull: Vector = scratch("coordinate")  # the gradient at x + change
    factor: Matrix = scratch("coordinate", "coordinate")


class Decoder(Struct):
    """From the optimiser's coordinates to the parameters. See `estimate.coordinates`."""

    x: Vector = shared("coordinate")
    scales: Matrix = given(SQUARED + 1, "coordinate")
    terms: IndexMatrix = given("term", 3)  # a parameter, and two coordinates to multiply for it
    upper: Vector = given("p")
    # Results; the entries of fixed parameters are left alone
    values: Vector = given("p")
    jacobian: Matrix = shared("p", "coordinate")
    plain: Vector = scratch("coordinate + 1")  # the last is 1, for a term with one factor
    slope: Vector = scratch("coordinate")


class SelfTest(Struct):
    """See `self_test`."""

    matrix: Matrix = shared(2, 2)
    bank: Bank = shared(1, 2)
    answer: float
