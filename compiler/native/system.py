"""A checked model, evaluated once from top to bottom into a graph."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from covaria.compiler.errors import Position, Refusal
from covaria.compiler.model.definition import Endpoint, Model
from covaria.compiler.model.edit import with_term
from covaria.compiler.model.families import family_of
from covaria.compiler.model.lincmt import expanded
from covaria.compiler.model.memory import carried_names
from covaria.compiler.native import layout
from covaria.compiler.native.density import Density
from covaria.compiler.native.derive import FORMULAS
from covaria.compiler.native.graph import Graph, Node, ancestors
from covaria.compiler.native.residual import ErrorModel
from covaria.compiler.native.special import FUNCTIONS
from covaria.compiler.text.functions import CONSTANTS, DOSE_FUNCTIONS, TIME_NAMES
from covaria.compiler.text.syntax import Assign, Call, Expr, If, Name, Number, Statement, Text
from covaria.compiler.text.walk import nodes

Bindings = dict[Expr, Node]

DEFAULTS = {"d/dt": 0.0, "initial": 0.0, "f": 1.0, "alag": 0.0, "rate": 0.0, "dur": 0.0}
STEPS = ("<", "<=", ">", ">=", "%%", "floor", "ceil", "ceiling", "round", "trunc", "sign")
ROW_FIELDS = (
    *("fraction", "AMT", "RATE", "DUR", "DV", "CENS", "LIMIT"),
    *("noise", "lags", "trusted", "origin"),
)
COMPARTMENT_FIELDS = ("infusion", "last_dose_time", "first_dose_time", "last_dose_amount")


class System:
    """`registers` lists the leaves in the order of `layout`; the states are leaves too."""

    def __init__(self, model: Model, targets: Sequence[str]) -> None:
        offsets = [f"relations({target})" for target in targets]
        for target, offset in zip(targets, offsets, strict=True):
            model = with_term(model, target, Name(offset))
        self.model = model = _with_cumulative_hazards(expanded(model))
        self.graph = graph = Graph()
        fixed = {theta.name for theta in model.thetas if theta.fixed}
        names = [*(theta.name for theta in model.thetas), *model.etas, *offsets]
        self.inputs = [graph.leaf(n, static=True, estimated=n not in fixed) for n in names]
        self.own = self.inputs[: len(names) - len(offsets)]
        self.etas = self.own[len(model.thetas) :]
        self.summed: dict[Node, tuple[int, Position]] = {}
        """Each sumDoses(), with the state whose doses it sums."""
        self.steps: dict[Node, Position] = {}
        """The conditions and roundings that the model's text asks for."""
        self.states = [graph.leaf(state) for state in model.states]
        self.registers = [graph.leaf(name) for name in ("t", "span", *ROW_FIELDS)]
        self.registers += [graph.leaf("previous_DV"), graph.leaf("subpopulation", static=True)]
        self.registers += [graph.leaf("earlier_dose_time"), graph.leaf("earlier_dose_amount")]
        self.shares: list[Node] = []
        """Each subpopulation's."""
        self._places: dict[int, Position] = {}
        """Where the model first reads some of the registers."""
        for state in (*model.states, "any"):
            self.registers += [graph.leaf(f"{field}({state})") for field in COMPARTMENT_FIELDS]
        self.columns: dict[tuple[str, str | None], Node] = {}
        self._bound: Bindings = {Name(graph.names[n]): n for n in self.inputs + self.states} | {
            Call(kind, (Name(state),)): graph.node(default)
            for kind, default in DEFAULTS.items()
            for state in model.states
        }
        self.previous = {
            name: graph.leaf(f"previous_{name}", static=True, estimated=estimated)
            for name, estimated in carried_names(model, set(names) - fixed).items()
        }
        given = dict(self._bound)
        self._run(model.statements)
        self.endpoints = [self._endpoint(endpoint) for endpoint in model.endpoints]
        self.densities = [self._density(endpoint) for endpoint in model.endpoints]
        self.correlations = [self._correlations(endpoint) for endpoint in model.endpoints]
        self.carried = [self._value(Name(name)) for name in self.previous]
        """What the next row's `previous` will be."""
        self.cumulative = [
            model.states.index(_cumulative(e)) if e.family == "hazard" else -1
            for e in model.endpoints
        ]
        self._check_dynamics()
        self.variables = {
            target.name: node
            for target, node in self._bound.items()
            if isinstance(target, Name) and node is not given.get(target)
        }
        self.parameters = {name: node for name, node in self.variables.items() if node.static}

    def of_states(self, kind: str) -> list[Node]:
        return [self._bound[Call(kind, (Name(state),))] for state in self.model.states]

    def compartment(self, index: int, field: int) -> Node:
        return self.registers[layout.FIRST_COMPARTMENT + index * layout.PER_COMPARTMENT + field]

    def of_subpopulation(self, values: Sequence[Node]) -> Node:
        chosen = values[-1]
        for number, value in enumerate(values[:-1], 1):
            chosen = self.registers[layout.SUBPOPULATION].equals(number).choose(value, chosen)
        return chosen

    def _run(self, statements: Iterable[Statement]) -> None:
        for statement in statements:
            match statement:
                case Assign(target, value):
                    self._assign(target, self._value(value))
                case If(condition, then, otherwise):
                    test, before = self._value(condition), dict(self._bound)
                    self._run(then)
                    yes, self._bound = self._bound, before
                    self._run(otherwise)
                    for target, node in yes.items():
                        self._assign(target, test.choose(node, self._bound.get(target, node)))

    def _assign(self, target: Expr, node: Node) -> None:
        self._bound[target] = node
        if isinstance(target, Name) and node.args:
            self.graph.names.setdefault(node, target.name)

    def _value(self, expr: Expr) -> Node:
        match expr:
            case Number(value):
                return self.graph.node(value)
            case Name() | Call("d/dt") if expr in self._bound:
                return self._bound[expr]
            case Name(name) if name in TIME_NAMES:
                return self.registers[layout.TIME]
            case Name(name) if name.lower() == "dv":
                return self._of_row(layout.DV, expr)
            case Call("lag"):
                return self._of_row(layout.PREVIOUS_DV, expr)
            case Call("lag0"):
                previous = self._of_row(layout.PREVIOUS_DV, expr)
                return previous.call("finite").choose(previous, 0)
            case Call("previous", (Name(name),)):
                return self.previous[name]
            case Call("mix"):
                return self._mix(expr)
            case Name(name):
                return self.graph.node(CONSTANTS[name]) if name in CONSTANTS else self._column(name)
            case Call("%in%", (item, Call("c", options))):
                tests = (self._value(Call("==", (item, option))) for option in options)
                return self.graph.total(tests) > 0
            case Call("==" | "!=" as op, (Name(name), Text(level))):
                return self._call(op, self._column(name, level), self.graph.one)
            case Call("sumDoses", (of_one_dose,)):
                return self._summed(of_one_dose)
            case Call(function, args) if function in DOSE_FUNCTIONS:
                return self._dose_function(function, args)
            case Call(function, args):
                operands = [self._value(arg) for arg in args]
                result = self._call(function, *operands)
                for node in ancestors([result], operands.__contains__) if function in STEPS else ():
                    if node.args and node not in operands and node.op not in FORMULAS:
                        self.steps.setdefault(node, expr.at)
                return result
        raise AssertionError(f"the model check let {expr} through")

    def _call(self, function: str, *operands: Node) -> Node:
        return self.graph.meaning(FUNCTIONS[function](*operands), function, *operands)

    def _of_row(self, register: int, expr: Expr) -> Node:
        self._places.setdefault(register, expr.at)
        return self.registers[register]

    def _check_dynamics(self) -> None:
        read = set(ancestors(node for kind in DEFAULTS for node in self.of_states(kind)))
        for register, at in self._places.items():
            if self.registers[register] in read:
                remedy = "Only observations have one. Give the value a column of its own."
                raise Refusal("a state, a dose or a hazard cannot depend on DV", remedy, at)

    def _mix(self, call: Call) -> Node:
        args = [self._value(arg) for arg in call.args]
        if not self.shares:
            self.shares = [*args[1::2], 1 - self.graph.total(args[1::2])]
            individual = {*self.etas, self.registers[layout.SUBPOPULATION]}
            if not self.shares[-1].static or individual & set(ancestors(self.shares)):
                cause = "a probability in mix() depends on an eta, a state or the time"
                raise Refusal(cause, "Compute it from thetas and covariates.", call.at)
        return self.of_subpopulation(args if len(args) == len(self.shares) else args[::2])

    def _column(self, name: str, level: str | None = None) -> Node:
        if (name, level) not in self.columns:
            label = name if level is None else f"[{name} is {level!r}]"
            self.columns[name, level] = self.graph.leaf(label, static=True)
        return self.columns[name, level]

    def _summed(self, of_one_dose: Expr) -> Node:
        """The last dose's part. The engine adds the others' to the rates."""
        calls = (n for n in nodes(of_one_dose) if isinstance(n, Call))
        match [*{call.args for call in calls if call.function in ("tad", "podo")}]:
            case [(Name(state),)]:
                index = self.model.states.index(state)
            case _:
                remedy = "Write podo() and tad() inside it, all with that state's name."
                raise Refusal("sumDoses() needs the doses of one state", remedy, of_one_dose.at)
        # A choice stays one node, where a product would be merged with the factors around it.
        given = self.compartment(index, layout.LAST_DOSE_AMOUNT) > 0
        node = given.choose(self._value(of_one_dose), 0)
        self.summed[node] = index, of_one_dose.at
        return node

    def _dose_function(self, function: str, args: tuple[Expr, ...]) -> Node:
        states = [Name(state) for state in self.model.states]
        index = next((i for i, state in enumerate(states) if state in args), len(states))
        if function == "podo":
            return self.compartment(index, layout.LAST_DOSE_AMOUNT)
        field = layout.LAST_DOSE_TIME if function == "tad" else layout.FIRST_DOSE_TIME
        return self.registers[layout.TIME] - self.compartment(index, field)

    def _endpoint(self, endpoint: Endpoint) -> ErrorModel:
        return ErrorModel(
            self._value(endpoint.prediction),
            self._value(endpoint.add or Number(0.0)),
            self._value(endpoint.prop or Number(0.0)),
            self._value(endpoint.power or Number(1.0)),
            endpoint.combined1,
            endpoint.transform,
            tuple(map(self._value, endpoint.transform_args)),
        )

    def _density(self, endpoint: Endpoint) -> Density | None:
        if endpoint.family == "normal":
            return None
        cumulative = [Name(_cumulative(endpoint))] if endpoint.family == "hazard" else []
        parameters = tuple(map(self._value, [*endpoint.arguments, *cumulative]))
        applies = self._value(endpoint.when or Number(1.0)).choose(1, 0)
        return Density(family_of(endpoint), parameters, applies)

    def _correlations(self, endpoint: Endpoint) -> list[Node]:
        """With each shared error; or else with each endpoint, whichever of the two states it."""
        if not self.model.correlated:
            return []
        if size := self.model.shared_errors:
            error = self._endpoint(endpoint)
            sd = error.variance(error.prediction).call("sqrt")
            return [*(self._value(x) / sd for x in endpoint.shared), *[self.graph.zero] * size][
                :size
            ]
        endpoints = self.model.endpoints
        stated = {frozenset((e.name, name)): x for e in endpoints for name, x in e.correlations}
        pairs = (frozenset((endpoint.name, other.name)) for other in endpoints)
        return [self._value(stated.get(pair, Number(0.0))) for pair in pairs]


def _cumulative(endpoint: Endpoint) -> str:
    return f"cumulative({endpoint.name})"


def _with_cumulative_hazards(model: Model) -> Model:
    rates = {_cumulative(e): e.arguments[0] for e in model.endpoints if e.family == "hazard"}
    lines = [Assign(Call("d/dt", (Name(state),)), rate) for state, rate in rates.items()]
    return replace(model, states=(*model.states, *rates), statements=(*model.statements, *lines))
