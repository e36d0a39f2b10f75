"""The `control` block: how a model is fitted."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from covaria.compiler.errors import Refusal
from covaria.compiler.model.definition import Model
from covaria.compiler.settings.table import read_settings, setting
from covaria.compiler.text.syntax import Assign, Name, Statement

_MANY = 1_000_000


def cores() -> int:
    """How many this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@dataclass(frozen=True)
class Control:
    est: Literal["focei", "foce", "fo", "laplace", "saem"] = setting(
        "est",
        "focei",
        "The method: focei, foce, fo, laplace or saem. Laplace if an endpoint is not normal.",
    )
    max_outer_iterations: int = setting(
        "maxOuterIterations",
        1000,
        "The most steps that a fit may take; 0 evaluates the OFV at the start.",
        minimum=0,
    )
    max_inner_iterations: int = setting(
        "maxInnerIterations", 100, "The most steps towards one subject's etas.", minimum=1
    )
    ofv_tol: float = setting(
        "ofvTol",
        1e-5,
        "A fit has converged when less OFV than this is left to gain.",
        above=0,
        maximum=1,
    )
    min_starts: int = setting(
        "minStarts",
        1,
        "The starts that every fit tries; it keeps the lowest.",
        minimum=1,
        maximum=1000,
    )
    max_starts: int = setting(
        "maxStarts", 10, "The most starts for a fit that shows a symptom.", minimum=1, maximum=1000
    )
    seed: int = setting("seed", 1, "The seed of all random draws.", minimum=0)
    cov_method: Literal["r,s", "r", "s", ""] = setting(
        "covMethod",
        "r,s",
        'Standard errors by sandwich ("r,s"), Hessian ("r") or score products ("s"); "" for none.',
    )
    covs_interpolation: Literal["locf", "nocb"] = setting(
        "covsInterpolation",
        "locf",
        'A changing covariate is carried forward ("locf") or, as in NONMEM, backward ("nocb").',
    )
    rtol: float = setting("rtol", 1e-7, "The relative error of one ODE step.", above=0, maximum=0.1)
    atol: float = setting(
        "atol",
        1e-9,
        "The share of a state's peak under which its relative error is not controlled.",
        above=0,
        maximum=0.1,
    )
    max_steps: int = setting(
        "maxsteps", 100_000, "The most ODE steps between two events.", minimum=1
    )
    n_burn: int = setting(
        "nBurn", 200, "The most SAEM iterations that explore.", minimum=0, maximum=_MANY
    )
    n_em: int = setting(
        "nEm", 300, "The most SAEM iterations that average.", minimum=1, maximum=_MANY
    )
    chains: int = setting("nmc", 3, "SAEM chains for each subject.", minimum=1, maximum=1000)
    threads: int = setting(
        "cores", 0, "Threads for one large fit; 0 for all cores. Results are the same.", minimum=0
    )
    print_every: int = setting("print", 0, "Report the OFV every so many steps.", minimum=0)

    def suiting(self, model: Model) -> "Control":
        """The first-order methods need normal residuals."""
        return self if model.normal or self.est == "saem" else replace(self, est="laplace")


def read_control(statements: Sequence[Statement], model: Model) -> Control:
    """Without etas, all methods are the same."""
    control = read_settings(Control, statements)
    named = [s for s in statements if isinstance(s, Assign) and s.target == Name("est")]
    if named and model.etas and control.suiting(model) != control:
        other = next(endpoint.name for endpoint in model.endpoints if endpoint.family != "normal")
        cause = f"{control.est} needs normal residuals, and {other} has none"
        raise Refusal(cause, 'Set est to "laplace" or "saem", or leave it out.', named[0].at)
    return control.suiting(model)
