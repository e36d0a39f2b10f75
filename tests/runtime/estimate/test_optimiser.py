import numpy as np
import pytest
from scipy.optimize import minimize

from covaria.compiler.spec import read_spec
from covaria.runtime.engine.library import engine
from covaria.runtime.estimate.coordinates import Coordinates
from covaria.runtime.estimate.job import FitJob
from covaria.runtime.estimate.parameters import Parameters
from covaria.runtime.estimate.workspace import quadratic_of

BLOCK = """
ini({
  tka <- fix(0.3); tcl <- c(0, 2, 50); tv <- -1.5; add.sd <- 0.4
  eta.ka + eta.cl + eta.v ~ c(0.3, 0.05, 0.2, -0.04, 0.06, 0.1)
})
model({
  ka <- exp(tka + eta.ka); cl <- tcl * exp(eta.cl); v <- exp(tv + eta.v)
  linCmt() ~ add(add.sd)
})
"""


def stepped(quadratic, x, gradient, learn=False):
    quadratic.x[:], quadratic.gradient[:], quadratic.learn = x, gradient, learn
    engine("step")(quadratic.address, 0, 0)
    return quadratic


@pytest.mark.parametrize("seed", range(40))
def test_a_step_ends_at_the_minimum_in_its_box(seed):
    rng = np.random.default_rng(seed)
    p = rng.integers(1, 12)
    root, gradient = rng.normal(size=(p + 2, p)), 3 * rng.normal(size=p)
    lower, upper = -rng.choice([0, 0.2, np.inf], p), rng.choice([0, 0.3, np.inf], p)
    quadratic = quadratic_of(lower, upper)
    quadratic.curvature[:] = curvature = root.T @ root
    quadratic.reach[:] = reach = rng.choice([0, 0.5, 9], p, p=[0.1, 0.3, 0.6])
    step = stepped(quadratic, 0.0, gradient)

    def height(s):
        return gradient @ s + s @ curvature @ s / 2, gradient + curvature @ s

    box = np.transpose([np.maximum(lower, -reach), np.minimum(upper, reach)])
    best = minimize(height, np.zeros(p), jac=True, bounds=box, tol=1e-14)
    assert step.change == pytest.approx(best.x, abs=1e-5)
    assert step.gain == pytest.approx(-height(best.x)[0], abs=1e-8)


def test_a_penalised_step_is_soft_thresholding_that_stops_at_zero():
    quadratic = quadratic_of(np.full(4, -np.inf), np.full(4, np.inf))
    quadratic.penalty[:] = 1
    quadratic.curvature[:], quadratic.reach[:] = 2 * np.eye(4), 9
    step = stepped(quadratic, [0, 0, 0, 0.25], [-3, 0.5, 2, 4])
    assert step.change == pytest.approx([1, 0, -0.5, -0.25])


def test_the_corrected_curvature_explains_the_last_move():
    quadratic = quadratic_of(np.full(3, -np.inf), np.full(3, np.inf))
    quadratic.curvature[:], quadratic.reach[:] = np.eye(3), 9
    stepped(quadratic, [1, 1, 1], [0.5, 0, 0])
    stepped(quadratic, [2, 0, 1.5], [2.5, -1, 1], learn=True)
    assert quadratic.curvature @ [1, -1, 0.5] == pytest.approx([2, -1, 1])


def test_a_singular_curvature_gives_no_step():
    quadratic = quadratic_of(np.full(2, -np.inf), np.full(2, np.inf))
    quadratic.curvature[:], quadratic.reach[:] = 1, 9
    assert stepped(quadratic, 0.0, [1, -1]).singular


def test_coordinates_decode_to_their_start_with_exact_derivatives():
    parameters = Parameters(read_spec(BLOCK).model, FitJob())
    coordinates = Coordinates(parameters, parameters.start)
    assert coordinates.decode(coordinates.start)[0] == pytest.approx(parameters.start)
    x = coordinates.start + np.random.default_rng(0).normal(0, 0.05, len(coordinates.start))
    differences = [
        (coordinates.decode(x + h)[0] - coordinates.decode(x - h)[0]) / 2e-6
        for h in 1e-6 * np.eye(len(x))
    ]
    assert coordinates.decode(x)[1] == pytest.approx(np.transpose(differences), abs=1e-7)
