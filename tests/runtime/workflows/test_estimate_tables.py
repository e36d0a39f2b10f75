from math import exp, expm1, sqrt

import pytest

from covaria.registry.records import Parameter
from covaria.runtime.display import as_text
from covaria.runtime.results.estimate_tables import back_rse, estimate_tables

BACK = {
    "exp": exp,
    "expit": lambda x: 2 + 5 / (1 + exp(-x)),
    "cv": lambda x: 100 * sqrt(expm1(x)),
    "sd": sqrt,
}


@pytest.mark.parametrize("transform", BACK)
def test_an_rse_is_that_of_the_value_beside_it(transform):
    back, x, se = BACK[transform], 0.5, 0.18
    ends = x - 1.96 * se, x + 1.96 * se
    row = Parameter("final", "p", "theta", x, False, None, se, 100 * se / x, *ends, transform)
    row = row._replace(back=back(x), back_lower=back(ends[0]), back_upper=back(ends[1]))
    slope = (back(x + 1e-6) - back(x - 1e-6)) / 2e-6
    cells = as_text(estimate_tables([row])).split()
    assert f"{100 * slope * se / back(x):.1f}" in cells and "36.0" not in cells


@pytest.mark.parametrize(
    "open_end", [{"upper": None, "back_upper": None}, {"lower": None, "back_lower": 2}]
)
def test_an_infinite_end_of_its_interval_does_not_move_an_rse(open_end):
    back = BACK["expit"]
    row = Parameter("final", "p", "theta", 0.5, se=0.18, lower=0.2, upper=0.9, transform="expit")
    row = row._replace(back=back(0.5), back_lower=back(0.2), back_upper=back(0.9))
    assert back_rse(row._replace(**open_end)) == pytest.approx(back_rse(row))
