"""A configuration's candidates are the models that PsN would write."""

from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from recorded_runs import NO_FILES, project  # noqa: F401
from warfarin_stream import DATA, STREAM, stream

import covaria
from covaria.compiler.psn.configuration import FOLLOWS
from covaria.compiler.spec import load_spec, read_spec

HEAD = """; a comment
model=w.mod
search_direction=both
p_backward = 0.01
continuous_covariates=WT,AGE
categorical_covariates=SEX
threads=4
"""
GAPS = DATA.assign(wt=DATA.wt.where(DATA.id != 3, -99))
MEDIAN = GAPS[GAPS.wt > 0].groupby("id").wt.first().median()
AS_PSN_WRITES = {
    "V ~ proportional(WT)": (f"IF (WT.NE.-99) TVV = TVV*(1 + THETA(4)*(WT - {MEDIAN}))", 1),
    "V ~ hockey(WT)": (
        f"IF (WT.LE.{MEDIAN}.AND.WT.NE.-99) TVV = TVV*(1 + THETA(4)*(WT - {MEDIAN}))\n"
        f"IF (WT.GT.{MEDIAN}) TVV = TVV*(1 + THETA(5)*(WT - {MEDIAN}))",
        2,
    ),
    "V ~ state6(WT)": ("IF (WT.NE.-99) TVV = TVV*(WT/50)**THETA(4)", 1),
    "CL ~ cat(SEX)": ("IF (SEX.EQ.0) TVCL = TVCL*(1 + THETA(4))", 1),
}


def configuration(sections="[test_relations]\nV=WT", head=HEAD, **parts):
    stream(**parts)
    Path("w.scm").write_text(head + sections)
    return "w.scm"


def test_candidates_have_the_ofvs_of_psns_own_code():
    sections = """parallel_states=1\nlinearize=1\n[test_relations]\nV=WT\nCL=SEX
[valid_states]\ncontinuous = 1,2,3,6\n[code]
*:WT-6=IF(COV.EQ.-99) THEN\\\n PARCOV=1 ; missing \\\nELSE\\\n PARWT=(COV/50)**THETA(1)\\\nENDIF"""
    search = covaria.scm(configuration(sections, data=GAPS), set=[NO_FILES])
    first = {c["relation"]: c for c in search.to_dict()["candidates"][:4]}
    assert "exact search is run" in " ".join(str(search).split())
    assert "missing for 1 of 32" in " ".join(search.to_dict()["notes"])
    for relation, (code, count) in AS_PSN_WRITES.items():
        by_hand = covaria.fit(stream("h.mod", code, "(-0.9, 0.001) " * count, data=GAPS))
        assert first[relation]["ofv"] == pytest.approx(by_hand.ofv, abs=0.01)
        assert first[relation]["df"] == count
    covaria.convert("w.scm", "w.model")
    assert covaria.scm("w.model", set=[NO_FILES]).final.ofv == pytest.approx(search.final.ofv)
    for file in ("w.scm", "w.mod", "w.csv"):
        Path(file).unlink()
    assert covaria.replay(search).ok
    covaria.calibrate(search, replicates=1, workers=1)
    assert covaria.sql("from failures where fit_id is null").empty


@pytest.mark.parametrize(
    ("option", "volume", "code"),
    [
        ("", "TVV + ETA(2) * 8", "TVV = TVV*(1 + THETA(4)*(1 - SEX))"),
        ("logit=V\n", "16 / (1 + EXP(8 - TVV - ETA(2)))", "TVV = TVV + THETA(4)*(1 - SEX)"),
    ],
)
def test_a_relation_acts_on_the_typical_value(option, volume, code):
    sections = f"{option}[test_relations]\nV=SEX\n[included_relations]\nV=SEX-2"
    fit = covaria.fit(configuration(sections, volume=volume))
    by_hand = covaria.fit(stream("h.mod", code, "0.01", volume=volume))
    assert fit.ofv == pytest.approx(by_hand.ofv, abs=0.01)
    (coefficient,) = (value for name, value in fit.estimates.items() if name.endswith("_VCOV"))
    assert coefficient == pytest.approx(by_hand.estimates["THETA4"], abs=0.01)


def test_the_plan():
    Path("in").mkdir()
    sections = """max_steps=2\n[test_relations]\nCL=WT,AGE\n[valid_states]\ncontinuous=1,5,2
[included_relations]\nCL=WT-5,AGE-1\nV=WT-4\n[code]\nCL:AGE-5=exponential
*:*-2=PARCOV=(1+THETA(1)*(COV-median))\n[inits]\n*:WT-5=0.75\n[lower_bounds]\n*:*-2=1/(median-maximum)"""
    file = configuration(sections, HEAD.replace("w.mod", "in\\w.mod"), file="in/w.mod")
    spec = load_spec(file)
    plan = spec.search
    assert spec.data_path == Path("in/w.csv")
    assert [[r.shape for r in ladder] for ladder in plan.ladders.values()] == [
        ["power", "proportional"],
        ["lin", "proportional"],
    ]
    assert [*map(str, plan.initial + plan.fixed)] == ["CL ~ power(WT)", "V ~ lin(WT)"]
    assert plan.starts[plan.initial[0]].of(0, {}).value == 0.75
    bounded = plan.starts[plan.ladders["CL", "age"][1]]
    assert bounded.of(0, {"center": 30.0, "maximum": 50.0}).lower == -0.05
    assert (plan.settings.p_values.backward, plan.settings.max_steps) == (0.01, 2)
    assert "line 7: threads" in spec.stream.idle


@pytest.mark.parametrize(
    ("sections", "words"),
    [
        ("gof=ofv\n[test_relations]\nV=WT", "line 8: the option gof=ofv is not supported"),
        ("[test_relations]\nKA=WT", "line 9: the model has no TVKA"),
        ("[test_relations]\nV=HT", "the kind of HT is not clear"),
        ("[test_relations]\nV=WT\n[ofv_change]", r"line 10: the section \[ofv_change\]"),
        ("[test_relations]\nV=WT\n[valid_states]\ncontinuous=1,7", "state 7 has no meaning"),
        ("[test_relations]\nV=WT\n[code]\nV:WT-2=VWT=WT/(THETA(1)+WT)", "line 11: .* no factor"),
        ("[test_relations]\nV=WT\n[code]\nV:WT-2=VWT=1+THETA(1)*WT*AGE", "line 11: .* reads AGE"),
        ("[test_relations]\nV=WT\n[code]\nV:WT-2=CALL SYSTEM(X)", "only assignments and IF"),
        ("model=w.csv\n[test_relations]\nV=WT", "line 8: the model is not a control stream"),
    ],
)
def test_refusals(sections, words):
    with pytest.raises(covaria.Refusal, match=words):
        load_spec(configuration(sections))


MODEL = STREAM.format(code="", thetas="", more="", volume="TVV * EXP(ETA(2))")
PIECES = ["[code]", "[inits]", "[valid_states]", "[included_relations]", "\n", "\n", "\n", "\\\n"]
PIECES += ["V", "WT", "SEX", "=", "-2", ",", "*:*-2=", "PARCOV=", "THETA(1)", "1", "(", "median"]
PIECES += ["continuous=1,", "IF(COV.GT.1) ", "**", ";", "/0", "none", "logit=V", "p_value=", "é"]


@settings(max_examples=60, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(
    st.lists(st.sampled_from(PIECES), max_size=4), st.lists(st.sampled_from(PIECES), max_size=14)
)
def test_any_text_gives_a_plan_or_a_refusal(before, after):
    text = "".join([HEAD, *before, "\n[test_relations]\nV=WT,SEX\n", *after, FOLLOWS])
    try:
        assert read_spec(text + MODEL, "w.scm").search.relations
    except covaria.Refusal as error:
        assert "w.scm" in str(error)
