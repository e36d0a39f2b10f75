"""The warfarin example as a control stream, with a place for more code."""

from pathlib import Path

import pandas as pd
from recorded_runs import SPECS

STREAM = """$PROBLEM warfarin
$INPUT ID TIME AMT DV EVID WT AGE SEX
$DATA w.csv IGNORE=@
$SUBROUTINES ADVAN2 TRANS2
$PK
TVCL = THETA(1)
TVV = THETA(2)
{code}
KA = THETA(3)
MU_1 = LOG(TVCL)
CL = EXP(MU_1 + ETA(1))
V = {volume}
S2 = V
$ERROR
IPRED = F
IRES = DV - IPRED
Y = F + EPS(1)
$THETA (0, 0.13) (0, 8) (0, 0.6) {thetas}
$OMEGA BLOCK(2) 0.1 0.01 0.05
$SIGMA 1
$ESTIMATION METHOD=1 INTER
{more}
"""
DATA = pd.read_csv(SPECS / "warfarin.csv").query("dvid == 'cp'")
DATA = DATA.assign(sex=1 * (DATA.sex == "male")).drop(columns="dvid")


def stream(file="w.mod", code="", thetas="", more="", volume="TVV * EXP(ETA(2))", data=DATA):
    path = Path(file)
    path.write_text(STREAM.format(code=code, thetas=thetas, more=more, volume=volume))
    data.to_csv(path.with_name("w.csv"), index=False)
    return path
