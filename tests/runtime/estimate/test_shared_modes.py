"""Work that is taken over from another evaluation gives what it would give afresh."""

import numpy as np
import pytest
from pk_problems import ORAL, ORAL_INI, dose, population, problem_of, samples, simulated

from covaria.runtime.estimate.job import Effect, FitJob
from covaria.runtime.estimate.objective import Objective
from covaria.runtime.estimate.parameters import Parameters
from covaria.runtime.estimate.shared_modes import explored


@pytest.mark.parametrize("est", ["focei", "foce", "laplace"])
@pytest.mark.parametrize("parameter", ["cl", "f"])
@pytest.mark.parametrize("within", [0, 0.1])
def test_a_candidates_first_evaluation_is_as_if_it_had_no_parent(est, parameter, within):
    model = ORAL + "f <- exp(tf); f(depot) <- f; linCmt() ~ add(a) + prop(b)"
    ini, rows = ORAL_INI + "tf <- fix(0); a <- 0.1; b <- 0.1", population([dose(), *samples()], 6)
    problem = simulated(problem_of(ini, model, rows, f'est <- "{est}"', ("cl", "f")))
    term = np.sin(problem.table.subject + within * problem.table.events["time"])
    job = FitJob((Effect("beta", parameter, term),), problem.model.start, warm=True)
    parameters = Parameters(problem.model, job)
    taken = explored(problem, job)(parameters.start, informed=True)
    afresh = Objective(problem, parameters)(parameters.start, informed=True)
    assert taken.ofv == pytest.approx(afresh.ofv, abs=1e-5)
    np.testing.assert_allclose(taken.scores, afresh.scores, rtol=1e-3, atol=1e-3)
    np.testing.assert_allclose(taken.information, afresh.information, rtol=1e-3, atol=1e-2)
