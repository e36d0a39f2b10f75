"""The `control` block: how a model is fitted."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Control:
    est: Literal["focei", "foce", "fo", "laplace", "saem"] = "focei"
    max_outer_iterations: int = 1000  # maxOuterIterations; 0 evaluates at the start
    max_inner_iterations: int = 100  # maxInnerIterations
    ofv_tol: float = 1e-5  # ofvTol: a fit has converged when less OFV than this is left to gain
    seed: int = 1
    cov_method: Literal["r,s", "r", "s", ""] = "r,s"  # covMethod: sandwich, Hessian, scores, none
    covs_interpolation: Literal["locf", "nocb"] = "locf"  # covsInterpolation
    rtol: float = 1e-7  # relative error of one ODE step
    atol: float = 1e-9  # share of a state's peak under which its relative error is not controlled
    max_steps: int = 100_000  # maxsteps, between two events
    n_burn: int = 200  # nBurn: SAEM iterations that explore
    n_em: int = 300  # nEm: SAEM iterations that average
    chains: int = 3  # nmc
