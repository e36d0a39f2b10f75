"""Any text gives a model or a refusal, and a model survives being written as a spec."""

import random
import re

import pytest
from control_streams import ORAL, algebraic

from covaria.compiler.errors import Refusal
from covaria.compiler.nonmem.tidy import tidied
from covaria.compiler.spec import read_spec, spec_text
from covaria.compiler.text.printer import block_text, wrapped

RICH = """$SIZES PD=100
$PROB rich
$INPUT C ID TIME DOSE=AMT RATE DV CMT OCC SEX=DROP DATE=DROP SS II
$DATA "a b.csv" IGNORE=C IGNORE=(SEX.EQ.'M',OCC>3) TRANSLATE=(TIME/24.00)
$ABBR REPLACE ETA(OCC)=ETA(2,3) COMRES=1 PROTECT
$SUBR ADVAN13 TOL=6
$MODEL NCOMP=3 COMP=(GUT,DEFDOSE INITIALOFF) COMP=(CENTRAL)
$MIX
NSPOP=2
P(1)=THETA(3)
P(2)=1-P(1)
$PK (NEW TIME)
IF (NEWIND.NE.2) LAST=0
IF (DOSE>0) LAST=TIME
I=1
K=0
DO WHILE (I<=2)
K=K+THETA(I)*MIXNUM
I=I+1
ENDDO
MTIME(1)=LAST+2
V=EXP(ETA(1)+ETA(OCC))**(-1.5D0) &
  + A(2)*MOD(OCC,2)
IF (V<=0) EXIT 1 20
A_0(3)=1
D1=2
S2=V
$DES
DADT(GUT)=-K*A(1)*MPAST(1)
DADT(2)=-DADT(1)-A(2)*MIN(T,LAST)
$ERROR
IF (CMT.EQ.2.AND.DV.GT.0) THEN
Y=LOG(F)+EPS(1)*V+EPS(2)
ELSE IF (CMT==4) THEN
Y=F*EXP(EPS(2))
ELSE
F_FLAG=1
Y=PHI(-F/SQRT(SIGMA(1,1)))
ENDIF
$THETA (0,1,5)x2 ; rates
(0,.5,1)
$OMEGA .1 FIX
$OMEGA BLOCK(1) .2
$OMEGA BLOCK SAME
$SIGMA BLOCK(2) 1 .1 1
$PRIOR NWPRI
$THETAP 1 FIX
$THETAPV 1 FIX
$EST METHOD=1 LAPLACE INTER FORMAT=,1PE13.6
$COV MATRIX=S
"""
EXTRA = [
    "1E999",
    "-1",
    "0",
    "99999999999999",
    "$",
    "'",
    '"',
    "\0",
    "é",
    "ß",
    "²",
    "&",
    "()",
    "L2",
    "Y",
]


def mutated(rng):
    words = re.findall(r"\$?\w+|\.[A-Z]+\.| +|.|\n", rng.choice([RICH, RICH, ORAL]))
    for _ in range(rng.randint(1, 2)):
        i = rng.randrange(len(words))
        alike = [word for word in words if word[0].isalnum() == words[i][0].isalnum()]
        words[i : i + 1] = rng.choice(
            [[], [rng.choice(EXTRA)], [rng.choice(alike)], [words[i], rng.choice(words)]]
        )
    return "".join(words)


def read_or_refused(text):
    try:
        spec = read_spec(text, "run1.ctl")
    except Refusal as refusal:
        assert refusal.cause and refusal.remedy
        return False
    assert read_spec(wrapped(spec_text(spec), width=20)).model == spec.model
    tidy = read_spec("".join(map(block_text, tidied(spec.blocks, spec.model)))).model
    assert len(tidy.start) == len(spec.model.start) and tidy.states == spec.model.states
    return True


def test_a_stream_with_mistakes_gives_a_model_or_a_refusal():
    assert read_or_refused(RICH)
    rng = random.Random(17)
    assert 10 < sum(read_or_refused(mutated(rng)) for _ in range(120)) < 110


@pytest.mark.parametrize(
    "code",
    [
        "Y = " + "(1+" * 5000 + "EPS(1)" + ")" * 5000,
        "Y = EPS(1)" + "+1" * 50_000,
        "IF (X > 1) THEN\n" * 5000 + "Y = EPS(1)\n" + "ENDIF\n" * 5000,
        "IF (X > 1) THEN\n" + "ELSEIF (X > 1) THEN\n" * 5000 + "ENDIF",
        "I = 0\nDO WHILE (I < 1E9)\nI = I + 1\nENDDO\nY = EPS(1)",
        "Y = " + "MOD(" * 40 + "X" + ",X)" * 40 + " + EPS(1)",
        "Y = " + "EXP(X*" * 45 + "EPS(1)" + "**X)" * 45,
        "Y = 1\n$THETA " + "(1)x9999 " * 9,
        "X" * 300_000,
    ],
    ids=range(9),
)
def test_a_stream_past_a_limit_is_refused(code):
    with pytest.raises(Refusal):
        read_spec(algebraic(code))
