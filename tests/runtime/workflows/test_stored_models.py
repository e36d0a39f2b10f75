import gzip
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from recorded_runs import NO_FILES, SPEC, project, rows  # noqa: F401

import covaria
from covaria.compiler.choices.block import Edit
from covaria.compiler.model.writing import model_text
from covaria.compiler.search.relation import Relation
from covaria.compiler.spec import read_spec
from covaria.registry import records
from covaria.runtime.runs.fitted import Fitted
from covaria.runtime.runs.inputs import Inputs
from covaria.runtime.runs.recorder import RegistryRecorder
from covaria.runtime.runs.request import Request
from covaria.runtime.runs.session import recorded
from covaria.runtime.search import terms
from covaria.runtime.search.fitter import Fitter
from covaria.runtime.search.retries import BestFits
from covaria.runtime.search.variant import Variant

RELEASED = Path(__file__).with_name("release-0.1.0.duckdb.gz")
RELEASED_DIGEST = "c6c119a43573e022501d19e8a2b27379518d025e8f7880837f26003cfa06c49d"
WEIGHT, SEX = Relation("v", "power", "wt"), Relation("cl", "cat", "sex", "female")


@pytest.mark.usefixtures("undrawn")
def test_a_registry_of_the_first_release_opens_whole():
    Path("covaria.duckdb").write_bytes(gzip.decompress(RELEASED.read_bytes()))
    assert (covaria.verify().digest, covaria.verify().ok) == (RELEASED_DIGEST, True)
    assert rows("SELECT count(*), count(variant) FROM fits") == [[94, 0]]
    runs = dict(rows("SELECT kind, run_id FROM runs"))
    assert set(runs) == {"fit", "scm", "study", "calibrate", "bootstrap", "unknown"}
    for run in runs.values():
        assert run in repr(covaria.show(run)) and covaria.show(run).to_dict()["run"] == run
    search = covaria.show(runs["scm"])
    assert search.selected == [str(WEIGHT)]
    assert search.final.residuals["IPRED"].sum() == approx(1555.93687, abs=1e-3)
    assert "added" in repr(covaria.why(search.run, "v ~ wt"))
    page = covaria.report(search.run).html
    assert all(words in page for words in ("447.761", "Calibration", "Bootstrap", "submitted"))
    assert "Simulation study" in covaria.report(runs["study"]).html
    covaria.bootstrap(search.run, replicates=1, workers=1)
    assert covaria.verify(RELEASED_DIGEST).ok


def test_the_way_to_a_variant_does_not_matter():
    one, two = Edit("peripherals", "1"), Edit("peripherals", "2")
    variant = Variant().plus(WEIGHT, one).plus(SEX, two)
    assert variant == Variant.of([two, SEX, WEIGHT])
    assert str(variant.minus(SEX)) == "peripherals = 2; v ~ power(wt)"
    assert variant.nests(variant.minus(SEX)) and not variant.nests(variant.minus(two))


def test_the_same_model_has_the_same_hash_in_every_run():
    covaria.fit(SPEC)
    covaria.scm(SPEC, set=[NO_FILES])
    covaria.scm(SPEC, set=[NO_FILES, "scm.centers=c(wt = 70)"])
    hashes = "SELECT count(DISTINCT variant) FROM fits WHERE relations = "
    assert (rows(hashes + "[]"), rows(hashes + "['v ~ power(wt)']")) == ([[1]], [[2]])
    stored = rows("SELECT model_text FROM structures")
    assert stored == [[model_text(read_spec(SPEC.read_text()).model)]] * 3


@pytest.mark.parametrize("shape", ["power", "hockey", "proportional"])
def test_a_stored_fit_keeps_its_model_when_centres_are_worked_out_differently(shape, monkeypatch):
    data = pd.read_csv("warfarin.csv")
    data.loc[data["id"] == 1, ["wt", "sex"]] = None
    fixed = f"scm.fixedRelations=list(v ~ {shape}(wt), cl ~ cat(sex))"
    fit = covaria.fit(SPEC, data=data, set=[fixed])
    usual = terms.continuous
    monkeypatch.setattr(terms, "continuous", lambda *given: replace(usual(*given), center=60.0))
    made, restored = fit.fitted, covaria.show().fitted
    assert restored.model == made.model
    for ours, theirs in zip(made.attempt.job.effects, restored.attempt.job.effects, strict=True):
        np.testing.assert_array_equal(ours.term, theirs.term)
        assert (ours.lower, ours.upper) == (theirs.lower, theirs.upper)


@pytest.mark.parametrize(
    "setting",
    ["fixedRelations=list(v ~ power(wt))", 'forceIn=list(list(v ~ power(wt), reason = "size"))'],
)
def test_a_fit_has_the_relations_of_a_searchs_base_model(setting):
    fit = covaria.fit(SPEC, set=[f"scm.{setting}"])
    assert fit.ofv == approx(447.761, abs=0.005) and "cov_wt_power_v" in fit.spec
    assert covaria.replay("last").identical


def test_a_variant_with_another_structure_is_fitted_stored_and_restored():
    request = Request.of(SPEC, {})
    without = read_spec(SPEC.read_text().replace("eta.ka ~ 0.4", "").replace(" + eta.ka", ""))
    with recorded("scm", request) as session:
        inputs = Inputs.of(request, search=True)
        other = inputs.restructured(model_text(without.model)).structure
        recorder = RegistryRecorder(session, inputs)
        fitter = Fitter(inputs.structure, recorder, edited=lambda e: replace(other, edits=e))
        best = BestFits(fitter, inputs.plan.settings)
        parent = best.one(Variant.of([WEIGHT])).attempt
        child, valid = best.one(parent.variant.plus(Edit("eta.ka", "FALSE")), parent)
    assert valid and child.ofv > parent.ofv and "eta.ka" not in child.result.estimates
    assert child.job.start["tv"] == parent.result.estimates["tv"]
    stored = covaria.show().stored
    restored = Fitted.restored(stored, stored.rows(records.Fit)[-1])
    assert restored.model == Fitted.made(inputs, child).model
    assert set(restored.individuals.etas) == {"eta.cl", "eta.v"}
