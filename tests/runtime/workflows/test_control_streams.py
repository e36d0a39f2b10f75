"""What a control stream means, against closed forms and likelihoods that are written out."""

from pathlib import Path

import numpy as np
import pytest
from control_streams import EVALUATE, ORAL, algebraic, kinetic, ofv, predictions, saved
from recorded_runs import project, rows  # noqa: F401
from scipy.linalg import expm
from scipy.stats import multivariate_normal, norm

import covaria
from covaria.compiler.errors import Refusal

TIMES = np.array([1.0, 3.0, 8.0])
ONE_DOSE = [(1, 0, 100, 0), *((1, time, 0, 1) for time in TIMES)]
K, K12, K21, K13, K31, V = 0.2, 0.5, 0.3, 0.1, 0.04, 10.0
TWO = np.array([[-K - K12, K21], [K12, -K21]])
THREE = np.array([[-K - K12 - K13, K21, K31], [K12, -K21, 0], [K13, 0, -K31]])
(ALPHA, BETA), ROOTS = -np.sort(np.linalg.eigvals(TWO)), -np.sort(np.linalg.eigvals(THREE))
CLEARANCES = {"CL": K * V, "Q": K12 * V}
BOLUS = "K=0.1\nS1=10"


def lines(**values):
    return "\n".join(f"{name}={value}" for name, value in values.items())


@pytest.mark.parametrize(
    ("advan", "pk", "matrix"),
    [
        ("ADVAN3", lines(K=K, K12=K12, K21=K21), TWO),
        ("ADVAN3 TRANS3", lines(**CLEARANCES, V=V, VSS=V + V * K12 / K21), TWO),
        ("ADVAN3 TRANS4", lines(**CLEARANCES, V1=V, V2=V * K12 / K21), TWO),
        ("ADVAN3 TRANS5", lines(ALPHA=ALPHA, BETA=BETA, AOB=(ALPHA - K21) / (K21 - BETA)), TWO),
        ("ADVAN3 TRANS6", lines(ALPHA=ALPHA, BETA=BETA, K21=K21), TWO),
        (
            "ADVAN11 TRANS6",
            lines(**dict(zip(["ALPHA", "BETA", "GAMMA"], ROOTS, strict=True)), K21=K21, K31=K31),
            THREE,
        ),
        ("ADVAN7\n$MODEL NCOMP=3", lines(K14=K, K1T2=K12, K21=K21, K13=K13, K31=K31), THREE),
    ],
)
def test_each_trans_gives_the_system_of_its_rate_constants(advan, pk, matrix):
    expected = [100 * expm(matrix * time)[0, 0] / V for time in TIMES]
    assert predictions(kinetic(advan, f"{pk}\nS1={V}"), ONE_DOSE)[1:] == pytest.approx(expected)


def test_saturable_elimination_follows_its_implicit_solution():
    amount = predictions(kinetic("ADVAN10", "VM=9\nKM=30"), ONE_DOSE)[1:]
    assert 30 * np.log(100 / amount) + 100 - amount == pytest.approx(9 * TIMES, rel=1e-5)


def test_doses_and_observations_take_the_default_compartments_of_model():
    advan = "ADVAN6 TOL=6\n$MODEL COMP=(A) COMP=(CENTRAL) COMP=(B DEFDOSE)"
    pk = "S2=2\nF3=0.5\nALAG3=1\n$DES\nDADT(3)=-A(3)\nDADT(2)=A(3)"
    given = [(1, 0, 100, 0, 0), (1, 3, 0, 1, 0), (1, 3, 0, 1, 3), (1, 3, 0, 1, 1)]
    found = predictions(kinetic(advan, pk, "ID TIME AMT DV CMT"), given)
    assert found[1:] == pytest.approx([25 * (1 - np.exp(-2)), 50 * np.exp(-2), 0])


def test_the_output_compartment_collects_urine_only_while_it_is_on():
    stream = kinetic("ADVAN1", f"{BOLUS}\nS2=UVOL\nF0=0.4", "ID TIME AMT DV CMT EVID UVOL")
    given = [(1, 0, 100, 0, 1, 1, 0), (1, 1, 0, 0, 2, 2, 0), (1, 4, 0, 1, -2, 0, 2)]
    given += [(1, 6, 0, 0, 2, 2, 0), (1, 9, 0, 1, 2, 0, 5)]
    left = 40 * np.exp(-0.1 * np.array([1, 4, 6, 9]))
    expected = [(left[0] - left[1]) / 2, (left[2] - left[3]) / 5]
    assert predictions(stream, given)[[2, 4]] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("first_line", "rates"),
    [("", [0.2, 0.4]), ("CALLFL=1", [0.1, 0.1]), ("(NEW TIME)", [0.2, 0.4])],
)
def test_pk_reads_the_record_that_is_being_approached(first_line, rates):
    stream = kinetic("ADVAN1", f"{first_line}\nK=X*(1+TIME)/10", "ID TIME AMT DV X")
    found = predictions(stream, [(1, 0, 100, 0, 1), (1, 1, 0, 1, 1), (1, 3, 0, 1, 1)])
    assert found[1:] == pytest.approx(100 * np.exp(-np.cumsum([rates[0], 2 * rates[1]])))


def test_states_start_at_the_first_record_and_a_model_time_switches_a_rate():
    pk = "MTIME(1)=7\nK=0.1+0.2*MPAST(1)\nA_0(1)=100"
    found = predictions(kinetic("ADVAN1", pk), [(1, 5, 0, 1), (1, 10, 0, 1)])
    assert found == pytest.approx([100, 100 * np.exp(-0.2 - 0.9)])


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("IF (X.EQ.1) Z=5", [0, 5, 5, 0]),
        ("IF (X.EQ.1) Z=5+ETA(1)", [0, 5, 0, 0]),
        ("IF (X.EQ.1) THEN\nZ=5+ETA(1)\nELSE\nZ=Z\nENDIF", [0, 5, 5, 0]),
        ("IF (NEWIND.NE.2) OLD=9\nZ=OLD\nOLD=DV", [9, 7, 8, 9]),
        ("I=1\nZ=0\nDO WHILE (I.LE.2)\nZ=Z+THETA(I)*X\nI=I+1\nENDDO", [0, 5, 10, 0]),
        ("Z=-X**2+MOD(-7,2)+INT(-2.5)*MAX(X,0,1)", [-3, -4, -9, -3]),
    ],
)
def test_a_variable_that_is_not_set_keeps_its_value_unless_it_is_random(code, expected):
    given = [(1, 0, 7), (1, 1, 8), (1, 2, 6), (2, 0, 1)]
    assert predictions(algebraic(f"{code}\nY=Z+EPS(1)"), given).tolist() == expected


X, DV = np.array([1.0, 2.0, 3.0, 4.0]), np.array([5.5, 7.0, 12.0, 13.0])
LINE, POINTS = 2 + 3 * X, [(1, x, dv) for x, dv in zip(X, DV, strict=True)]
SIGMA = "$THETA 2 3\n$SIGMA BLOCK(2) 0.04 0.05 0.5"


def deviance(mean, covariance):
    return -2 * multivariate_normal(mean, covariance).logpdf(DV) - DV.size * np.log(2 * np.pi)


@pytest.mark.parametrize(
    ("code", "slopes"),
    [
        ("Y=F*EXP(EPS(1))+EPS(2)", [LINE, X**0]),
        ("E=EPS(1)*X\nIF (X>2) E=EPS(2)\nY=F\nY=Y+SQRT(F)*E", [X * (X <= 2), X > 2] * LINE**0.5),
        ("Y=F/(1-EPS(1))+LOG(1+X*EPS(2))", [LINE, X]),
    ],
)
def test_the_variance_of_any_y_is_that_of_its_slopes_in_eps(code, slopes):
    h = np.array(slopes, float).T
    variances = np.diag(np.diag(h @ [[0.04, 0.05], [0.05, 0.5]] @ h.T))
    found = ofv(algebraic(f"F=THETA(1)+THETA(2)*X\n{code}", SIGMA), POINTS)
    assert found == pytest.approx(deviance(LINE, variances))


def test_rows_with_one_l2_share_their_eps():
    code = "Y=(THETA(1)+THETA(2)*X)*(1+EPS(1))+EPS(2)\nIF (X>1) Y=THETA(1)+THETA(2)*X+X*EPS(2)"
    h, samples = np.array([LINE * (X == 1), X]).T, np.array([1, 1, 2, 1])
    together = np.array([0, 0, 1, 2])[:, None] == [0, 0, 1, 2]
    given = [(*point, sample) for point, sample in zip(POINTS, samples, strict=True)]
    expected = deviance(LINE, h @ [[0.04, 0.05], [0.05, 0.5]] @ h.T * together)
    assert ofv(algebraic(code, SIGMA, "ID X DV L2"), given) == pytest.approx(expected)


def test_a_state_may_rise_from_0_by_a_root_of_time():
    stream = kinetic("ADVAN6 TOL=6\n$MODEL NCOMP=2", "K=1\n$DES\nDADT(1)=T**0.26\nDADT(2)=0")
    found = predictions(stream, [(1, 0, 0, 1), (1, 2, 0, 1)])
    assert found[1] == pytest.approx(2**1.26 / 1.26, rel=1e-5)


def test_f_flag_mixes_predictions_with_likelihoods():
    code = "Y=THETA(1)+THETA(2)*X\nIF (X==1) THEN\nF_FLAG=1\nY=PHI(DV-Y)\nELSEIF (X==2) THEN\n"
    stream = algebraic(code + "F_FLAG=2\nY=X\nELSE\nY=Y+EPS(1)\nENDIF", "$THETA 2 3\n$SIGMA 1")
    expected = -2 * norm.logcdf(0.5) + 2 + ((DV - LINE)[2:] ** 2).sum()
    assert ofv(stream, POINTS) == pytest.approx(expected)


def test_a_mixture_sums_the_likelihoods_of_its_subpopulations():
    mix = "$MIX\nNSPOP=2\nP(1)=0.3\nP(2)=0.7\n$THETA 2 3\n$SIGMA 1"
    each = [deviance(LINE + k / 2, np.eye(4)) for k in (1, 2)]
    found = ofv(algebraic("Y=THETA(1)+THETA(2)*X+MIXNUM/2+EPS(1)", mix), POINTS)
    assert found == pytest.approx(-2 * np.log([0.3, 0.7] @ np.exp(-0.5 * np.array(each))))


def test_items_are_read_by_place_and_null_is_0():
    text = "a title\nNAME ROW\n1 , .\t1\nC1,9,9\n1,2-1,1,9,9\n  2   1D1 1\n1,-99\n1,,1\n"
    stream = algebraic("Y=CENS+EPS(1)", "$SIGMA 1", "ID CENS DV", "IGNORE=C")
    assert predictions(stream, text).tolist() == [0, 0.2, 10, -99, 0]
    fit = covaria.fit("run1.ctl", set=EVALUATE).to_dict()
    assert (fit["n_subjects"], fit["n_observations"]) == (3, 5)


@pytest.mark.parametrize(
    ("filters", "kept"),
    [
        ("IGNORE=(G.EQ.x) IGNORE=(G.EQ.1)", [2, 4]),
        ("IGNORE=(G='x', G.EQN.1)", [4]),
        ("ACCEPT=(G.EQ.x,G>1)", [3, 4]),
    ],
)
def test_eq_compares_text_and_the_other_conditions_numbers(filters, kept):
    stream = algebraic("Y=X+EPS(1)", "$SIGMA 1", "ID X DV G=DROP", filters)
    assert predictions(stream, "1,1,0,1\n1,2,0,1.0\n1,3,0,x\n1,4,0,2\n").tolist() == kept


def test_dates_and_clock_times_count_from_the_first_record():
    items, error = "ID DAT1=DROP TIME AMT DV", "Y=TIME+EPS(1)"
    text = "1,28.02.2024,23:50,100,.\n1,01.03.2024,0:00,.,1\n1,01.03.2024,11.5,.,1\n"
    assert predictions(kinetic("ADVAN1", BOLUS, items, error), text).tolist() == [0, 24.17, 35.67]
    days = kinetic("ADVAN1", BOLUS, items, error, "TRANSLATE=(TIME/24.000)")
    assert predictions(days, text).tolist() == [0, 1.007, 1.486]


@pytest.fixture
def run1():
    """A stream whose data were simulated from itself, with a name in a dropped column."""
    stream = ORAL.replace("DV WT", "DV NAME=DROP WT")
    design = [(t, 100 * (t == 0)) for t in (0, 0.5, 1, 2, 4, 8, 24)]
    given = [(i, t, amount, 0, "Smith", 50 + 3 * i) for i in range(1, 17) for t, amount in design]
    drawn = covaria.simulate(saved(stream, given))["DV"].fillna(0)
    return saved(stream, [(*r[:3], dv, *r[4:]) for r, dv in zip(given, drawn, strict=True)])


def write_ext(estimates, value):
    head = "TABLE NO.  1: First Order Conditional Estimation with Interaction: Problem=1\n"
    row = " ".join(f"{number:.5E}" for number in estimates.values())
    Path("run1.ext").write_text(
        f"{head} ITERATION {' '.join(estimates)} OBJ\n -1000000000 {row} {value}\n"
    )


def test_estimates_have_nonmems_names_and_an_ext_file_gives_them_back(run1):
    fit = covaria.fit(run1)
    assert (
        set(fit.estimates)
        == set(fit.se)
        == {
            *("THETA1", "THETA2", "THETA3", "SIGMA(1,1)", "SIGMA(2,2)"),
            *("OMEGA(1,1)", "OMEGA(2,1)", "OMEGA(2,2)"),
        }
    )
    with_errors = covaria.fit(run1, set=["control.covMethod=s"])
    named = {row["name"] for row in with_errors.to_dict()["intervals"]}
    assert {"THETA1", "OMEGA(1,1)", "SIGMA(1,1)"} <= named <= set(fit.estimates)
    assert set(with_errors.covariance) == named
    subjects = covaria.influence(with_errors, workers=1).subjects.dropna(subset="estimates")
    assert set(subjects.most_moved) <= named <= set(subjects.estimates.iloc[0])
    write_ext(fit.estimates, 12.5)
    beside = covaria.check(run1).nonmem
    assert (beside.nonmem_ofv, beside.ofv) == (12.5, pytest.approx(fit.ofv, abs=1e-4))
    again = covaria.fit(run1, start="run1.ext", set=EVALUATE)
    covaria.convert(run1, "run1.model", start="run1.ext")
    assert covaria.fit("run1.model", set=EVALUATE).ofv == pytest.approx(again.ofv, abs=1e-6)
    assert "CL <- TVCL * exp(eta.cl)" in Path("run1.model").read_text()
    for file in (run1, "run1.ext", "data.csv"):
        Path(file).unlink()
    assert covaria.replay(again).ok
    write_ext({"THETA1": 1}, 0)
    with pytest.raises(Refusal, match="no estimate of THETA2"):
        covaria.fit(ORAL, start="run1.ext")


def test_a_search_of_a_stream_is_recorded_as_written_without_its_dropped_items(run1):
    search = covaria.scm(run1, set=["scm.pairsVec=list(V ~ power(WT))", "scm.saveModels=FALSE"])
    assert rows("SELECT spec_text FROM runs") == [[Path(run1).read_text()]]
    assert "V ~ power(WT)" in str(covaria.why(search, "V ~ WT"))
    assert covaria.calibrate(search, replicates=2, workers=1).ok
    assert b"Smith" not in Path("covaria.duckdb").read_bytes()


def test_a_simulated_table_is_read_back_by_its_new_dv(run1):
    frame = covaria.simulate(run1, seed=5)
    frame.to_csv("again.csv", index=False)
    residuals = covaria.fit(run1, data="again.csv", set=EVALUATE).residuals
    assert residuals["DV"][frame["AMT"] == 0].tolist() == pytest.approx(
        frame["DV"].dropna().tolist()
    )


def test_a_stream_that_simulates_is_not_fitted_to_the_files_own_dv(run1):
    stream = Path(run1).read_text() + "$SIMULATION (12)\n"
    assert len(covaria.simulate(stream)) == 112
    with pytest.raises(Refusal, match="SIMULATION replaces the data"):
        covaria.fit(stream)
    with pytest.raises(Refusal, match="not linear in EPS"):
        covaria.simulate(stream.replace("(1 + EPS(1))", "EXP(EPS(1))"))


def test_simulated_rows_with_one_l2_share_their_eps():
    stream = algebraic("Y=EPS(1)+(2-X)*2*EPS(2)+(X-1)*EPS(3)", "$SIGMA 1 1 3", "ID X DV L2")
    ofv(stream, [(i, x, 0, 1) for i in range(2000) for x in (1, 2)])
    drawn = covaria.simulate("run1.ctl")["DV"].to_numpy().reshape(-1, 2)
    assert np.cov(drawn.T) == pytest.approx(np.array([[5, 1], [1, 4]]), abs=0.4)
