"""A whole spec: read from text, checked block by block, and written again."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from covaria.compiler import limits
from covaria.compiler.blocks import STUDY_BLOCKS, by_name, check_blocks
from covaria.compiler.choices.space import Choices
from covaria.compiler.errors import Position, Refusal
from covaria.compiler.model.definition import Model
from covaria.compiler.model.writing import model_text
from covaria.compiler.nonmem.records import is_stream
from covaria.compiler.psn.configuration import FOLLOWS, is_configuration, read_configuration
from covaria.compiler.search.plan import SearchPlan
from covaria.compiler.settings.control import Control
from covaria.compiler.settings.data import DataSettings
from covaria.compiler.settings.table import written
from covaria.compiler.text.decoding import decoded, encoding_of
from covaria.compiler.text.overrides import overridden
from covaria.compiler.text.parser import parse
from covaria.compiler.text.printer import block_text
from covaria.compiler.text.syntax import Block

if TYPE_CHECKING:
    from covaria.compiler.nonmem.translate import Stream
    from covaria.compiler.study.plan import StudyPlan


@dataclass(frozen=True)
class Spec:
    """In a study, `model`, `data`, `control` and `search` are those of the first scenario."""

    file: str
    blocks: tuple[Block, ...]
    """With the overrides applied, and the names of `scenarios` still in place."""
    model: Model
    data: DataSettings
    control: Control
    search: SearchPlan | None = None
    study: StudyPlan | None = None
    stream: Stream | None = None
    """How the blocks came from a control stream, if they did."""
    choices: Choices | None = None
    """`model` and `data` are then those of the choices that a search starts with."""

    @property
    def data_path(self) -> Path | None:
        """The file that the `data` block names, which is relative to the spec."""
        return Path(self.file).parent / self.data.file if self.data.file else None


def load_spec(path: str | Path, overrides: Iterable[str] = ()) -> Spec:
    return read_spec(spec_source(path), str(path), overrides)


def spec_source(path: str | Path) -> str:
    """The text of a spec file. That of a PsN configuration is followed by its control stream."""
    text = _file_text(path)
    if not is_configuration(text) or FOLLOWS in text:
        return text
    configuration = read_configuration(text, str(path))
    stream = _file_text(Path(path).parent / configuration.model)
    if not is_stream(stream):
        at = configuration.required("model").at
        raise Refusal("the model is not a control stream", "Name NONMEM's model file.", at)
    return text + FOLLOWS + stream


def _file_text(path: str | Path) -> str:
    at, most = Position(str(path)), 4 * limits.SPEC_CHARACTERS
    try:
        with open(path, "rb") as file:
            content = file.read(most + 1)
    except OSError as error:
        raise Refusal(f"cannot read the spec: {error.strerror}", "Check the path.", at) from None
    if len(content) > most:
        raise limits.too_long(at.file)
    return decoded(content, encoding_of(content), at.file, "Save it as plain text, in UTF-8.")


def read_spec(text: str, file: str = "", overrides: Iterable[str] = ()) -> Spec:
    """`text` is in the language of specs, or is a control stream, alone or with a configuration."""
    if is_stream(text) or is_configuration(text):
        return stream_spec(translated(text, file), file, overrides)
    return _read_blocks(parse(text, file), file, overrides)


def translated(text: str, file: str, constants: Mapping[str, float] = {}) -> Stream:
    """`constants` are columns that are known to hold one value."""
    if is_configuration(text):
        from covaria.compiler.psn.search import translate_search

        return translate_search(text, file, constants)
    from covaria.compiler.nonmem.translate import translate

    return translate(text, file, (), constants)


def stream_spec(stream: Stream, file: str, overrides: Iterable[str] = ()) -> Spec:
    return replace(_read_blocks(stream.blocks, file, overrides), stream=stream)


def _read_blocks(blocks: tuple[Block, ...], file: str, overrides: Iterable[str]) -> Spec:
    for override in overrides:
        blocks = overridden(blocks, override)
    if all(block.name not in STUDY_BLOCKS for block in blocks):
        return Spec(file, blocks, **check_blocks(blocks, file)._asdict())
    from covaria.compiler.study.plan import first_scenario, read_study

    by_name(blocks, file)
    first = check_blocks(first_scenario(blocks), file)
    return Spec(file, blocks, **first._asdict(), study=read_study(blocks))


def spec_text(spec: Spec, model: Model | None = None, data_file: str | None = None) -> str:
    """A spec that fits `model` to this spec's data, with its control. It declares no search.

    `data_file` is the path to write: absolute, or relative to where the text will be saved.
    """
    data = replace(spec.data, file=data_file)
    before, after = Block("data", written(data)), Block("control", written(spec.control))
    parts = [block_text(block) if block.statements else "" for block in (before, after)]
    return model_text(model or spec.model).join(parts)
