"""How much OFV a relation must explain, and which of a step's candidates comes first."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from math import comb, erfc, exp, inf, lgamma, log, pi, sqrt

from covaria.compiler.search.settings import PValues
from covaria.runtime.data.table import EventTable
from covaria.runtime.search.results import Candidate

MIXED = "bicMixed"
TIE = 1e-4
"""OFVs this close are equal: equivalent models, such as log and power, differ only by rounding."""
_CERTAIN = -1e6
"""log p of a gain that costs no coefficient, which PsN takes before any other."""


def chi_square_log_p(x: float, df: int) -> float:
    """log P(X > x), by Abramowitz and Stegun 26.4.4 and 26.4.5. It does not underflow."""
    if x <= 0 or not df:
        return _CERTAIN if x > TIE else 0.0
    half = x / 2
    powers = (df / 2 - k for k in range(1, df // 2 + 1))
    terms = [power * log(half) - half - lgamma(power + 1) for power in powers]
    if df % 2:
        terms.append(_log_erfc(sqrt(half)))
    top = max(terms)
    return min(0.0, top + log(sum(exp(term - top) for term in terms)))


def boundary_log_p(x: float, df: int, variances: int) -> float:
    """Of a test on `df` parameters, some of them variances, which cannot fall below 0.

    Each of those ends at 0 half of the time, and then adds no df (Stram and Lee 1994).
    """
    if not variances or x <= 0:
        return chi_square_log_p(x, df)
    free = [k for k in range(variances + 1) if df - variances + k]
    terms = [
        log(comb(variances, k) / 2**variances) + chi_square_log_p(x, df - variances + k)
        for k in free
    ]
    return max(terms) + log(sum(exp(term - max(terms)) for term in terms))


@cache
def chi_square_critical(p: float, df: int) -> float:
    """The x with P(X > x) = p."""
    low, high = 0.0, 1.0 if p < 1 else 0.0
    while chi_square_log_p(high, df) > log(p):
        high *= 2
    while low < (middle := (low + high) / 2) < high:
        low, high = (middle, high) if chi_square_log_p(middle, df) > log(p) else (low, middle)
    return high


def _log_erfc(z: float) -> float:
    if z < 25:
        return log(erfc(z))
    u = 1 / (2 * z * z)  # Abramowitz and Stegun 7.1.23
    return -z * z - log(z * sqrt(pi)) + log(1 - u * (1 - 3 * u * (1 - 5 * u)))


def penalty_of(criterion: str | float, table: EventTable) -> float | None:
    """The OFV that a coefficient costs; None for the likelihood-ratio test.

    `Charges` knows the parameters for which the BIC for mixed models asks more.
    """
    if not isinstance(criterion, str):
        return criterion
    sizes = {"bic": table.n_observations, "bicSubjects": table.n_observed, MIXED: table.n_observed}
    return log(sizes[criterion]) if criterion in sizes else {"aic": 2.0, "lrt": None}[criterion]


@dataclass(frozen=True)
class Criterion:
    p_values: PValues
    penalty: float | None

    def threshold(self, forward: bool) -> float:
        """The p value, or the penalty per coefficient."""
        if self.penalty is not None:
            return self.penalty
        return self.p_values.forward if forward else self.p_values.backward

    def critical(self, df: int, forward: bool) -> float:
        """A relation that explains more OFV than this enters, and one that explains less leaves."""
        if not df:  # one shape in place of another
            return TIE
        if self.penalty is not None:
            return self.penalty * df
        return chi_square_critical(self.threshold(forward), df)

    def first(self, candidates: Sequence[Candidate], forward: bool) -> Candidate | None:
        """The strongest valid candidate going forward, the weakest going backward."""
        valid = [(c, c.delta_ofv, c.log_p) for c in candidates]
        ranked = [
            (-log_p if self.penalty is None else delta - c.critical, delta, c)
            for c, delta, log_p in valid
            if delta is not None and log_p is not None
        ]
        if not ranked:
            return None
        sign = 1 if forward else -1
        _, change, best = max(ranked, key=lambda entry: (sign * entry[0], abs(entry[1])))
        tied = [c for _, delta, c in ranked if c.df == best.df and abs(delta - change) <= TIE]
        return min(tied, key=lambda candidate: str(candidate.change))

    def best(self, candidates: Sequence[Candidate]) -> Candidate | None:
        """Among changes of any kind, the valid one that gains most. Ties go to the smaller."""
        most = max((candidate.gain for candidate in candidates), default=-inf)
        tied = [c for c in candidates if c.delta_ofv is not None and c.gain >= most - TIE]
        return min(tied, key=lambda c: (len(c.fit.result.estimated), str(c.change)), default=None)

    def evidence(self, candidate: Candidate, forward: bool) -> str:
        """A valid test's figures beside the threshold, as part of a sentence."""
        explained = f"it explains {candidate.delta_ofv:z.3f} of OFV on {candidate.df} df"
        if self.penalty is not None or candidate.p is None:
            return f"{explained}, against a penalty of {candidate.critical:.3f}"
        return f"{explained}, p = {candidate.p:.3g} against {self.threshold(forward):g}"
