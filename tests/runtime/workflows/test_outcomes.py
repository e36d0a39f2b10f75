"""Searches, ratios, simulations and studies of endpoints that are not normal."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import covaria
from covaria.compiler.errors import Refusal
from covaria.compiler.model.edit import with_term
from covaria.compiler.model.outcomes import ratio_scale
from covaria.compiler.model.parameters import back_transform
from covaria.compiler.spec import read_spec
from covaria.compiler.text.parser import parse_expression
from covaria.compiler.text.printer import statement_text

SPECS = Path(__file__).parents[3] / "specs"
STUDY = """
ini({ th <- -3 })
model({ h <- exp(th); e ~ hazard(h%s) })
scm({ varsVec <- "h"; catvarsVec <- "SEX" })
population({ SEX ~ categorical(f = 0.5, m = 0.5) })
design({ subjects <- 300; sample(5, 10, 20); missedSamples <- 0.5 })
truth({ h ~ 0.7 * cat(SEX, "m") })
study({ replicates <- 3; failures <- "count" })
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def written(text):
    Path("own.model").write_text(text)
    return "own.model"


@pytest.mark.parametrize(
    ("body", "name", "edited", "title"),
    [
        ("x <- a + t; y ~ bern(expit(x))", "x", "x <- x + z", "odds ratio"),
        ("x <- a; p <- 1 / (1 + exp(-x)); y ~ bern(p)", "x", "x <- x + z", "odds ratio"),
        ("x <- a; p <- expit(1 - x); y ~ c(p)", "x", "x <- x + z", "odds ratio"),
        ("p <- expit(a + t); y ~ bern(p)", "a", "a <- a + z", "odds ratio"),
        ("p <- expit(a); y ~ binom(4, p)", "p", "p <- expit(a + z)", "odds ratio"),
        ("x <- a; y ~ pois(t * exp(x))", "x", "x <- x + z", "rate ratio"),
        ("m <- a; y ~ nbinomMu(2, t * m)", "m", "m <- a * exp(z)", "rate ratio"),
        ("m <- a; p <- 1 - exp(-m); y ~ bern(p)", "m", "m <- a * exp(z)", "ratio"),
        ("d/dt(c) <- a; h <- exp(c); y ~ hazard(h)", "h", "h <- exp(c + z)", "hazard ratio"),
        ("k <- exp(a); y ~ hazard(t^k)", "k", "k <- exp(a + z)", "ratio"),
        ("x <- a; y <- expit(x); y ~ add(1)", "x", "x <- a * exp(z)", "ratio"),
    ],
)
def test_a_relation_acts_on_the_scale_of_an_outcomes_parameter(body, name, edited, title):
    model = read_spec(f"ini({{a <- 1}})\nmodel({{{body}}})").model
    changed = with_term(model, name, parse_expression("z"))
    assert edited in map(statement_text, changed.statements)
    assert ratio_scale(changed, name).title == title


@pytest.mark.parametrize(
    ("spec", "relation", "coefficient", "truth", "kind"),
    [
        ("adverse-event", "p ~ lin(AGE)", "cov_AGE_lin_p", 0.05, "odds ratio"),
        ("time-to-event", 'h ~ cat(STAGE, "late")', "cov_STAGE_late_h", 0.8, "hazard ratio"),
    ],
)
def test_each_example_finds_its_true_relation(spec, relation, coefficient, truth, kind):
    covaria.run(SPECS / f"{spec}.model", set=["scm.outputDir='out'"])
    final = covaria.fit("out/final.model").parameters.loc[coefficient]
    assert abs(final.estimate - truth) < 2 * final.se
    ratios = covaria.relevance(covaria.runs().query("kind == 'scm'").run_id.iloc[0])
    row = ratios.query("selected and relation == @relation").iloc[-1]
    span = 1 if isinstance(row.value, str) else row.value - row.reference
    assert (row.relation, row.kind) == (relation, kind)
    assert row.ratio == pytest.approx(np.exp(final.estimate * span), rel=1e-3)


@pytest.mark.parametrize("option", ["", ", repeated = TRUE", ", interval = TRUE"])
def test_a_study_of_events_writes_trials_that_fit_as_they_did(option):
    covaria.run(written(STUDY % option), workers=1)
    data = covaria.replicate_data()
    counts = data.query("SEX == 'f'").groupby("ID").DV.sum()
    expected = 20 * np.exp(-3) if "repeated" in option else -np.expm1(-20 * np.exp(-3))
    assert counts.mean() == pytest.approx(expected, rel=0.2)
    assert data.query("DV == 1").TIME.isin([5, 10, 20]).all() == ("interval" in option)
    found = covaria.run(written((STUDY % option).partition("population")[0]), data=data)
    assert len(found.selected) == 1


def test_simulated_events_get_rows_of_their_own_with_the_covariates_of_that_time():
    design = pd.DataFrame({"ID": 1, "TIME": [0, 1, 2], "EVID": [2, 2, 0], "ON": [0, 1, 0]})
    spec = written("ini({h <- 30})\nmodel({e ~ hazard(h * ON, repeated = TRUE)})")
    drawn = covaria.simulate(spec, data=design)
    events = drawn.query("DV == 1")
    assert 15 < len(events) < 45
    assert events.TIME.between(1, 2).all()
    assert (events.ON == 1).all() and (events.EVID == 0).all()
    assert covaria.fit(spec, data=drawn).estimates["h"] == pytest.approx(len(events), rel=1e-3)


def test_scales_are_seen_through_a_mixture_and_in_a_familys_arguments():
    body = "x <- exp(mix(a, expit(b), c)); y ~ nbinomMu(exp(d), x)"
    model = read_spec(f"ini({{a <- 1; b <- 1; c <- 1; d <- 1}})\nmodel({{{body}}})").model
    assert [back_transform(model, name).kind for name in "abcd"] == ["exp", "expit", "exp", "exp"]


def test_the_manuals_models_are_read():
    manual = (SPECS.parent / "docs" / "likelihoods.md").read_text("utf-8")
    models = [read_spec(text).model for text in re.findall(r"(?s)```r\n(.*?)```", manual)]
    assert [(model.normal, model.correlated) for model in models] == [(False, False), (True, True)]


def test_a_fit_says_that_it_has_priors():
    spec = written("ini({m <- 1; prior(m) ~ dnorm(2, 1)})\nmodel({y ~ pois(m)})")
    fit = covaria.fit(spec, data=pd.DataFrame({"ID": [1, 2, 3], "TIME": 1, "DV": [0, 3, 1]}))
    assert "include the priors on m" in str(fit)
    assert fit.to_dict()["aic"] == pytest.approx(fit.ofv + 2)


def test_what_would_draw_from_ll_is_refused():
    spec = written((STUDY % "").replace("e ~ hazard(h)", "ll(e) ~ DV * log(h) - h"))
    with pytest.raises(Refusal, match="e cannot be simulated"):
        covaria.run(spec)


def test_the_exposure_behind_a_hazard_is_that_of_its_compartments():
    fit = covaria.fit(SPECS / "time-to-event.model", set=["control.maxOuterIterations=0"])
    for curve in (None, "central / v"):
        found = covaria.exposure(fit, of=curve, design="design({ dose(100) })", subjects=2)
        assert list(found.subjects["auc"]) == pytest.approx([100 / 25] * 2, rel=1e-4)
    with pytest.raises(Refusal, match="no compartment"):
        covaria.exposure(covaria.fit(SPECS / "adverse-event.model"))
