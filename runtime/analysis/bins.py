"""Observations in bins along an axis. A bin is a list of places, and no tie is split."""

from collections.abc import Sequence

import numpy as np

from covaria.runtime.data.table import Floats, Integers

MOST_BINS, FEWEST_IN_BIN = 12, 20


def by_gaps(x: Floats) -> list[Integers]:
    """Of about equal size. Each ends at the widest gap in reach, so that a visit stays whole."""
    order = np.argsort(x, kind="stable")
    x, size = x[order], min(max(FEWEST_IN_BIN, len(x) / MOST_BINS), len(x) / 3)
    options = np.flatnonzero(np.diff(x)) + 1
    before, after = x[options - 1], x[options]
    gaps = (after - before) / (after - x[0])  # Sampling is denser early on.
    cuts = [0]
    while len(x) > cuts[-1] + 1.5 * size:
        start = x[cuts[-1]]
        wide = after - start >= min(abs(start) / 4, np.ptp(x) / MOST_BINS)
        possible = (wide | (after - before > before - start)) & (options <= len(x) - size / 2)
        possible &= options >= cuts[-1] + size / 2
        if not possible.any():
            break
        near = possible & (options <= cuts[-1] + 1.5 * size)
        cuts.append(options[np.where(near, gaps, -1).argmax() if near.any() else possible.argmax()])
    return np.split(order, cuts[1:])


def by_count(x: Floats, count: int) -> list[Integers]:
    """So many of about equal size, or one for each value if there are no more than that."""
    values, index, sizes = np.unique(x, return_inverse=True, return_counts=True)
    if len(values) <= count:
        return _grouped(index)
    middles = sizes.cumsum() - sizes / 2
    return _grouped((middles * count // len(x)).astype(np.int64)[index])


def by_edges(x: Floats, edges: Sequence[float]) -> list[Integers]:
    """Each holds its upper edge, and the first its lower one too. Empty ones are left out."""
    return _grouped(np.searchsorted(edges[1:-1], x))


def _grouped(index: Integers) -> list[Integers]:
    order = np.argsort(index, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(index[order])) + 1)
