import csv
from pathlib import Path

import pytest
from made_up_search import COLUMNS, search, spec_of, table_of

from covaria.compiler.errors import Refusal
from covaria.compiler.model.writing import model_text
from covaria.compiler.spec import load_spec
from covaria.runtime.runs.search_files import check_output, save_files
from covaria.runtime.search.models import model_of

SCM = "v ~ power(wt); v ~ cat(sex); cl ~ hockey(age); "
GAINS = {"wt_power_v": 30, "sex_female_v": 5}


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(scm=SCM, **options):
    return save_files(search(scm, GAINS, **options), spec_of(scm), Path("data.csv"))


def rows(path):
    with path.open(newline="", encoding="utf-8") as stream:
        return list(csv.DictReader(stream))


def test_the_tables_have_run_scm_s_columns():
    folder = saved()
    steps = rows(folder / "scm_step_summary.csv")
    assert " ".join(steps[0]) == (
        "step covar var shape objf deltObjf AIC BIC numParams qchisqr pchisqr included "
        "searchType covNames covarEffect bsvReduction"
    )
    assert [(r["searchType"], r["step"], r["covar"], r["included"]) for r in steps] == [
        ("forward", "1", "wt_power", "yes"),
        ("forward", "2", "sex_female", "yes"),
        ("forward", "3", "age_hockey", "no"),
        ("backward", "1", "sex_female", "dropped"),
        ("backward", "2", "wt_power", "retained"),
    ]
    expected = {"objf": 970, "deltObjf": 5, "numParams": 6, "qchisqr": 6.6349, "pchisqr": 0.025347}
    expected |= {"AIC": 1423.09, "BIC": 1443.97, "covarEffect": 0.5, "bsvReduction": 100 / 3}
    assert {name: float(steps[3][name]) for name in expected} == pytest.approx(expected, rel=1e-4)
    assert steps[2]["covNames"] == "cov_age_hockeyLow_cl;cov_age_hockeyHigh_cl"
    assert len(rows(folder / "scm_all_candidates.csv")) == 9


def test_each_accepted_step_has_its_model_and_tables():
    folder = saved()
    assert sorted(path.stem for path in folder.glob("*.model")) == [
        *("backward_step_1", "final", "forward_step_1", "forward_step_2")
    ]
    assert len(rows(folder / "forward_step_2_table.csv")) == 2
    assert len(rows(folder / "forward_step_2_cumulative.csv")) == 5
    spec = load_spec(folder / "forward_step_2.model")
    assert spec.data_path == Path("data.csv").resolve()
    assert (spec.search, spec.model.start["cov_sex_female_v"]) == (None, 0.5)
    assert "Final OFV 970.000: v ~ power(wt)" in (folder / "scm_log.txt").read_text()


def test_a_failed_test_is_not_written_as_rejected():
    folder = saved("v ~ power(wt)", script={"wt_power_v": ["failed"] * 4})
    (row,) = rows(folder / "scm_all_candidates.csv")
    assert (row["included"], row["objf"], row["pchisqr"]) == ("failed", "", "")
    assert "attempt 4, failed: made up" in (folder / "scm_log.txt").read_text()


def test_folders_are_numbered_and_never_overwritten():
    assert [saved().name, saved().name] == ["plan_scm_1", "plan_scm_2"]
    scm = SCM + 'outputDir <- "out/first"'
    assert saved(scm) == Path("out/first")
    with pytest.raises(Refusal, match="never overwritten"):
        check_output(spec_of(scm).search)
    with pytest.raises(Refusal, match="never overwritten"):
        saved(scm)


def test_nothing_is_written_without_save_models():
    assert saved(SCM + 'saveModels <- FALSE; outputDir <- "out"') is None
    assert not list(Path().iterdir())


def test_an_odd_level_stays_text_in_a_saved_model():
    level = '=1+1"); x <- ("'
    table = table_of(**COLUMNS | {"sex": [level, "male", "male"] * 20})
    folder = saved("fixedRelations <- v ~ cat(sex); v ~ power(wt)", table=table)
    assert '(sex == "=1+1\\"); x <- (\\"")' in model_text(load_spec(folder / "final.model").model)


@pytest.mark.parametrize(
    ("on_v", "left"),
    [
        ("+ cov_age_lin_v * (age - 40)", "exp(tv + eta.v)"),
        ("+ log(1 + (age - 40) * cov_age_lin_v)", "exp(tv + eta.v)"),
        (") * ((age / 40)^cov_age_lin_v", "exp(tv + eta.v)"),
        ("+ cov_age_lin_v * (age - tcl)", "exp(tv + eta.v + 0 * (age - tcl))"),
    ],
)
def test_a_dropped_term_leaves_the_model_s_text(on_v, left):
    result = search('searchType <- "backward"', ini="cov_age_lin_v <- 0.1", on_v=on_v)
    text = model_text(model_of(result.final))
    assert f"v <- {left}\n" in text
    assert "cov_age_lin_v" not in text
