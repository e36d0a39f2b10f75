"""New regimens and subgroups for a fitted model, in the blocks that studies are written with."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from covaria.compiler.errors import Position, Refusal, nearest
from covaria.compiler.model.definition import Model
from covaria.compiler.study.design import Design, Dose, read_design
from covaria.compiler.study.population import Population, read_population
from covaria.compiler.study.scenarios import read_scenarios, with_factors
from covaria.compiler.text.parser import parse
from covaria.compiler.text.syntax import Block

BLOCKS = ("design", "population", "scenarios")
MOST_REGIMENS = 200


class Regimen(NamedTuple):
    """One arm of one scenario. If the design has no doses, subjects keep those of the data."""

    label: str
    design: Design
    arm: int
    population: Population


def read_regimens(text: str, file: str, model: Model) -> list[Regimen]:
    blocks, seen = parse(text, file), set[str]()
    for block in blocks:
        if block.name not in BLOCKS or block.name in seen:
            cause = (
                f"{'a second' if block.name in seen else 'the'} {block.name} block is out of place"
            )
            remedy = (
                f"{nearest(block.name, set(BLOCKS) - seen)}Write one each of {', '.join(BLOCKS)}."
            )
            raise Refusal(cause, remedy, block.at)
        seen.add(block.name)
    regimens: list[Regimen] = []
    for factors in read_scenarios(blocks):
        named = {block.name: block for block in with_factors(blocks, factors)}
        design, population = (named.get(n, Block(n, (), at=Position(file))) for n in BLOCKS[:2])
        labels = [f"{name} = {level.label}" for name, level in factors.items()]
        dosing = read_design(design, model, sampled=False)
        regimens += _arms(labels, dosing, read_population(population))
        if len(regimens) > MOST_REGIMENS:
            raise Refusal(f"there are over {MOST_REGIMENS} regimens", "List fewer.", design.at)
    return regimens


def _arms(labels: list[str], design: Design, population: Population) -> Iterator[Regimen]:
    """What is sampled, and how it is recorded, has no bearing on an exposure."""
    doses = tuple(visit for visit in design.visits if isinstance(visit.action, Dose))
    dosing = replace(design, visits=doses, missing={}, errors=())
    for number, arm in enumerate(design.settings.arms or [""]):
        dosed = any(arm in visit.action.arms or not visit.action.arms for visit in doses)
        if not dosed and (arm or design.visits or design.settings.occasions):
            cause = f"the arm {arm} doses nothing" if arm else "the design doses nothing"
            raise Refusal(cause, "Add a line such as dose(100, ii = 24, ss = 1).", design.at)
        yield Regimen(", ".join(filter(None, [*labels, arm])), dosing, number, population)
