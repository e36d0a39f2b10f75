"""A search over choices from end to end, on data that a known variant generated."""

import logging
from pathlib import Path

import pandas as pd
import pytest
from pk_problems import dose, population, samples

import covaria
from covaria.compiler.choices.check import check_forms
from covaria.compiler.errors import Refusal
from covaria.compiler.spec import load_spec
from covaria.runtime.display import Table

CHOICES = """
data({ if (input == "zero-order") modelled <- c(central = "dur") })
choices({ input <- c("first-order", "zero-order"); optional(eta.v) })
ini({
  tcl <- log(4); tv <- log(40); tka <- 0; tdur <- log(2.5); sd <- 0.1
  eta.cl ~ 0.1; eta.v ~ 0.1
})
model({
  cl <- exp(tcl + eta.cl)
  v <- exp(tv + eta.v)
  if (input == "first-order") ka <- exp(tka) else dur(central) <- exp(tdur)
  linCmt() ~ prop(sd)
})
scm({ cl ~ power(WT); saveModels <- FALSE; enumerateUpTo <- 0 })
"""
STUDY = """
procedures({ whole <- scm(); held <- scm(searchChoices = FALSE) })
population({ WT ~ lognormal(median = 70, sdlog = 0.3) })
design({ subjects <- 30; dose(amt = 100, time = 0); sample(0.5, 1, 2, 3, 5, 9, 16) })
truth({ input <- "zero-order"; eta.v <- TRUE; cl ~ 1.5 * power(WT, center = 70) })
study({ replicates <- 2; failures <- "count" })
"""
TRUE = {"input": "zero-order", "eta.v": True}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(path := tmp_path_factory.mktemp("choices"))
        patch.delenv("COVARIA_REGISTRY", raising=False)
        yield path


@pytest.fixture(scope="module")
def study(folder):
    return covaria.study(CHOICES + STUDY, workers=1)


@pytest.fixture(scope="module")
def data(study):
    covaria.replicate_data(study, replicate=1).to_csv("trial.csv", index=False)
    return Path("trial.csv").resolve()


@pytest.fixture(scope="module")
def search(data):
    return covaria.run(CHOICES, data=data)


def test_a_study_counts_how_often_each_choice_was_right(study, data):
    whole, held = study.to_dict()["scenarios"]
    assert whole["exact_model"]["rate"] == 1
    assert [(c["choice"], c["value"], c["rate"], c["true"]) for c in whole["choices"]] == [
        ("eta.v", "TRUE", 1, True),
        ("input", "zero-order", 1, True),
    ]
    assert held["choices"] == []
    assert any("fitted (under held) with" in line for line in held["differences"])
    assert [*pd.read_csv(data)] == ["ID", "TIME", "EVID", "AMT", "DV", "WT"]


def test_the_search_finds_the_truth_and_ranks_the_rest(search):
    assert (search.choices, search.selected) == (TRUE, ["cl ~ power(WT)"])
    variants = search.variants
    assert variants.weight.sum() == pytest.approx(1)
    assert variants.score.is_monotonic_increasing
    assert covaria.show(search).to_dict()["variants"] == search.to_dict()["variants"]


def test_the_winner_is_written_as_a_plain_spec_with_its_own_data_block(search):
    search.write(None, Path("winner.model"))
    assert load_spec("winner.model").choices is None
    again = covaria.fit("winner.model", set=["control.maxOuterIterations=0"])
    assert again.ofv == pytest.approx(search.final.ofv, abs=1e-4)


def test_why_answers_for_choices_etas_and_relations(search):
    found = {name: covaria.why(search, name).to_dict()["relations"][0] for name in TRUE}
    assert {name: history["selected"] for name, history in found.items()} == TRUE
    assert found["input"]["text"][0] == "input is zero-order in the final model."
    assert [test["decision"] for test in found["eta.v"]["tests"]][-1] == "retained"
    assert "is in the final model" in str(covaria.why(search, "cl ~ WT"))
    with pytest.raises(Refusal, match="Did you mean input"):
        covaria.why(search, "inputs")
    with pytest.raises(Refusal, match=r"eta\.cl was a parameter of run .*, and not a choice"):
        covaria.why(search, "eta.cl")


def test_why_tables_a_choices_last_tests_and_tells_only_the_one_that_was_taken(search):
    (history,) = covaria.why(search, "eta.v").histories
    (table,) = (part for part in history.parts() if isinstance(part, Table))
    single = [test for test in history.tests if test.phase == "single"]
    assert [row[4] for row in table.rows if row[1] == "eta.v"] == ["added", "retained"]
    assert (f"single {single[-1].step}", "eta.v", f"{single[-1].delta_ofv:.3f}") in [
        row[:3] for row in table.rows
    ]
    (told,) = (text for text in history.to_dict()["text"] if "moved the OFV" in text)
    assert "added. Adding it to the model" in told


def test_the_report_and_the_relevance_are_of_the_winner(search):
    assert set(covaria.relevance(search).relation) == {"cl ~ power(WT)"}
    assert "selected together" in " ".join(covaria.report(search).html.split())


def test_the_search_replays_and_is_reused(search, data):
    assert covaria.replay(search).ok
    again = covaria.run(CHOICES, data=data)
    assert covaria.sql(f"SELECT bool_and(reused) FROM fits WHERE run_id = '{again.run}'").iloc[0, 0]


def test_a_bootstrap_and_a_calibration_run_the_whole_search(search):
    resampled = covaria.bootstrap(search, replicates=2, workers=1).to_dict()
    assert resampled["models"][0]["relation"] == "input = zero-order; eta.v; cl ~ power(WT)"
    assert {c["choice"]: c["rate"] for c in resampled["choices"]} == {"eta.v": 1, "input": 1}
    simulated = covaria.calibrate(search, replicates=1, workers=1).to_dict()
    assert simulated["final"]["exact_model"]["rate"] == 1
    assert simulated["nulls"][0]["exact_choices"]["rate"] == 1


def test_a_plain_fit_takes_the_starting_choices_and_says_so(data, search, caplog):
    with caplog.at_level(logging.WARNING, "covaria"):
        assert covaria.fit(CHOICES, data=data).ofv == pytest.approx(search.base.ofv)
        covaria.simulate(CHOICES, data=data)
    assert caplog.text.count("starts with (input = first-order, no optional eta") == 2


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        (
            'modelled <- c(central = "dur")',
            '{ modelled <- c(central = "dur"); keep <- TIME < 10 }',
            "other rows",
        ),
        (
            'modelled <- c(central = "dur")',
            '{ modelled <- c(central = "dur"); rename <- c(DV = "WT", WT = "DV") }',
            "cannot be compared",
        ),
        ("sd <- 0.1", "sd <- 0.1; prior(tka) ~ dnorm(0, 1)", "different priors"),
        (
            "linCmt() ~ prop(sd)",
            'f <- linCmt(); if (input == "zero-order") f ~ prop(sd) else ll(y) ~ -sd * (DV - f)^2',
            "cannot be compared",
        ),
    ],
)
def test_variants_that_cannot_be_compared_are_refused_by_check(data, old, new, words):
    with pytest.raises(Refusal, match=words):
        covaria.check(CHOICES.replace(old, new), data=data)


@pytest.mark.parametrize(("dv", "words"), [(0.0, "only some variants"), (0.1, "must predict 0")])
def test_rows_that_only_some_structures_must_predict_as_zero_are_refused_by_check(data, dv, words):
    rows = pd.read_csv(data)
    early = rows[rows.EVID == 0].head(1).assign(TIME=-1.0, DV=dv)
    pd.concat([early, rows]).to_csv("early.csv", index=False)
    baseline = 'f <- linCmt() + ifelse(input == "first-order", 0.1, 0); f ~'
    with pytest.raises(Refusal, match=words):
        covaria.check(CHOICES.replace("linCmt() ~", baseline), data="early.csv")


def test_init_keeps_an_additive_error_from_vanishing_on_zeros(data):
    rows = pd.read_csv(data)
    rows.loc[rows.TIME == 0.5, "DV"] = 0.0
    rows.to_csv("zeros.csv", index=False)
    thetas = load_spec(covaria.init("zeros.csv", choices=True)).model.thetas
    (lower,) = (theta.lower for theta in thetas if theta.name == "add.sd")
    assert lower == pytest.approx(rows.DV[rows.DV > 0].min() / 2, rel=0.05)


def test_init_writes_a_space_that_can_be_checked_and_pruned(data):
    spec = covaria.init(data, "usual.model", choices=True)
    choices = load_spec(spec).choices
    assert len(choices.distinct) == 3 * 5 * 3 * 3
    assert 'covarsVec <- c("WT")' in spec.read_text()
    pruned = ['choices.absorption=c("transit", "zero-order")', "choices.peripherals=0"]
    check_forms(load_spec(spec, pruned).choices)
    assert "variants in all" in str(covaria.check(spec, set=pruned))


def test_init_offers_no_proportional_error_beside_a_sample_before_the_dose(data):
    rows = pd.read_csv(data)
    early = rows[rows.EVID == 0].head(1).assign(TIME=-1.0, DV=0.0)
    pd.concat([early, rows]).to_csv("early.csv", index=False)
    spec = covaria.init("early.csv", choices=True)
    assert load_spec(spec).choices.declared.named["error"] == ("combined", "additive")


def test_a_studys_tally_counts_the_tests_of_several_changes_at_once(folder):
    whole = covaria.study(CHOICES + STUDY, set=["scm.enumerateUpTo=32"], workers=1)
    for asked, name in (("input", "input = zero-order"), ("cl ~ WT", "cl ~ power(WT)")):
        rows = covaria.why(whole, asked).to_dict()["tally"]
        added = {row["relation"]: row["added"] for row in rows if row["procedure"] == "whole"}
        assert added[name] == 2


@pytest.mark.parametrize(("start", "named"), [(1.5, True), (-2, False)])
def test_a_winner_whose_absorption_has_become_the_slower_rate_is_named(folder, start, named):
    text = """
    choices({ optional(eta.ka) })
    ini({ tka <- -2.5; tcl <- 1; v <- fix(1.7); sd <- 0.1; eta.cl ~ 0.02; eta.ka ~ 0.1 })
    model({ ka <- exp(tka + eta.ka); cl <- exp(tcl + eta.cl); linCmt() ~ add(sd) })
    scm({ saveModels <- FALSE })
    """
    rows = population([dose(), *samples()], 20)
    data = rows.assign(DV=covaria.simulate(text, data=rows)["DV"])
    found = covaria.scm(text, data=data, set=[f"ini.tka={start}"])
    assert found.to_dict()["final"]["estimates"]["tka"] == pytest.approx(-2.5, abs=0.1)
    assert ("may have changed places" in " ".join(str(found).split())) == named
