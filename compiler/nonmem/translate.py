"""A control stream to the blocks of a spec, by the stages of this folder."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from covaria.compiler import limits
from covaria.compiler.errors import NOWHERE, Position, Refusal
from covaria.compiler.nonmem.compartments import OUTPUT, read_compartments
from covaria.compiler.nonmem.dataset import data_settings, read_items
from covaria.compiler.nonmem.equations import Translator
from covaria.compiler.nonmem.estimation import Step, covariance_method, last_step, simulation
from covaria.compiler.nonmem.priors import read_parameters
from covaria.compiler.nonmem.records import Record, Remarks, first_problem, named, split
from covaria.compiler.text.constants import Value, literal
from covaria.compiler.text.syntax import Assign, Block, Expr, Name

_LACKING: dict[tuple[str, bool | None], str] = {
    ("laplace", None): "LAPLACE without",
    ("laplace", False): "LAPLACE without",
    ("saem", False): "an EM method without",
    ("fo", True): "METHOD=0 with",
}


@dataclass(frozen=True)
class Stream:
    blocks: tuple[Block, ...]
    """`data`, `ini`, `model` and `control`."""
    records: tuple[Record, ...]
    """Of the problem that is run."""
    keys: Mapping[str, str]
    """The model's name for each estimate that it has, by its name in an .ext file."""
    initial: Mapping[str, float]
    """Every estimate of an .ext file, in its order, at its initial value."""
    notes: tuple[str, ...]
    """Where a run differs from NONMEM's."""
    idle: tuple[str, ...]
    """What has no effect."""
    unfit: Refusal | None
    """Why it can only be simulated."""
    undrawn: Refusal | None
    """Why its $SIMULATION would give other data than ours."""


def translate(
    text: str, file: str = "", wanted: Collection[str] = (), constants: Mapping[str, float] = {}
) -> Stream:
    """Code that Y does not depend on is left out, unless one of the variables `wanted` does.

    `constants` are columns that are known to hold one value.
    """
    if len(text) > limits.SPEC_CHARACTERS:
        raise limits.too_long(file)
    remarks = Remarks()
    records = first_problem(split(text, file), remarks)
    for name in ("INPUT", "DATA"):
        if not named(records, name):
            raise Refusal(f"the stream has no ${name}", "Add it.", Position(file))
    compartments = read_compartments(records, remarks)
    items = read_items(named(records, "INPUT"), compartments is not None)
    data = data_settings(named(records, "DATA"), items, remarks)
    step, estimates = last_step(records, remarks)
    parameters, priors = read_parameters(records, step, remarks)
    equations = Translator(records, items.kept, parameters, compartments, remarks)
    model = equations.block(step.flag, wanted, constants)
    used = equations.used | priors.names
    ini = Block("ini", (*parameters.ini(used), *priors.lines), at=records[0].at)
    parameters.remark_on_unused(used, remarks)
    if compartments:
        data |= _defaults(compartments.dosed, compartments.observed)
        off = (*compartments.off, *[OUTPUT] * (OUTPUT in equations.states))
        data |= {"initiallyOff": literal(off)} if off else {}
    unfit, seed = simulation(records)
    control: dict[str, Value] = {"est": _method(step, equations, unfit is None)}
    control |= {} if estimates else {"maxOuterIterations": 0.0}
    control |= {"covMethod": covariance_method(records, remarks), "covsInterpolation": "nocb"}
    control |= {} if seed is None else {"seed": float(seed)}
    at = named(records, "DATA")[0].at
    blocks = _block("data", data, at), ini, model, _block("control", control, step.at)
    idle = sorted(dict.fromkeys(remarks.idle), key=lambda entry: entry[0])
    keys, notes = parameters.keys(used), tuple(remarks.notes)
    return Stream(
        blocks,
        tuple(records),
        keys,
        parameters.initial,
        notes,
        tuple(f"line {line}: {what}" for line, what in idle),
        unfit,
        unfit and equations.undrawn,
    )


def _defaults(dosed: int, observed: int) -> dict[str, Expr]:
    given = {"defaultDose": dosed, "defaultObservation": observed}
    return {name: literal(number) for name, number in given.items() if number > 1}


def _block(name: str, settings: Mapping[str, "Expr | Value"], at: Position) -> Block:
    lines = [(key, v if isinstance(v, Expr) else literal(v)) for key, v in settings.items()]
    return Block(name, tuple(Assign(Name(key), value, at=at) for key, value in lines), at=at)


def _method(step: Step, equations: Translator, fitted: bool) -> str:
    """Without etas the methods agree, and INTERACTION matters only if the variance has one."""
    fitted &= step.at != NOWHERE
    if equations.has_likelihood and step.est not in ("laplace", "saem"):
        if equations.etas and fitted:
            cause = "a likelihood with etas needs LAPLACE, SAEM or IMP"
            raise Refusal(cause, "Add METHOD=1 LAPLACE.", step.at)
        return "laplace"
    if (way := _LACKING.get((step.est, step.interaction))) and equations.interaction and fitted:
        cause = f"{way} INTERACTION is not supported where the variance depends on etas"
        raise Refusal(cause, f"{'Remove' if step.interaction else 'Add'} INTERACTION.", step.at)
    return step.est
