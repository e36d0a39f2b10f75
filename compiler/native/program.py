"""The kernels of a model: what each computes, and where in the banks its variables live."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from itertools import chain
from typing import NamedTuple

from covaria.compiler.native import layout
from covaria.compiler.native.clock import held
from covaria.compiler.native.derive import FORMULAS, derivative
from covaria.compiler.native.earlier import earlier_inputs
from covaria.compiler.native.graph import Node, affine, ancestors, substitute
from covaria.compiler.native.linear import Solution, accumulated, closed_form
from covaria.compiler.native.observations import Observations
from covaria.compiler.native.switches import switches
from covaria.compiler.native.system import System
from covaria.compiler.native.traits import absorption, hazards_of_time, layout_of, of_compartments

REGISTERS, SOURCE, TARGET = range(3)
MOST_STATES = 30
"""Of a system that is solved as linear: its code grows with their square."""


class Depends(IntEnum):
    """Which parts of a node's jet can differ from 0."""

    NOTHING = 0
    THETAS = 1  # first derivatives, in directions that are not etas
    ETA = 2  # first derivatives in any direction: the node is itself an eta
    ALL = 3


class Slot(NamedTuple):
    bank: int
    variable: int


@dataclass(frozen=True)
class Kernel:
    name: str
    purpose: str
    loads: dict[Node, Slot]
    stores: dict[Slot, Node]
    widths: tuple[int, int]
    """The number of variables in the source and in the target."""
    order: int = 2


def carriers(node: Node) -> tuple[Node, ...]:
    """The arguments that pass their derivatives on to a node."""
    return node.args if node.op in FORMULAS else node.args[1:] if node.op == "select" else ()


class Program:
    """Whatever depends on parameters and covariates alone is hoisted into `prepare`."""

    def __init__(self, system: System, needs: layout.Needs) -> None:
        self.system, self.graph, self.kernels = system, system.graph, list[Kernel]()
        self._registers = [*system.registers, *system.inputs, *system.columns.values()]
        self._registers += system.previous.values()
        self._slots = {node: Slot(REGISTERS, i) for i, node in enumerate(self._registers)}
        self._slots |= {node: Slot(SOURCE, i) for i, node in enumerate(system.states)}
        self._given, self._infused = dict(self._slots), needs.infused
        self._depends = {n: Depends.THETAS for n in system.inputs if n.estimated}
        self._depends |= dict.fromkeys(system.etas, Depends.ETA)
        self._depends |= dict.fromkeys(system.states, Depends.ALL)
        self._depends |= {n: Depends.ALL for n in system.previous.values() if n.estimated}

        self._add(
            "initial", "the states at the start and after a reset", system.of_states("initial")
        )
        timing = self._doses()
        flows = held(system, system.of_states("d/dt"))
        steps, jumps = switches(system, flows)
        time, span = self._registers[layout.TIME], self._registers[layout.SPAN]
        decided = dict(zip(steps, substitute(steps, {time: time + 0.5 * span}), strict=True))
        rates = self._rates(flows, decided, jumps)
        moving = any(node.estimated for node in timing + jumps)
        self._mark_jets(moving)
        linear = self._linear_solutions(flows, decided, needs.steady)
        if not linear:
            self._jacobian(rates)
        dynamics = self._stored()
        observations = Observations(system, needs.censoring)
        self._observations(observations)
        if system.carried:
            self._add("carry", "what previous() gives on the next row", system.carried)
        stored = self._stored()
        hoisted = {slot: node for node, slot in self._slots.items() if node not in self._given}
        purpose = "parameters, when a subject's covariates or etas change"
        self.kernels.insert(0, Kernel("prepare", purpose, self._given, hoisted, (0, 0)))
        self.layout = layout_of(
            system, len(self._registers), observations, dynamics, stored, jumps, linear, moving
        )

    def depends(self, roots: Iterable[Node]) -> dict[Node, Depends]:
        found: dict[Node, Depends] = {}
        for node in ancestors(roots):
            most = max((found[a] for a in carriers(node)), default=Depends.NOTHING)
            found[node] = self._depends.get(node, Depends.ALL if most >= Depends.ETA else most)
        return found

    def _stored(self) -> list[Node]:
        return [node for kernel in self.kernels if kernel.order for node in kernel.stores.values()]

    def _with_infusions(self, rates: list[Node]) -> list[Node]:
        given = of_compartments(self.system, layout.INFUSION)
        return [x + given[i] if i in self._infused else x for i, x in enumerate(rates)]

    def _mark_jets(self, moving: bool) -> None:
        jets = of_compartments(self.system, layout.INFUSION)
        if moving:
            jets += [self._registers[layout.TIME], self._registers[layout.SPAN]]
            jets += of_compartments(self.system, layout.LAST_DOSE_TIME, layout.FIRST_DOSE_TIME)
            jets += [self._registers[layout.EARLIER_TIME]]
        self._depends |= dict.fromkeys(jets, Depends.ALL)

    def _add(self, name: str, purpose: str, outputs: Sequence[Node], order: int = 2) -> Kernel:
        stores = {Slot(TARGET, i): node for i, node in enumerate(outputs)}
        if order:
            self._hoist(outputs)
        widths = len(self.system.states), len(outputs)
        self.kernels.append(Kernel(name, purpose, self._slots, stores, widths, order))
        return self.kernels[-1]

    def _hoist(self, outputs: Iterable[Node]) -> None:
        for node in ancestors(outputs, lambda node: node.static):
            if node.static and node.args and node not in self._slots:
                self._slots[node] = Slot(REGISTERS, len(self._registers))
                self._registers.append(node)

    def _doses(self) -> list[Node]:
        """Adds each compartment's dose kernel, and returns the times that they work out."""
        row, timing = self._registers, []
        rate = row[layout.RATE]
        kinds = "f", "alag", "rate", "dur"
        of_states = (held(self.system, self.system.of_states(kind)) for kind in kinds)
        for i, properties in enumerate(zip(*of_states, strict=True)):
            share, lag, own_rate, own_length = substitute(properties, self._as_last_dose(i))
            amount = share * row[layout.AMOUNT]
            by_rate = (rate > 0) + rate.equals(-1)
            speed = (rate > 0).choose(rate, own_rate)
            stated = rate.equals(-2).choose(own_length, row[layout.DURATION])
            length = by_rate.choose(amount / speed, stated)
            estimated = any(node.estimated for node in ancestors([lag]) if node in self.system.own)
            start = row[layout.TIME] + (lag * row[layout.LAG_SCALE] if estimated else lag)
            flow = by_rate.choose(speed, (stated > 0).choose(amount / stated, 0))
            purpose = f"start, amount, rate and length of a dose into {self.system.model.states[i]}"
            self._add(f"dose{i}", purpose, [start, amount, flow, length])
            timing += [start, length]
        return timing

    def _as_last_dose(self, dosed: int) -> dict[Node, Node]:
        """To its own f(), alag(), rate() and dur(), a dose is already the last one given."""
        row, changes = self._registers, {}
        fields = layout.LAST_DOSE_TIME, layout.FIRST_DOSE_TIME, layout.LAST_DOSE_AMOUNT
        for index in dosed, len(self.system.states):
            last, first, amount = (self.system.compartment(index, field) for field in fields)
            changes[last], changes[amount] = row[layout.TIME], row[layout.AMOUNT]
            changes[first] = amount.equals(0).choose(row[layout.TIME], first)
        return changes

    def _rates(self, rates: list[Node], decided: dict[Node, Node], times: list[Node]) -> list[Node]:
        """Adds the right-hand side, and returns it. Its steps are `decided` between those times.

        The solver crosses each interval as fraction goes from 0 to 1, so an event time that moves
        with the parameters needs no jump terms.
        """
        time, span = self._registers[layout.TIME], self._registers[layout.SPAN]
        earlier, changes = earlier_inputs(self.system), dict(decided)
        hazards = hazards_of_time(self.system)
        fraction, pace = self._registers[layout.FRACTION], self.graph.one
        if hazards:  # A Weibull hazard has a pole or a cusp at time 0, which this smooths.
            start = time.equals(0)
            fraction, pace = start.choose(fraction**4, fraction), start.choose(4 * fraction**3, 1)
        changes[time] = time + fraction * span
        rates = substitute(rates, changes)
        for i in hazards:
            rates[i] = (changes[time] > 0).choose(rates[i], 0)
        rates = [span * pace * x for x in self._with_infusions(rates)]
        self._add("rates", "d(states)/d(fraction)", rates)
        for state, inputs in earlier.items():
            added = [span * pace * x for x in substitute(inputs, changes)]
            purpose = f"what an earlier dose into {self.system.model.states[state]} adds to those"
            self._add(f"earlier{state}", purpose, added)
        self._add("switches", "the next times at which a rate jumps", times)
        return rates

    def _jacobian(self, rates: list[Node]) -> None:
        """Entries that are always 0 are never written."""
        columns = [derivative(rates, {state: self.graph.one}) for state in self.system.states]
        purpose = "d(rates)/d(states) by columns, without its zeros"
        stores = self._add("jacobian", purpose, [*chain(*columns)], order=0).stores
        for slot in [slot for slot, node in stores.items() if node.value == 0]:
            del stores[slot]

    def _linear_solutions(self, rates: list[Node], decided: dict[Node, Node], steady: bool) -> bool:
        """Adds the kernels of a system that is linear, with rates that are constant between events
        and steps in time, and says if it is."""
        states, rates = self.system.states, substitute(rates, decided)
        if len(states) > MOST_STATES or self.system.summed:
            return False
        constants = set(decided.values())
        for node in ancestors(rates):
            if node.static or (node.args and constants.issuperset(node.args)):
                constants.add(node)
        forms = [form for rate in rates if (form := affine(rate, states, constants.__contains__))]
        if len(forms) < len(rates):
            return False
        span = self._registers[layout.SPAN]
        matrix, constant = [form[:-1] for form in forms], [form[-1] for form in forms]
        infused = self._with_infusions(constant)
        entries = [span * x for row, b in zip(matrix, infused, strict=True) for x in (*row, b)]
        self._add("matrix", "span * [A b] by rows, where d(states)/dt = A states + b", entries)
        kinds = ("decay", constant, "no"), ("flow", infused, "its")
        for name, inputs, infusions in kinds[: 1 + bool(self._infused)]:
            purpose = f"the states after span, with {infusions} infusions"
            self._add_solution(name, purpose, closed_form(matrix, inputs, states, span))
        if steady and not decided:
            purpose = "the states, plus what is left of them after each whole number of spans"
            self._add_solution("accumulate", purpose, accumulated(matrix, states, span))
        return True

    def _add_solution(self, name: str, purpose: str, solution: Solution | None) -> None:
        if solution:
            kernel = self._add(name, purpose, solution.states)
            self._hoist([solution.trusted])
            kernel.stores[Slot(REGISTERS, layout.TRUSTED)] = solution.trusted

    def _observations(self, observations: Observations) -> None:
        system, fields, rates = self.system, observations.fields, absorption(self.system)[0]
        for i, name in enumerate(endpoint.name for endpoint in system.model.endpoints):
            self._add(f"observe{i}", f"{', '.join(fields)} of {name}", observations.record(i))
            report = [*observations.report(i), *rates, *system.parameters.values()]
            purpose = f"prediction, IWRES and simulated value of {name}, then the parameters"
            self._add(f"report{i}", purpose, [*report, *observations.details(i)], order=0)
        if system.shares:
            self._add("share", "-2 log of the subpopulation's share", [observations.share()])
        record, total = self._jets(*fields), self._jets("total")[0]
        term, weights = observations.term(record)
        purpose = "adds an observation's term to -2 log L"
        self._add_on(record, "score", purpose, [total + term], 2).loads[total] = Slot(TARGET, 0)
        purpose = "the weights of residual and variance in the eta Hessian"
        self._add_on(record, "weigh", purpose, weights, 1)
        if system.model.correlated:
            a, b, c, d = operands = self._jets("a", "b", "c", "d")
            purpose = "a covariance, from a correlation and two variances"
            self._add_on(operands, "covary", purpose, [a * (b * c).call("sqrt")], 2)
            purpose = "one step of conditioning on an earlier residual"
            self._add_on(operands, "eliminate", purpose, [a - b * c / d], 2)

    def _jets(self, *names: str) -> list[Node]:
        leaves = [self.graph.leaf(name) for name in names]
        self._depends |= dict.fromkeys(leaves, Depends.ALL)
        return leaves

    def _add_on(
        self, source: list[Node], name: str, purpose: str, outputs: list[Node], order: int
    ) -> Kernel:
        """A kernel whose source is not the states, and which reads no register."""
        loads = {node: Slot(SOURCE, i) for i, node in enumerate(source)}
        stores = {Slot(TARGET, i): node for i, node in enumerate(outputs)}
        self.kernels.append(Kernel(name, purpose, loads, stores, (len(source), len(stores)), order))
        return self.kernels[-1]
