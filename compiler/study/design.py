"""The `design` block: subjects, doses and samples, and what goes wrong in collecting them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import cycle
from math import inf, isfinite
from typing import Any, Literal

from covaria.compiler.errors import Position, Refusal, nearest
from covaria.compiler.model.definition import Model
from covaria.compiler.settings.table import REQUIRED, declared, read_settings, setting
from covaria.compiler.study.distributions import check_levels
from covaria.compiler.study.formulas import checked_formula, covariates_read
from covaria.compiler.text.constants import arguments, evaluate, number
from covaria.compiler.text.syntax import Assign, Block, Call, Expr, Name, Number, Statement, Tilde

ARM = "ARM"
MOST_ROWS = 2_000_000
ERRORS = ("add", "prop", "lnorm", "misclassified")
_LONGEST = 1e9


def _limits(expr: Expr) -> dict[str, float]:
    """By endpoint; the name "" stands for all of them."""
    named = isinstance(expr, Call) and expr.keywords and not expr.args
    entries = expr.keywords if isinstance(expr, Call) and named else [("", expr)]
    return {endpoint: number(limit) for endpoint, limit in entries}


@dataclass(frozen=True)
class DesignSettings:
    subjects: int | None = setting(
        "subjects", None, "The subjects in a replicate.", minimum=2, maximum=100_000
    )
    arms: Mapping[str, float] = setting(
        "arms",
        {},
        "Arms and their allocation ratio: `c(low = 1, high = 2)`. `ARM` is then a covariate.",
        above=0,
        maximum=1e6,
    )
    occasions: tuple[float, ...] = setting(
        "occasions", (), "The times at which occasions start, for etas that vary between them."
    )
    missed: float = setting(
        "missedSamples", 0.0, "The chance that a sample is not taken.", minimum=0, maximum=0.99
    )
    loq: Mapping[str, float] = setting(
        "loq", {}, "The limit of quantification; by endpoint, `c(cp = 0.1)`.", read=_limits
    )
    below_loq: Literal["censor", "drop"] = setting(
        "belowLoq", "censor", 'Samples under it are censored (`"censor"`, M3) or lost (`"drop"`).'
    )


@dataclass(frozen=True)
class Dose:
    amount: Expr = setting("amt", REQUIRED, "The amount, which may read covariates: `1.5 * WT`.")
    times: tuple[float, ...] = setting(
        "time", (0.0,), "One time or several.", minimum=0, maximum=_LONGEST
    )
    interval: float = setting("ii", 0.0, "The time between repeats.", minimum=0, maximum=_LONGEST)
    repeats: int = setting("addl", 0, "Further doses.", minimum=0, maximum=10_000)
    steady: int = setting("ss", 0, "Steady state, as the column SS.", minimum=0, maximum=2)
    rate: float = setting(
        "rate", 0.0, "An infusion's rate; -1 or -2 if modelled.", minimum=-2, maximum=1e300
    )
    duration: float = setting("dur", 0.0, "An infusion's duration.", minimum=0, maximum=_LONGEST)
    compartment: Expr | None = setting("cmt", None, "A state's name or number; else the first.")
    arms: tuple[str, ...] = setting("arm", (), "The arms that receive it; else all.")


@dataclass(frozen=True)
class Sample:
    times: tuple[float, ...] = setting("time", REQUIRED, "The times.", minimum=0, maximum=_LONGEST)
    window: tuple[float, ...] = setting(
        "window",
        (0.0,),
        "Each is drawn uniformly within this of its time; one value, or one for each.",
        minimum=0,
        maximum=_LONGEST,
    )
    endpoint: Expr | None = setting("endpoint", None, "An endpoint's name or number; else all.")
    arms: tuple[str, ...] = setting("arm", (), "The arms that give it; else all.")


@dataclass(frozen=True)
class Visit:
    """A dose into the compartment `index`, or samples of the endpoint `index`."""

    action: Dose | Sample
    index: int


@dataclass(frozen=True)
class Mismeasured:
    covariate: Name
    kind: str
    size: float


@dataclass(frozen=True)
class Design:
    settings: DesignSettings
    visits: tuple[Visit, ...]
    """In the order written. Without any, the spec's data set is the design."""
    missing: Mapping[Name, Expr]
    """The chance that a subject's covariate is missing."""
    errors: tuple[Mismeasured, ...]
    loq: tuple[float, ...]
    """For each endpoint; -Inf where it has none."""
    at: Position = field(repr=False)

    @property
    def covariates(self) -> list[Name]:
        """Those that it reads."""
        amounts = [v.action.amount for v in self.visits if isinstance(v.action, Dose)]
        formulas = [*amounts, *self.missing.values()]
        read = [name for formula in formulas for name in covariates_read(formula)]
        return [*self.missing, *(error.covariate for error in self.errors), *read]


def read_design(block: Block, model: Model, sampled: bool = True) -> Design:
    """Unless it is to be `sampled`, it needs neither samples nor subjects."""
    plain = [s for s in block.statements if isinstance(s, Assign) and isinstance(s.target, Name)]
    settings = read_settings(DesignSettings, plain, block.at)
    visits: list[Visit] = []
    missing: dict[Name, Expr] = {}
    errors: list[Mismeasured] = []
    for statement in block.statements:
        match statement:
            case Assign(Name()):
                pass
            case Call("dose"):
                visits.append(_dose(statement, model, settings))
            case Call("sample"):
                visits += _samples(statement, model, settings)
            case Assign(Call("missing", (Name() as name,), ()), chance):
                missing[name] = checked_formula(chance)
            case Tilde(Name() as name, Call(kind, (size,), ()), None) if kind in ERRORS:
                errors.append(_error(name, kind, size))
            case _:
                raise _unknown(statement)
    check_levels(settings.arms, block.at)
    loq = _loq(settings.loq, model, block.at)
    design = Design(settings, tuple(visits), missing, tuple(errors), loq, block.at)
    if sampled:
        _check(design)
    return design


def _unknown(statement: Statement) -> Refusal:
    hint = nearest(statement.function, ["dose", "sample"]) if isinstance(statement, Call) else ""
    remedy = "Write a setting, dose(...), sample(...), missing(WT) <- 0.1, or WT ~ lnorm(0.05)"
    remedy += f" with one of {', '.join(ERRORS)}."
    return Refusal("this line is no part of a design", hint + remedy, statement.at)


def _action(cls: Any, call: Call, settings: DesignSettings) -> Any:
    given = arguments(call, [entry.name for entry in declared(cls).values()])
    action = read_settings(cls, [Assign(Name(k), v, at=v.at) for k, v in given.items()], call.at)
    for arm in action.arms:
        if arm not in settings.arms:
            remedy = f"{nearest(arm, settings.arms)}List it in arms <- c(name = 1, ...)."
            raise Refusal(f"unknown arm {arm}", remedy, call.at)
    if not action.times:
        raise Refusal(f"{call.function}() has no time", "Give one or more.", call.at)
    return action


def _index(choice: Expr, known: Sequence[str], what: str) -> int:
    value = choice.name if isinstance(choice, Name) else evaluate(choice)
    for index, name in enumerate(known):
        if value in (name, index + 1):
            return index
    remedy = f"The model has {', '.join(known) or 'none'}."
    raise Refusal(f"unknown {what} {value}", nearest(str(value), known) + remedy, choice.at)


def _dose(call: Call, model: Model, settings: DesignSettings) -> Visit:
    dose: Dose = _action(Dose, call, settings)
    checked_formula(dose.amount)
    if not model.states:
        raise Refusal("the model has no compartment to dose", "Remove this line.", call.at)
    index = 0 if dose.compartment is None else _index(dose.compartment, model.states, "compartment")
    constant = dose.amount == Number(0) and dose.rate > 0
    if (dose.repeats or (dose.steady and not constant)) and not dose.interval:
        raise Refusal("addl and ss need ii", "Give the dosing interval.", call.at)
    if dose.rate and dose.duration:
        raise Refusal("this dose has both a rate and a duration", "Keep one.", call.at)
    if dose.rate < 0:
        kind = {-1.0: "rate", -2.0: "dur"}.get(dose.rate, "")
        if not model.sets(kind, model.states[index]):
            remedy = "-1 needs rate() in the model, and -2 needs dur()."
            raise Refusal(f"the model gives no meaning to a rate of {dose.rate:g}", remedy, call.at)
    return Visit(dose, index)


def _samples(call: Call, model: Model, settings: DesignSettings) -> list[Visit]:
    times = (Call("c", call.args, at=call.at),) if call.args else ()
    sample: Sample = _action(Sample, Call("sample", times, call.keywords, at=call.at), settings)
    if len(sample.window) not in (1, len(sample.times)):
        raise Refusal("times and windows differ in number", "Give one, or one for each.", call.at)
    endpoints = [endpoint.name for endpoint in model.endpoints]
    if sample.endpoint is None:
        return [Visit(sample, index) for index in range(len(endpoints))]
    return [Visit(sample, _index(sample.endpoint, endpoints, "endpoint"))]


def _error(covariate: Name, kind: str, size: Expr) -> Mismeasured:
    value = number(size)
    if not 0 <= value < (1 if kind == "misclassified" else inf):
        remedy = "Give one standard deviation, or for misclassified() a probability."
        raise Refusal(f"{kind}() cannot take this value", remedy, size.at)
    return Mismeasured(covariate, kind, value)


def _loq(limits: Mapping[str, float], model: Model, at: Position) -> tuple[float, ...]:
    endpoints = [endpoint.name for endpoint in model.endpoints]
    for name in filter(None, limits):
        _index(Name(name, at=at), endpoints, "endpoint")
    if not all(map(isfinite, limits.values())):
        raise Refusal("loq is not finite", "Give a concentration.", at)
    if "" in limits and len(endpoints) > 1:
        remedy = f"Name its endpoint: loq <- c({endpoints[0]} = {limits['']:g})."
        raise Refusal("the model has several endpoints, and loq names none", remedy, at)
    return tuple(limits.get(name, limits.get("", -inf)) for name in endpoints)


def _check_troughs(actions: Sequence[Dose | Sample], at: Position) -> None:
    """Steady state holds from its dose on. A sample just before it would find no drug."""
    doses = [(min(a.times), line, a) for line, a in enumerate(actions) if isinstance(a, Dose)]
    start, place, first = min(doses, key=lambda dose: dose[:2], default=(0.0, 0, None))
    for line, sample in enumerate(actions):
        if first and first.steady and isinstance(sample, Sample):
            for time, window in zip(sample.times, cycle(sample.window)):
                before = (max(time - window, 0.0), line) < (start, place)
                if before and (time > start - first.interval or time == start):
                    cause = f"the sample at {time:g} can precede the steady state at {start:g}"
                    remedy = "It would find no drug. For a trough, sample one interval later."
                    raise Refusal(cause, remedy, at)


def _check(design: Design) -> None:
    settings, actions = design.settings, [visit.action for visit in design.visits]
    if not actions:
        if settings.arms or settings.occasions:
            remedy = "Add dose() and sample() lines. A data set brings its own arms and occasions."
            raise Refusal("the design has arms or occasions but no samples", remedy, design.at)
        return
    if settings.subjects is None or settings.subjects < len(settings.arms):
        raise Refusal("the design needs subjects for each arm", "Set subjects <- 100.", design.at)
    for arm in settings.arms or [""]:
        own = [action for action in actions if arm in action.arms or not action.arms]
        _check_troughs(own, design.at)
        if not any(isinstance(action, Sample) for action in own):
            cause = f"the arm {arm} has no samples" if arm else "the design has no samples"
            raise Refusal(cause, "Add a line such as sample(1, 2, 4, 8).", design.at)
    rows = sum(len(action.times) for action in actions)
    trains = [action for action in actions if isinstance(action, Dose)]
    rows += sum(len(t.times) * min(t.repeats, rows + len(settings.occasions)) for t in trains)
    if settings.subjects * (rows + len(settings.occasions)) > MOST_ROWS:
        cause = f"a replicate could have more than {MOST_ROWS:,} rows"
        raise Refusal(cause, "Use fewer subjects or samples.", design.at)
