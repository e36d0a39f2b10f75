"""The checked model: immutable, and the only thing that later stages know of `ini` and `model`."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from math import inf
from typing import Literal

from covaria.compiler.text.syntax import Assign, Call, Expr, If, Name
from covaria.compiler.text.walk import assignments, mapped, rewritten

Transform = Literal["none", "lnorm", "boxCox", "yeoJohnson", "logitNorm"]


@dataclass(frozen=True)
class Theta:
    name: str
    start: float
    lower: float = -inf
    upper: float = inf
    fixed: bool = False
    label: str = ""
    residual: bool = False
    """A standard deviation that is named directly in an error model."""


@dataclass(frozen=True)
class OmegaBlock:
    """Etas that may covary, with their full symmetric covariance matrix."""

    etas: tuple[str, ...]
    start: tuple[tuple[float, ...], ...]
    fixed: bool = False
    occasion: str | None = None
    """The data column whose values are the occasions that these etas vary between."""
    same: tuple[tuple[str, ...], ...] = ()
    """Further sets of etas, each independent of the others, that share this covariance."""
    labels: tuple[str, ...] = ()
    """One for each of `etas`, or none."""

    @property
    def sets(self) -> tuple[tuple[str, ...], ...]:
        return (self.etas, *self.same)

    @cached_property
    def entries(self) -> dict[str, tuple[int, int]]:
        """Row and column of each estimate: `eta.v` is a variance, `eta.cl:eta.v` a covariance."""
        return {
            eta if row == column else f"{self.etas[column]}:{eta}": (row, column)
            for row, eta in enumerate(self.etas)
            for column in range(row + 1)
        }


@dataclass(frozen=True)
class Endpoint:
    """One `~` line. With f the prediction, the variance is add² + (prop f^power)².

    `lnorm(a)` and `logitNorm(a, low, high)` set `add` and `transform`. A family that has no error
    model predicts its mean: see `families`.
    """

    name: str
    prediction: Expr
    add: Expr | None = None
    prop: Expr | None = None
    power: Expr | None = None
    combined1: bool = False
    """The variance is (add + prop f^power)² instead."""
    transform: Transform = "none"
    transform_args: tuple[Expr, ...] = ()
    """Lambda for `boxCox` and `yeoJohnson`; the low and high limits for `logitNorm`."""
    family: str = "normal"
    arguments: tuple[Expr, ...] = ()
    """The family's parameters."""
    when: Expr | None = None
    """The rows that have the family. The others are normal."""
    levels: tuple[float, ...] = ()
    """The DV of each category."""
    repeated: bool = False
    """A subject may have more than one event."""
    interval: bool = False
    """An event is only seen at the next row."""
    correlations: tuple[tuple[str, Expr], ...] = ()
    """Of its residual with that of each of these endpoints, within a sample."""
    shared: tuple[Expr, ...] = ()
    """The parts of its standard deviation that independent errors of a whole sample make."""
    sample: Expr | None = None
    """The column whose value the rows of a sample share, in place of their time."""

    @property
    def expressions(self) -> list[Expr]:
        """Everything that it reads."""
        parts = [self.prediction, self.add, self.prop, self.power]
        parts += [self.when, self.sample, *(value for _, value in self.correlations)]
        return [*filter(None, parts), *self.transform_args, *self.arguments, *self.shared]

    def mapped(self, change: Callable[[Expr], Expr]) -> "Endpoint":
        return replace(
            self,
            prediction=change(self.prediction),
            add=self.add and change(self.add),
            prop=self.prop and change(self.prop),
            power=self.power and change(self.power),
            transform_args=tuple(map(change, self.transform_args)),
            arguments=tuple(map(change, self.arguments)),
            when=self.when and change(self.when),
            correlations=tuple((name, change(value)) for name, value in self.correlations),
            shared=tuple(map(change, self.shared)),
            sample=self.sample and change(self.sample),
        )


@dataclass(frozen=True)
class Prior:
    """Normal on thetas, with `means` and a covariance; or inverse Wishart on etas, with `df` and
    the omega at which it peaks."""

    names: tuple[str, ...]
    matrix: tuple[tuple[float, ...], ...]
    means: tuple[float, ...] = ()
    df: float | None = None


@dataclass(frozen=True)
class Model:
    thetas: tuple[Theta, ...]
    omegas: tuple[OmegaBlock, ...]
    statements: tuple[Assign | If, ...]
    """The `model` block as written, less its endpoints."""
    endpoints: tuple[Endpoint, ...]
    states: tuple[str, ...]
    """In compartment order, those of `linCmt()` first: depot, central, peripheral1, ..."""
    covariates: tuple[str, ...]
    """The data columns that the statements and endpoints read, as the model spells them."""
    priors: tuple[Prior, ...] = ()
    subpopulations: int = 1
    """As many as mix() chooses among."""

    def __hash__(self) -> int:
        """Caches ask for it in every fit, and the statements would take most of the time."""
        return hash((self.thetas, self.states, self.covariates))

    @property
    def normal(self) -> bool:
        """Whether every endpoint is."""
        return all(endpoint.family == "normal" for endpoint in self.endpoints)

    @property
    def correlated(self) -> bool:
        return any(endpoint.correlations or endpoint.shared for endpoint in self.endpoints)

    @property
    def shared_errors(self) -> int:
        return max(len(endpoint.shared) for endpoint in self.endpoints)

    @cached_property
    def etas(self) -> tuple[str, ...]:
        return tuple(eta for block in self.omegas for etas in block.sets for eta in etas)

    @property
    def compartments(self) -> tuple[str, ...]:
        """In the order of CMT: the states, then the endpoints that are not named after one."""
        return tuple(dict.fromkeys([*self.states, *(endpoint.name for endpoint in self.endpoints)]))

    @property
    def start(self) -> dict[str, float]:
        """Every parameter's value on the scale of `ini`, fixed ones included."""
        return {theta.name: theta.start for theta in self.thetas} | {
            name: block.start[row][column]
            for block in self.omegas
            for name, (row, column) in block.entries.items()
        }

    @property
    def observed(self) -> list[Expr]:
        """Everything that the endpoints read."""
        return [expr for endpoint in self.endpoints for expr in endpoint.expressions]

    def sets(self, kind: str, *states: str) -> bool:
        """Whether a line sets this of any of the states, or else of any: `alag` for alag(depot)."""
        targets = {statement.target for statement in assignments(self.statements)}
        return any(Call(kind, (Name(state),)) in targets for state in states or self.states)

    def mapped(self, change: Callable[[Expr], Expr]) -> "Model":
        """With `change` applied to each whole expression that it reads."""
        endpoints = tuple(endpoint.mapped(change) for endpoint in self.endpoints)
        return replace(self, statements=mapped(self.statements, change), endpoints=endpoints)

    def rewritten(self, change: Callable[[Expr], Expr]) -> "Model":
        """With `change` applied to each node of those."""
        return self.mapped(lambda expr: rewritten(expr, change))
