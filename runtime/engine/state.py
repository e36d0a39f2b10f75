"""Everything that the compiled engine reads and writes.

Shapes use: n states, q etas of a subject (with one set per occasion), p parameters, d directions.
Banks and jets are described in `covaria.compiler.native.layout`.
"""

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
)

NO_FAULT, NOT_FINITE, BAD_DOSE, SOLVER_STALLED, STEP_LIMIT, NO_STEADY_STATE, NO_MODE = range(7)
FAULTS = {
    NOT_FINITE: "the likelihood is not finite (a variance of 0, or an undefined prediction)",
    BAD_DOSE: "a dose has a negative or undefined lag, bioavailability, rate or duration",
    SOLVER_STALLED: "the ODE solver could not keep its error small (a rate may be undefined)",
    STEP_LIMIT: "the ODE solver passed maxsteps",
    NO_STEADY_STATE: "the doses reach no steady state",
    NO_MODE: "its etas have no mode with positive curvature",
}

FOCEI, FOCE, FO, LAPLACE, QUADRATURE = range(5)

# How hard to look for a subject's mode: from the last one alone; also widely, if it is known to
# have a rival; also from 0, and widely if its etas are unusual; or widely in any case.
FOLLOW, RIVALS, CHECK, EXPLORE = range(4)

BATCH = 8
"""Sums over subjects are kept by batches of this many, so that threads cannot reorder them."""

# The columns of a mode: its whitened etas, its etas, 1 (in row 0) if it has a rival, and the first
# and second derivatives of the data's -2 log L there.
WHITE, ETA, RIVALLED, GRADIENT, CURVATURE = range(5)

# Each SAEM iteration makes these moves, and then a random walk along each eta in turn.
PRIOR_MOVES, JOINT_MOVES = 2, 2


class Code(Struct):
    """The addresses of a model's kernels, and its layout."""

    prepare: int
    initial: int
    rates: int
    switches: int
    decay: int  # 0, like `flow`, if there is no closed form
    flow: int
    matrix: int
    score: int
    weigh: int
    dose: Indices  # by compartment
    observe: Indices  # by endpoint
    report: Indices
    first_input: int
    linear: bool
    moving: bool
    reads_time: bool
    reads_doses: bool
    sinks: Indices  # [n]
    floors: Vector  # [n] share of a state's peak under which its error counts as absolute
    rtol: float
    max_steps: int
    next_row_covariates: bool


class Design(Struct):
    """The data, and how parameters enter the model and are differentiated."""

    events: Events
    starts: Indices  # [subject + 1]
    ends: Indices  # [subject] one past the last scored row
    segment: Indices  # [row] rows with the same inputs share a number
    columns: Matrix  # [row, column]
    eta_of: IndexMatrix  # [row, eta of the model] -> which of the q
    timing: Indices  # [q] the eta moves events, and so puts kinks into the likelihood
    values: Vector  # [p] thetas, coefficients, omega entries
    n_thetas: int
    n_offsets: int
    terms: Matrix  # [coefficient, row]
    offset_of: Indices  # [coefficient]
    proportional: Indices  # [coefficient]
    varying: Indices  # [coefficient] the term changes within a subject
    direction: Indices  # [theta or coefficient] -1 if it is not estimated
    seeded: Indices  # [input] the direction along which the input moves at rate 1, or -1
    omega_entry: IndexMatrix  # [q, q] -> which of the p, or -1
    all_blocks: int
    state_blocks: int  # the blocks in which the states have derivatives


class Solver(Struct):
    stages: Banks  # [stage, slab, n]
    known: Bank  # the part of a stage that earlier stages give
    change: Bank
    jacobian: Matrix  # [n, n]
    matrix: Matrix  # [n, n] LU factors
    pivots: Indices
    peak: Vector  # [n]
    scale: Vector  # [n]
    step: float  # in time; 0 after an event, if rates read the time
    stiff: bool


class Walk(Struct):
    """One subject on its way through its events."""

    code: Code
    design: Design
    solver: Solver
    eta: Vector  # [q]
    blocks: int
    state_blocks: int
    rows: int
    slabs: int
    state_slabs: int
    time_slabs: int
    lag_scale: float
    rtol: float  # that of `code`, except while a rival mode is sought from afar
    loaded: int  # the segment whose parameters are in the registers
    registers: Bank
    x: Bank  # the states
    y: Bank  # scratch of the same shape
    matrices: Banks  # [4, slab, n (n + 1)] for a linear system
    goal: Bank  # [slab, 1] the time to advance to
    switches: Bank
    infusing: bool
    # A train is a dose row with its repeats. The first `n_trains` of `order` are under way.
    trains: Banks  # [slot, slab, DOSE_WIDTH]
    order: Indices
    train_row: Indices  # [slot]
    started: Indices  # [slot] the next repeat to start
    ended: Indices  # [slot] the next repeat to end
    n_trains: int
    # Steady state
    saved: Bank
    trough: Bank
    mapped: Vector  # [n]
    cycle_matrix: Matrix  # [n, n]
    cycle_pivots: Indices
    records: Banks  # [observation, slab, field]
    n_records: int
    fault: int
    fault_time: float


class Report(Struct):
    """Predictions for every row."""

    walk: Walk
    etas: Matrix  # [subject, q]
    noise: Vector  # [row]
    line: Bank  # [1, REPORT_WIDTH + parameters]
    table: Matrix  # [row, REPORT_WIDTH + parameters]
    gradients: Matrix  # [row, 2 + q] residual, variance, and d(residual)/d(eta); may have no rows
    fault: Indices  # [subject]
    fault_time: Vector


class Marginal(Struct):
    """The marginal likelihood of each subject. Etas are root @ u, so that u is standard normal."""

    walk: Walk
    method: int
    effort: int
    warm: bool
    informed: bool  # whether to fill `informations`
    max_iterations: int
    root: Matrix  # [q, q]
    known: Matrices  # [subject, q, CURVATURE + d] the modes at `known_values`
    known_values: Vector
    nodes: Matrix  # [node, q] for QUADRATURE
    node_weights: Vector  # logs
    # Results
    found: Matrices  # as `known`
    ofv: Vector  # [subject]
    scores: Matrix  # [subject, p] d(ofv)/d(parameter)
    fault: Indices  # [subject]
    fault_time: Vector
    improved: Indices  # [subject] a fresh start found a lower mode
    informations: Matrices  # [batch, p, p] expected second derivatives of the OFV
    # Scratch
    population: Banks  # the records at eta = 0, for FO and FOCE
    weights: Banks  # [observation, slab, 2]
    total: Bank  # [slab, 1] the data's -2 log L
    sums: Bank  # [block, 1]
    slope: Vector  # [d] its first derivatives
    curvature: Matrix  # [q, d] its second derivatives
    information: Matrix  # [q, q] the data's part of the eta Hessian
    all_information: Matrix  # [d, d]
    absorbed: Matrix  # [d, q]
    rates: Vector  # [theta or coefficient]
    log_det_slope: Vector  # [d]
    gradient: Vector  # [d]
    omega_gradient: Matrix  # [q, q]
    u: Vector
    step: Vector
    decrement: float  # the gain that the step predicts
    reached: float
    factor: Matrix  # [q, q] Cholesky factor of the Hessian in u
    best: Vector
    best_factor: Matrix
    pieces: Matrices  # [2, q + 4, d] the two sides of a kink
    far_weight: float  # of side 1; 0 off a kink
    normal: Vector
    vectors: Matrix  # [4, q]
    squares: Matrices  # [3, q, q]


class Chains(Struct):
    """SAEM's Markov chains. Their likelihood is that of `marginal`, with no mode involved."""

    marginal: Marginal
    etas: Matrices  # [subject, chain, q]
    normals: Matrices  # [subject, chain, draw]
    thresholds: Matrices  # [subject, chain, move] -2 log(uniform)
    widths: Matrix  # [subject, q + 1] of the random walks
    adaptation: float
    informed: bool  # whether to fill `information`
    slopes: Matrix  # [subject, d] the chains' mean d(-2 log L of the data)/d(direction)
    information: Matrices  # [subject, d, d] half its expected second derivatives
    sensitivity: Matrix  # [subject, theta or coefficient] d(direction)/d(parameter)


class Quadratic(Struct):
    """The optimiser's picture of the OFV around `x`, and the step to its minimum in a box."""

    x: Vector
    gradient: Vector
    curvature: Matrix
    lower: Vector
    upper: Vector
    reach: Vector  # the longest step in each coordinate
    penalty: Vector  # on the absolute value of each coordinate
    learn: bool  # whether the move from the last step's x first corrects the curvature
    # Results
    singular: bool  # the curvature is not positive definite, and there is no step
    change: Vector
    floor: Vector  # the bounds, or 0 where a penalised coordinate may not change its sign
    ceiling: Vector
    slope: float  # along the whole of `change`
    gain: float  # what the curvature predicts
    # Scratch
    moved: Vector  # the last step's x, and then the difference from it
    turned: Vector  # likewise for the gradient
    tilt: Vector  # the gradient, with the penalty's
    down: Vector  # the limits of `change`
    up: Vector
    held: Indices  # 1 where `change` is kept on a limit
    pull: Vector  # the gradient at x + change
    factor: Matrix


class Chart(Struct):
    """From the optimiser's coordinates to the parameters. See `estimate.coordinates`."""

    x: Vector
    base: Vector
    knee: Vector  # 0 for a coordinate that is not on a log scale
    squared: Indices  # 1 where the plain form is the square of what is wanted
    terms: IndexMatrix  # [term, 3] a parameter, and two coordinates whose product adds to it
    upper: Vector  # [p]
    # Results; the entries of fixed parameters are left alone
    values: Vector  # [p]
    jacobian: Matrix  # [p, coordinate]
    # Scratch
    plain: Vector  # [coordinate + 1] the last is 1, for a term with one factor
    slope: Vector
