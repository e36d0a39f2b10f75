"""Records, options and initial estimates; what is refused, and what has no effect."""

from math import inf

import numpy as np
import pytest
from control_streams import ORAL, algebraic, model_of

from covaria.compiler.errors import Refusal
from covaria.compiler.model.writing import model_text
from covaria.compiler.spec import read_spec

THREE_THETAS = "Y = THETA(1) + THETA(2) * X + THETA(3) + EPS(1)"
TWO_ETAS = "Y = ETA(1) + ETA(2) * X + EPS(1)"


def changed(old, new):
    assert old in ORAL
    return read_spec(ORAL.replace(old, new), "run1.ctl")


def test_records_may_be_shortened_repeated_and_in_any_case():
    text = ORAL.replace("$SUBROUTINES ADVAN2 TRANS2", " $sub advan=advan2,tran2")
    text = text.replace("KA =", "$pk\nka =").replace("$ESTIMATION METHOD=1", "$est meth cond")
    spec = read_spec(text.replace("\n", "\r\n").replace("$DATA", "$INFILE"))
    assert spec.model == model_of(ORAL) and spec.control.est == "focei"


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("1 (0 2) (-INF,3,1000000)", [(-inf, 1, inf), (0, 2, inf), (-inf, 3, inf)]),
        ("(0,,4) (1.D-1)x2 NOABORT", [(0, 2, 4), (-inf, 0.1, inf), (-inf, 0.1, inf)]),
        ("1 FIX (0, 2 FIXED) (3,3,3)", [1, 2, 3]),
        ("A=(0,1) B=2FIX\n$THETA NAMES(C) (,3,4)", [(0, 1, inf), 2, (-inf, 3, 4)]),
    ],
)
def test_forms_of_theta(written, expected):
    thetas = model_of(algebraic(THREE_THETAS, f"$THETA {written}\n$SIGMA 1 FIX")).thetas
    assert [t.start if t.fixed else (t.lower, t.start, t.upper) for t in thetas] == expected


@pytest.mark.parametrize(
    "written",
    [
        "BLOCK(2) 0.64 -0.24 0.58",
        "STANDARD BLOCK(2) 0.8 -0.24 0.7616",
        "BLOCK(2) SD CORRELATION 0.8 -0.394 0.7616",
        "CORR BLOCK(2) 0.64\n-0.394 (0.58)",
        "CHOLESKY BLOCK(2) 0.8 -0.3 0.7",
    ],
)
def test_the_scales_of_a_block_in_nonmems_help_describe_one_matrix(written):
    [block] = model_of(algebraic(TWO_ETAS, f"$OMEGA {written}\n$SIGMA 1")).omegas
    assert np.allclose(block.start, [[0.64, -0.24], [-0.24, 0.58]], atol=1e-3)


def test_values_same_and_zeros_in_omega():
    code = f"Y = {' + '.join(f'ETA({i})' for i in range(1, 10))} + EPS(1)"
    values = "$OMEGA BLOCK(2) VALUES(0.2,0.01)\n$OMEGA BLOCK SAME(2)\n$OMEGA BLOCK(2) 1 0 2\n"
    spec = read_spec(algebraic(code, values + "$OMEGA 0 FIX\n$SIGMA 1"))
    first, *others = spec.model.omegas
    assert first.start == ((0.2, 0.01), (0.01, 0.2))
    assert first.same == (("ETA3", "ETA4"), ("ETA5", "ETA6"))
    assert [block.etas for block in others] == [("ETA7",), ("ETA8",)]
    assert spec.stream.keys["OMEGA(6,5)"] == spec.stream.keys["OMEGA(2,1)"] == "ETA1:ETA2"


def test_comments_become_labels_and_survive_the_models_text():
    model = model_of(ORAL)
    assert model.thetas[0].label == "clearance" and model.omegas[0].labels == ("of CL", "of V")
    assert read_spec(model_text(model)).model == model


def test_labels_and_replace_stand_for_numbers():
    plain = model_of(algebraic("Y = THETA(1) + THETA(2) * X + ETA(1) + EPS(1)"))
    values = (
        "$THETA 2 3\n$OMEGA 0.1\n$SIGMA 0.5\n$ABBR REPLACE THETA(A,B)=THETA(1,2) REPLACE E=ETA(1)"
    )
    assert model_of(algebraic("Y = THETA(A) + THETA (B) * X + E + ERR(1)", values)) == plain


@pytest.mark.parametrize(
    ("options", "est", "iterations"),
    [
        ("", "fo", 1000),
        ("METHOD=COND MAX=0", "foce", 0),
        ("METH=1 LAPLACE INTER", "laplace", 1000),
        ("METHOD=SAEM\n$EST METHOD=IMP EONLY=1", "saem", 1000),
        ("METHOD=IMP EONLY=1", "saem", 0),
        ("METHOD=BAYES INTER\n$EST METHOD=1", "focei", 1000),
    ],
)
def test_the_last_estimation_sets_the_method_with_the_options_before_it(options, est, iterations):
    spec = changed("METHOD=1 INTERACTION MAXEVAL=9999", options)
    assert (spec.control.est, spec.control.max_outer_iterations) == (est, iterations)
    notes = " ".join(spec.stream.notes)
    assert ("the last" in notes, "SAEM" in notes) == ("$EST" in options, est == "saem")


def test_what_has_no_effect_is_listed_with_its_line():
    text = ORAL.replace("S2 = V", "S2 = V\nD1 = THETA(4)\nIF (ICALL.EQ.4) CALL RANDOM(2, R)")
    stream = read_spec(text + "$THETA 1\n$OMEGA 1\n$TABLE ID\n$PROBLEM two\n$MSFI a").stream
    assert stream.notes == ("Only the first $PROBLEM is run, and none from line 25.",)
    for expected in ("11: D1", "12: the block", "21: $ESTIMATION MAXEVALS=9999 PRINT=5"):
        assert any(line.startswith(f"line {expected}") for line in stream.idle)
    assert [line[:17] for line in stream.idle[-3:]] == [
        *("line 22: THETA4, ", "line 23: OMEGA(3,", "line 24: $TABLE")
    ]


@pytest.mark.parametrize(
    ("old", "new", "cause", "line"),
    [
        ("S2 = V", '" CALL SYSTEM("ls")', "verbatim Fortran", 10),
        ("S2 = V", "CALL MINE(V)", "CALL MINE", 10),
        ("S2 = V", "S2 = V + DOSTIM", "DOSTIM is not defined", 10),
        ("S2 = V", "S2 = FUNCA(V)", r"FUNCA\(\)", 10),
        ("S2 = V", "S2 = V * OMEGA(1,1)", r"OMEGA\(\)", 10),
        ("S2 = V", "S2 = THETA(4)", "no initial estimate", 10),
        ("S2 = V", "IF (WT > 1) THEN", "never closed", 10),
        ("S2 = V", "DO WHILE (V > 1)\nV = V / 2\nENDDO", "DO WHILE", 10),
        ("S2 = V", "S2 = V +", "syntax error", 10),
        ("S2 = V", "TSCALE = 24", "TSCALE", 10),
        ("S2 = V", "IF (ICALL.EQ.1) WT = 70", "ICALL 0 or 1", 10),
        ("IPRED = F", "IPRED = F\nYLO = 0", "YLO", 13),
        ("IPRED = F", "IPRED = F\nDV = 1", "data item DV", 13),
        ("TRANS2", "TRANS2 OTHER=mine.f90", "user subroutine OTHER", 4),
        ("TRANS2", "TRANS1", "needs K,", 4),
        ("ADVAN2", "ADVAN16", "ADVAN16", 4),
        ("METHOD=1", "METHOD=BAYES", "BAYES", 19),
        ("METHOD=1", "METHOD=1 CENTERING", "CENTERING", 19),
        ("METHOD=1", "METHOD=0", "METHOD=0 with INTERACTION", 19),
        ("INTERACTION", "LAPLACE", "LAPLACE without INTERACTION", 19),
        ("INTERACTION", "LIKE", "needs LAPLACE", 19),
        ("$SIGMA", "$INCLUDE other.ctl\n$SIGMA", "INCLUDE", 18),
        ("IGNORE=@", "IGNORE=(WT.GT.1.AND.WT.LT.9)", "cannot join", 3),
        ("IGNORE=@", "RECORDS=10", "RECORDS", 3),
        ("0.02 0.05", "0.02", "needs 3 value", 16),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name_with_its_line(old, new, cause, line):
    with pytest.raises(Refusal, match=cause) as refusal:
        changed(old, new)
    assert refusal.value.at.line == line


def test_a_band_matrix_is_refused_since_its_zeros_would_be_estimated():
    code, values = "Y = ETA(1) + ETA(2) + ETA(3) + EPS(1)", "$OMEGA BLOCK(3) 1 .1 1 0 .1 1"
    with pytest.raises(Refusal, match="band matrix"):
        model_of(algebraic(code, f"{values}\n$SIGMA 1"))


def test_both_ways_of_writing_a_prior_give_one_model():
    own = "$THETA 2 3\n$OMEGA 0.1\n$SIGMA 1\n"
    new = own + "$PRIOR NWPRI\n$THETAP 1 FIX\n$THETAPV 4 FIX\n$OMEGAP 0.2 FIX\n$OMEGAPD 5 FIX"
    old = (
        own + "$PRIOR NWPRI NTHETA=2,NETA=1 NTHP=1 NETP=1\n$THETA 1 FIX 5 FIX\n$OMEGA 4 FIX .2 FIX"
    )
    code = "Y = THETA(1) + THETA(2) * X + ETA(1) + EPS(1)"
    model = model_of(algebraic(code, new))
    assert model == model_of(algebraic(code, old))
    assert [(p.names, p.matrix, p.means, p.df) for p in model.priors] == [
        (("THETA1",), ((4,),), (1,), None),
        (("ETA1",), ((0.2,),), (), 5),
    ]
    assert not model_of(algebraic(code, new + "\n$EST NOPRIOR=1")).priors
