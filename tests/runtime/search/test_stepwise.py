import logging
import threading
from dataclasses import replace

import pytest
from made_up_search import BASE, Engine, models, moves, search, table_of, texts

from covaria.runtime.estimate.job import ROUGH_OFV
from covaria.runtime.search.results import Memory

THREE = "v ~ lin(wt); v ~ lin(age); v ~ lin(crcl); "
GAINS = {"wt_lin_v": 30, "age_lin_v": 5, "crcl_lin_v": 1}
WRITTEN = {
    "ini": "cov_wt_lin_v <- 0.1; cov_age_lin_v <- 0.1",
    "on_v": "+ cov_wt_lin_v * (wt - 70) + cov_age_lin_v * (age - 40)",
}


def test_forward_then_backward_fits_each_model_once():
    result = search(THREE, GAINS)
    assert moves(result) == [
        "forward 1 added v ~ lin(wt)",
        "forward 2 added v ~ lin(age)",
        "forward 3 rejected v ~ lin(crcl)",
        "backward 1 dropped v ~ lin(age)",
        "backward 2 retained v ~ lin(wt)",
    ]
    assert [d.threshold for d in result.decisions] == [0.05] * 3 + [0.01] * 2
    assert [c.delta_ofv for c in result.candidates] == [5, 1, 30, 5, 1, 1, 5, 30, 30]
    assert len(models(result)) == len({a.relations for a in result.attempts}) == 7
    assert (result.base.ofv, result.final.ofv, result.notes) == (BASE, BASE - 30, ())


def test_a_candidate_starts_at_its_parent_s_estimates_and_its_inits():
    result = search(THREE + "inits <- list(lin = list(est = 0.02, lower = -1, upper = 3))", GAINS)
    job = result.candidates[3].fit.job
    assert job.start == {**result.candidates[2].fit.result.estimates, "cov_age_lin_v": 0.02}
    assert {(effect.lower, effect.upper) for effect in job.effects} == {(-1, 3)}


def test_a_shape_that_is_in_puts_the_others_out_but_a_level_does_not():
    gains = {"wt_lin_v": 30, "wt_power_v": 29, "race_b_v": 20, "race_c_v": 10}
    result = search("v ~ lin(wt); v ~ power(wt); v ~ cat(race)", gains)
    assert texts(result.selected) == ['v ~ cat(race, "b")', 'v ~ cat(race, "c")', "v ~ lin(wt)"]


def test_included_relations_join_at_the_backward_phase_and_may_leave():
    scm = "v ~ lin(wt); includedRelations <- c(v ~ lin(crcl), v ~ log(wt), cl ~ lin(age))"
    assert moves(search(scm, GAINS | {"age_lin_cl": 9})) == [
        "forward 1 added v ~ lin(wt)",
        "backward 0 excluded v ~ log(wt)",
        "backward 0 included cl ~ lin(age)",
        "backward 0 included v ~ lin(crcl)",
        "backward 1 dropped v ~ lin(crcl)",
        "backward 2 retained cl ~ lin(age)",
    ]


def test_a_forward_search_says_that_it_leaves_included_relations_out():
    result = search('includedRelations <- v ~ lin(wt); searchType <- "forward"', GAINS)
    assert (moves(result), result.selected) == (["scope 0 excluded v ~ lin(wt)"], ())


def test_a_backward_search_starts_from_all_candidates():
    result = search(THREE + 'v ~ log(wt); searchType <- "backward"', GAINS)
    assert {test.phase for test in result.candidates} == {"backward"}
    assert len(result.candidates[0].parent.relations) == 3
    assert texts(result.selected) == ["v ~ lin(wt)"]


def test_a_backward_search_tests_the_terms_in_the_model_s_text():
    result = search('searchType <- "backward"', GAINS, **WRITTEN)
    assert moves(result) == ["backward 1 dropped v ~ lin(age)", "backward 2 retained v ~ lin(wt)"]
    job = result.final.job
    assert (job.effects, job.frozen, job.start["cov_age_lin_v"]) == ((), {"cov_age_lin_v"}, 0)


def test_a_pair_in_the_model_s_text_is_no_candidate():
    result = search('v ~ power(WT); v ~ lin(age); searchType <- "forward"', GAINS, **WRITTEN)
    assert (moves(result), result.candidates) == (["scope 0 excluded v ~ power(WT)"], ())


def test_fixed_relations_are_in_every_model_and_never_tested():
    result = search(THREE + "fixedRelations <- c(v ~ lin(crcl), cl ~ 0.75 * power(wt))", GAINS)
    assert texts(result.selected) == ["cl ~ power(wt)", "v ~ lin(crcl)", "v ~ lin(wt)"]
    assert set(texts(test.relation for test in result.candidates)) == {
        "v ~ lin(wt)",
        "v ~ lin(age)",
    }
    for attempt in result.attempts:
        assert attempt.job.frozen == {"cov_wt_power_cl"}
        assert attempt.result.estimates["cov_wt_power_cl"] == 0.75
        assert "cov_crcl_lin_v" in attempt.result.estimated


@pytest.mark.parametrize("parts", [{}, WRITTEN])
def test_overrides_decide_and_are_recorded_with_their_reasons(parts):
    result = search(
        THREE + 'forceIn <- list(v ~ lin(age), reason = "in the label");'
        'forceOut <- list(v ~ lin(wt), reason = "the scale was broken")',
        GAINS,
        **parts,
    )
    assert texts(result.selected) == ["v ~ lin(age)"]
    assert texts(test.relation for test in result.candidates) == ["v ~ lin(crcl)"]
    assert [(d.phase, d.decision, d.reason) for d in result.decisions[:2]] == [
        ("override", "forced_in", "in the label"),
        ("override", "forced_out", "the scale was broken"),
    ]


def test_scope_reduction_sets_weak_candidates_aside_until_nothing_else_enters():
    scm = THREE + 'cl ~ lin(wt); cl ~ lin(age); searchType <- "forward"; scopeReduction <- TRUE'
    script = {"age_lin_v wt_lin_cl wt_lin_v": [BASE - 35.5], "age_lin_v crcl_lin_v wt_lin_v": [950]}
    script["age_lin_cl age_lin_v crcl_lin_v wt_lin_v"] = [949]
    script["age_lin_v crcl_lin_v wt_lin_cl wt_lin_v"] = [949]
    result = search(scm, GAINS | {"wt_lin_cl": 4}, script)
    steps = [[str(c.relation) for c in result.candidates if c.step == k] for k in (2, 3, 4, 5)]
    assert steps == [
        ["cl ~ lin(wt)", "v ~ lin(age)"],
        ["cl ~ lin(wt)"],
        ["cl ~ lin(age)", "v ~ lin(crcl)"],
        ["cl ~ lin(age)", "cl ~ lin(wt)"],
    ]
    assert "forward 1 set_aside v ~ lin(crcl)" in moves(result)
    assert "forward 4 added v ~ lin(crcl)" in moves(result)


def test_a_second_search_reuses_the_fits_unless_it_restarts():
    memory, engine = Memory(), Engine(GAINS)
    first = search(THREE, GAINS, run={"recorder": memory})
    second = search(THREE, engine=engine, run={"recorder": memory})
    assert (engine.jobs, moves(second)) == ([], moves(first))
    assert all(attempt.reused for attempt in second.attempts)
    search(THREE + "restart <- TRUE", engine=engine, run={"recorder": memory})
    assert len(engine.jobs) == 7 + 2  # each relation that enters has its basin tested


@pytest.mark.parametrize(
    "change",
    [
        "centers <- c(wt = 70)",
        "inits <- list(lin = 0.1)",
        "inits <- list(lin = list(upper = 9))",
        "customShapes <- list(lin = cov^2)",
    ],
)
def test_a_fit_of_another_term_is_never_reused(change):
    run = {"recorder": Memory()}
    search("v ~ lin(wt)", run=run)
    assert [a.reused for a in search(f"v ~ lin(wt); {change}", run=run).attempts] == [True, False]


@pytest.mark.parametrize(("workers", "seconds", "threaded"), [(1, 1, 0), (2, 0, 0), (2, 1, 1)])
def test_workers_share_heavy_fits_and_change_nothing(workers, seconds, threaded, monkeypatch):
    monkeypatch.setattr("covaria.runtime.search.run.cores", lambda: 2)
    engine, threads = Engine(GAINS, {"age_lin_v": ["failed"]}, seconds), set()

    def watched(problem, job):
        threads.add(threading.get_ident())
        return engine(problem, job)

    result = search(THREE + f"workers <- {workers}", engine=watched)
    alone = search("v ~ lin(crcl); v ~ lin(age); v ~ lin(wt)", GAINS, {"age_lin_v": ["failed"]})
    assert [a.key for a in result.attempts] == [a.key for a in alone.attempts]
    assert (len(threads) > 1) == threaded


def test_the_summary_tells_of_fits_that_ended_against_a_jump():
    engine = Engine(GAINS)
    rough = search(THREE, engine=lambda *asked: replace(engine(*asked), message=ROUGH_OFV))
    assert any("local optima" in note for note in rough.notes)
    assert not search(THREE, GAINS).notes


def test_the_recorder_hears_of_a_fit_before_anything_that_refers_to_it():
    heard = []

    class Listener(Memory):
        def attempt(self, attempt):
            heard.append(attempt)

        def candidate(self, candidate):
            assert candidate.fit in heard
            assert candidate.parent in heard
            heard.append(candidate)

        def decision(self, decision):
            assert decision.fit in heard
            heard.append(decision)

    result = search(THREE, GAINS, run={"recorder": Listener()})
    assert set(heard) == {*result.attempts, *result.candidates, *result.decisions}


def test_verbose_shows_every_candidate(caplog):
    with caplog.at_level(logging.INFO, "covaria"):
        search(THREE, GAINS)
        assert not caplog.text
        search(THREE + "verbose <- TRUE", GAINS)
    assert caplog.text.count("v ~ lin(crcl)") == 3


@pytest.mark.parametrize(
    ("subjects", "rows", "words"), [(49, 4, "under 50 subjects"), (50, 1, "than etas")]
)
def test_small_or_sparse_data_bring_a_note(subjects, rows, words):
    (note,) = search("v ~ lin(wt)", table=table_of(rows, wt=range(subjects))).notes
    assert words in note
    assert "calibrate" in note


def test_a_relation_gets_no_credit_for_a_change_of_basin():
    script = {"": [BASE, BASE - 30, BASE - 30], "wt_lin_v": [BASE - 31]}
    script |= {"age_lin_v": [BASE - 1, BASE - 31]}
    result = search("v ~ lin(wt); v ~ lin(age)", script=script)
    assert moves(result)[0] == "forward 1 refitted v ~ lin(wt)"
    assert (result.selected, result.base.ofv) == ((), BASE - 30)
    assert [candidate.delta_ofv for candidate in result.candidates] == [1, 1]
