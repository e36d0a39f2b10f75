from itertools import combinations

import numpy as np
import pytest
from made_up_search import BASE, models, moves, search, texts

from covaria.compiler.errors import Refusal

EXHAUSTIVE = 'searchType <- "exhaustive"; '


def test_it_finds_a_pair_that_neither_member_would_enter_alone():
    scm, script = "v ~ lin(wt); v ~ lin(age); ", {"age_lin_v wt_lin_v": [BASE - 30]}
    assert not search(scm, script=script).selected
    result = search(scm + EXHAUSTIVE, script=script)
    assert moves(result) == ["exhaustive 1 added v ~ lin(age)", "exhaustive 1 added v ~ lin(wt)"]
    assert result.ranking[0].score == pytest.approx(BASE - 30 + 2 * 6.6349, abs=1e-3)


@pytest.mark.parametrize("seed", range(5))
def test_it_finds_the_lowest_penalised_ofv(seed):
    rng = np.random.default_rng(seed)
    names = ["age_lin_cl", "age_lin_v", "crcl_lin_cl", "crcl_lin_v", "wt_lin_cl", "wt_lin_v"]
    ofvs = {(): BASE}
    for size in range(1, 7):
        for model in combinations(names, size):
            ofvs[model] = min(ofvs[m] for m in combinations(model, size - 1)) - rng.exponential(1)
    result = search(
        EXHAUSTIVE + 'varsVec <- c("cl", "v"); covarsVec <- c("wt", "age", "crcl");'
        'shapes <- "lin"; criterion <- "aic"',
        script={" ".join(model): [ofv, ofv] for model, ofv in ofvs.items()},
    )
    assert result.final.ofv == ofvs[min(ofvs, key=lambda model: ofvs[model] + 2 * len(model))]
    assert len(models(result)) == len(result.ranking) == 64


def test_it_records_a_test_of_every_relation():
    gains = {"wt_lin_v": 20, "wt_power_v": 15, "race_b_v": 9, "race_c_v": 1}
    result = search(EXHAUSTIVE + "v ~ lin(wt); v ~ power(wt); v ~ cat(race)", gains)
    assert len(models(result)) == 3 * 4
    assert [(str(c.relation), c.delta_ofv, c.decision) for c in result.candidates] == [
        ('v ~ cat(race, "b")', 9, "added"),
        ('v ~ cat(race, "c")', 1, "rejected"),
        ("v ~ lin(wt)", 20, "added"),
        ("v ~ power(wt)", 15, "rejected"),
    ]


def test_a_model_that_fails_takes_no_part_and_the_summary_says_so():
    script = {"wt_lin_v": ["failed"] * 4}
    result = search(EXHAUSTIVE + "v ~ lin(wt); v ~ lin(age)", {"age_lin_v": 20}, script)
    assert texts(result.selected) == ["v ~ lin(age)"]
    assert "1 of the models compared failed" in result.notes[0]


def test_max_models_is_the_limit():
    scm = EXHAUSTIVE + "v ~ lin(wt); v ~ power(wt); v ~ cat(race); maxModels <- "
    assert len(search(scm + "12").ranking) == 12
    with pytest.raises(Refusal, match="maxModels"):
        search(scm + "11")


def test_a_subset_that_only_found_a_lower_basin_does_not_win():
    script = {"": [BASE, BASE - 30, BASE - 30], "wt_lin_v": [BASE - 31]}
    script |= {"age_lin_v": [BASE - 1, BASE - 31], "age_lin_v wt_lin_v": [BASE - 32] * 2}
    result = search(EXHAUSTIVE + "v ~ lin(wt); v ~ lin(age)", script=script)
    assert (result.selected, result.final.ofv) == ((), BASE - 30)
