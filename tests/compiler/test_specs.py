import json
from pathlib import Path

import pytest
from model_texts import spec_of

from covaria.compiler.errors import Refusal
from covaria.compiler.model.definition import Theta
from covaria.compiler.model.edit import with_start
from covaria.compiler.settings.control import Control
from covaria.compiler.settings.data import DataSettings
from covaria.compiler.settings.table import reference, resolved
from covaria.compiler.spec import load_spec, read_spec, spec_source, spec_text
from covaria.compiler.text.functions import FUNCTIONS

MANUAL = Path(__file__).parents[2] / "docs" / "language.md"
BASE = spec_of("cl <- c(0, 2); tv <- 1; e ~ 0.1 | occ", "v <- exp(tv + e); linCmt() ~ add(1)")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_spec_saved_on_windows_reads_the_same(tmp_path, encoding):
    text = 'data({\n\tfile <- "données.csv" # Größe, µg/L\n})\n' + BASE
    (tmp_path / "a.model").write_text(text, encoding=encoding, newline="\r\n")
    spec = load_spec(tmp_path / "a.model")
    assert spec.blocks == read_spec(text).blocks
    assert spec.data_path == tmp_path / "données.csv"


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("words", ["t½ (h)", "µg", "männlich", "±", "m²"])
def test_a_single_accent_is_read_rightly(tmp_path, encoding, words):
    text = (MANUAL.parents[1] / "specs/steady-state.model").read_text() + f"# {words}\n"
    (tmp_path / "a.model").write_bytes(text.encode(encoding))
    assert spec_source(tmp_path / "a.model") == text


def test_a_missing_spec_is_refused(tmp_path):
    with pytest.raises(Refusal, match=r"absent\.model: cannot read"):
        load_spec(tmp_path / "absent.model")


def test_a_single_word_needs_no_quotes():
    overrides = ["scm.criterion=aic", "scm.workers=auto", "scm.shapes=lin"]
    settings = read_spec(BASE + "scm({ v ~ power(wt) })", overrides=overrides).search.settings
    assert (settings.criterion, settings.shapes) == ("aic", ("lin",)) and settings.workers >= 1
    with pytest.raises(Refusal, match="encoding must be text in quotes"):
        read_spec(BASE, overrides=["data.encoding=utf-8"])


def test_overrides_change_lines_and_add_blocks():
    overrides = ["ini.cl=fix(3)", "ini.e=0.5", "control.est=SAEM", 'data.keep=dvid == "cp"']
    spec = read_spec(BASE, overrides=overrides)
    assert spec.model.thetas[0] == Theta("cl", 3, fixed=True)
    assert (spec.model.start["e"], spec.model.omegas[0].occasion) == (0.5, "occ")
    assert spec.control == Control(est="saem")
    assert resolved(spec.data)["keep"] == 'dvid == "cp"'


@pytest.mark.parametrize(
    ("overrides", "fwd", "bck"),
    [([], 0.2, 0.1), (["scm.pVal.fwd=0.3"], 0.3, 0.1), (["scm.pVal=list(fwd=0.3)"], 0.3, 0.01)],
)
def test_one_entry_of_a_list_can_be_set(overrides, fwd, bck):
    text = BASE + "scm({ v ~ lin(wt); pVal <- list(fwd = 0.2); pVal$bck <- 0.1 })"
    settings = read_spec(text, overrides=overrides).search.settings
    assert resolved(settings)["pVal"] == {"fwd": fwd, "bck": bck}


@pytest.mark.parametrize(
    ("more", "override", "words"),
    [
        ("contrl({})", "", "Did you mean control"),
        ("ini({})", "", "two ini blocks"),
        ("control({ maxOuterIteration <- 0 })", "", "Did you mean maxOuterIterations"),
        ('control({ est <- "focie" })', "", "Did you mean foce"),
        ("control({ seed <- 1.5 })", "", "a whole number"),
        ("control({ seed <- TRUE })", "", "a whole number"),
        ("control({ rtol <- 0 })", "", "above 0"),
        ("control({ nmc <- c(1, 2) })", "", r"not c\(1, 2\)"),
        ("control({ seed <- 1; seed <- 2 })", "", "set twice"),
        ("control({ a ~ 1 })", "", "not a setting"),
        ("data({ file <- 3 })", "", "text in quotes"),
        ('data({ rename <- "DV" })', "", "named list"),
        ("data({ missingToken <- -9 }) scm({ v ~ lin(wt); missingToken <- -99 })", "", "differ"),
        ("", "seed=1", "Write block.name=value"),
        ("", "ini.tvv=1", "Did you mean tv"),
        ("", "control.seed=(", "--set control.seed"),
        ("", "contrl.seed=1", "--set contrl.seed=1: unknown block"),
    ],
)
def test_refusals(more, override, words):
    with pytest.raises(Refusal, match=words):
        read_spec(BASE + more, overrides=filter(None, [override]))


def test_a_written_spec_keeps_its_settings_and_takes_new_estimates():
    spec = read_spec(
        BASE + 'data({ keep <- a > 1; rename <- c(DV = "c (mg)"); ignore <- "x" })\n'
        'control({ est <- "foce"; seed <- 7 })\nscm({ v ~ lin(wt); missingToken <- -99 })'
    )
    model = with_start(spec.model, {"cl": 1 / 3})
    again = read_spec(spec_text(spec, model, data_file='C:\\new "data".csv'))
    assert (again.model, again.control, again.search) == (model, spec.control, None)
    assert json.loads(json.dumps(resolved(again.data))) == resolved(DataSettings()) | {
        "file": 'C:\\new "data".csv',
        "keep": "a > 1",
        "rename": {"DV": "c (mg)"},
        "ignore": ["x"],
        "missingToken": -99,
    }


def test_a_study_spec_stands_for_its_first_scenario():
    study = """scm({ v ~ lin(wt) }) population({ wt ~ lognormal(median = 70, sdlog = 0.2) })
    design({ subjects <- 10; dose(amt = 1, time = 0); sample(1, 2) })
    scenarios({ size <- c(4, 5) }) study({ failures <- "count" })"""
    spec = read_spec(spec_of("cl <- size", "v <- 1; linCmt() ~ add(1)", study))
    assert spec.model.start == {"cl": 4}
    assert [scenario.model.start["cl"] for scenario in spec.study.scenarios] == [4, 5]


@pytest.mark.parametrize(("settings", "page"), [(DataSettings, "data"), (Control, "language")])
def test_the_manual_lists_the_settings_as_declared(settings, page):
    assert reference(settings) in MANUAL.with_stem(page).read_text(encoding="utf-8")


def test_the_manual_s_specs_are_valid():
    examples = [part.split("```")[0] for part in MANUAL.read_text("utf-8").split("```r\n")[1:]]
    assert [len(read_spec(text).model.endpoints) for text in examples] == [1, 2]


def test_the_manual_names_every_function():
    manual = MANUAL.read_text(encoding="utf-8")
    assert [name for name in FUNCTIONS if f"`{name}`" not in manual] == ["linCmt"]
