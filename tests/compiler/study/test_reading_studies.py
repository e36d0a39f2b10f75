from math import exp, log, pi, sin, sqrt
from pathlib import Path

import pytest
from scipy import stats
from study_specs import BLOCKS, scenarios

from covaria.compiler.errors import Refusal
from covaria.compiler.settings.table import reference
from covaria.compiler.study.design import DesignSettings, Dose, Sample
from covaria.compiler.study.differences import differences
from covaria.compiler.study.distributions import moments
from covaria.compiler.study.plan import StudySettings

PEOPLE, VISITS = BLOCKS["population"], BLOCKS["design"]
MANUAL = (Path(__file__).parents[3] / "docs/studies.md").read_text(encoding="utf-8")


def score_correlation(first, second, pearson):
    lines = f"A ~ {first}; B ~ {second}; cor(A, B) <- {pearson}; {PEOPLE}"
    factor = scenarios(population=lines)[0].population.score_factor
    return (factor @ factor.T)[0, 1]


def test_correlations_of_scores_follow_the_closed_forms():
    lognormal = log(1 + 0.6 * sqrt((exp(0.25) - 1) * (exp(1) - 1))) / 0.5
    assert score_correlation("lognormal(1, 0.5)", "lognormal(9, 1)", 0.6) == pytest.approx(
        lognormal
    )
    uniform = 2 * sin(pi * -0.7 / 6)
    assert score_correlation("uniform(0, 1)", "uniform(2, 9)", -0.7) == pytest.approx(uniform)
    biserial = 0.3 * sqrt(0.1 * 0.9) / stats.norm.pdf(stats.norm.ppf(0.1))
    found = score_correlation("normal(5, 2)", "categorical(a = 0.1, b = 0.9)", 0.3)
    assert found == pytest.approx(biserial, abs=1e-3)
    halves = "categorical(0.5, 0.5)"
    assert score_correlation(halves, halves, 0.8) == pytest.approx(sin(pi * 0.8 / 2), abs=1e-3)


def test_a_truncated_normal_has_the_moments_of_scipy():
    population = scenarios(population=f"A ~ normal(50, 20, min = 18, max = 65); {PEOPLE}")[
        0
    ].population
    expected = stats.truncnorm.stats(-1.6, 0.75, 50, 20)
    assert moments(population.distributions["A"]) == pytest.approx(expected)


def test_scenarios_cross_a_list_with_a_grid_and_reach_every_block():
    found = scenarios(
        ini=BLOCKS["ini"].replace("0.1", "noise"),
        design="subjects <- n; dose(100); sample(times)",
        scm="cl ~ power(WT); pVal$fwd <- p",
        scenarios="""times <- list(rich = c(1, 2, 4), sparse = 8)
            scenario(n = 20, noise = 0.2, p = 0.1); scenario(n = 40, noise = 0.3, p = 0.01)""",
    )
    assert [(s.factors["n"], s.factors["times"]) for s in found] == [
        (20, "rich"), (20, "sparse"), (40, "rich"), (40, "sparse"),
    ]  # fmt: skip
    assert found[0].design.visits[1].action.times == (1, 2, 4)
    assert found[3].design.visits[1].action.times == (8,)
    assert found[3].truth.values["prop.sd"] == 0.3
    assert found[3].procedures["scm"].settings.p_values.forward == 0.01


def test_a_procedure_changes_the_scm_block():
    (scenario,) = scenarios(
        scm="cl ~ power(WT); pVal$fwd <- 0.2",
        procedures='a <- scm(); b <- scm(v ~ lin(WT), pVal = list(bck = 0.001), criterion = "aic")',
    )
    a, b = scenario.procedures.values()
    assert (a.settings.p_values.forward, a.settings.criterion, len(a.candidates)) == (0.2, "lrt", 1)
    assert (b.settings.p_values.backward, b.settings.criterion) == (0.001, "aic")
    assert [*map(str, b.candidates)] == ["cl ~ power(WT)", "v ~ lin(WT)"]


def test_a_true_effect_is_centred_on_the_median_unless_it_says_otherwise():
    (scenario,) = scenarios(truth="cl ~ 1 * power(WT); v ~ c(0.01, 0) * hockey(WT, center = 60)")
    assert [effect.center for effect in scenario.truth.effects] == pytest.approx([70, 60])


def test_differences_from_the_generating_model_are_named():
    assert differences(scenarios()[0]) == []
    (scenario,) = scenarios(
        truthIni=BLOCKS["ini"] + "; q <- 1; vp <- 30; add.sd <- 0.1",
        truthModel=BLOCKS["model"] + " + add(add.sd)",
        truth="cl ~ 0.01 * lin(WT); v ~ 1 * power(WT)",
    )
    found = differences(scenario)
    assert [line.split(":")[0] for line in found] == [
        "Compartments",
        "Residual error",
        "Shape",
        "Scope",
    ]
    assert "peripheral1" in found[0] and "add(add.sd)" in found[1]


THREE = "A ~ normal(0, 1); B ~ normal(0, 1); C ~ normal(0, 1); cor(A, B) <- 0.9; cor(A, C) <- 0.9"


@pytest.mark.parametrize(
    ("block", "body", "words"),
    [
        ("population", f"{PEOPLE}; {THREE}; cor(B, C) <- -0.9", "no population .* of A, B, C is"),
        ("population", f"{PEOPLE}; cor(WT, SEX) <- 0.9", "no population .* allow only -0.7"),
        ("population", f"{PEOPLE}; cor(WT, AGE) <- 0.1", "AGE has no distribution"),
        ("population", f"{PEOPLE}; cor(WT, SEX) <- 0.1; cor(sex, wt) <- 0.2", "already set"),
        ("population", f"{PEOPLE}; R ~ categorical(a = 0.5, b = 0.6)", "sum to 1.1, not 1"),
        ("population", f"{PEOPLE}; R ~ lognormel(1, 2)", "Did you mean lognormal"),
        ("population", f"{PEOPLE}; R ~ normal(1)", "needs a finite sd"),
        ("population", f"{PEOPLE}; R ~ normal(1.7, 0.1, min = 150)", "almost none"),
        ("population", f"{PEOPLE}; R <- normal(1, 2)", "a distribution follows ~"),
        ("population", f"{PEOPLE}; wt ~ normal(1, 2)", "defined twice"),
        ("population", f"{PEOPLE}; A <- B; B <- WT", "B is read before"),
        ("population", f"{PEOPLE}; BMI <- WT / HT^2", "unknown covariate HT"),
        ("truth", "cl ~ 0.5 * power(WGT, center = 70)", "unknown covariate WGT\n.*\n.*\nDid you"),
        ("truth", "cl ~ 0.5 * power(WGT)", "unknown covariate WGT"),
        ("truth", "cl ~ 0.5 * lin(SEX)", "no continuous distribution"),
        ("truth", "ka ~ 0.5 * power(WT)", "no parameter ka"),
        ("truth", "cl ~ power(WT)", "no effect and no value"),
        ("truth", "cl ~ 1 * cat(SEX)", "needs a level"),
        ("truth", "cl ~ 1 * hockey(WT)", "takes 2"),
        ("truth", "cl ~ 1 * lin(WT); cl ~ 1 * power(WT)", "already has an effect"),
        ("truth", "eta.cl <- -1", "not positive definite"),
        ("design", "dose(100); sample(1)", "needs subjects"),
        ("design", "subjects <- 9; dose(100)", "no samples"),
        ("design", f"{VISITS}; dose(1, addl = 2)", "need ii"),
        ("design", f"{VISITS}; dose(1, rate = -2)", "no meaning to a rate of -2"),
        ("design", f'{VISITS}; dose(1, cmt = "gut")', "unknown compartment gut"),
        ("design", f'{VISITS}; sample(2, arm = "b")', "unknown arm b"),
        ("design", "subjects <- 1e5; sample(1:100)", "more than 2,000,000 rows"),
        ("design", "subjects <- 9; sample(0); dose(1, ii = 8, ss = 1)", "can precede the steady"),
        ("design", "subjects <- 9; dose(1, 9, 8, ss = 1); sample(10, window = 2)", "can precede"),
        ("design", f"{VISITS}; arms <- c(EU = 1, NA = 1)", "NA is a missing value"),
        ("population", "R ~ categorical(EU = 0.5, NA = 0.5)", "NA is a missing value"),
        ("population", "Rate ~ uniform(1, 2)", "Rate has a meaning of its own"),
        ("scenarios", "n <- c(1, 2)", "no block uses n"),
        ("scenarios", "tcl <- c(1, 2)", "tcl is defined twice"),
        ("scenarios", "a <- 1:1000; b <- 1:1000; c <- 1:1000", "over 10,000 scenarios"),
        ("study", "replicates <- 5", "failures is not set"),
        ("study", 'failures <- "count"; weights <- c(1, 2)', "2 values for 1 scenarios"),
        ("scm", None, "a study needs a search"),
        ("procedures", "a <- scm(); a <- scm()", "new procedure"),
    ],
)
def test_a_fault_is_refused_with_its_line_and_cause(block, body, words):
    with pytest.raises(Refusal, match=words) as refused:
        scenarios(**{block: body})
    assert refused.value.at.source.startswith(block if body else "population")


@pytest.mark.parametrize("settings", [StudySettings, DesignSettings, Dose, Sample])
def test_the_manual_lists_every_setting(settings):
    assert reference(settings) in MANUAL
