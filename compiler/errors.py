"""The one exception for input that is refused."""

from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches


@dataclass(frozen=True, slots=True)
class Position:
    """A place in a spec or data file. Lines and columns count from 1; 0 is unknown."""

    file: str = ""
    line: int = 0
    column: int = 0
    source: str = ""
    """The text of that line, to show under the message."""


NOWHERE = Position()


class Refusal(Exception):
    """Bad input: where it is, its cause and the way out. Commands exit with status 2."""

    def __init__(self, cause: str, remedy: str = "", at: Position = NOWHERE) -> None:
        super().__init__(cause, remedy, at)
        self.cause, self.remedy, self.at = cause, remedy, at

    def __str__(self) -> str:
        place = ", ".join(filter(None, [self.at.file, self.at.line and f"line {self.at.line}"]))
        lines = [f"{place}: {self.cause}" if place else self.cause]
        if self.at.source:
            lines.append("    " + self.at.source.replace("\t", " "))
            if self.at.column:
                lines.append(" " * (3 + self.at.column) + "^")
        return "\n".join([*lines, self.remedy] if self.remedy else lines)


def nearest(name: str, known: Iterable[str]) -> str:
    """`Did you mean x? `, or nothing when no known name is close."""
    spelling = {word.lower(): word for word in known}
    close = get_close_matches(name.lower(), spelling, n=1)
    return f"Did you mean {spelling[close[0]]}? " if close else ""
