"""Each example runs, and finds the values that its data were simulated from."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import covaria
from covaria.compiler.spec import load_spec

SPECS = Path(__file__).parents[1] / "specs"
SEARCHES = ("warfarin", "adverse-event", "time-to-event")
SIMULATED = [
    path.with_suffix(".model") for path in sorted(SPECS.glob("*.csv")) if path.stem not in SEARCHES
]
each_simulated = pytest.mark.parametrize("spec", SIMULATED, ids=lambda path: path.stem)


@each_simulated
def test_the_data_can_be_simulated_again(spec):
    stored = pd.read_csv(spec.with_suffix(".csv"), na_values=".")
    np.testing.assert_allclose(covaria.simulate(spec)["DV"], stored["DV"], rtol=1e-3)


@each_simulated
def test_a_fit_from_wrong_starts_recovers_the_true_values(spec, tmp_path):
    model = load_spec(spec).model
    typical = [theta for theta in model.thetas if not theta.fixed and not theta.residual]
    wrong = [f"ini.{theta.name}={theta.start + 0.4 * (-1) ** k}" for k, theta in enumerate(typical)]

    fit = covaria.run(spec, set=wrong, registry=tmp_path / "covaria.duckdb")

    assert fit.status == "converged"
    for theta in typical:
        assert fit.estimates[theta.name] == pytest.approx(theta.start, abs=0.2), theta.name
    for name, row in fit.parameters.query("not fixed").iterrows():
        error = row.estimate - model.start[name]
        if row.kind == "variance":  # nearly normal only on the log scale
            error = row.estimate * np.log(row.estimate / model.start[name])
        assert abs(error) < 4 * row.se, name


def test_the_study_finds_its_true_relations(tmp_path):
    study = covaria.run(
        SPECS / "selection-study.model",
        set=["study.replicates=10", "scenarios.n=120"],
        workers=1,
        registry=tmp_path / "covaria.duckdb",
    )

    results = study.to_dict()["scenarios"]
    assert [result["procedure"] for result in results] == ["stepwise", "bic"]
    for result in results:
        assert result["failure"]["rate"] == 0
        assert result["exact_selection"]["rate"] >= 0.5
