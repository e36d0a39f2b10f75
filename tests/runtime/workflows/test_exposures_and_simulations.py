"""Exposures and simulations of a recorded fit, against closed forms."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from recorded_runs import project, rows  # noqa: F401
from scipy.stats import norm

import covaria

MODEL = """
data({ file <- "trial.csv"; %s })
ini({ tcl <- 1; tv <- 3; eta.cl ~ 0.09; sd <- 0.1 })
model({
  cl <- exp(tcl + eta.cl); v <- exp(tv)
  if (SEX == "f") cl <- cl * 0.5
  %s
  cp <- linCmt(); cp ~ prop(sd)
})
scm({ fixedRelations <- cl ~ 0.75 * power(WT) })
"""
STEADY = "scenarios({ d <- c(50, 100) })\ndesign({ dose(d, ii = 12, ss = 1) })\n"


def trial(subjects=21):
    return pd.DataFrame(
        {
            "ID": i,
            "TIME": time,
            "AMT": 100 * (1 + i % 2) * (time == 0),
            "DV": 1.0,
            "WT": 60 + i,
            "SEX": "fm"[i % 3 > 0],
            "DOSE": 100 * (1 + i % 2),
            "FLAG": 1,
        }
        for i in range(subjects)
        for time in (0, 1, 4, 12)
    )


def fitted(data="", lines="", seed=1):
    Path("m.model").write_text(MODEL % (data, lines))
    trial().to_csv("trial.csv", index=False)
    covaria.simulate("m.model", seed=seed).drop(columns="DV_data").to_csv("trial.csv", index=False)
    return covaria.fit("m.model")


def typical_cl(fit, frame):
    sex = np.where(frame.SEX == "f", 0.5, 1)
    return np.exp(fit.estimates["tcl"]) * (frame.WT / 70) ** 0.75 * sex


def test_each_subjects_area_is_its_dose_over_its_clearance():
    fit = fitted()
    found = covaria.exposure(fit, by="SEX", target="auc > 60")
    doses, own = trial().groupby("ID").AMT.max().to_numpy(), fit.individuals
    auc = doses / own.cl.to_numpy()
    np.testing.assert_allclose(found.subjects[["auc", "cmax"]].T, [auc, doses / own.v])
    (share,) = found.targets.query("regimen == 'dose 200' and subgroup == 'SEX m'").share
    assert share == (auc > 60)[(doses == 200) & (np.arange(21) % 3 > 0)].mean()
    amounts = covaria.exposure(fit, of="central / 2").subjects
    np.testing.assert_allclose(amounts.cmax, doses / 2)
    assert covaria.show("last").run == fit.run and covaria.replay(found).identical
    assert covaria.show(found.run).to_dict() == found.to_dict()


def test_new_regimens_follow_the_lognormal_that_the_model_implies():
    fit = fitted()
    design = STEADY + "population({ WT <- 140 })"
    found = covaria.exposure(
        fit, "out.csv", design=design, subjects=5000, by="SEX", target="AUC > 20"
    )
    median = 100 / np.exp(fit.estimates["tcl"]) / 2**0.75
    sd, chosen = fit.estimates["eta.cl"] ** 0.5, "regimen == 'd = 100' and subgroup == 'SEX m'"
    auc = found.summary.query(f"{chosen} and metric == 'auc'").iloc[0]
    assert [auc.p5, auc["median"]] == pytest.approx(median * np.exp([-1.645 * sd, 0]), rel=0.03)
    reached = found.targets.query(chosen).share.item()
    assert reached == pytest.approx(norm.cdf(np.log(median / 20) / sd), abs=0.025)
    low, high = (each for _, each in pd.read_csv("out.csv").groupby("regimen", sort=False))
    np.testing.assert_allclose(high.auc, 2 * low.auc)
    assert high.query("SEX == 'm'").auc.median() == pytest.approx(auc["median"])


def test_a_regimen_is_given_as_the_datas_doses_were():
    fit = fitted('modelled <- c(central = "dur")', "dur(central) <- 2; f(central) <- 100 / DOSE")
    found = covaria.exposure(fit, design=STEADY, subjects=50, window=(0, 24)).subjects
    once = covaria.exposure(fit, design="design({ dose(7) })", subjects=50).subjects
    np.testing.assert_allclose(found.auc, np.tile(2 * once.auc, 2))
    np.testing.assert_allclose(once.tmax, 2)


@pytest.mark.usefixtures("undrawn")
def test_the_interval_of_a_median_is_that_of_its_theta_and_resumes():
    fit = fitted()
    options = {"design": STEADY + "population({ WT <- 70 })", "by": "SEX", "workers": 1}
    covaria.exposure(fit, subjects=300, uncertainty=20, **options)
    found = covaria.exposure(fit, subjects=300, uncertainty=150, **options)
    auc = found.summary.query("metric == 'auc'").iloc[-1]
    error = np.hypot(fit.se["tcl"], np.sqrt(np.pi / 2 * fit.estimates["eta.cl"] / auc.subjects))
    assert np.log(auc.upper / auc.lower) == pytest.approx(2 * 1.96 * error, rel=0.2)
    assert rows(
        f"SELECT value FROM facts WHERE run_id = '{found.run}' AND name LIKE 'reused%'"
    ) == [["20"]]
    report = covaria.report(fit)
    assert "95% confidence" in report.html
    assert b"SEX" in report.figures[f"exposure-{found.run}"].svg()


def test_a_resampled_file_is_stored_for_the_replay():
    fit = fitted()
    pd.DataFrame({"WT": [50, 90]}).to_csv("weights.csv", index=False)
    design = STEADY + 'population({ resample("weights.csv", WT) })'
    found = covaria.exposure(fit, design=design, subjects=40, by="WT=70")
    Path("weights.csv").unlink()
    assert set(found.summary.subgroup) == {"WT under 70", "WT 70 or more"}
    assert covaria.replay(found).identical and set(found.subjects.WT) == {50, 90}


def test_bad_questions_are_refused():
    fit = fitted()
    for options, words in [
        ({"by": "RACE"}, "no column RACE"),
        ({"by": "WT=9,3"}, "rising cuts"),
        ({"of": "cq"}, "no variable, state or eta cq"),
        ({"target": "auc"}, "no condition"),
        ({"target": "auc > MIC"}, "no column MIC"),
        ({"window": (4, 2)}, "no span"),
        ({"design": "design({ dose(0) })"}, "doses nothing"),
        ({"design": 'design({ arms <- c(a = 1, b = 1); dose(1, arm = "a") })'}, "b doses nothing"),
        ({"design": "ini({ tcl <- 1 })"}, "out of place"),
        ({"design": "population({ SEX ~ categorical(F = 0.5, M = 0.5) })"}, "the level F"),
    ]:
        with pytest.raises(covaria.Refusal, match=words):
            covaria.exposure(fit, **options)


def test_a_curve_that_reads_what_a_row_is_has_no_value_between_rows():
    Path("m.model").write_text(
        "ini({ k <- 0.1 })\nmodel({ d/dt(x) <- -k * x; y <- x * (CMT == 2); y ~ add(1) })"
    )
    data = trial(3).assign(CMT=lambda rows: 1 + (rows.TIME > 0))
    fit = covaria.fit("m.model", data=data, set=["control.maxOuterIterations=0"])
    with pytest.raises(covaria.Refusal, match="y depends on CMT"):
        covaria.exposure(fit)
    assert covaria.exposure(fit, of="x").subjects.auc.tolist() == pytest.approx([1e3, 2e3, 1e3])


@pytest.mark.usefixtures("undrawn")
def test_a_run_is_simulated_at_its_estimates_on_data_that_lack_what_keep_reads():
    fit = fitted("keep <- FLAG == 1 & TIME < 20")
    new = trial().query("SEX == 'm' and WT > 75").drop(columns=["FLAG", "DV"])
    wanted = ["cl", "eta.cl", "central"]
    drawn = covaria.simulate(fit, data=new, replicates=3, variables=wanted, seed=3)
    assert drawn.REP.value_counts().tolist() == [len(new)] * 3
    np.testing.assert_allclose(drawn.cl, typical_cl(fit, drawn) * np.exp(drawn["eta.cl"]))
    v = np.exp(fit.estimates["tv"])
    np.testing.assert_allclose(drawn.central, drawn.DOSE * np.exp(-drawn.cl / v * drawn.TIME))
    recorded = covaria.show(drawn.attrs["run"])
    recorded.write("again.csv", None)
    np.testing.assert_allclose(pd.read_csv("again.csv").DV, drawn.DV)
    assert covaria.replay(recorded).identical and "3 replicates" in covaria.report(fit).html


def test_a_spec_is_simulated_with_its_fixed_relations_centred_on_its_own_data(caplog):
    fitted()
    drawn = covaria.simulate("m.model", data=trial().tail(4), variables="cl", set=["ini.eta.cl=0"])
    np.testing.assert_allclose(drawn.cl, np.e * (80 / 70) ** 0.75)
    assert "starting values" in caplog.text and drawn.attrs["run"] is None


def test_censoring_is_that_of_the_new_values():
    fit = fitted()
    plain, censored = (covaria.simulate(fit, loq=limit).dropna() for limit in (None, 3.0))
    assert ((plain.DV < 3) == censored.CENS).all() and (plain.DV.clip(3) == censored.DV).all()
    data = covaria.simulate(fit, loq=3.0)
    assert not covaria.simulate(fit, data=data, seed=2).CENS.any()
    assert covaria.simulate(fit, data=data, seed=2, censor=True).DV.min() == 3
    with pytest.raises(covaria.Refusal, match="no row of the data is censored"):
        covaria.simulate(fit, censor=True)
