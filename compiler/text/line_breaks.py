"""R's rule for line breaks: one ends a statement only where the statement could end."""

from collections.abc import Iterator

from lark import Token
from lark.lark import PostLex

OPENING = {"_LPAR", "_LBRACE"}
CLOSING = {"_RPAR", "_RBRACE"}
_LAST_IN_STATEMENT = {"NAME", "NUMBER", "TEXT", "_SEMICOLON", *CLOSING}


class LineBreaks(PostLex):
    """Drops the breaks inside round brackets, after an operator or `if (...)`, before `else`."""

    def process(self, stream: Iterator[Token]) -> Iterator[Token]:
        brackets: list[tuple[str, str]] = []  # each open one, and the token before it
        held: list[Token] = []
        previous, may_end = "", False
        for token in stream:
            if token.type == "NEWLINE":
                if may_end and not (brackets and brackets[-1][0] == "_LPAR"):
                    held.append(token)
                continue
            if token.type != "_ELSE":
                yield from held
            held.clear()
            may_end = token.type in _LAST_IN_STATEMENT
            if token.type in OPENING:
                brackets.append((token.type, previous))
            elif token.type in CLOSING and brackets:
                may_end = brackets.pop()[1] not in ("IF", "FUNCTION")
            previous = token.type
            yield token
        yield from held
