"""Bytes to text."""

from charset_normalizer import from_bytes

from covaria.compiler.errors import Position, Refusal
from covaria.runtime.data.source import Source

_REMEDY = 'Save the file as UTF-8, or name its encoding in the data block: encoding <- "cp1252".'


def utf8(source: Source, encoding: str | None) -> tuple[bytes, str]:
    """The file as UTF-8 without a byte-order mark, and the encoding that it was in."""
    at = Position(source.name)
    if encoding is None:
        match = from_bytes(source.content).best()
        if match is None:
            raise Refusal("the file is not text in a known encoding", _REMEDY, at)
        encoding = match.encoding
    try:
        return source.content.decode(encoding).removeprefix("\ufeff").encode(), encoding
    except LookupError:
        raise Refusal(f"{encoding} is not a known encoding", _REMEDY, at) from None
    except UnicodeDecodeError as error:
        at = Position(source.name, source.content.count(b"\n", 0, error.start) + 1)
        raise Refusal(f"the text is not in the encoding {encoding}", _REMEDY, at) from None
