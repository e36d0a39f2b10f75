"""The lines of `truth` that say which of a spec's choices generate the data."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from covaria.compiler.choices.block import Edits, Label, label_text, label_texts
from covaria.compiler.choices.settle import settled
from covaria.compiler.choices.space import Choices
from covaria.compiler.errors import Refusal
from covaria.compiler.model.check import check_model
from covaria.compiler.model.definition import Model
from covaria.compiler.text.constants import evaluate
from covaria.compiler.text.syntax import Assign, Block, Expr, Name, Statement


class Generating(NamedTuple):
    model: Model
    edits: Edits | None
    """If the model is one of the search's own."""
    choices: Mapping[str, str]
    """The right value of each choice that has one."""
    rest: Block
    """`truth` without those lines."""


def generating(
    choices: Choices, truth: Block, ini: Block | None, model: Block | None
) -> Generating:
    """`ini` and `model` are truthIni and truthModel. A choice not stated is at its start."""
    stated, rest = _stated(choices, truth)
    data, own_ini, _ = choices.blocks
    if model:
        named = {
            k: x
            for k, x in (choices.values(choices.start) | stated).items()
            if k in choices.declared.named
        }
        found = check_model(settled(ini or own_ini, named), settled(model, named))
        right = {name: x for name, x in stated.items() if name in named}
        right |= {name: name in found.start for name in choices.entries}
        return Generating(found, None, label_texts(right), rest)
    source = Choices(choices.declared, (data, ini, choices.blocks[2])) if ini else choices
    found = source.model(source.edits(stated))
    edits = choices.edits(stated | {name: name in found.start for name in choices.entries})
    return Generating(found, edits, label_texts(choices.values(edits)), rest)


def _stated(choices: Choices, truth: Block) -> tuple[dict[str, Label], Block]:
    """An optional eta is in by `eta.ka <- TRUE`. It and a covariance are also in by a value."""
    stated, rest = dict[str, Label](), list[Statement]()
    for line in truth.statements:
        match line:
            case Assign(Name(name), value) if name in choices.declared.named:
                stated[name] = _one_of(choices.declared.named[name], name, value)
            case Assign(Name(name), value) if name in choices.entries:
                given = evaluate(value)
                if given is True and name not in choices.declared.optional:
                    raise Refusal(f"{name} is a covariance", "Give its true value.", value.at)
                stated[name] = bool(given)
                rest += [line] * bool(given and given is not True)
            case _:
                rest.append(line)
    return stated, replace(truth, statements=tuple(rest))


def _one_of(values: tuple[Label, ...], name: str, expr: Expr) -> Label:
    given = evaluate(expr)
    if given not in values:
        remedy = f"Use one of {', '.join(map(label_text, values))}, or write a truthModel."
        raise Refusal(f"the choice {name} has no such value", remedy, expr.at)
    return values[values.index(given)]
