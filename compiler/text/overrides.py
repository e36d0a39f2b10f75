"""Changes to a spec's blocks from outside its text: `--set` and a scenario's values."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from covaria.compiler.errors import Position, Refusal, nearest
from covaria.compiler.text.functions import RESERVED
from covaria.compiler.text.parser import parse_expression
from covaria.compiler.text.printer import expression_text
from covaria.compiler.text.syntax import Assign, Block, Call, Expr, Name, Statement, Text, Tilde
from covaria.compiler.text.walk import expressions, mapped, nodes, substituted

_SETTINGS_BLOCKS = ("data", "control", "scm", "study")
"""No setting has a dot in its name, so there `pVal.fwd` can stand for `pVal$fwd`."""


def substitute(blocks: Iterable[Block], values: Mapping[str, Expr]) -> tuple[Block, ...]:
    """The blocks with these names replaced wherever they are read, except in `scenarios`."""
    return tuple(
        block
        if block.name == "scenarios"
        else replace(block, statements=mapped(block.statements, lambda e: substituted(e, values)))
        for block in blocks
    )


def overridden(blocks: tuple[Block, ...], override: str) -> tuple[Block, ...]:
    """The blocks with `block.name=value` applied; a block that is absent is added."""
    origin = f"--set {override}"
    at = Position(origin)
    key, equals, text = override.partition("=")
    block_name, _, name = key.strip().partition(".")
    if not (equals and name):
        remedy = "Write block.name=value, as in control.maxOuterIterations=0."
        raise Refusal("this is not a setting", remedy, at)
    if block_name in _SETTINGS_BLOCKS:
        name = name.replace(".", "$")
    line = Assign(parse_expression(name, origin), parse_expression(text, origin), at=at)
    if block_name == "choices":
        line = replace(line, value=_choice(line.value, blocks, at))
    if all(block.name != block_name for block in blocks):
        blocks = (*blocks, Block(block_name, (), at=at))
    return tuple(_with_line(b, line) if b.name == block_name else b for b in blocks)


def _choice(value: Expr, blocks: Iterable[Block], at: Position) -> Expr:
    """A single word needs no quotes. A text that the spec lacks would quietly take each `else`."""
    if isinstance(value, Name) and value.name not in RESERVED:
        value = Text(value.name, at=value.at)
    known = {
        text for block in blocks for expr in expressions(block.statements) for text in _texts(expr)
    }
    for text in _texts(value):
        if text not in known:
            remedy = f"{nearest(text, known)}Give one that the spec lists, or has a branch for."
            raise Refusal(f'the spec has no value "{text}"', remedy, at)
    return value


def _texts(expr: Expr) -> list[str]:
    return [node.value for node in nodes(expr) if isinstance(node, Text)]


def _with_line(block: Block, line: Assign) -> Block:
    def changed(old: Statement) -> Statement | None:
        match old:
            case Assign(target) if target == line.target:
                return replace(old, value=line.value, at=line.at)
            case Assign(Call("$", (whole, _))) if whole == line.target:
                return None
            case Tilde(left) if left == line.target and block.name not in _SETTINGS_BLOCKS:
                return replace(old, right=line.value, at=line.at)
        return old

    statements = [new for new in map(changed, block.statements) if new]
    count = sum(statement.at == line.at for statement in statements)
    if count != 1 and (count or block.name in ("ini", "model")):
        lefts = [
            s.target if isinstance(s, Assign) else s.left
            for s in statements
            if isinstance(s, Assign | Tilde)
        ]
        near = "" if count else nearest(expression_text(line.target), map(expression_text, lefts))
        cause = f"{block.name} has {count or 'no'} lines that set {expression_text(line.target)}"
        raise Refusal(cause, near + "Name the whole left side of exactly one line.", line.at)
    return replace(block, statements=tuple(statements if count else [*statements, line]))
