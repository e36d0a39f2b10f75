"""Real searches of the warfarin example."""

from pathlib import Path

import pandas as pd

from covaria.compiler.spec import read_spec
from covaria.runtime.data.load import load_data
from covaria.runtime.estimate.problem import Problem
from covaria.runtime.search.run import run_search, search_control

SPECS = Path(__file__).parent.parent / "specs"
TEXT = (SPECS / "warfarin.model").read_text(encoding="utf-8")


def frame():
    return pd.read_csv(SPECS / "warfarin.csv").rename(columns=str.lower)


def spec_with(*settings, text=TEXT):
    return read_spec(text, "warfarin.model", [s if "." in s[:8] else f"scm.{s}" for s in settings])


def problem_of(spec, data=None):
    plan = spec.search
    covariates, targets = (plan.covariates, plan.targets) if plan else ((), ())
    source = SPECS / "warfarin.csv" if data is None else data
    table = load_data(source, spec.model, spec.data, covariates).table
    control = search_control(spec.control, plan) if plan else spec.control
    return Problem(spec.model, table, control, targets)


def search(*settings, data=None, text=TEXT):
    spec = spec_with(*settings, text=text)
    return run_search(problem_of(spec, data), spec.search)


def shuffled():
    """The same subjects in another order."""
    return frame().sort_values("id", key=lambda ids: ids * 17 % 37, kind="stable")
