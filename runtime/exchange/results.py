"""A fit of a control stream as NONMEM's .ext, .cov, .phi and table files."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from covaria import __version__
from covaria.compiler.nonmem.tables import TableRecord
from covaria.compiler.nonmem.translate import Stream
from covaria.runtime.data.table import Floats, Integers
from covaria.runtime.estimate.job import FitResult, Uncertainty

_METHODS = {
    "fo": "First Order",
    "foce": "First Order Conditional Estimation",
    "focei": "First Order Conditional Estimation with Interaction",
    "laplace": "Laplacian Conditional Estimation with Interaction",
    "saem": "Stochastic Approximation Expectation-Maximization",
}
_WHERE = "Problem=1 Subproblem=0 Superproblem1=0 Iteration1=0 Superproblem2=0 Iteration2=0"
_GOAL = "Goal Function=MINIMUM VALUE OF OBJECTIVE FUNCTION"
_FINAL = -1_000_000_000
"""The iteration of the final estimates. The rows below it count down."""
_NO_ERROR = 1e10


def estimates_of(stream: Stream, result: FitResult) -> dict[str, float]:
    """What the model does not depend on stays at its start."""
    found = {key: result.estimates[name] for key, name in stream.keys.items()}
    return dict(stream.initial) | found


def ext_lines(stream: Stream, est: str, result: FitResult, errors: Uncertainty) -> Iterator[str]:
    final, covariance = estimates_of(stream, result), covariance_of(stream, errors)
    scaled, slopes = _deviations_and_correlations(final)
    rows: dict[int, Iterable[float]] = {0: final.values(), 4: scaled}
    rows[6] = [stream.keys.get(key) not in result.estimated for key in final]
    if errors.names:
        variances = covariance.diagonal(), (slopes @ covariance @ slopes.T).diagonal()
        plain, other = (np.where(v > 0, np.sqrt(v.clip(0)), _NO_ERROR) for v in variances)
        rows[1], rows[5] = plain, other * [not key.startswith("THETA") for key in final]
    if errors.condition_number:
        eigenvalues = np.linalg.eigvalsh(errors.correlation)
        rows[2], rows[3] = eigenvalues, [errors.condition_number, eigenvalues[0], eigenvalues[-1]]
    yield _title(est, _GOAL)
    yield _header(["ITERATION", *final, "OBJ"])
    # There are no iterations to show. Readers expect the last of them to be the final estimates.
    for iteration, row in [(0, 0), *((_FINAL - row, row) for row in sorted(rows))]:
        values = [*rows[row], *[0.0] * len(final)][: len(final)]
        yield f"{iteration:13d}{_numbers(values)}{_ofv(0 if row else result.ofv or 0)}"


def covariance_of(stream: Stream, errors: Uncertainty) -> Floats:
    """Of all estimates of an .ext file. The repeats of a SAME block have none of their own."""
    places = {name: [*stream.initial].index(key) for key, name in reversed([*stream.keys.items()])}
    chosen = [places[name] for name in errors.names]
    whole = np.zeros((len(stream.initial),) * 2)
    if chosen:
        whole[np.ix_(chosen, chosen)] = errors.covariance
    return whole


def cov_lines(stream: Stream, est: str, errors: Uncertainty) -> Iterator[str]:
    yield _title(est)
    yield _header(["NAME", *stream.initial])
    for key, row in zip(stream.initial, covariance_of(stream, errors), strict=True):
        yield f" {key:12}{_numbers(row)}"


def phi_lines(
    est: str, ids: Floats, etas: Floats, covariances: Floats, ofvs: Floats
) -> Iterator[str]:
    count, lower = etas.shape[1], np.tril_indices(etas.shape[1])
    names = [f"ETA({i + 1})" for i in range(count)]
    names += [f"ETC({i + 1},{j + 1})" for i, j in zip(*lower, strict=True)]
    yield _title(est)
    yield _header(["SUBJECT_NO", "ID", *names, "OBJ"])
    for i, own in enumerate(ids):
        numbers = _numbers([*etas[i], *covariances[i][lower]])
        yield f"{i + 1:13d} {own:12.15g}{numbers}{_ofv(ofvs[i])}"


def table_lines(
    number: int, table: TableRecord, values: Mapping[str, Floats], starts: Integers
) -> Iterator[str]:
    """`starts` are the subjects' first rows, and then the number of rows."""
    items = [(label, values[item]) for label, item in table.given(values) if item in values]
    ends = {"FIRST": starts[:-1], "LAST": starts[1:] - 1}
    chosen = [rows for end, rows in ends.items() if any(end in flag for flag in table.flags)]
    rows = np.unique(chosen) if chosen else np.arange(starts[-1])
    if table.flags.isdisjoint({"NOHEADER", "NOTITLE"}):
        yield f"TABLE NO.{number:3d}"
    lead = " " * (table.separator == " ")
    if table.flags.isdisjoint({"NOHEADER", "NOLABEL"}):
        yield (
            lead + table.separator.join(f"{label:{11 * len(lead)}}" for label, _ in items).rstrip()
        )
    form = lead + table.separator.join([f"%{table.number}"] * len(items))
    yield from (form % row for row in zip(*(x[rows].tolist() for _, x in items), strict=True))


def _deviations_and_correlations(estimates: Mapping[str, float]) -> tuple[Floats, Floats]:
    """OMEGA and SIGMA in that form, and its derivatives by the estimates. Thetas have 0."""
    index = {key: i for i, key in enumerate(estimates)}
    values, slopes = np.zeros(len(index)), np.zeros((len(index),) * 2)
    for key, place in index.items():
        if entry := re.fullmatch(r"(\w+)\((\d+),(\d+)\)", key):
            diagonal = [f"{entry[1]}({n},{n})" for n in entry.group(2, 3)]
            product = estimates[diagonal[0]] * estimates[diagonal[1]]
            if product > 0 and entry[2] == entry[3]:
                values[place] = estimates[key] ** 0.5
                slopes[place, place] = 0.5 / values[place]
            elif product > 0:
                values[place], slopes[place, place] = estimates[key] / product**0.5, product**-0.5
                for other in diagonal:
                    slopes[place, index[other]] = -0.5 * values[place] / estimates[other]
    return values, slopes


def _title(est: str, *goal: str) -> str:
    return ": ".join(["TABLE NO.     1", f"{_METHODS[est]} (Covaria {__version__})", *goal, _WHERE])


def _header(names: Sequence[str]) -> str:
    return "".join(f" {name:12}" for name in names).rstrip()


def _numbers(values: Iterable[float]) -> str:
    return "".join(f" {float(value):12.5E}" for value in values)


def _ofv(value: float) -> str:
    return f"    {value:#.17G}"
