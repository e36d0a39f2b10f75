"""previous(): values that one row hands to the next, with their derivatives."""

import numpy as np
import pytest
from pk_problems import TIMES, dose, population, predicted, problem_of, samples, simulated

from covaria.compiler.errors import Refusal
from covaria.runtime.estimate.fit import fit
from covaria.runtime.estimate.job import FitJob

INI = "tk <- -2; tv <- 3; eta.k ~ 0.1; eta.v ~ 0.05; a <- 0.2"
PARAMETERS = "k <- exp(tk + eta.k); v <- exp(tv + eta.v); "
RECURSIVE = (
    "left <- previous(left) * exp(-k * (t - previous(t))) + GIVEN; cp <- left / v; cp ~ add(a)"
)


@pytest.mark.parametrize("method", ["focei", "laplace"])
def test_kinetics_by_recursion_fit_as_the_closed_form_does(method):
    rows = population([dose(), *samples(AMT=0), dose(30), *samples((31, 40), AMT=0)], 8)
    control = f'est <- "{method}"'
    closed = simulated(problem_of(INI, PARAMETERS + "linCmt() ~ add(a)", rows, control))
    rows = rows.rename(columns={"AMT": "GIVEN"}).assign(DV=closed.table.events["dv"], MDV=rows.EVID)
    recursive = problem_of(INI, PARAMETERS + RECURSIVE, rows.drop(columns="EVID"), control)
    expected, found = fit(closed, FitJob()), fit(recursive, FitJob())
    assert found.ofv == pytest.approx(expected.ofv, abs=1e-4)
    assert found.estimates == pytest.approx(expected.estimates, rel=1e-3)


def test_a_state_is_carried_as_it_was_after_the_row_before_and_starts_at_0_in_each_subject():
    model = "d/dt(x) <- -0.1 * x; before <- previous(x); before ~ add(a)"
    problem = problem_of("a <- 1", model, population([*samples([0]), dose(), *samples()], 2))
    expected = [0, *(100 * np.exp(-0.1 * np.array([0, *TIMES[:-1]])))]
    assert predicted(problem) == pytest.approx(expected * 2)


def test_a_rate_may_read_a_carried_value_whose_parameters_reach_the_states_no_other_way():
    states = "d/dt(x) <- -{} * x; cp <- x / v; cp ~ add(a)"
    rows, control = population([dose(), *samples()], 8), 'covsInterpolation <- "nocb"'
    direct = simulated(problem_of(INI, PARAMETERS + states.format("k"), rows, control))
    carried = problem_of(INI, PARAMETERS + states.format("previous(k)"), rows, control)
    found = fit(carried.with_table(direct.table), FitJob())
    assert found.ofv == pytest.approx(fit(direct, FitJob()).ofv, abs=1e-4)


def test_previous_takes_only_a_name():
    with pytest.raises(Refusal, match="takes a variable, a state or a column"):
        problem_of("a <- 1", "y <- previous(a + 1); y ~ add(a)", samples())
