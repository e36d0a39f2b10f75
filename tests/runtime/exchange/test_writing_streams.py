"""A spec keeps its OFV as a control stream."""

from pathlib import Path

import pandas as pd
import pytest
from recorded_runs import NO_FILES, SPEC, SPECS, project  # noqa: F401

import covaria
from covaria.runtime.estimate.fit import fit
from covaria.runtime.estimate.job import FitJob
from covaria.runtime.runs.inputs import Inputs
from covaria.runtime.runs.request import Request

AT_START = ["control.maxOuterIterations=0"]
EXAMPLES = [file for file in sorted(SPECS.glob("*.model")) if file.with_suffix(".csv").exists()]
FRAME = pd.read_csv(SPECS / "warfarin.csv").query("dvid == 'cp' and id < 10").drop(columns="dvid")
FRAME = FRAME.assign(id="s" + FRAME.id.astype(str), occ=1 + (FRAME.time > 30) * 3)
ORAL = """ini({{ tcl <- -2; tv <- 2; ka <- 1; sd <- 0.8; eta.cl ~ 0.2; {ini} }})
model({{ cl <- exp(tcl + eta.cl); v <- exp(tv)\n{lines}\ncp <- linCmt()\n{error} }})"""


def ofv(spec, **options):
    return fit(Inputs.of(Request.of(spec, options)).problem, FitJob()).ofv


def written(data=FRAME, ini="", lines="", error="cp ~ add(sd)"):
    data.to_csv("a.csv", index=False)
    Path("a.model").write_text(ORAL.format(ini=ini, lines=lines, error=error), encoding="utf-8")
    return "a.model"


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda file: file.stem)
def test_examples_there_and_back(example):
    covaria.convert(example, "a.ctl", set=AT_START)
    covaria.convert("a.ctl", "a.model")
    assert ofv("a.model") == pytest.approx(ofv(example, set=AT_START), abs=1e-3)


FEATURES = {
    "changing covariates and occasions": {
        "data": FRAME.assign(wt=(FRAME.wt + FRAME.time / 3).where(FRAME.id != "s2")),
        "ini": "iov ~ 0.1 | occ",
        "lines": "if (is.na(wt)) wt <- 70\ncl <- cl * wt / 70 * exp(iov)\n"
        'if (sex == "female" | age > 40) { if (sex %in% c("male")) v <- 2 * v else ka <- ka / 2 }',
    },
    "durations and the last dose": {
        "data": FRAME.assign(dur=FRAME.evid * 2),
        "lines": "f(depot) <- 0.8\ncl <- cl * (1 + podo() * exp(-tad()) / 100)",
        "error": "cp ~ add(sd) + pow(sd, 0.3) + combined1()",
    },
    "a transform": {"error": "cp ~ add(sd) + yeoJohnson(0.4)"},
    "censoring": {"data": FRAME.assign(cens=1 * (FRAME.dv < 2), dv=FRAME.dv.clip(lower=2))},
    "t residuals, priors and a mixture": {
        "ini": "p <- c(0, 0.3, 1); eta.v ~ 0.1; prior(tv) ~ dnorm(2.2, 0.1)\n"
        "prior(eta.v) ~ invWishart(5, 0.2)",
        "lines": "v <- v * exp(eta.v) * mix(1, p, 1.5)",
        "error": "cp ~ add(sd) + dt(4)",
    },
    "the observation beside a variable called DV": {
        "error": "DV <- sqrt(DV)\nll(y) ~ -(DV - sqrt(cp))^2 / sd - log(sd) / 2"
    },
    "values of earlier rows": {
        "lines": "n <- previous(n) + 1",
        "error": "y <- cp + n / 50 * (lag0(DV) - previous(cp))\ny ~ add(sd)",
    },
}


@pytest.mark.parametrize("feature", FEATURES)
def test_features(feature):
    options = {"data": "a.csv", "set": [*AT_START, "control.est=laplace"]}
    spec = written(**FEATURES[feature])
    covaria.convert(spec, "a.ctl", **options)
    assert ofv("a.ctl") == pytest.approx(ofv(spec, **options), abs=1e-3)


def test_a_search_gives_its_final_model_from_the_registry_alone():
    search = covaria.scm(SPEC, set=[NO_FILES])
    Path("warfarin.csv").unlink()
    assert list(map(str, covaria.convert("last", "a.mod").files)) == ["a.mod", "a_data.csv"]
    assert ofv("a.mod", set=AT_START) == pytest.approx(search.final.ofv, abs=1e-3)
    with pytest.raises(covaria.Refusal, match="never overwritten"):
        covaria.convert(search, "a.mod")
    with pytest.raises(covaria.Refusal, match="a run becomes a control stream"):
        covaria.convert(search, "a.model")


@pytest.mark.parametrize(
    ("parts", "what"),
    [
        ({"ini": "l <- 0.5", "error": "cp ~ add(sd) + yeoJohnson(l)"}, r"an estimated yeoJohnson"),
        ({"lines": "n <- previous(n) + 1\nv <- v + n"}, r"previous\(\) in a rate"),
        ({"data": FRAME.assign(limit=-1)}, "line 3: LIMIT"),
        ({"lines": "alag(depot) <- 0.1\nv <- v + podo()"}, r"podo\(\) beside a lag"),
    ],
)
def test_what_has_no_translation_is_refused(parts, what):
    with pytest.raises(covaria.Refusal, match=f"{what}.* has no translation"):
        covaria.convert(written(**parts), "a.ctl", data="a.csv")
    assert not list(Path().glob("a*.ctl"))


def test_a_label_stays_a_comment():
    spec = written(ini='b <- 1; label("x\\n$INCLUDE y &")', lines="v <- v * b")
    covaria.convert(spec, "a.ctl", data="a.csv")
    assert "  1 ; b: x $INCLUDE y\n" in Path("a.ctl").read_text()
