"""Small models and ways to load data against them."""

from pathlib import Path

import numpy as np
import pytest

from covaria.compiler.errors import Refusal
from covaria.compiler.spec import read_spec
from covaria.runtime.data.load import load_data
from covaria.runtime.data.source import Source

WARFARIN = Path(__file__).parents[1] / "specs" / "warfarin.csv"
ORAL = "ini({ka <- 1; cl <- 1; v <- 9; s <- 1})\nmodel({\n%s\ncp <- linCmt()\ncp ~ add(s)\n})"
PKPD = """ini({k <- 1; s <- 1})
model({
  d/dt(gut) <- -k * gut
  d/dt(effect) <- k * gut - effect
  cp <- gut / 2
  cp ~ add(s)
  effect ~ add(s)
})"""


def load(data, settings="", lines="", model=None, **options):
    """`data` is text in which / ends a line if it has no real line end, bytes, or a source."""
    spec = read_spec(f"data({{\n{settings}\n}})\n{model or ORAL % lines}", "test.model")
    if isinstance(data, str):
        data = (data if "\n" in data else data.replace(" / ", "\n")).encode()
    source = Source("test.csv", data) if isinstance(data, bytes) else data
    return load_data(source, spec.model, spec.data, **options)


def events(data, *args, **options):
    return load(data, *args, **options).table.events


def refusal(data, *args, **options):
    with pytest.raises(Refusal) as caught:
        load(data, *args, **options)
    return str(caught.value)


def assert_same(table, other):
    """Equal in all that a fit reads."""
    for name in set(table.events.dtype.names) - {"line"}:
        np.testing.assert_array_equal(table.events[name], other.events[name], err_msg=name)
    np.testing.assert_array_equal(table.starts, other.starts)
    assert table.covariates.keys() == other.covariates.keys()
    for key, covariate in table.covariates.items():
        np.testing.assert_array_equal(covariate.values, other.covariates[key].values)
        assert covariate.levels == other.covariates[key].levels
