"""The data set that was loaded last. A loop of runs in Python mostly reads the same one again."""

from collections.abc import Sequence
from dataclasses import replace

from covaria.compiler.spec import Spec
from covaria.runtime.data.load import Dataset, load_data
from covaria.runtime.data.source import Source

LARGEST_KEPT = 5_000_000
"""Bytes of a file. A larger one takes far longer to fit than to read."""

_latest: tuple[object, Dataset] | None = None


def loaded(source: Source, spec: Spec, covariates: Sequence[str]) -> Dataset:
    """Its arrays are shared, and must not be changed."""
    global _latest
    model, interpolation = spec.model, spec.control.covs_interpolation
    thetas = tuple(replace(theta, start=0.0) for theta in model.thetas)
    omegas = tuple(replace(block, start=()) for block in model.omegas)
    unstarted = replace(model, thetas=thetas, omegas=omegas)
    key = source.name, source.content, unstarted, spec.data, tuple(covariates), interpolation
    if (latest := _latest) and latest[0] == key:
        source.readings.extend(latest[1].source.readings[-1:])
        return replace(latest[1], source=source)
    dataset = load_data(source, model, spec.data, covariates, True, interpolation)
    if len(source.content) <= LARGEST_KEPT:
        _latest = key, replace(dataset, source=replace(source, readings=source.readings[-1:]))
    return dataset
