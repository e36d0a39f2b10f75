"""Rough typical values from a pooled one-compartment fit, by a search over a grid of rates.

Superposition makes this work for sparse samples and repeated doses, where areas under the curve
cannot be had. With E(k) the amount that the doses would leave at elimination rate k, a
concentration is E(k) / v, or ka / (ka - k) (E(k) - E(ka)) / v after a depot.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from covaria.runtime.data.table import DOSE, EventTable, Floats

_SUBJECTS, _SAMPLES, _DOSES, _GRID = 100, 40, 40, 61


@dataclass(frozen=True)
class Pooled:
    cl: float
    v: float
    ka: float | None
    misfit: float
    """The variance of the residuals on the log scale."""
    rise_is_sampled: bool = False
    """Whether samples precede the peak that follows a dose."""


def pooled_fits(table: EventTable) -> tuple[Pooled, Pooled] | None:
    """The best fit without a depot and the best with one. None if no sample follows a dose."""
    chosen = np.linspace(0, table.n_subjects - 1, min(_SUBJECTS, table.n_subjects)).astype(int)
    samples = [s for i in chosen for s in _samples(table.events[slice(*table.starts[i : i + 2])])]
    if not samples:
        return None
    log_dv = np.log([dv for dv, _ in samples])
    sample = np.repeat(np.arange(len(samples)), [len(doses) for _, doses in samples])
    elapsed, amount, duration = np.concatenate([doses for _, doses in samples]).T
    since = np.array([doses[:, 0].min() for _, doses in samples])
    rates = np.geomspace(0.02 / since.max(), 3 / np.quantile(since, 0.02), _GRID)
    left = np.array([np.bincount(sample, amount * _left(k, elapsed, duration)) for k in rates])
    direct = [_fit(log_dv, left[i], k, None) for i, k in enumerate(rates)]
    absorbed = [
        _fit(log_dv, ka / (ka - k) * (left[i] - left[j]), k, ka)
        for j, ka in enumerate(rates)
        for i, k in enumerate(rates[:j])
    ]
    plain, oral = (min(fits, key=lambda fit: fit.misfit) for fits in (direct, absorbed))
    ka, k = oral.ka or np.inf, oral.cl / oral.v
    return plain, replace(oral, rise_is_sampled=bool(since.min() < np.log(ka / k) / (ka - k)))


def _fit(log_dv: Floats, amounts: Floats, k: float, ka: float | None) -> Pooled:
    log_volumes = np.log(np.maximum(amounts, 1e-300)) - log_dv
    v = float(np.exp(log_volumes.mean()))
    return Pooled(k * v, v, ka, float(log_volumes.var()))


def _left(k: float, elapsed: Floats, duration: Floats) -> Floats:
    """The share of a dose that is in the body. A bolus is a very short infusion."""
    duration = np.maximum(duration, 1e-9 * elapsed)
    infused = np.minimum(elapsed, duration)
    return np.asarray(-np.expm1(-k * infused) / (k * duration) * np.exp(-k * (elapsed - infused)))


def _samples(events: NDArray[np.void]) -> list[tuple[float, Floats]]:
    """A subject's first concentrations, each with rows of (elapsed, amount, duration)."""
    samples: list[tuple[float, Floats]] = []
    doses = np.empty((0, 3))
    for event in events:
        if event["reset"] or event["steady"] == 1:
            doses = doses[:0]
        if event["kind"] == DOSE and event["amount"] > 0:
            doses = np.concatenate([doses, _given(event)])
        elif event["scored"] and not event["censored"] and event["dv"] > 0:
            before = doses[doses[:, 0] < event["time"]][-_DOSES:]
            before[:, 0] = event["time"] - before[:, 0]
            if before.size:
                samples.append((float(event["dv"]), before))
        if len(samples) == _SAMPLES:
            break
    return samples


def _given(dose: np.void) -> Floats:
    """Rows of (time, amount, duration) for a dose, its repeats, and those before a steady state."""
    count = np.arange(-_DOSES if dose["steady"] else 0, dose["repeats"] + 1)
    duration = dose["amount"] / dose["rate"] if dose["rate"] > 0 else dose["duration"]
    times = dose["time"] + dose["interval"] * count
    return np.column_stack(np.broadcast_arrays(times, dose["amount"], duration))
