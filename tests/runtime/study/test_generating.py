import numpy as np
import pandas as pd
import pytest
from numpy.random import default_rng
from study_specs import BLOCKS, simulator

from covaria.compiler.errors import Refusal
from covaria.runtime.data.table import DOSE
from covaria.runtime.study.diagnostics import Diagnostics, checks, flagged
from covaria.runtime.study.simulated import Simulated

PEOPLE, VISITS = BLOCKS["population"], BLOCKS["design"]


def trial(subjects=None, **blocks):
    return simulator(**blocks).trial(default_rng(1), subjects)


def first(table, name):
    return table.covariate(name).values[table.starts[:-1]]


def test_generated_covariates_have_the_stated_pearson_correlations():
    table = trial(
        40_000,
        population=f"""{PEOPLE}; AGE ~ normal(50, 20, min = 18); G ~ categorical(0.5, 0.3, 0.2)
        cor(WT, SEX) <- -0.5; cor(WT, AGE) <- 0.4; cor(G, SEX) <- 0.3
        LEAN <- WT * ifelse(SEX == "male", 0.8, 0.7)""",
    ).table
    wt, age, g = (first(table, name) for name in ("WT", "AGE", "G"))
    female = table.covariate("SEX").equals("female")[table.starts[:-1]]  # the second level written
    expected = [[1, -0.5, 0.4, 0], [-0.5, 1, 0, 0.3], [0.4, 0, 1, 0], [0, 0.3, 0, 1]]
    assert np.corrcoef([wt, female, age, g]) == pytest.approx(np.array(expected), abs=0.015)
    assert (np.median(wt), np.log(wt).std(), female.mean()) == pytest.approx((70, 0.25, 0.4), 0.02)
    assert 18 <= age.min() < 18.1
    assert first(table, "LEAN") == pytest.approx(wt * (0.8 - 0.1 * female))


@pytest.mark.parametrize(
    ("effect", "factor"),
    [
        ("0.75 * power(WT, center = 60)", lambda wt, male: (wt / 60) ** 0.75),
        ("0.01 * lin(WT)", lambda wt, male: np.exp(0.01 * (wt - 70))),
        (
            "c(0.002, 0.01) * hockey(WT)",
            lambda wt, male: 1 + np.where(wt < 70, 2, 10) * (wt - 70) / 1e3,
        ),
        ('0.4 * cat(SEX, "male")', lambda wt, male: np.exp(0.4 * male)),
    ],
)
def test_concentrations_follow_the_closed_form(effect, factor):
    drawn = trial(truth=f"cl ~ {effect}; tv <- log(35)")
    table, etas = drawn.table, drawn.simulation.etas
    male = table.covariate("SEX").equals("male")[table.starts[:-1]]
    cl = 2 * np.exp(etas["eta.cl"]) * factor(first(table, "WT"), male)
    v = 35 * np.exp(etas["eta.v"])
    expected = 100 / v[:, None] * np.exp(-np.outer(cl / v, [1, 6, 16]))
    assert drawn.simulation.ipred[table.events["scored"]] == pytest.approx(expected.ravel())


def test_arms_have_their_own_doses_and_samples_stay_in_their_windows():
    table = trial(
        design="""subjects <- 30; arms <- c(low = 1, high = 2)
        sample(12, arm = "high"); dose(2 * WT, time = c(0, 12), dur = 1, arm = "high")
        dose(50, ii = 12, addl = 3, arm = "low"); sample(0.2, 30, window = c(0.5, 2))"""
    ).table
    high = table.covariate("ARM").equals("high") == 1
    assert high[table.starts[:-1]].sum() == 20
    events, dose = table.events, table.events["kind"] == DOSE
    assert events["amount"][dose & high] == pytest.approx(
        2 * table.covariate("WT").values[dose & high]
    )
    assert set(events[dose & ~high][["amount", "interval", "repeats"]].tolist()) == {(50, 12, 3)}
    rows = events[high].reshape(20, 5)
    assert (rows["kind"] == [1, 0, 0, 1, 0]).all()  # the trough was written before its dose
    assert (np.diff(rows["time"]) >= 0).all()
    assert rows["time"][:, 1].max() <= 0.7 and np.ptp(rows["time"][:, 4]) > 3
    assert (np.abs(rows["time"][:, 4] - 30) <= 2).all()


def by_occasion(design, rule="locf"):
    """The eta's own effect is negligible, so the column shows when each occasion holds."""
    return trial(
        ini="k <- 0.01; sd <- 1; iov ~ 1e-20 | OCC",
        model="d/dt(x) <- -k * OCC * x; f(x) <- OCC * exp(iov); x ~ add(sd)",
        scm="k ~ power(WT)",
        truth="",
        control=f'covsInterpolation <- "{rule}"',
        design=f"subjects <- 40; occasions <- c(0, 24, 40); {design}",
    )


@pytest.mark.parametrize("rule", ["locf", "nocb"])
@pytest.mark.parametrize("doses", ["dose(10, c(0, 24, 48))", "dose(10, ii = 24, addl = 2)"])
def test_occasions_start_at_their_times_whatever_rows_the_design_has(doses, rule):
    drawn = by_occasion(f"{doses}; sample(50)", rule)
    expected = (10 * np.exp(-0.24) + 20) * np.exp(-0.32 - 0.3) + 30 * np.exp(-0.06)
    assert drawn.simulation.ipred[drawn.table.events["scored"]] == pytest.approx(expected)


def test_a_sample_belongs_to_the_occasion_in_which_it_is_drawn():
    table = by_occasion("dose(10); sample(23, window = 5)").table
    taken = table.events["scored"]
    occasions = table.covariate("OCC").values[taken]
    assert set(occasions) == {1, 2}
    assert (occasions == 1 + (table.events["time"][taken] >= 24)).all()


@pytest.mark.parametrize(("lines", "doses"), [("{0}; {1}", 3), ("{1}; {0}", 4)])
def test_a_sample_written_before_a_repeated_dose_is_its_trough(lines, doses):
    visits = lines.format("sample(0.3)", "dose(100, ii = 0.1, addl = 5)")
    drawn = trial(design=f"subjects <- 2; {visits}", truth="tcl <- -30; eta.v <- 1e-20")
    assert drawn.simulation.ipred[drawn.table.events["scored"]] == pytest.approx(doses * 5)


def test_a_sample_does_not_bring_back_repeats_that_steady_state_cancels():
    doses = "dose(100, ii = 12, addl = 5); dose(50, 18, ii = 12, ss = 1); sample(40)"
    drawn = [trial(design=f"subjects <- 2; {first}{doses}") for first in ("", "sample(36); ")]
    assert drawn[0].simulation.pred[-1] == pytest.approx(drawn[1].simulation.pred[-1])


def test_a_constant_infusion_holds_the_rate_over_the_clearance():
    drawn = trial(design="subjects <- 2; dose(0, rate = 5, ss = 1); sample(0)", truth="")
    assert drawn.simulation.pred[-1] == pytest.approx(2.5)


def test_what_goes_wrong_touches_the_record_and_not_the_truth():
    drawn = trial(
        8000,
        design=f"""{VISITS}; missedSamples <- 0.2; loq <- 1
        WT ~ lnorm(0.1); SEX ~ misclassified(0.15); missing(WT) <- ifelse(SEX == "male", 0.3, 0)""",
    )
    true, table, dv = drawn.schedule.table, drawn.table, drawn.simulation.dv
    error = np.log(first(table, "WT") / first(true, "WT"))
    male = true.covariate("SEX").equals("male")[true.starts[:-1]] == 1
    assert np.nanstd(error) == pytest.approx(0.1, rel=0.03)
    assert np.isnan(error[male]).mean() == pytest.approx(0.3, abs=0.02)
    assert not np.isnan(error[~male]).any()
    assert np.mean(first(table, "SEX") != first(true, "SEX")) == pytest.approx(0.15, abs=0.015)
    events = table.events[table.events["scored"]]
    assert events.size / 24_000 == pytest.approx(0.8, abs=0.01)
    assert (events["dv"] == np.maximum(dv[table.events["scored"]], 1)).all()
    assert (events["censored"] == (events["dv"] == 1)).all() and events["censored"].any()


def test_samples_under_the_limit_can_be_dropped():
    events = trial(design=f'{VISITS}; loq <- 1; belowLoq <- "drop"').table.events
    assert events["dv"][events["scored"]].min() >= 1
    assert 60 <= events["scored"].sum() < 90 and not events["censored"].any()


def test_whole_subjects_are_resampled_from_a_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "people.csv").write_text("id,wt,sex\n1,.,f\n1,50,f\n1,50,f\n1,50,f\n2,90,m\n")
    table = trial(2000, population='resample("people.csv", WT, SEX)', truth="").table
    assert set(zip(first(table, "WT"), first(table, "SEX"), strict=True)) == {(50, 0), (90, 1)}
    assert first(table, "SEX").mean() == pytest.approx(0.5, abs=0.04)


def test_a_data_set_lends_its_design_its_covariates_and_its_limit():
    data = pd.DataFrame(
        {
            "ID": [1, 1, 1, 2, 2, 2],
            "TIME": [0, 1, 90, 0, 80, 99],
            "AMT": [100, 0, 0, 50, 0, 0],
            "DV": [None, 4, 0.5, None, 3, None],
            "CENS": [0, 0, 1, 0, 0, 0],
            "WT": [60, 60, 60, 80, 80, 80],
        }
    )
    blocks = {"population": "SEX ~ categorical(0.5, 0.5)", "truth": "", "data": data}
    table = trial(design=None, **blocks).table
    assert table.events["time"].tolist() == data.TIME.tolist()
    assert table.events["scored"].tolist() == data.DV.notna().tolist()
    assert table.events["censored"].tolist() == [0, 0, 1, 0, 1, 0]
    assert first(table, "WT").tolist() == [60, 80]
    larger = trial(design="subjects <- 50", **blocks).table
    doses = larger.events["amount"][larger.starts[:-1]]
    assert set(zip(doses, first(larger, "WT"), strict=True)) == {(100, 60), (50, 80)}


def test_the_generating_model_may_have_another_structure():
    drawn = trial(
        truthIni=BLOCKS["ini"] + "; ka <- 0.5",
        design="subjects <- 3; dose(100); sample(1)",
        truth="",
    )
    expected = 100 / 20 * 0.5 / (0.5 - 0.1) * (np.exp(-0.1) - np.exp(-0.5))
    assert drawn.simulation.pred[1] == pytest.approx(expected)


def diagnose(claimed, actual):
    summary = Diagnostics(1)
    for seed in range(10):
        summary.add(checks(claimed.scenario, claimed.files, actual.trial(default_rng(seed), 200)))
    return {(row.quantity, row.name): row for row in flagged(list(summary.rows()))}


def test_diagnostics_flag_a_generator_that_misses_its_targets_and_no_other():
    people = f"{PEOPLE}; cor(WT, SEX) <- -0.3; HALF <- WT / 2"
    sound = simulator(population=people, design=f"{VISITS}; missedSamples <- 0.1")
    rows = diagnose(sound, sound)
    assert not any(row.flagged for row in rows.values())
    assert rows["mean", "WT"].target == pytest.approx(70 * np.exp(0.25**2 / 2))
    assert rows["mean", "HALF"].value == pytest.approx(rows["mean", "WT"].value / 2)
    assert rows["variance", "eta.cl"].se == pytest.approx(0.09 * (2 / 2000) ** 0.5, rel=0.1)
    faulty = simulator(
        population=people.replace("-0.3", "-0.1"), truth="eta.v <- 0.05; prop.sd <- 0.11"
    )
    found = {key[1] for key, row in diagnose(sound, faulty).items() if row.flagged}
    assert found == {"WT, SEX", "eta.v", "standardised residual of linCmt()"}
    assert rows["correlation", "HALF, WT"].value == pytest.approx(1)


def test_diagnostics_check_errors_of_recording():
    lines = f"{VISITS}; WT ~ lnorm(0.1); SEX ~ misclassified(0.1); missing(WT) <- 0.2"
    sound, faulty = simulator(design=lines), simulator(design=lines.replace("0.1", "0.15"))
    assert not any(row.flagged for row in diagnose(sound, sound).values())
    found = {key for key, row in diagnose(sound, faulty).items() if row.flagged}
    assert found == {("variance", "error of WT"), ("share", "SEX misclassified")}


def test_diagnostics_check_the_correlation_of_resampled_covariates(tmp_path):
    wt = default_rng(1).lognormal(4.2, 0.2, 50)
    people = pd.DataFrame({"WT": wt, "SEX": np.where(wt > 65, "male", "female")})
    people.to_csv(tmp_path / "people.csv")
    lines = f'resample("{(tmp_path / "people.csv").as_posix()}", WT, SEX)'
    resampling = simulator(population=lines, truth="cl ~ 0.75 * power(WT, center = 70)")
    row = diagnose(resampling, resampling)["correlation", "WT, SEX"]
    assert row.target == pytest.approx(np.corrcoef(wt, wt > 65)[0, 1]) and not row.flagged
    assert row.value == pytest.approx(row.target, abs=0.03)


@pytest.mark.parametrize(
    ("blocks", "words"),
    [
        ({"truth": 'v ~ 1 * cat(SEX, "mael")'}, "SEX has no level mael"),
        ({"truth": "cl ~ 0.2 * proportional(WT)"}, "factor of .* is not positive"),
        ({"population": f"{PEOPLE}; X <- SEX + 1"}, "SEX holds text"),
        ({"population": f"{PEOPLE}; X <- log(WT - 70)"}, "no finite value"),
        ({"design": f"{VISITS}; missing(WT) <- 2"}, "not between 0 and 1"),
        ({"design": f"{VISITS}; dose(WT - 70)"}, "negative"),
        ({"design": None}, "the design has no samples"),
        (
            {
                "model": BLOCKS["model"].replace("eta.v)", "eta.v) * WT / 70"),
                "design": f"{VISITS}; missing(WT) <- 0.5",
            },
            "needs WT, which some subjects lack",
        ),
    ],
)
def test_what_cannot_be_generated_is_refused(blocks, words):
    with pytest.raises(Refusal, match=words):
        Simulated(simulator(**blocks)).check()
