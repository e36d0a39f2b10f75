from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from recorded_runs import project  # noqa: F401
from report_pages import trial
from study_specs import search_text

import covaria
from covaria.compiler.spec import read_spec
from covaria.runtime.analysis import vpc
from covaria.runtime.analysis.curves import curves
from covaria.runtime.report.canvas import batches, grid, trend

FIT = search_text(scm=None)
RNG = np.random.default_rng(3)


def repeated_doses():
    columns = ["TIME", "AMT", "ADDL", "II", "EVID", "DV"]
    events = [
        *[(0, 0, 0, 0, 2, None), (2, 100, 2, 12, 1, None), (5, 0, 0, 0, 0, 3.5)],
        *[(20, 0, 0, 0, 0, 3.0), (50, 0, 0, 0, 0, 0.6), (0, 50, 0, 0, 4, None)],
        (7, 0, 0, 0, 0, 1.4),
    ]
    data = pd.concat([pd.DataFrame(events, columns=columns).assign(ID=k) for k in (1, 2)])
    return covaria.fit(FIT, data=data, set=["control.maxOuterIterations=0"])


def test_an_individual_curve_is_the_sum_of_its_doses():
    fit = repeated_doses()
    (curve,) = curves(fit.fitted, np.array([1]), 0)
    own, (reset,) = fit.individuals.iloc[1], np.flatnonzero(np.isnan(curve.time))
    for values, cl, v in ((curve.ipred, own["cl"], own["v"]), (curve.pred, 2, 20)):
        since = curve.time[:reset, None] - np.array([2, 14, 26])
        exact = (100 / v * np.exp(-cl / v * since) * (since >= 0)).sum(axis=1)
        between = (since != 0).all(axis=1)
        assert values[:reset][between] == pytest.approx(exact[between])
        after = curve.time[reset + 1 :]
        assert values[reset + 1 :] == pytest.approx(50 / v * np.exp(-cl / v * after))
    assert reset > 100 and after[-1] == 7


def test_time_after_dose_counts_repeats_and_starts_again_at_a_reset():
    since = vpc.time_after_dose(repeated_doses().fitted)
    assert since == pytest.approx([np.nan, 0, 3, 6, 24, 0, 7] * 2, nan_ok=True)


def test_bins_keep_a_visit_whole():
    visit = np.tile([0.5, 1, 2, 4, 8, 24], 25)
    groups = vpc.bins(visit * RNG.uniform(0.9, 1.1, visit.size))
    assert [set(visit[members]) for members in groups] == [{time} for time in np.unique(visit)]


@pytest.mark.parametrize("size", [1, 2, 7, 50, 3000])
def test_bins_hold_each_observation_once_and_split_no_tie(size):
    x = RNG.exponential(5, size).round(1)
    groups = vpc.bins(x)
    assert sorted(np.concatenate(groups)) == list(range(size)) and len(groups) <= 2 * vpc.MOST_BINS
    assert all(x[a].max() < x[b].min() for a, b in pairwise(groups))


def compared(dv, simulated, pred, censored=0, correction=None):
    x, every = np.zeros(len(dv)), np.ones(len(dv), bool)
    trials = vpc.Trials(simulated, pred, 0)
    return vpc.check(x, dv, censored * every, trials, every, correction)


def test_correction_removes_what_the_doses_explain():
    pred, spread = np.repeat([1.0, 10, 100], 50), RNG.lognormal(0, 0.2, (201, 150))
    check = compared(pred * spread[0], pred * spread[1:], pred, correction="ratio")
    percentiles = np.percentile(10 * spread, [5, 50, 95], axis=1)
    assert check.observed[:3, 0] == pytest.approx(percentiles[:, 0])
    expected = np.percentile(percentiles[:, 1:], [2.5, 50, 97.5], axis=1)
    assert check.simulated[:, :3, 0] == pytest.approx(expected)


def test_logged_values_are_shifted_and_none_is_lost():
    pred, spread = np.repeat([-3.0, 0, 2], 50), RNG.normal(0, 0.2, (201, 150))
    check = compared(pred + spread[0], pred + spread[1:], pred, correction="shift")
    assert check.y == pytest.approx(spread[0])


@pytest.mark.parametrize(
    ("lines", "lowest", "correction"),
    [
        ("y <- linCmt()", 0, "ratio"),
        ("y <- linCmt()", -1e-12, "ratio"),
        ("y <- exp(log(linCmt()))", 1, "ratio"),
        ("y <- log(linCmt())", 1, "shift"),
        ("y <- log(linCmt() + 0.01) / log(10) + 3", 1, "shift"),
        ("c <- linCmt(); y <- 0; if (c > 0) y <- log10(c); y <- 2 * y", 1, "shift"),
        ("y <- linCmt() - 2", -1, "shift"),
    ],
)
def test_the_correction_suits_the_scale_of_the_endpoint(lines, lowest, correction):
    text = "ini({ cl <- 1; v <- 1; sd <- 1 })\nmodel({ %s; y ~ add(sd) })"
    model = read_spec(text % lines).model
    assert vpc.correction_of(model, 0, np.array([lowest, 5.0])) == correction


def test_trials_are_censored_as_the_data_are():
    values = RNG.normal(0, 1, (401, 500))
    below = values[0] < -1
    check = compared(values[0].clip(min=-1), values[1:], np.ones(500), below)
    assert check.observed[0, 0] == -1 and (check.simulated[:, 0, 0] == -1).all()
    assert check.observed[3, 0] == below.mean()
    assert check.simulated[1, 3, 0] == pytest.approx(0.1587, abs=0.005)


def test_the_check_tells_a_wrong_model_from_the_right_one():
    def inside(**options):
        fitted = covaria.fit(FIT, data=trial(200), **options).fitted
        events = fitted.inputs.problem.table.events
        events = events[events["scored"]]
        arrays = events["time"], events["dv"], events["censored"]
        check = vpc.check(*arrays, vpc.simulated_trials(fitted), events["scored"], None)
        low, _, high = check.simulated[:, :3]
        return ((low <= check.observed[:3]) & (check.observed[:3] <= high)).mean()

    assert inside() > 0.65
    assert inside(set=["ini.tcl=2", "control.maxOuterIterations=0"]) < 0.2


def test_the_trend_of_a_line_is_that_line():
    _, (axes,) = grid(1, 1, 2)
    x = RNG.exponential(1, 60)
    trend(axes, x, 3 - 2 * x)
    along, smooth = axes.lines[0].get_data()
    assert smooth == pytest.approx(3 - 2 * along)


def test_batches_are_few_and_even():
    assert [len(some) for some in batches(range(36), 35)] == [18, 18] and not batches([], 4)
