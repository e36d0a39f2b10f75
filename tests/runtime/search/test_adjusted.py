"""Estimates that allow for selection, on normal estimates whose truth is known."""

import numpy as np
import pytest
from made_up_search import COLUMNS, search, table_of

from covaria.runtime.search.adjusted import adjusted
from covaria.runtime.search.results import Margin

CRITICAL, SE = 6.63, 0.2


def allowing(z, stand_in=None):
    ends = SE * (z - 1.959964), SE * (z + 1.959964)
    return adjusted(SE * z, ends, Margin(z * z, CRITICAL, stand_in))


@pytest.mark.parametrize("mean", [0, -1.2, 2.5])
def test_among_the_selected_it_is_median_unbiased_and_covers(mean):
    z = np.random.default_rng(1).normal(mean, 1, 200_000)
    found = [allowing(x) for x in z[z * z > CRITICAL][:1500]]
    values, ends = (np.array(part) for part in zip(*found, strict=True))
    assert np.mean((ends[:, 0] <= SE * mean) & (SE * mean <= ends[:, 1])) > 0.94
    assert np.mean(values > SE * mean) == pytest.approx(0.5, abs=0.04)


def test_a_strong_effect_keeps_its_interval_unless_another_could_stand_in():
    assert np.hstack(allowing(-50)) == pytest.approx(SE * np.array([-50, -51.96, -48.04]), 1e-4)
    assert allowing(-50, stand_in="another")[1][1] == 0


def test_a_margin_has_the_stricter_threshold_and_any_rival_that_cannot_be_told_apart():
    table = table_of(**COLUMNS, bsa=COLUMNS["wt"] ** 0.5 + np.arange(60) % 2)
    scm = "v ~ lin(wt); v ~ lin(bsa); v ~ lin(age); cl ~ lin(wt)"
    script = {"bsa_lin_v": [972], "bsa_lin_v wt_lin_cl": [963]}
    gains = {"wt_lin_v": 30, "wt_lin_cl": 9}
    result = search(scm, gains, script, table=table, run={"adjusting": True})
    found = {str(r): (m.explained, m.critical, str(m.stand_in)) for r, m in result.margins.items()}
    assert found == {
        "cl ~ lin(wt)": (9, pytest.approx(6.635, abs=1e-3), "None"),
        "v ~ lin(wt)": (30, pytest.approx(6.635, abs=1e-3), "v ~ lin(bsa)"),
    }
    assert any("may be that covariate's" in note for note in result.notes)
