"""A simulation study: for each scenario, how its data arise and which searches are run on them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Literal

from covaria.compiler.blocks import BLOCKS, STUDY_BLOCKS, check_blocks
from covaria.compiler.choices.block import Label
from covaria.compiler.choices.check import check_forms
from covaria.compiler.choices.space import Choices
from covaria.compiler.errors import Position, Refusal
from covaria.compiler.model.check import check_model
from covaria.compiler.model.definition import Model
from covaria.compiler.search.plan import SearchPlan
from covaria.compiler.settings.control import Control
from covaria.compiler.settings.data import DataSettings
from covaria.compiler.settings.table import REQUIRED, read_settings, setting
from covaria.compiler.study.design import ARM, Design, read_design
from covaria.compiler.study.formulas import covariates_read
from covaria.compiler.study.population import (
    Population,
    check_known,
    read_population,
)
from covaria.compiler.study.scenarios import read_scenarios, with_factors
from covaria.compiler.study.true_choices import Generating, generating
from covaria.compiler.study.truth import Truth, check_centers, read_truth
from covaria.compiler.text.printer import block_text
from covaria.compiler.text.syntax import Assign, Block, Call, Name, Statement

MOST_REPLICATES = 1_000_000
Failures = Literal["count", "separate"]


@dataclass(frozen=True)
class StudySettings:
    failures: Failures = setting(
        "failures",
        REQUIRED,
        'A failed search counts as a wrong selection (`"count"`) or leaves the denominators '
        '(`"separate"`).',
    )
    replicates: int = setting(
        "replicates", 100, "Data sets in each scenario.", minimum=1, maximum=MOST_REPLICATES
    )
    seed: int = setting("seed", 1, "The seed of the data.", minimum=0)
    alpha: float = setting(
        "alpha", 0.05, "The level of the single test whose power is given.", above=0, maximum=0.5
    )
    power: float = setting(
        "power", 0.8, "The power for which a sample size is given.", above=0.5, maximum=0.9999
    )
    weights: tuple[float, ...] = setting(
        "weights", (), "One for each scenario, to average over them.", minimum=0, maximum=1e12
    )
    restart: bool = setting("restart", False, "Reuses no stored replicate.")


@dataclass(frozen=True, eq=False)
class Scenario:
    factors: Mapping[str, Label]
    settings: StudySettings
    data: DataSettings
    model: Model
    control: Control
    procedures: Mapping[str, SearchPlan]
    population: Population
    design: Design
    truth: Truth
    blocks: tuple[Block, ...] = field(repr=False)
    """The spec, with this scenario's values put in."""
    choices: Choices | None = None

    @property
    def label(self) -> str:
        return ", ".join(f"{name} = {value}" for name, value in self.factors.items())

    @property
    def text(self) -> str:
        """All of the spec that bears on a replicate, apart from the seed."""
        return "\n".join(block_text(b) for b in self.blocks if b.name not in ("scenarios", "study"))

    def targets(self, model: Model) -> tuple[str, ...]:
        """The parameters of either model that take relations, so that one compilation serves."""
        found: set[str] = set()
        if model.statements == self.model.statements:
            found.update(*(plan.targets for plan in self.procedures.values()))
        if model.statements == self.truth.model.statements:
            found.update(effect.relation.parameter for effect in self.truth.effects)
        return tuple(sorted(found))

    @property
    def occasions(self) -> list[str]:
        """The columns that hold occasions."""
        omegas = (*self.model.omegas, *self.truth.model.omegas)
        optional = self.choices.occasions if self.choices else ()
        return sorted({*optional, *(omega.occasion for omega in omegas if omega.occasion)})

    @property
    def generated(self) -> tuple[str, ...]:
        """The covariates that the population and the design define."""
        arm = [ARM] if self.design.settings.arms else []
        occasions = self.occasions if self.design.settings.occasions else []
        return (*self.population.names, *arm, *occasions)

    @property
    def needed(self) -> list[Name]:
        """The covariates that something reads, each with its place in the spec."""
        place = next(block.at for block in self.blocks if block.name == "model")
        columns = [*self.model.covariates, *self.truth.model.covariates, *self.occasions]
        columns += self.choices.columns if self.choices else ()
        searched = [entry for plan in self.procedures.values() for entry in plan.places.items()]
        return [
            *(Name(effect.relation.covariate, at=effect.at) for effect in self.truth.effects),
            *(Name(relation.covariate, at=at) for relation, at in searched),
            *(Name(name, at=place) for name in columns),
            *(name for term in self.population.derived.values() for name in covariates_read(term)),
            *self.design.covariates,
        ]


@dataclass(frozen=True, eq=False)
class StudyPlan:
    scenarios: tuple[Scenario, ...]

    @property
    def settings(self) -> StudySettings:
        return self.scenarios[0].settings


def first_scenario(blocks: Sequence[Block]) -> tuple[Block, ...]:
    """The blocks as a single fit or search reads them."""
    return with_factors(blocks, read_scenarios(blocks)[0])


def read_study(blocks: Sequence[Block]) -> StudyPlan:
    """`blocks` are all of a spec's, as written."""
    at = next(block.at for block in blocks if block.name in STUDY_BLOCKS)
    reader = _Reader(at)
    scenarios = tuple(
        reader.scenario(with_factors(blocks, factors), {k: x.label for k, x in factors.items()})
        for factors in read_scenarios(blocks)
    )
    _check_weights(scenarios, at)
    return StudyPlan(scenarios)


class _Reader:
    """Reads each distinct block once, however many scenarios share it."""

    def __init__(self, at: Position) -> None:
        self.at = at
        self.model, self.spec = cache(check_model), cache(check_blocks)
        self.population, self.check = cache(read_population), cache(check_forms)

    def scenario(self, blocks: tuple[Block, ...], factors: Mapping[str, Label]) -> Scenario:
        named = {block.name: block for block in blocks}

        def block(name: str) -> Block:
            return named.get(name, Block(name, (), at=self.at))

        common = tuple(block(name) for name in BLOCKS if name not in ("scm", "choices"))
        common += (named["choices"],) if "choices" in named else ()
        specs = {name: self.spec((*common, scm)) for name, scm in _procedures(block).items()}
        procedures = {name: spec.search for name, spec in specs.items() if spec.search}
        spec = next(iter(specs.values()))
        ini, model = named.get("truthIni"), named.get("truthModel")
        if spec.choices:
            self.check(spec.choices)
            true = generating(spec.choices, block("truth"), ini, model)
        else:
            own = self.model(ini or block("ini"), model or block("model"))
            true = Generating(own, None, {}, block("truth"))
        shapes = {key: shape for plan in procedures.values() for key, shape in plan.shapes.items()}
        population = self.population(block("population"))
        truth = read_truth(true.rest, true.model, shapes, population)
        scenario = Scenario(
            factors,
            read_settings(StudySettings, block("study").statements, block("study").at),
            spec.data,
            spec.model,
            spec.control,
            procedures,
            population,
            read_design(block("design"), spec.model),
            replace(truth, edits=true.edits, choices=true.choices),
            blocks,
            spec.choices,
        )
        _check(scenario, block("truthModel").at)
        return scenario


def _procedures(block: Callable[[str], Block]) -> dict[str, Block]:
    """Each procedure as the `scm` block with its own settings and relations put in."""
    scm, found = block("scm"), {}
    if not (scm.statements or block("procedures").statements or block("choices").statements):
        remedy = "Add scm({ ... }) with the relations to test."
        raise Refusal("a study needs a search to run", remedy, scm.at)
    for statement in block("procedures").statements:
        match statement:
            case Assign(Name(name), Call("scm", relations, settings)) if name not in found:
                lines: list[Statement] = [
                    s for s in scm.statements if _sets(s) not in dict(settings)
                ]
                lines += [Assign(Name(key), value, at=value.at) for key, value in settings]
                lines += [Call("list", (relation,), at=relation.at) for relation in relations]
                found[name] = Block("scm", tuple(lines), at=statement.at)
            case _:
                remedy = 'Give each its own name, as in aic <- scm(criterion = "aic").'
                raise Refusal("this line does not name a new procedure", remedy, statement.at)
    return found or {"scm": scm}


def _sets(statement: Statement) -> str:
    match statement:
        case Assign(Name(name) | Call("$", (Name(name), _))):
            return name
    return ""


def _check(scenario: Scenario, truth_at: Position) -> None:
    generated = [name.lower() for name in scenario.generated]
    if len(set(generated)) < len(generated):
        cause = "the population and the design define the same covariate"
        raise Refusal(cause, f"Rename it: the design sets {ARM} and occasions.", scenario.design.at)
    if scenario.design.visits:
        if unset := [name for name in scenario.occasions if name.lower() not in generated]:
            cause = f"etas vary between the occasions in {unset[0]}, but the design has none"
            raise Refusal(cause, "Set occasions <- c(0, 24), their starts.", scenario.design.at)
        check_known(scenario.needed, scenario.generated)
    check_centers(scenario.truth)
    if len(scenario.truth.model.endpoints) != len(scenario.model.endpoints):
        cause = "the generating and the fitted model differ in their number of endpoints"
        raise Refusal(cause, "Give them the same endpoints, in the same order.", truth_at)


def _check_weights(scenarios: Sequence[Scenario], at: Position) -> None:
    weights = scenarios[0].settings.weights
    if weights and (len(weights) != len(scenarios) or not any(weights)):
        cause = f"weights has {len(weights)} values for {len(scenarios)} scenarios"
        place = next((block.at for block in scenarios[0].blocks if block.name == "study"), at)
        raise Refusal(cause, "Give one for each, in their order, and not all 0.", place)
