"""A first spec for a data file."""

from collections.abc import Sequence
from pathlib import Path

from covaria.compiler.errors import Refusal
from covaria.compiler.settings.data import DataSettings
from covaria.compiler.settings.table import read_settings
from covaria.compiler.text.overrides import overridden
from covaria.compiler.text.syntax import Block
from covaria.runtime.data.starter import starter_spec
from covaria.runtime.runs.location import File, output_path, writing


def init(data: File, out: File | None = None, *, set: Sequence[str] = ()) -> Path:
    """Writes a spec with starting values from the data, by default as NAME.model here.

    `set` says how to read the file, as in `data.encoding="cp1252"`. Nothing is overwritten.
    """
    path = output_path(out or f"{Path(data).stem}.model")
    if path.exists():
        raise Refusal(f"{path} exists, and is never overwritten", "Name another with --out.")
    blocks: tuple[Block, ...] = (Block("data", ()),)
    for override in set:
        blocks = overridden(blocks, override)
    if len(blocks) > 1:
        raise Refusal("init takes settings of the data block only", "Edit the spec afterwards.")
    text = starter_spec(Path(data), path.parent, read_settings(DataSettings, blocks[0].statements))
    with writing():
        path.write_text(text, encoding="utf-8")
    return path
