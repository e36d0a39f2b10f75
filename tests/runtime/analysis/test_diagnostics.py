import numpy as np
import pandas as pd
import pytest
from recorded_runs import project  # noqa: F401
from study_specs import search_text

import covaria
from covaria.runtime.analysis.curves import curves
from covaria.runtime.estimate.predictions import Predictor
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
    since = Predictor(repeated_doses().fitted.inputs.problem, (), {}).time_after_dose()
    assert since == pytest.approx([np.nan, 0, 3, 6, 24, 0, 7] * 2, nan_ok=True)


def test_the_trend_of_a_line_is_that_line():
    _, (axes,) = grid(1, 1, 2)
    x = RNG.exponential(1, 60)
    trend(axes, x, 3 - 2 * x)
    along, smooth = axes.lines[0].get_data()
    assert smooth == pytest.approx(3 - 2 * along)


def test_batches_are_few_and_even():
    assert [len(some) for some in batches(range(36), 35)] == [18, 18] and not batches([], 4)
