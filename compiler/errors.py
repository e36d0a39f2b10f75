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
_SHOWN = 160  # characters of a long line to show, and of a long name to compare


class Refusal(Exception):
    """Bad input: where it is, its cause and the way out. Commands exit with status 2."""

    def __init__(self, cause: str, remedy: str = "", at: Position = NOWHERE) -> None:
        super().__init__(cause, remedy, at)
        self.cause, self.remedy, self.at = cause, remedy, at

    def __str__(self) -> str:
        line = f"line {self.at.line}" if self.at.line else ""
        place = ", ".join(filter(None, [self.at.file, line]))
        lines = [f"{place}: {self.cause}" if place else self.cause]
        if self.at.source:
            skipped = max(0, self.at.column - _SHOWN * 3 // 4)
            lines.append("    " + self.at.source[skipped : skipped + _SHOWN].replace("\t", " "))
            if self.at.column:
                lines.append(" " * (3 + self.at.column - skipped) + "^")
        return "\n".join([*lines, self.remedy] if self.remedy else lines)


def unquoted(message: str) -> str:
    """A refusal without the lines that it quotes, which may be subjects' rows."""
    return "\n".join(line for line in message.split("\n") if not line.startswith("    "))


def closest(name: str, known: Iterable[str]) -> str | None:
    """The known name that this one is most likely a misspelling of."""
    spelling = {word.lower()[:_SHOWN]: word for word in known}
    close = get_close_matches(name.lower()[:_SHOWN], spelling, n=1)
    return spelling[close[0]] if close else None


def nearest(name: str, known: Iterable[str]) -> str:
    """`Did you mean x? `, or nothing when no known name is close."""
    close = closest(name, known)
    return f"Did you mean {close}? " if close else ""
