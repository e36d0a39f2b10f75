import math

import numpy as np
import pytest
from data_samples import WARFARIN

from covaria.compiler.errors import Refusal
from covaria.compiler.spec import read_spec
from covaria.runtime.authoring.starter import starter_spec
from covaria.runtime.data.load import load_data

CL, V, KA = 4.0, 70.0, 1.2
K = CL / V
PROFILES = {
    "bolus": ("0,0,0,0", lambda t: math.exp(-K * t)),
    "oral": ("0,0,0,0", lambda t: KA / (KA - K) * (math.exp(-K * t) - math.exp(-KA * t))),
    "steady": ("0,1,24,0", lambda t: math.exp(-K * t) / (1 - math.exp(-K * 24))),
    "repeats": ("0,0,5,2", lambda t: sum(math.exp(-K * (t - s)) for s in (0, 5, 10) if s < t)),
    "infusion": (
        "25,0,0,0",
        lambda t: (1 - math.exp(-K * min(t, 4))) * math.exp(-K * max(t - 4, 0)) / (4 * K),
    ),
}


def started(tmp_path, text):
    (tmp_path / "pk.csv").write_text(text)
    spec = read_spec(starter_spec(tmp_path / "pk.csv", tmp_path), str(tmp_path / "pk.model"))
    return spec, load_data(spec.data_path, spec.model, spec.data).table


@pytest.mark.parametrize("route", PROFILES)
def test_starting_values_are_near_the_truth(route, tmp_path):
    dose, profile = PROFILES[route]
    rng = np.random.default_rng(3)
    lines = ["ID,TIME,AMT,RATE,SS,II,ADDL,DV"]
    for who in range(12):
        lines.append(f"{who},0,100,{dose},.")
        for t in (0.25, 0.5, 1, 2, 4, 8, 12, 23):
            lines.append(f"{who},{t},0,0,0,0,0,{100 / V * profile(t) * rng.lognormal(0, 0.1)}")
    spec, _ = started(tmp_path, "\n".join(lines))
    found = {name: math.exp(value) for name, value in spec.model.start.items() if name[0] == "t"}
    truth = {"tcl": CL, "tv": V} | ({"tka": KA} if route == "oral" else {})
    assert found == pytest.approx(truth, rel=0.2)


def test_the_warfarin_starter_and_its_search():
    text = starter_spec(WARFARIN, WARFARIN.parent)
    head, _, search = text.partition("covariates.\n")
    spec = read_spec(head + "\n" + search.replace("# ", ""))
    assert spec.data.file == "warfarin.csv"
    assert load_data(WARFARIN, spec.model, spec.data).table.n_observations == 251
    assert 'covarsVec <- c("wt", "age")' in search
    assert spec.search is not None


def test_names_endpoints_and_modelled_durations_are_worked_out(tmp_path):
    spec, table = started(
        tmp_path,
        "Subject,Time (h),Dose,Conc,CMT,RATE,DVID,WT\n"
        "a,0,100,.,2,-2,.,-99\na,1,.,9,2,.,1,-99\na,1,.,80,3,.,2,-99\na,8,.,4,2,.,1,-99\n",
    )
    assert spec.data.renames == {"ID": "Subject", "TIME": "Time (h)", "DV": "Conc", "AMT": "Dose"}
    assert spec.data.missing_token == -99
    assert table.events["line"].tolist() == [2, 3, 5]
    assert "ttinf" in spec.model.start


def test_no_starting_values_without_a_sample_after_a_dose(tmp_path):
    with pytest.raises(Refusal, match="no positive DV follows a dose"):
        started(tmp_path, "ID,TIME,AMT,DV\n1,0,0,1\n1,1,5,.\n")
