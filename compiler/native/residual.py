"""Error models: an observation's residual and variance, and its term of -2 log L."""

from collections.abc import Callable
from dataclasses import dataclass

from covaria.compiler.model.definition import Transform
from covaria.compiler.model.families import FAMILIES
from covaria.compiler.native import layout
from covaria.compiler.native.density import lowered
from covaria.compiler.native.derive import derivative
from covaria.compiler.native.graph import Node, substitute
from covaria.compiler.native.special import absolute, exp, expit, larger, log, log_phi, logit, named


@named
def _box_cox(y: Node, power: Node) -> Node:
    x = power * log(y)
    series = log(y) * (1 + x / 2 * (1 + x / 3 * (1 + x / 4 * (1 + x / 5 * (1 + x / 6)))))
    return (absolute(power) < 1e-3).choose(series, (y**power - 1) / power)


def _box_cox_inverse(z: Node, power: Node) -> Node:
    return exp(power.equals(0).choose(z, larger(power * z, -1).call("log1p") / power))


def _yeo_johnson(y: Node, power: Node) -> Node:
    return (y < 0).choose(-_box_cox(1 - y, 2 - power), _box_cox(1 + y, power))


def _yeo_johnson_inverse(z: Node, power: Node) -> Node:
    return (z < 0).choose(1 - _box_cox_inverse(-z, 2 - power), _box_cox_inverse(z, power) - 1)


TRANSFORMS: dict[Transform, tuple[Callable[..., Node], Callable[..., Node]]] = {
    "none": (lambda y: y, lambda z: z),
    "lnorm": (log, exp),
    "logitNorm": (logit, expit),
    "boxCox": (_box_cox, _box_cox_inverse),
    "yeoJohnson": (_yeo_johnson, _yeo_johnson_inverse),
}


def _square(sd: Node) -> Node:
    """A variance that is given as sqrt(v) keeps its slope at 0."""
    return sd.args[0] if sd.op == "sqrt" else sd**2


@dataclass(frozen=True)
class ErrorModel:
    """An endpoint with its expressions in the graph. A part that it lacks is 0; `power`, 1."""

    prediction: Node
    add: Node
    prop: Node
    power: Node
    combined1: bool
    transform: Transform
    transform_args: tuple[Node, ...]

    def transformed(self, y: Node) -> Node:
        return TRANSFORMS[self.transform][0](y, *self.transform_args)

    def variance(self, f: Node) -> Node:
        squared_alone = self.power.value == 1 and not self.combined1
        size = f if squared_alone else absolute(f) ** self.power
        if self.combined1:
            return (self.add + self.prop * size) ** 2
        scaled = _square(self.prop) * size**2 if self.prop.op == "sqrt" else (self.prop * size) ** 2
        return _square(self.add) + scaled

    def record(self, dv: Node, censored: Node, limit: Node) -> list[Node]:
        """The fields of an observation, in the order of `layout`."""
        f, one = (
            dv.graph.leaf("f"),
            dv.graph.one,
        )  # the prediction's own node may be simplified away
        mean, variance, observed = self.transformed(f), self.variance(f), self.transformed(dv)
        [stretch] = derivative([observed], {dv: one})
        along_mean = {f: 1 / derivative([mean], {f: one})[0]}
        [slope] = derivative([variance], along_mean)
        [curve] = derivative([slope], along_mean)
        jacobian = f.graph.zero if stretch is one else -2 * log(stretch)
        # 1: censored below DV; -1: above; 0.5 and -0.5: measured, with LIMIT below or above.
        side = censored.choose(censored, (limit > dv).choose(-0.5, 0.5))
        bound = self.transformed(limit) - mean
        fields = [observed - mean, variance, jacobian, bound, side, slope, curve]
        return substitute(fields, {f: self.prediction})

    def report(self, dv: Node, noise: Node) -> list[Node]:
        """The prediction, the standardised residual, and a simulated observation."""
        f = self.prediction
        mean, sd = self.transformed(f), self.variance(f).call("sqrt")
        drawn = TRANSFORMS[self.transform][1](mean + sd * noise, *self.transform_args)
        # Where the transformed prediction is infinite, the observation has no spread.
        return [f, (self.transformed(dv) - mean) / sd, mean.call("finite").choose(drawn, f)]


def likelihood(record: list[Node]) -> tuple[Node, list[Node]]:
    """An observation's term of the OFV, and the weights of its residual and variance.

    The FOCEi Hessian of a subject's etas is the sum of weight * gradient * gradient'.
    """
    residual, variance = record[layout.RESIDUAL], record[layout.VARIANCE]
    normal, values = FAMILIES["normal"], {"residual": residual, "variance": variance}
    term = lowered(normal.deviance, values)
    weights = [lowered(weight, values) for _, weight in normal.information]
    if len(record) > layout.JACOBIAN:
        term += record[layout.JACOBIAN]
    if len(record) <= layout.BOUND:
        return term, weights
    bound, side = record[layout.BOUND], record[layout.SIDE]
    scale = (side < 0).choose(-1, 1) / variance.call("sqrt")
    below_dv, below_limit = log_phi(residual * scale), log_phi(bound * scale)
    limited = bound.call("finite")
    between = limited.choose(log(-(below_limit - below_dv).call("expm1")), 0)
    truncation = limited.choose(2 * log_phi(-bound * scale), 0)
    hidden = truncation - 2 * (below_dv + between)
    down, slope = term.graph.node(-1), record[layout.SLOPE]
    along_mean = {residual: down, bound: down, variance: slope, slope: record[layout.CURVE]}
    [curvature] = derivative(derivative([hidden], along_mean), along_mean)
    censored = absolute(side).equals(1)
    return censored.choose(hidden, term + truncation), [
        censored.choose(0.5 * curvature, weights[0]),
        censored.choose(0, weights[1]),
    ]
