"""Bytes to text, for specs and data alike."""

import re

from covaria.compiler.errors import Position, Refusal

_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252", "cp1251", "cp932")
"""A table has few words to go by. With more code pages, cp1252 would be mistaken for them."""


def encoding_of(content: bytes) -> str:
    if content.isascii() and b"\0" not in content[:4]:  # The zeros would be UTF-16.
        return "ASCII"  # Loading the library's models takes longer than a fit.
    from chardet import detect

    found = detect(content, max_bytes=len(content), include_encodings=_ENCODINGS)
    return found["encoding"] or "utf-8"


def decoded(content: bytes, encoding: str, file: str, remedy: str) -> str:
    """The text, without a byte-order mark."""
    try:
        return content.decode(encoding).removeprefix("\ufeff")
    except LookupError:
        raise Refusal(f"{encoding} is not a known encoding", remedy, Position(file)) from None
    except UnicodeError as error:
        at = Position(file, content.count(b"\n", 0, getattr(error, "start", 0)) + 1)
        raise Refusal(f"the text is not in the encoding {encoding}", remedy, at) from None


def lines_of(text: str) -> list[str]:
    """As an editor numbers them. `splitlines` would also break at a form feed and the like."""
    return re.split("\r\n|\r|\n", text.removeprefix("\ufeff"))
