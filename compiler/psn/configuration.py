"""The options and sections of a configuration, and the control stream that it names."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import NamedTuple

from covaria.compiler.errors import Position, Refusal, nearest
from covaria.compiler.text.decoding import lines_of

FOLLOWS = "\n;;; The model file follows.\n"
"""A configuration is read, stored and replayed as one text with its stream, joined by this."""

_SECTIONS = (
    *("test_relations", "valid_states", "included_relations", "code"),
    *("inits", "lower_bounds", "upper_bounds"),
)


class PsnOption(NamedTuple):
    key: str
    value: str
    """The lines that a backslash continues are lines of their own."""
    at: Position

    @property
    def word(self) -> str:
        return self.value.partition(";")[0].strip()

    @property
    def items(self) -> list[str]:
        return re.findall(r"[^\s,]+", self.word.upper())


@dataclass(frozen=True)
class Configuration:
    options: dict[str, PsnOption]
    sections: dict[str, list[PsnOption]]
    at: Position

    def items(self, option: str) -> list[str]:
        return self.options[option].items if option in self.options else []

    def required(self, option: str) -> PsnOption:
        if option not in self.options or not self.options[option].word:
            remedy = f"Add a line {option}=... above the first section."
            raise Refusal(f"the configuration does not set {option}", remedy, self.at)
        return self.options[option]

    @property
    def model(self) -> PurePath:
        """Relative to the configuration."""
        return PurePath(self.required("model").word.strip("\"'").replace("\\", "/"))


def is_configuration(text: str) -> bool:
    return bool(re.search(r"(?im)(?:^|\r)[ \t]*\[ *test_relations *\]", text))


def read_configuration(text: str, file: str) -> Configuration:
    options, sections = list[PsnOption](), {name: list[PsnOption]() for name in _SECTIONS}
    entries = options
    for line, at in _lines(text, file):
        if header := re.match(r"\[ *(\w+) *\]", line):
            if (name := header[1].lower()) not in sections:
                remedy = f"{nearest(name, sections)}Those that are read: {', '.join(sections)}."
                raise Refusal(f"the section [{name}] is not supported", remedy, at)
            entries = sections[name]
            continue
        key, sign, value = line.partition("=")
        if not (sign and key.strip()):
            remedy = "Write name=value, and start a comment with a semicolon."
            raise Refusal("this line is neither an option nor a section", remedy, at)
        entries.append(PsnOption("".join(key.split()), value.strip(), at))
    return Configuration({entry.key.lower(): entry for entry in options}, sections, Position(file))


def _lines(text: str, file: str) -> Iterator[tuple[str, Position]]:
    begun, at = list[str](), Position(file)
    for number, source in enumerate([*lines_of(text), ""], 1):
        line = source.strip()
        if begun or (line and line[0] not in ";#"):
            at = at if begun else replace(at, line=number, source=source)
            begun.append(line.removesuffix("\\"))
            if not line.endswith("\\"):
                yield "\n".join(begun), at
                begun = []
