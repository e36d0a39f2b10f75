"""The files that NONMEM would have written, against the fit and against closed forms."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from recorded_runs import SPEC, project  # noqa: F401
from warfarin_stream import DATA, stream

import covaria

TABLES = """$COVARIANCE
$TABLE ID TIME PRED IPRED IRES CWRES EPRED ONEHEADER NOPRINT FILE=../sdtab1
$TAB ID CL HALF W=WT ETAS(1:LAST) FIRSTONLY NOAPPEND NOTITLE
  FORMAT=,1PE15.8 FILE=patab1
$TABLE ID
"""


def read(name, **options):
    return pd.read_csv(Path("out", name), sep=r"\s+", skiprows=1, **options)


def concentrations(theta, eta, rows):
    cl, v, ka = theta[0] * np.exp(eta[0]), theta[1] * np.exp(eta[1]), theta[2]
    time = rows.time.to_numpy()[1:]
    return rows.amt.iloc[0] * ka / (v * ka - cl) * (np.exp(-cl / v * time) - np.exp(-ka * time))


def test_all_files_of_a_fit():
    fit = covaria.fit(stream(code="HALF = LOG(2) * TVV / TVCL", thetas="3 FIX", more=TABLES))
    done = covaria.tables(fit, "out")
    assert [f.name for f in done.files] == ["w.mod", "w.ext", "w.phi", "w.cov", "sdtab1", "patab1"]
    assert done.notes[0].endswith(": EPRED.")

    ext, keys = read("w.ext", index_col=0), list(fit.estimates)
    final, theta = ext.loc[-1_000_000_000], [fit.estimates[f"THETA{i}"] for i in (1, 2, 3)]
    assert final[keys].tolist() == pytest.approx(list(fit.estimates.values()), rel=1e-5)
    assert (final.OBJ, final.THETA4, ext.THETA4[-1_000_000_006]) == (pytest.approx(fit.ofv), 3, 1)
    errors = [fit.se[key] for key in keys]
    assert ext.loc[-1_000_000_001, keys].tolist() == pytest.approx(errors, rel=1e-5)
    assert np.diag(read("w.cov", index_col=0).loc[keys, keys]) ** 0.5 == pytest.approx(errors, 1e-5)
    omega = final[["OMEGA(1,1)", "OMEGA(2,1)", "OMEGA(2,1)", "OMEGA(2,2)"]].to_numpy().reshape(2, 2)
    correlation = omega[0, 1] / omega.diagonal().prod() ** 0.5
    assert ext.loc[-1_000_000_004, "OMEGA(2,1)"] == pytest.approx(correlation, rel=1e-4)
    again = covaria.fit("out/w.mod", start="out/w.ext", set=["control.maxOuterIterations=0"])
    assert again.ofv == pytest.approx(fit.ofv, abs=1e-3)

    phi, rows = read("w.phi"), DATA[DATA.id == 1]
    eta = phi.loc[0, ["ETA(1)", "ETA(2)"]].to_numpy()
    own = concentrations(theta, eta, rows)
    slopes = np.array([concentrations(theta, eta + d, rows) - own for d in 1e-6 * np.eye(2)]) / 1e-6
    spread = np.linalg.inv(np.linalg.inv(omega) + slopes @ slopes.T / final["SIGMA(1,1)"])
    assert phi.filter(like="ETC").loc[0].tolist() == pytest.approx(spread[np.tril_indices(2)], 1e-3)
    assert phi.OBJ.sum() == pytest.approx(fit.ofv)

    table = read("sdtab1")
    assert list(table) == ["ID", "TIME", "IPRED", "IRES", "CWRES", "DV", "PRED", "RES", "WRES"]
    first = table[table.ID == 1][1:]
    np.testing.assert_allclose(first.IPRED, own, rtol=1e-3)
    np.testing.assert_allclose(first.PRED, concentrations(theta, (0, 0), rows), rtol=1e-3)
    np.testing.assert_allclose(first.IRES, first.DV - own, atol=1e-2)
    np.testing.assert_allclose(table.CWRES, fit.residuals.CWRES.fillna(0), rtol=1e-3)
    subjects = pd.read_csv("out/patab1")
    assert subjects.W.tolist() == DATA.groupby("id", sort=False).wt.first().tolist()
    np.testing.assert_allclose(subjects.CL, theta[0] * np.exp(subjects.ETA1), rtol=1e-6)
    np.testing.assert_allclose(subjects.HALF, np.log(2) * theta[1] / theta[0], rtol=1e-6)
    with pytest.raises(covaria.Refusal, match="never overwritten"):
        covaria.tables(fit, "out")


def test_other_runs_are_refused():
    with pytest.raises(covaria.Refusal, match="not the fit of a control stream"):
        covaria.tables(covaria.fit(SPEC), "out")
    assert not Path("out").exists()
