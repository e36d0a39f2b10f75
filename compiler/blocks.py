"""The blocks that a spec may have, and the fit or search that they declare."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from covaria.compiler.choices.check import read_choices
from covaria.compiler.choices.space import Choices
from covaria.compiler.errors import Position, Refusal, nearest
from covaria.compiler.model.check import check_model
from covaria.compiler.model.definition import Model
from covaria.compiler.search.check import read_search
from covaria.compiler.search.plan import SearchPlan
from covaria.compiler.settings.control import Control, read_control
from covaria.compiler.settings.data import DataSettings
from covaria.compiler.settings.table import read_settings
from covaria.compiler.text.syntax import Block

BLOCKS = ("data", "choices", "ini", "model", "control", "scm")
STUDY_BLOCKS = (
    *("population", "design", "truth", "truthIni", "truthModel"),
    *("procedures", "scenarios", "study"),
)


class CheckedBlocks(NamedTuple):
    model: Model
    data: DataSettings
    control: Control
    search: SearchPlan | None
    choices: Choices | None


def check_blocks(blocks: Iterable[Block], file: str = "") -> CheckedBlocks:
    """A study's blocks are passed over."""
    named = by_name(blocks, file)
    absent = Block("", ())
    own = named.get("data", absent), named["ini"], named["model"]
    choices = read_choices(named["choices"], *own) if "choices" in named else None
    if choices:
        data, model = choices.form(choices.start).data, choices.model(choices.start)
        named.setdefault("scm", Block("scm", (), at=choices.declared.at))
    else:
        data, model = read_settings(DataSettings, own[0].statements), check_model(*own[1:])
    control = read_control(named.get("control", absent).statements, model)
    search = read_search(named["scm"], model, choices) if "scm" in named else None
    if search and (token := search.settings.missing_token) is not None:
        if data.missing_token not in (None, token):
            raise Refusal("data and scm differ in missingToken", "Set it once.", search.at)
        if data.columns:
            data = replace(data, relation_token=token)
        else:
            data = replace(data, missing_token=token)
    return CheckedBlocks(model, data, control, search, choices)


def by_name(blocks: Iterable[Block], file: str) -> dict[str, Block]:
    known, named = (*BLOCKS, *STUDY_BLOCKS), dict[str, Block]()
    for block in blocks:
        if block.name not in known:
            remedy = f"{nearest(block.name, known)}The blocks are {', '.join(known)}."
            raise Refusal(f"unknown block {block.name}", remedy, block.at)
        if block.name in named:
            raise Refusal(f"there are two {block.name} blocks", "Merge them.", block.at)
        named[block.name] = block
    for name in ("ini", "model"):
        if name not in named:
            raise Refusal(
                f"the spec has no {name} block", f"Add {name}({{ ... }}).", Position(file)
            )
    return named
