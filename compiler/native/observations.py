"""What the kernels that turn states into likelihood compute."""

from math import inf, nan

from covaria.compiler.native import layout
from covaria.compiler.native.graph import Node
from covaria.compiler.native.residual import likelihood
from covaria.compiler.native.special import log
from covaria.compiler.native.system import System

RECORD_FIELDS = (
    *("residual", "variance", "jacobian", "bound", "side", "slope", "curve"),
    *("other", "first_weight", "second_weight"),
)


class Observations:
    def __init__(self, system: System, censoring: bool) -> None:
        self.system, model = system, system.model
        transformed = any(endpoint.transform != "none" for endpoint in system.endpoints)
        self._normal_width = layout.OTHER if censoring else layout.JACOBIAN + transformed
        extended = model.correlated or not model.normal
        self.fields = [*RECORD_FIELDS[: layout.CORRELATIONS if extended else self._normal_width]]
        self.fields += [f"cor{i + 1}" for i in range(len(system.correlations[0]))]
        self._densities = [density for density in system.densities if density]
        self.family_width = max((1 + len(d.parameters) for d in self._densities), default=0)

    def record(self, endpoint: int) -> list[Node]:
        system, row = self.system, self.system.registers
        dv, density = row[layout.DV], system.densities[endpoint]
        normal = system.endpoints[endpoint].record(dv, row[layout.CENS], row[layout.LIMIT])
        used = max(self._normal_width, layout.BOUND)
        normal[used:] = [dv.graph.zero] * (len(normal) - used)
        fields = density.record(normal, dv) if density else normal + [dv.graph.zero] * 3
        return [*fields, *system.correlations[endpoint]][: len(self.fields)]

    def report(self, endpoint: int) -> list[Node]:
        """The prediction, the standardised residual, and a simulated observation."""
        row, density = self.system.registers, self.system.densities[endpoint]
        noise = row[layout.NOISE]
        prediction, residual, drawn = self.system.endpoints[endpoint].report(row[layout.DV], noise)
        if density and density.family.mean:
            residual, drawn = (
                density.applies.choose(nan, residual),
                density.applies.choose(noise, drawn),
            )
        return [prediction, residual, drawn]

    def details(self, endpoint: int) -> list[Node]:
        """See `layout.Layout.family_width`."""
        system, density = self.system, self.system.densities[endpoint]
        family = [density.applies, *density.parameters] if density else []
        family += [system.graph.zero] * (self.family_width - len(family))
        return [*family, *system.correlations[endpoint], *system.shares]

    def term(self, record: list[Node]) -> tuple[Node, list[Node]]:
        """A record's term of the OFV, and the weights of its first two fields."""
        term, weights = likelihood(record[: self._normal_width])
        if not self._densities:
            return term, weights
        one = term.graph.one
        all_rows = all(density and density.applies is one for density in self.system.densities)
        other = one if all_rows else record[layout.OTHER]
        own = record[layout.FIRST_WEIGHT : layout.CORRELATIONS]
        chosen = [other.choose(a, b) for a, b in zip(own, weights, strict=True)]
        return other.choose(record[layout.JACOBIAN], term), chosen

    def share(self) -> Node:
        """-2 log of the subpopulation's share; infinite for all of them if any is negative."""
        shares = self.system.shares
        term = -2 * log(self.system.of_subpopulation(shares))
        for share in shares:
            term = (share < 0).choose(inf, term)
        return term
