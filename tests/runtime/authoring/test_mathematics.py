"""`compile` and `objective`, as users call them."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from numpy_modules import imported
from scipy.optimize import minimize

import covaria

SPEC = Path(__file__).parents[3] / "specs" / "warfarin.model"
FIXED = ["scm.fixedRelations=list(v ~ power(wt))"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_module_of_a_search_holds_every_candidate_at_0():
    m = imported(covaria.compile(SPEC))
    added = {name: x for name, x in m.THETAS.items() if name.startswith("cov_")}
    assert len(added) == 6 and not any(added.values())
    final = covaria.scm(SPEC, set=["scm.saveModels=FALSE"]).final
    people = final.individuals.merge(final.residuals, left_on="ID", right_on="id")
    found = m.parameters(m.THETAS | final.estimates | dict(people))
    assert final.estimates.keys() & added.keys()
    for name in ("ka", "cl", "v"):
        assert found[name] == pytest.approx(people[name].to_numpy(), rel=1e-12)


def test_the_other_formats():
    assert r"\textit{cov\_wt\_power\_v}" in covaria.compile(SPEC, format="latex")
    assert "prepare {" in covaria.compile(SPEC, format="native")
    with pytest.raises(covaria.Refusal, match="numpy, latex, native"):
        covaria.compile(SPEC, format="c")


def test_scipy_finds_the_fit_through_the_objective():
    objective, fit = covaria.objective(SPEC, set=FIXED), covaria.fit(SPEC, set=FIXED)
    assert set(objective.names) == set(fit.estimates) and "cov_wt_power_v" in objective.names
    bounds = [(low + 1e-3, high) for low, high in objective.bounds]
    best = minimize(objective, objective.start, jac=True, bounds=bounds, method="L-BFGS-B")
    assert best.fun == pytest.approx(fit.ofv, abs=1e-3)


def test_the_gradient_is_that_of_the_ofv_and_no_call_changes_another():
    objective = covaria.objective(SPEC, set=["ini.tka=fix(0.1)"])
    start = objective.start
    ofv, gradient = objective(start)
    assert "tka" not in objective.names
    steps = 1e-5 * np.eye(len(start))
    differences = [(objective(start + h)[0] - objective(start - h)[0]) / 2e-5 for h in steps]
    assert gradient == pytest.approx(differences, rel=1e-4)
    assert objective(-start)[0] == objective(start * np.nan)[0] == np.inf
    again = objective(start)
    assert again[0] == ofv and (again[1] == gradient).all()
    with pytest.raises(covaria.Refusal, match="takes 6 values"):
        objective([1, 2])


def test_the_examples_of_the_manual_run(capsys):
    shutil.copytree(SPEC.parent, ".", dirs_exist_ok=True)
    Path("warfarin_model.py").write_text(covaria.compile(SPEC), encoding="utf-8")
    page = (SPEC.parents[1] / "docs" / "equations.md").read_text(encoding="utf-8")
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(".")
        for code in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
            exec(code, {})
            assert capsys.readouterr().out.splitlines() == re.findall(r"print.*  # (.*)", code)
