"""A first spec for a data file."""

from collections.abc import Sequence
from pathlib import Path

from covaria.compiler.errors import Refusal
from covaria.compiler.settings.data import DataSettings
from covaria.compiler.settings.table import read_settings
from covaria.compiler.text.overrides import overridden
from covaria.compiler.text.syntax import Block
from covaria.runtime.authoring.starter import starter_spec
from covaria.runtime.runs.location import File
from covaria.runtime.runs.outputs import check_new, output_path, save_text


def init(
    data: File, out: File | None = None, *, set: Sequence[str] = (), choices: bool = False
) -> Path:
    """Writes a spec with starting values from the data, by default as NAME.model here.

    `set` says how to read the file, as in `data.encoding="cp1252"`. Nothing is overwritten.
    With `choices`, the spec searches the usual PK models and the data's covariates.
    """
    path = output_path(out or f"{Path(data).stem}.model")
    check_new(path, "Name another with --out.")
    blocks: tuple[Block, ...] = (Block("data", ()),)
    for override in set:
        blocks = overridden(blocks, override)
    if len(blocks) > 1:
        raise Refusal("init takes settings of the data block only", "Edit the spec afterwards.")
    settings = read_settings(DataSettings, blocks[0].statements)
    return save_text(path, starter_spec(Path(data), path.parent, settings, choices))
