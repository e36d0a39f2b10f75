"""Simulated trials of any size, written to the working directory."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

import covaria
from benchmarks.tables import ROOT
from covaria.compiler.model.definition import Model
from covaria.compiler.model.edit import with_start
from covaria.compiler.model.writing import model_text
from covaria.compiler.spec import Spec, load_spec
from covaria.runtime.data.load import Dataset, load_data

SPECS = ROOT / "specs"
OWN = ROOT / "benchmarks/specs"
WARFARIN = SPECS / "warfarin.model"
TIMES = (0.5, 1.5, 3, 6, 12, 24)
CENSORED_SHARE = 0.3
START_OFF = 0.3

Design = Callable[[int], pd.DataFrame]
"""The rows of so many subjects."""


def dataset(spec: Spec, data: pd.DataFrame | None = None) -> Dataset:
    source = Path(spec.data_path or "") if data is None else data
    return load_data(source, spec.model, spec.data, spec.search.covariates if spec.search else ())


def subject(doses: Sequence[float], samples: Sequence[float]) -> pd.DataFrame:
    rows = [(time, 1, 100) for time in doses] + [(time, 0, 0) for time in samples]
    return pd.DataFrame(sorted(rows), columns=["TIME", "EVID", "AMT"]).assign(ID=1)


def repeated(rows: pd.DataFrame, subjects: int) -> pd.DataFrame:
    """These rows' subjects in turn, numbered from 1."""
    each = list(rows.groupby("ID").indices.values())
    taken = [each[k % len(each)] for k in range(subjects)]
    ids = np.repeat(np.arange(1, subjects + 1), [len(one) for one in taken])
    return rows.iloc[np.concatenate(taken)].assign(ID=ids).reset_index(drop=True)


def example(name: str) -> tuple[Path, Design]:
    rows = pd.read_csv(SPECS / f"{name}.csv").drop(columns="DV")
    return SPECS / f"{name}.model", lambda subjects: repeated(rows, subjects)


def single_dose(subjects: int) -> pd.DataFrame:
    return repeated(subject([0], TIMES), subjects)


def dense(subjects: int) -> pd.DataFrame:
    return repeated(subject([0], (0.25, 0.5, 1, 1.5, 2, 3, 4, 6, 8, 12, 24, 48)), subjects)


def rich(subjects: int) -> pd.DataFrame:
    """Sixteen samples of one endpoint, and eight of another between them."""
    rows = subject([0], np.geomspace(0.25, 120, 24).round(2).tolist())
    return repeated(rows.assign(DVID=1 + (np.arange(len(rows)) % 3 == 2)), subjects)


def two_occasions(subjects: int) -> pd.DataFrame:
    rows = subject([0, 168], [*TIMES[::2], *(168 + time for time in TIMES[1::2])])
    return repeated(rows.assign(OCC=1 + (rows["TIME"] >= 168)), subjects)


def visits(occasions: int, subjects: int = 20) -> pd.DataFrame:
    """Each day is an occasion, with a dose and three samples."""
    days = 24.0 * np.arange(occasions)
    rows = subject(days.tolist(), (days[:, None] + (1, 4, 12)).ravel().tolist())
    return repeated(rows.assign(OCC=1 + rows["TIME"] // 24), subjects)


def paired(subjects: int) -> pd.DataFrame:
    """Two endpoints in each sample."""
    rows = subject([0], [*TIMES, *TIMES])
    return repeated(rows.assign(DVID=2 - np.arange(len(rows)) % 2), subjects)


def exposed(subjects: int, times: Sequence[float] = TIMES) -> pd.DataFrame:
    """No doses, and a log-normal AUC for each subject."""
    rows = repeated(subject([], times), subjects)
    auc = np.random.default_rng(1).lognormal(0, 0.5, subjects).round(3)
    return rows.assign(AUC=auc[rows["ID"] - 1])


def followed(subjects: int) -> pd.DataFrame:
    return exposed(subjects, [24])


def daily(doses: int, subjects: int = 100) -> pd.DataFrame:
    """Each dose has its own row, and six samples are spread over them."""
    days = np.linspace(0, doses - 1, len(TIMES)).round()
    return repeated(
        subject((24.0 * np.arange(doses)).tolist(), (24 * days + TIMES).tolist()), subjects
    )


def changing_weight(subjects: int) -> pd.DataFrame:
    rows = daily(10, subjects)
    return rows.assign(WT=np.random.default_rng(1).lognormal(np.log(70), 0.2, len(rows)).round(1))


def with_covariates(subjects: int, count: int) -> pd.DataFrame:
    """X1, X2 and so on are log-normal around 1, with correlations of 0.3."""
    rows, rng = single_dose(subjects), np.random.default_rng(1)
    normal = rng.multivariate_normal(np.zeros(20), 0.3 + 0.7 * np.eye(20), subjects)
    values = np.exp(0.25 * normal).round(3)[rows["ID"] - 1]
    return rows.assign(**{f"X{k}": column for k, column in enumerate(values.T[:count], 1)})


def simulated(truth: Path, rows: pd.DataFrame, seed: int = 1, censor: bool = False) -> pd.DataFrame:
    """An event's time is simulated too."""
    model = model_text(load_spec(truth).model)
    drawn = covaria.simulate(model, data=rows, set=[f"control.seed={seed}"])
    rows, dv = rows.assign(TIME=drawn["TIME"]), drawn["DV"]
    if not censor:
        return rows.assign(DV=dv)
    limit = dv.quantile(CENSORED_SHARE)
    return rows.assign(DV=dv.clip(lower=limit), CENS=(dv < limit).astype(int))


def displaced(model: Model) -> Model:
    """No fit starts from the truth: the log of each typical value moves up or down in turn."""
    typical = [theta for theta in model.thetas if not theta.fixed and not theta.residual]
    moved = {theta.name: theta.start + START_OFF * (-1) ** k for k, theta in enumerate(typical)}
    return with_start(model, moved)


def trial(name: str, fitted: Path, data: pd.DataFrame, blocks: str = "") -> Path:
    """Saves the data, and a spec that fits a model to them."""
    data.to_csv(f"{name}.csv", index=False, float_format="%.7g")
    path, model = Path(f"{name}.model").resolve(), displaced(load_spec(fitted).model)
    path.write_text(f'data({{ file <- "{name}.csv" }})\n{model_text(model)}{blocks}')
    return path


def search_trial(name: str, subjects: int, covariates: int, settings: str) -> Path:
    """A search among the first covariates, of which X1 and X2 have effects."""
    names = ", ".join(f'"X{k}"' for k in range(1, covariates + 1))
    data = simulated(OWN / "covariate-effects.model", with_covariates(subjects, covariates))
    search = f"scm({{ covarsVec <- c({names}); {settings} }})"
    return trial(name, OWN / "no-effects.model", data, search)
