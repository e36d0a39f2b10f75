"""Small control streams, and what they predict."""

from pathlib import Path

import covaria
from covaria.compiler.spec import read_spec

ORAL = """$PROBLEM one compartment
$INPUT ID TIME AMT DV WT
$DATA data.csv IGNORE=@
$SUBROUTINES ADVAN2 TRANS2
$PK
TVCL = THETA(1) * WT / 70
CL = TVCL * EXP(ETA(1))
V = THETA(2) * EXP(ETA(2))
KA = THETA(3)
S2 = V
$ERROR
IPRED = F
Y = IPRED * (1 + EPS(1)) + EPS(2)
$THETA (0, 2) ; 1 clearance
(0, 20) (0, 1.3)
$OMEGA BLOCK(2) 0.1 ; of CL
0.02 0.05 ; of V
$SIGMA 0.02 0.01
$ESTIMATION METHOD=1 INTERACTION MAXEVAL=9999 PRINT=5
"""
EVALUATE = ["control.maxOuterIterations=0"]


def algebraic(code, values="$THETA 2 3\n$OMEGA 0.1\n$SIGMA 0.5", items="ID X DV", more=""):
    return f"$PROB\n$INPUT {items}\n$DATA data.csv {more}\n$PRED\n{code}\n{values}\n"


def kinetic(advan, pk, items="ID TIME AMT DV", error="Y = F + EPS(1)", data=""):
    head = f"$PROB\n$INPUT {items}\n$DATA data.csv {data}\n$SUBR {advan}\n"
    return f"{head}$PK\n{pk}\n$ERROR\n{error}\n$SIGMA 1\n"


def saved(stream, rows):
    """In the working directory."""
    Path("data.csv").write_text(rows if isinstance(rows, str) else _lines(rows))
    Path("run1.ctl").write_text(stream)
    return "run1.ctl"


def predictions(stream, rows):
    return covaria.simulate(saved(stream, rows))["PRED"].to_numpy()


def ofv(stream, rows):
    return covaria.fit(saved(stream, rows), set=EVALUATE).ofv


def model_of(stream):
    return read_spec(stream, "run1.ctl").model


def _lines(rows):
    return "".join(",".join(map(str, row)) + "\n" for row in rows)
