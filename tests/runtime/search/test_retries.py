from dataclasses import replace

import numpy as np
import pytest
from made_up_search import BASE, Engine, attempts_at, moves, search, texts

ONE = 'v ~ power(wt); searchType <- "forward"; '
UNAIDED = ONE + "profileInitOnStall <- FALSE; "
BETA, GAIN = "cov_wt_power_v", {"wt_power_v": 20}
BACKWARD = 'includedRelations <- c(v ~ lin(wt), v ~ lin(age)); searchType <- "backward"'


def tried(scm, *turns, **parts):
    result = search(scm, GAIN, {"wt_power_v": turns}, **parts)
    return result, attempts_at(result, "v ~ power(wt)")


@pytest.mark.parametrize(
    ("turn", "cause"),
    [("failed", "failed"), ("not_converged", "not_converged"), (BASE + 0.011, "above_parent")],
)
def test_an_invalid_attempt_is_retried(turn, cause):
    result, (first, second) = tried(UNAIDED, turn)
    assert (first.cause, second.cause, second.number) == (cause, "", 2)
    assert cause in second.reason
    assert (result.candidates[0].fit, result.candidates[0].decision) == (second, "added")


@pytest.mark.parametrize("retries", [0, 1, 3, 6])
def test_a_candidate_without_a_valid_attempt_fails_and_the_summary_says_so(retries):
    result, attempts = tried(UNAIDED + f"maxRetries <- {retries}", *[BASE + 5] * 9)
    assert len(attempts) == len({attempt.key for attempt in attempts}) == 1 + retries
    (test,) = result.candidates
    assert (test.decision, test.status, test.ofv, test.p) == ("failed", "failed", None, None)
    assert moves(result) == ["forward 1 failed None"]
    assert "1 of 1 tests failed" in result.notes[0]


def test_an_unconverged_fit_never_wins_a_step():
    script = {"wt_lin_v": ["not_converged"] * 4}
    result = search("v ~ lin(wt); v ~ power(wt)", GAIN, script)
    assert texts(result.selected) == ["v ~ power(wt)"]


def test_odd_retries_perturb_the_start_and_even_ones_start_near_zero():
    scm = UNAIDED + "inits <- list(power = 0.75); retrySmallInit <- 0.03"
    _, (first, odd, even, third) = tried(scm, *["failed"] * 3)
    assert even.job.start == {**first.job.start, BETA: 0.03}
    for retry in (odd, third):
        ratios = [retry.job.start[name] / value for name, value in first.job.start.items()]
        assert all(ratio > 0 and ratio != 1 for ratio in ratios)


def test_the_perturbation_is_log_normal_with_the_stated_sd_and_follows_the_seed():
    def logs(seed):
        scm = UNAIDED + "inits <- list(power = 0.75); retryPerturbSD <- 0.2; maxRetries <- 100"
        _, attempts = tried(scm, *["failed"] * 101, control=f"seed <- {seed}")
        return [np.log(attempt.job.start[BETA] / 0.75) for attempt in attempts[1::2]]

    assert logs(1) == logs(1) != logs(2)
    assert np.std(logs(1) + logs(2)) == pytest.approx(0.2, rel=0.25)


def test_retries_start_inside_the_bounds():
    scm = "v ~ proportional(wt); retrySmallInit <- 5; retryPerturbSD <- 3; maxRetries <- 20"
    result = search(scm, script={"wt_proportional_v": ["failed"] * 21})
    for attempt in result.attempts[1:]:
        (effect,) = attempt.job.effects
        assert effect.lower < attempt.job.start[effect.name] < effect.upper
        assert attempt.job.start["sd"] > 0


@pytest.mark.parametrize(
    ("setting", "control", "allowed"),
    [("", "", 0.01), ("retryOFVTolerance <- 2", "", 2.01), ("", 'est <- "saem"', 10.01)],
)
def test_the_nesting_rule_allows_its_tolerance(setting, control, allowed):
    result, attempts = tried(UNAIDED + setting, BASE + allowed - 0.001, control=control)
    assert (len(attempts), result.candidates[0].p) == (1, 1)
    assert len(tried(UNAIDED + setting, BASE + allowed + 0.001, control=control)[1]) == 2


def test_a_large_drop_is_suspect_only_past_max_delta_ofv():
    assert len(tried(ONE, BASE - 900)[1]) == 1
    result, (first, second) = tried(ONE + "maxDeltaOFV <- 100", BASE - 900)
    assert (first.cause, result.final) == ("max_delta_ofv", second)


def test_exhausted_retries_use_the_best_valid_attempt_unless_told_to_fail():
    scm, turns = ONE + "maxDeltaOFV <- 10; ", (970, 950, 960, 980)
    assert tried(scm, *turns)[0].final.ofv == 950
    result, _ = tried(scm + "retryFailOnExhaustion <- TRUE", *turns)
    assert (result.candidates[0].decision, result.selected) == ("failed", ())


def test_profile_init_starts_from_a_profile_with_all_else_frozen():
    result, (profile, fit) = tried(ONE + "profileInit <- TRUE")
    assert (profile.purpose, profile.result.estimated) == ("profile", (BETA,))
    assert fit.job.start == {**result.base.result.estimates, BETA: 0.25}


def test_a_stalled_candidate_is_profiled_and_refitted():
    result, attempts = tried(ONE + "maxRetries <- 0", BASE)
    assert [attempt.purpose for attempt in attempts] == ["model", "profile", "model"]
    assert "stalled" in attempts[2].reason
    assert result.final is attempts[2]
    assert len(tried(UNAIDED, BASE)[1]) == 1


def test_stall_tol_says_what_has_stalled_and_the_better_attempt_stands():
    assert len(tried(ONE, BASE - 5)[1]) == 1
    result, attempts = tried(ONE + "stallTol <- 6", BASE - 5, BASE - 4)
    assert (len(attempts), result.final) == (3, attempts[0])


def test_a_smaller_model_below_its_parent_refits_the_parent_and_repeats_the_step():
    result = search(BACKWARD, {"wt_lin_v": 30, "age_lin_v": 10}, {"age_lin_v wt_lin_v": [985]})
    assert moves(result)[2:] == [
        "backward 1 refitted v ~ lin(age)",
        "backward 1 retained v ~ lin(age)",
    ]
    assert [test.delta_ofv for test in result.candidates] == [10, 30]
    assert (result.final.number, result.final.job.start["cov_age_lin_v"]) == (2, 0)
    assert len(attempts_at(result, "v ~ lin(wt)")) == 2


def test_a_step_is_repeated_twice_at_most():
    script = {"age_lin_v wt_lin_v": [985, 975, 965, 900], "wt_lin_v": [980, 970, 960]}
    result = search(BACKWARD + "; restart <- TRUE", {"age_lin_v": 10}, script)
    assert sum(d.decision == "refitted" for d in result.decisions) == 2
    assert [test.decision for test in result.candidates] == ["failed", "retained"]


def test_a_parent_that_cannot_be_refitted_fails_the_test():
    result = search(BACKWARD, {"wt_lin_v": 30}, {"age_lin_v wt_lin_v": [985] * 5})
    assert [test.decision for test in result.candidates] == ["failed", "retained"]
    assert [a.cause for a in result.attempts[-4:]] == ["above_parent"] * 4


def test_a_backward_candidate_may_not_end_above_a_model_nested_in_it():
    result = search(BACKWARD, {"wt_lin_v": 30}, {"wt_lin_v": [BASE + 1] * 2})
    attempts = attempts_at(result, "v ~ lin(wt)")
    assert [attempt.cause for attempt in attempts] == ["above_parent", "above_parent", ""]
    assert attempts[2].job.start == {**result.base.result.estimates, "cov_wt_lin_v": 0.01}
    assert texts(result.selected) == ["v ~ lin(wt)"]


def test_a_backward_candidate_is_retried():
    result = search(BACKWARD, {"wt_lin_v": 30}, {"wt_lin_v": ["failed", "not_converged"]})
    assert (texts(result.selected), result.final.number) == (["v ~ lin(wt)"], 3)


@pytest.mark.parametrize(("model", "role"), [("", "base"), ("age_lin_v wt_lin_v", "backward")])
def test_a_search_fails_without_the_model_that_it_starts_from(model, role):
    result = search(BACKWARD, script={model: ["failed"] * 4})
    assert role in result.failure
    assert (result.candidates, result.decisions[-1].decision) == ((), "failed")
    assert len({attempt.key for attempt in result.attempts}) == len(result.attempts)


def test_a_decision_within_sampling_error_brings_a_note():
    engine = Engine({"wt_power_v": 4})
    result = search(ONE, engine=lambda *args: replace(engine(*args), ofv_error=0.1))
    assert "another seed" in result.notes[0]
