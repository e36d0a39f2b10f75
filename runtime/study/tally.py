"""Running means, in constant memory, with their Monte Carlo standard errors."""

from dataclasses import dataclass
from math import sqrt
from typing import NamedTuple

from covaria.runtime.estimate.job import Z_95


class Estimate(NamedTuple):
    """A Monte Carlo estimate from `n` replicates. None stands where they are too few."""

    value: float | None
    se: float | None
    n: int


@dataclass(slots=True)
class Tally:
    n: int = 0
    total: float = 0.0
    scatter: float = 0.0
    """The sum of squared distances from the mean."""

    def add(self, total: float, n: int = 1, scatter: float = 0.0) -> None:
        """Add one value, or a group of them (Chan, Golub and LeVeque 1979)."""
        if self.n and n:
            scatter += (total / n - self.total / self.n) ** 2 * n * self.n / (n + self.n)
        self.n += n
        self.total += total
        self.scatter += scatter

    @property
    def sd(self) -> float | None:
        return sqrt(self.scatter / (self.n - 1)) if self.n > 1 else None

    def mean(self) -> Estimate:
        se = None if self.sd is None else self.sd / sqrt(self.n)
        return Estimate(self.total / self.n if self.n else None, se, self.n)

    def rate(self) -> Estimate:
        """For values that are 0 or 1."""
        if not self.n:
            return Estimate(None, None, 0)
        rate = self.total / self.n
        return Estimate(rate, sqrt(rate * (1 - rate) / self.n), self.n)

    def root_mean(self) -> Estimate:
        """For squared errors; the standard error is by the delta method."""
        mean = self.mean()
        if not mean.value:
            return mean
        root = sqrt(mean.value)
        return Estimate(root, mean.se and mean.se / (2 * root), self.n)


def wilson(rate: float, n: int) -> tuple[float, float]:
    """Wilson's 95% interval, which keeps a width at a rate of 0 or 1."""
    k = Z_95**2 / n
    centre, half = (rate + k / 2) / (1 + k), sqrt(k * rate * (1 - rate) + k * k / 4) / (1 + k)
    return max(centre - half, 0), min(centre + half, 1)
