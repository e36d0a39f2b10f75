"""The checks of a `choices` block against the blocks that use it."""

from collections import defaultdict

from covaria.compiler.choices.block import Edit, read_declared
from covaria.compiler.choices.settle import check_comparisons
from covaria.compiler.choices.space import Choices, Form, under
from covaria.compiler.errors import Position, Refusal, nearest
from covaria.compiler.text.syntax import Block, Name, Tilde
from covaria.compiler.text.walk import assignments, compartments, expressions, flattened, names


def read_choices(block: Block, data: Block, ini: Block, model: Block) -> Choices:
    """Checks what the text alone shows. `check_forms` does the rest."""
    declared, blocks = read_declared(block), (data, ini, model)
    read = {name for b in blocks for expr in expressions(b.statements) for name in names(expr)}
    taken = {*_parameters(ini), *_parameters(model), *compartments(model.statements)}
    for name in declared.named:
        at = declared.places[name]
        if name in taken:
            raise Refusal(f"{name} is both a choice and a part of the model", "Rename one.", at)
        if name not in read:
            remedy = f"{nearest(name, read - taken - {*declared.named})}Use it, or remove it."
            raise Refusal(f"nothing uses the choice {name}", remedy, at)
    lines = (line for line in flattened(ini.statements) if isinstance(line, Tilde))
    etas = [name for line in lines for name in names(line.left)]
    for name in (*declared.optional, *(eta for line in declared.correlated for eta in line)):
        if name not in etas:
            remedy = f"{nearest(name, etas)}Declare it there, as in {name} ~ 0.1."
            raise Refusal(f"ini has no eta {name}", remedy, declared.places[name])
    for used in blocks:
        check_comparisons(used, declared.named)
    return Choices(declared, blocks)


def check_forms(choices: Choices) -> None:
    """Every combination gives a valid model, and each value matters to some."""
    _check_values(choices)
    _check_all_used(choices)
    for form in choices.distinct:
        try:
            _check_etas(choices, form)
        except Refusal as refusal:
            raise under(form.edits, refusal) from None


def _parameters(block: Block) -> dict[str, Position]:
    """The names that it assigns, and in `ini` the etas."""
    found = {
        s.target.name: s.at for s in assignments(block.statements) if isinstance(s.target, Name)
    }
    for line in flattened(block.statements) if block.name == "ini" else ():
        found |= dict.fromkeys(names(line.left), line.at) if isinstance(line, Tilde) else {}
    return found


def _check_values(choices: Choices) -> None:
    """Two values must differ under some combination of the other choices."""
    forms: dict[Edit, list[Form]] = defaultdict(list)
    for edits, form in choices.forms.items():
        for edit in edits:
            forms[edit].append(form)
    seen: dict[tuple[object, ...], Edit] = {}
    for edit, listed in forms.items():
        if (other := seen.setdefault((edit.name, *listed), edit)) != edit:
            cause = f"{edit} always gives the same model as {other}"
            remedy = "Give it a branch of its own, or remove it."
            raise Refusal(cause, remedy, choices.declared.places[edit.name])


def _check_all_used(choices: Choices) -> None:
    """A parameter of a branch that no value takes is no fault: its value may have been pruned."""
    _, ini, model = choices.blocks
    used = {name for expr in expressions(model.statements) for name in names(expr)}
    used.update(name for f in choices.distinct for name in (*f.model.start, *f.model.etas))
    for name, at in _parameters(ini).items():
        if name not in used:
            cause = f"{name} is declared in ini, but no variant uses it"
            raise Refusal(cause, "Use it, or remove it from ini.", at)


def _check_etas(choices: Choices, form: Form) -> None:
    declared, model = choices.declared, form.model
    blocks = {eta: block for block in model.omegas for etas in block.sets for eta in etas}
    for eta in (theta.name for theta in model.thetas if theta.name in declared.places):
        remedy = "Start it above 0. The search leaves an optional eta out by itself."
        raise Refusal(f"{eta} has a variance of 0", remedy, declared.places[eta])
    with_prior = {name for prior in model.priors for name in prior.names}
    joinable = {eta for line in declared.correlated for eta in line}
    for eta in sorted({*declared.optional, *joinable} & blocks.keys()):
        block = blocks[eta]
        faults = {
            "has a fixed variance": block.fixed,
            "has a prior": eta in with_prior,
            "repeats another eta": eta not in block.etas,
            "is in a block of ini": eta in joinable and len(block.etas) + len(block.same) > 1,
        }
        for fault in filter(faults.__getitem__, faults):
            cause = (
                f"{eta} {fault}, so it cannot be {'correlated' if eta in joinable else 'optional'}"
            )
            raise Refusal(cause, "Declare it plainly, or use a named choice.", declared.places[eta])
    for line in declared.correlated:
        if len({blocks[eta].occasion for eta in line if eta in blocks}) > 1:
            cause = f"{', '.join(line)} do not all vary between the same subjects or occasions"
            raise Refusal(cause, "Give each level its own correlated().", declared.places[line[0]])
