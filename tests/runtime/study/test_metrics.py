from functools import partial
from math import sqrt
from operator import call

import numpy as np
import pytest
from numpy.random import default_rng
from scipy import stats
from study_specs import scenarios, simulator, study_text

from covaria.compiler.search.relation import Relation
from covaria.compiler.search.settings import SearchSettings
from covaria.registry.records import Metric
from covaria.runtime.estimate.intervals import Intervals
from covaria.runtime.estimate.job import Effect, Uncertainty
from covaria.runtime.runs.request import Request
from covaria.runtime.runs.study_inputs import StudyInputs
from covaria.runtime.study.contrasts import re_expressed
from covaria.runtime.study.findings import Findings, Reference, Searched
from covaria.runtime.study.metrics import Scorecard, weighted
from covaria.runtime.study.power import analytical_powers, chi_square_power, subjects_for
from covaria.runtime.study.tally import Tally
from covaria.runtime.study.thresholds import threshold_metrics

CL, LIN = Relation("cl", "power", "WT"), Relation("cl", "lin", "WT")
V, SEX = Relation("v", "power", "WT"), Relation("v", "cat", "SEX", "female")
BETA = "cov_WT_power_cl"
FIVE = [
    Searched("", [CL], {"converged": 4}, 0, {BETA: (0.95, (0.56, 1.34))}, overall={BETA: 0.95}),
    Searched("", [LIN], {"converged": 3, "boundary": 1}, overall={BETA: 0.7}),
    Searched(
        "",
        [CL, SEX],
        {"converged": 2, "not_converged": 2},
        1,
        {BETA: (1.15, (0.76, 1.54))},
        overall={BETA: 1.15},
    ),
    Searched("", [V], {"converged": 4}),
    Searched("no valid fit", [], {"failed": 4}),
]
TRUE_FITS = [(0.95, 0.001), (0.65, 0.04), (1.15, 0.001), (0.35, 0.2), None]


def scored(rule):
    """Procedure a selects as FIVE, and b always selects the truth."""
    (scenario,) = scenarios(
        scm="cl ~ power(WT); cl ~ lin(WT); v ~ power(WT); v ~ cat(SEX)",
        procedures="a <- scm(); b <- scm()",
        study=f'failures <- "{rule}"',
    )
    card = Scorecard.of(1, scenario)
    for outcome, fit in zip(FIVE, TRUE_FITS, strict=True):
        true = Reference()
        if fit:
            true = Reference(
                True, {BETA: (fit[0], (fit[0] - 0.39, fit[0] + 0.39))}, {"cl ~ WT": fit[1]}
            )
        details = Findings({"a": outcome, "b": FIVE[0]}, true).details()
        card.add(Findings.read(dict(zip("ab", details, strict=True))))
    return {row[1:4]: row[4:] for row in card.metrics()}


def rate(hits, n):
    return pytest.approx((hits / n, sqrt(hits * (n - hits) / n**3), n))


@pytest.mark.parametrize(
    ("metric", "relation", "counted", "separate"),
    [
        ("exact_selection", None, (2, 5), (2, 4)),
        ("exact_with_shapes", None, (1, 5), (1, 4)),
        ("any_false_inclusion", None, (3, 5), (2, 4)),
        ("any_missed", None, (2, 5), (1, 4)),
        ("failure", None, (1, 5), (1, 5)),
        ("any_failed_candidate", None, (1, 5), (1, 5)),
        ("false_inclusion", "v ~ WT", (2, 5), (1, 4)),
        ("false_inclusion_covariate", "SEX", (2, 5), (1, 4)),
        ("missed", "cl ~ WT", (2, 5), (1, 4)),
        ("missed_covariate", "WT", (1, 5), (0, 4)),
        ("shape_agreement", "cl ~ WT", (2, 3), (2, 3)),
        ("inclusion", "cl ~ lin(WT)", (1, 5), (1, 4)),
        ("coverage_selected", "cl ~ power(WT)", (1, 2), (1, 2)),
    ],
)
def test_rates_match_a_table_of_five_replicates(metric, relation, counted, separate):
    assert scored("count")["a", metric, relation] == rate(*counted)
    assert scored("separate")["a", metric, relation] == rate(*separate)


def test_means_match_that_table():
    found, name = scored("count"), "cl ~ power(WT)"
    assert found["a", "bias_selected", name] == pytest.approx((0.3, 0.1, 2))
    assert found["a", "rmse_selected", name] == pytest.approx((sqrt(0.1), 0.03 / sqrt(0.1), 2))
    errors = np.array([0.95, 0.7, 1.15, 0]) - 0.75
    assert found["a", "bias_overall", name] == pytest.approx((errors.mean(), stats.sem(errors), 4))
    assert found["a", "rmse_overall", name][0] == pytest.approx(sqrt(np.mean(errors**2)))
    assert found[None, "bias_true_model", name] == pytest.approx((0.025, 0.175, 4))
    assert found[None, "coverage_true_model", name] == rate(2, 4)
    assert found[None, "true_model_failure", None] == rate(1, 5)
    assert found[None, "power_simulated", "cl ~ WT"] == rate(3, 5)
    assert found["a", "unconverged_fits", None] == pytest.approx((0.1, 0.1, 5))
    assert found["a - b", "exact_selection_difference", None] == pytest.approx(
        (-0.6, sqrt(0.06), 5)
    )
    assert ("a", "false_inclusion_covariate", "WT") not in found
    separate = scored("separate")
    assert separate["a - b", "exact_selection_difference", None][::2] == (-0.5, 4)
    assert separate[None, "power_simulated", "cl ~ WT"] == rate(3, 4)


def test_weights_average_independent_scenarios():
    rows = [
        Metric(k, "a", "any_missed", None, x, se, 100)
        for k, x, se in [(1, 0.2, 0.04), (2, 0.6, 0.04)]
    ]
    (average,) = weighted(rows, [3, 1])
    assert average.scenario is None
    assert average[4:] == pytest.approx((0.3, sqrt(0.03**2 + 0.01**2), 200))


def test_a_tally_of_groups_equals_that_of_their_values():
    values, tally = default_rng(1).normal(1e6, 1, 100), Tally()
    for group in np.split(values, [1, 40]):
        tally.add(group.sum(), group.size, group.var() * group.size)
    assert tally.mean() == pytest.approx((values.mean(), stats.sem(values), 100), rel=1e-8)


def test_a_proportional_slope_moves_to_the_true_centre():
    x = np.linspace(40, 120, 9)
    fitted, true = (Effect(name, "cl", x - centre, True) for name, centre in [("b", 80), ("t", 70)])
    found = re_expressed([fitted], [true], Intervals({"b": 0.02}, {"b": (0.019, 0.021)}))
    assert found["t"][0] == pytest.approx(0.02 / 0.8)
    assert np.diff(found["t"][1]) == pytest.approx(2e-3 / 0.8**2)


def test_contrasts_move_to_the_true_reference_level():
    level = np.array([0, 0, 1, 2, 2])
    a, b, c = (Effect(name, "cl", 1.0 * (level == i)) for i, name in enumerate("abc"))
    covariance = Uncertainty(("a", "b"), np.array([[0.04, 0.01], [0.01, 0.09]]))
    given = Intervals({"a": 0.5, "b": 0.7}, {"a": (0.3, 0.7), "b": (0.4, 1.0)}, covariance)
    found = re_expressed([a, b], [b, c], given)
    assert np.hstack(found["b"]) == pytest.approx(0.2 + sqrt(0.11) * np.array([0, -1, 1]))
    assert np.hstack(found["c"]) == pytest.approx((-0.5, -0.7, -0.3))
    assert re_expressed([a], [Effect("d", "cl", 0.0 * level)], given) == {}


@pytest.mark.parametrize("df", [1, 3])
def test_power_is_that_of_the_non_central_chi_square(df):
    def power(n):
        return stats.ncx2.sf(stats.chi2.isf(0.01, df), df, 0.07 * n)

    assert chi_square_power(0.07 * 90, df, 0.01) == pytest.approx(power(90))
    needed = subjects_for(0.9, 0.07, df, 0.01)
    assert power(needed - 1) < 0.9 <= power(needed)


def test_with_rich_samples_the_information_is_that_of_a_regression():
    rich = simulator(
        design="subjects <- 40; dose(100); sample(1, 4, 8, 16, 24)",
        truth='cl ~ 0.5 * power(WT); v ~ 0.1 * cat(SEX, "male"); prop.sd <- 0.02',
    )
    (found,) = analytical_powers([rich], partial(map, call))
    assert [power.noncentrality for power in found] == pytest.approx(
        [40 * 0.5**2 * 0.25**2 / 0.09, 40 * 0.1**2 * 0.24 / 0.04], rel=0.07
    )


def test_the_subjects_needed_depend_on_the_effect_and_not_on_the_scenario_s_size():
    text = study_text(
        scenarios="n <- c(20, 60); size <- c(0.3, 0.6)",
        design="subjects <- n; dose(100); sample(1, 6, 16)",
        truth="cl ~ size * power(WT)",
    )
    simulators = StudyInputs(Request.of(text, {})).simulators
    powers = analytical_powers(simulators, partial(map, call))
    found = {
        tuple(s.scenario.factors.values()): p for s, (p,) in zip(simulators, powers, strict=True)
    }
    assert found[20, 0.3].subjects == found[60, 0.3].subjects
    assert found[60, 0.3].noncentrality == pytest.approx(3 * found[20, 0.3].noncentrality)
    assert found[20, 0.6].noncentrality == pytest.approx(4 * found[20, 0.3].noncentrality, rel=0.05)


def test_thresholds_are_order_statistics():
    def found(values, criterion):
        row = Metric(1, "scm", "", None, None, None, None)
        rows = threshold_metrics(values, SearchSettings(criterion=criterion), 0.05, row)
        return [row.value for row in rows]

    ranks = default_rng(1).permutation(199) + 1.0
    assert found([*ranks / 1000], "lrt") == pytest.approx(
        [0.01, 0.003, 0.017, stats.chi2.isf(0.01, 1)]
    )
    assert found([*ranks], "aic") == [190, 183, 197]
    assert found([0.5] * 18, "lrt")[0] is None
