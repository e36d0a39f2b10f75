"""linCmt(): the structure that a model's names imply, and the same system as d/dt lines."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from covaria.compiler.errors import NOWHERE, Position, Refusal
from covaria.compiler.model.definition import Model
from covaria.compiler.text.syntax import Assign, Call, Expr, Name, Statement
from covaria.compiler.text.walk import assigned, expressions, names, nodes

LINCMT = Call("linCmt")

_ELIMINATION = ("cl", "k", "ke", "kel", "k10")
_NUMBERED = ("v1", "v2", "v3", "v4")
_PERIPHERAL = ("vp", "vp1", "vp2")
_FLOWS = ("q", "q1", "q2", "q3", "q4")
_TRANSFERS = ("k12", "k21", "k13", "k31")
_KNOWN = ("ka", *_ELIMINATION, "v", "vc", *_NUMBERED, *_PERIPHERAL, "vss", *_FLOWS, *_TRANSFERS)
_ELSEWHERE = {"k20", "k23", "k32", "k24", "k42", "alpha", "beta", "aob", "vt"}
_ELSEWHERE |= {"cld", "cld1", "cld2"}
"""Other programs take structure from these; left idle, they show a model that we would misread."""
_SETS = (
    "linCmt() needs cl or k with v; for two compartments also q with vp, v2 or vss, or k12 and "
    "k21; for three also q2 with vp2 or v3, or k13 and k31. Rename what it should not use."
)


@dataclass(frozen=True)
class RateConstants:
    """Rate constants, as expressions in the model's own names."""

    parameters: tuple[str, ...]
    volume: Name
    absorption: Name | None
    elimination: Expr
    exchanges: tuple[tuple[Expr, Expr], ...]
    """For each peripheral compartment, the constants into it and back."""

    @property
    def states(self) -> tuple[str, ...]:
        peripherals = (f"peripheral{i + 1}" for i in range(len(self.exchanges)))
        return (*(["depot"] if self.absorption else []), "central", *peripherals)

    @property
    def rates(self) -> dict[str, Expr]:
        """The rate constants by their usual names."""
        transfers = (rate for pair in self.exchanges for rate in pair)
        return dict.fromkeys(_ELIMINATION[1:], self.elimination) | dict(
            zip(_TRANSFERS, transfers, strict=False)
        )


def structure(model: Model) -> RateConstants | None:
    """What linCmt() stands for in this model, if the model calls it."""
    return infer([theta.name for theta in model.thetas], model.statements, model.observed)


def expanded(model: Model) -> Model:
    """The same model without linCmt(): its d/dt lines come after all other statements."""
    found = structure(model)
    if found is None:
        return model
    concentration = Call("/", (Name("central"), found.volume))
    plain = model.rewritten(lambda node: concentration if node == LINCMT else node)
    return replace(plain, statements=(*plain.statements, *_equations(found)))


def infer(
    thetas: Sequence[str], statements: Sequence[Statement], endpoints: Iterable[Expr] = ()
) -> RateConstants | None:
    read = [*expressions(statements), *endpoints]
    call = next((node for expr in read for node in nodes(expr) if node == LINCMT), None)
    if call is None:
        return None
    used = {name for expr in read for name in names(expr)}
    variables = Counter(assigned(statements))
    for name in [*thetas, *variables]:
        if name.lower() in _ELSEWHERE and name not in used:
            raise Refusal(f"linCmt() does not support the name {name}", _SETS, call.at)
    # `cl <- CL * exp(eta)`: the theta only serves the variable.
    shadowed = {variable.lower() for variable in variables}
    own = [theta for theta in thetas if not (theta in used and theta.lower() in shadowed)]
    defined = [*own, *variables]
    # `ke <- cl / v` is no rival of cl if it restates the very constant that linCmt() uses.
    restated = {
        name: value
        for name, value in _rates_from_flows(statements, defined)
        if variables[name] == 1
    }
    found = _Names([name for name in defined if name not in restated], call.at).structure()
    if all(found.rates.get(name.lower()) == value for name, value in restated.items()):
        return found
    return _Names(defined, call.at).structure()


def _rates_from_flows(
    statements: Iterable[Statement], defined: Sequence[str]
) -> Iterator[tuple[str, Expr]]:
    for statement in statements:
        match statement:
            case Assign(Name(name), Call("/", (Name(flow), Name())) as value):
                is_rate = name.lower() in (*_ELIMINATION[1:], *_TRANSFERS)
                if is_rate and flow.lower() in ("cl", *_FLOWS) and flow in defined:
                    yield name, value


class _Names:
    """The names that mean something to linCmt(), by their lower-case form."""

    def __init__(self, defined: Iterable[str], at: Position = NOWHERE) -> None:
        self.at = at
        self.found: dict[str, Name] = {}
        for name in defined:
            key = name.lower()
            if key in _KNOWN and self.found.setdefault(key, Name(name)).name != name:
                raise self.ambiguous([self.found[key], Name(name)])

    def among(self, *keys: str) -> list[Name]:
        return [self.found[key] for key in keys if key in self.found]

    def ambiguous(self, rivals: list[Name]) -> Refusal:
        cause = f"linCmt() is ambiguous with {' and '.join(name.name for name in rivals)}"
        return Refusal(cause, _SETS, self.at)

    def incomplete(self, missing: str) -> Refusal:
        has = ", ".join(name.name for name in self.found.values()) or "none of its names"
        return Refusal(f"linCmt() is incomplete: it has {has} and lacks {missing}", _SETS, self.at)

    def exclusive(self, *groups: Sequence[str]) -> None:
        present = [members[0] for group in groups if (members := self.among(*group))]
        if len(present) > 1:
            raise self.ambiguous(present)

    def structure(self) -> RateConstants:
        for synonyms in (_ELIMINATION, ("v", "vc", "v1"), ("vp", "vp1"), ("q", "q1")):
            self.exclusive(*([key] for key in synonyms))
        if not self.among(*_ELIMINATION):
            raise self.incomplete("a clearance (cl) or an elimination rate (k)")
        central, peripherals = self.volumes()
        elimination: Expr = self.among(*_ELIMINATION)[0]
        if "cl" in self.found:
            elimination = Call("/", (elimination, central))
        exchanges = self.transfers() or self.flows(central, peripherals)
        parameters = tuple(self.found[key].name for key in _KNOWN if key in self.found)
        return RateConstants(parameters, central, self.found.get("ka"), elimination, exchanges)

    def volumes(self) -> tuple[Name, list[Expr]]:
        numbered = [key for key in _NUMBERED if key in self.found]
        if numbered and "".join(numbered) not in "".join(_NUMBERED):
            raise self.incomplete("the volumes numbered between them")
        keys = [key for key in ("v", "vc") if key in self.found] + numbered
        if not keys or keys[0] in ("v3", "v4"):
            raise self.incomplete("a central volume (v)")
        self.exclusive(keys[1:], _PERIPHERAL, ["vss"], _TRANSFERS)
        if self.among(*_PERIPHERAL) == self.among("vp2") != []:
            raise self.incomplete("vp")
        central = self.found[keys[0]]
        rest = [Call("-", (total, central)) for total in self.among("vss")]
        return central, [*self.among(*keys[1:], *_PERIPHERAL), *rest]

    def transfers(self) -> tuple[tuple[Expr, Expr], ...]:
        self.exclusive(_TRANSFERS, _FLOWS)
        present = self.among(*_TRANSFERS)
        needed = _TRANSFERS if self.among("k13", "k31") else _TRANSFERS[:2] if present else ()
        if missing := [key for key in needed if key not in self.found]:
            raise self.incomplete(" and ".join(missing))
        return tuple(zip(present[::2], present[1::2], strict=True))

    def flows(self, central: Name, peripherals: list[Expr]) -> tuple[tuple[Expr, Expr], ...]:
        flows = self.among(*_FLOWS)
        if len(flows) != len(peripherals):
            more_flows = len(flows) > len(peripherals)
            raise self.incomplete("a peripheral volume" if more_flows else "a flow (q, q2)")
        if len(flows) > 2:
            raise Refusal("linCmt() has at most three compartments", "Write d/dt lines.", self.at)
        return tuple(
            (Call("/", (flow, central)), Call("/", (flow, volume)))
            for flow, volume in zip(flows, peripherals, strict=True)
        )


def _equations(found: RateConstants) -> list[Assign]:
    central = Name("central")
    changes: dict[str, Expr] = {}
    net: Expr = Call("-", (Call("*", (found.elimination, central)),))
    if found.absorption:
        absorbed = Call("*", (found.absorption, Name("depot")))
        changes["depot"], net = Call("-", (absorbed,)), Call("+", (net, absorbed))
    for state, (into, back) in zip(found.states[::-1], found.exchanges[::-1], strict=False):
        changes[state] = Call("-", (Call("*", (into, central)), Call("*", (back, Name(state)))))
        net = Call("-", (net, changes[state]))
    changes["central"] = net
    return [Assign(Call("d/dt", (Name(state),)), changes[state]) for state in found.states]
