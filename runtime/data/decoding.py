"""Bytes to text."""

from charset_normalizer import CharsetMatch, from_bytes

from covaria.compiler.errors import Position, Refusal
from covaria.runtime.data.source import Source

_UNICODE = ["utf_8", "utf_16", "utf_16_le", "utf_16_be"]
_CODE_PAGES = ["cp1252", "cp1250", "cp1251", "cp932", "gb18030", "cp949"]
_REMEDY = 'Save the file as UTF-8, or name its encoding in the data block: encoding <- "cp1252".'


def utf8(source: Source, encoding: str | None) -> tuple[bytes, str]:
    """The file as UTF-8 without a byte-order mark, and the encoding that it was in."""
    content, at = source.content, Position(source.name)
    if encoding is None and content.isascii() and b"\0" not in content[:4]:
        return content, "ASCII"  # nothing to decode; the zeros would be UTF-16
    if encoding is None:
        known = _UNICODE + _CODE_PAGES
        matches = from_bytes(content, threshold=10, cp_isolation=known, preemptive_behaviour=False)
        if not matches:
            raise Refusal("the file is not text in a known encoding", _REMEDY, at)
        encoding = _likeliest(min(matches, key=_rank))
    try:
        return content.decode(encoding).removeprefix("\ufeff").encode(), encoding
    except LookupError:
        raise Refusal(f"{encoding} is not a known encoding", _REMEDY, at) from None
    except UnicodeError as error:
        at = Position(source.name, content.count(b"\n", 0, getattr(error, "start", 0)) + 1)
        raise Refusal(f"the text is not in the encoding {encoding}", _REMEDY, at) from None


def _likeliest(match: CharsetMatch) -> str:
    return min(match.could_be_from_charset, key=(_UNICODE + _CODE_PAGES).index)


def _rank(match: CharsetMatch) -> tuple[bool, float]:
    """A table has too few words for the library's own ranking, which can pass over valid UTF-8."""
    encoding = _likeliest(match)
    valid = encoding == "utf_8" and "\0" not in str(match)[:4]
    return not valid, match.chaos - 0.02 * (encoding == "cp1252")
