"""Spec text to syntax tree."""

import re
import unicodedata
from dataclasses import replace
from functools import cache, lru_cache
from math import isinf
from pathlib import Path
from typing import Any

from lark import Lark, Token, Tree, UnexpectedCharacters, UnexpectedToken

from covaria.compiler import limits
from covaria.compiler.errors import Position, Refusal
from covaria.compiler.sources import source_digest
from covaria.compiler.text.decoding import lines_of
from covaria.compiler.text.grammars import cached_parser
from covaria.compiler.text.line_breaks import CLOSING, OPENING, LineBreaks
from covaria.compiler.text.syntax import (
    Assign,
    Block,
    Call,
    Expr,
    If,
    Name,
    Number,
    Statement,
    Text,
    Tilde,
)

ESCAPES = {"\\": "\\", '"': '"', "'": "'", "n": "\n", "r": "\r", "t": "\t"}
NOTES = re.compile(
    r"description|reference|units|vignette|population|dosing|depends"
    r"|(covariate|compartment)Data|paper_specific_\w+"
)
"""What nlmixr2lib's models say about themselves. Inside a function, a note may have any name."""
OPTIONS = re.compile(
    r"est|method|[ar]tol|maxsteps|seed|\w+Interpolation|params|inits|scale|stateTrim|addProp"
    r"|theta(Mat)?|eta|omega|sigma|addl(KeepsCov|DropSs)|ssAtDoseTime|ss2cancelAllPending"
)
"""Except these, which rxode2 would take from there as options that change its results."""

_SPELLING = {"**": "^", "&": "&&", "|": "||"}
_PASTED = "It was probably pasted from a word processor. Type a plain {} in its place."
_BAD_CHARACTERS = {
    "\u2018\u2019\u201a\u201c\u201d\u201e": ("curly quotes are not quotes", _PASTED.format('"')),
    "\u2010\u2011\u2013\u2014\u2212": ("this dash is not a minus sign", _PASTED.format("-")),
    "\"'`": ("this quote is never closed", "Close it on the same line."),
    "[]": ("square brackets are not supported", "Group with round brackets."),
}
_BLOCK_FORM = "A spec is made of blocks, such as ini({ ... }); `covaria init DATA` writes one."


@lru_cache(maxsize=4)
def parse(text: str, file: str = "") -> tuple[Block, ...]:
    """The blocks of a spec, or of a pasted `name <- function() { ... }`."""
    source = _Source(text, file)
    return source.blocks(source.tree("spec"), 0)


def parse_expression(text: str, file: str = "") -> Expr:
    source = _Source(text, file)
    return source.expression(source.tree("value").children[0], 0)


@cache
def _lark() -> Lark:
    grammar, code = Path(__file__).with_name("grammar.lark"), source_digest(__name__)
    return cached_parser(
        grammar, code, lexer="basic", start=["spec", "value"], postlex=LineBreaks()
    )


class _Source:
    """One text, and the conversion of its parse tree with positions attached."""

    def __init__(self, text: str, file: str) -> None:
        if len(text) > limits.SPEC_CHARACTERS:
            raise limits.too_long(file)
        self.file = file
        self.lines = lines_of(text)
        self.text = "\n".join([*self.lines, ""])

    def at(self, place: Any) -> Position:
        line = place.line or 1
        return Position(self.file, line, place.column or 0, self.lines[line - 1])

    def tree(self, start: str) -> Any:
        try:
            return _lark().parse(self.text, start=start)
        except UnexpectedCharacters as error:
            raise self.bad_character(error) from None
        except UnexpectedToken as error:
            raise self.bad_token(error.token, start) from None

    def bad_character(self, error: UnexpectedCharacters) -> Refusal:
        for characters, (cause, remedy) in _BAD_CHARACTERS.items():
            if error.char in characters:
                return Refusal(f"syntax error: {cause}", remedy, self.at(error))
        cause = (
            f"syntax error: unexpected {error.char!r} {unicodedata.name(error.char, '').lower()}"
        )
        return Refusal(cause.rstrip(), "Remove it, or put it in quotes.", self.at(error))

    def bad_token(self, token: Token, start: str) -> Refusal:
        ended = token.type == "$END"
        brackets: list[Token] = []
        for earlier in _lark().lex(self.text[: None if ended else token.start_pos]):
            if earlier.type in OPENING:
                brackets.append(earlier)
            elif earlier.type in CLOSING:
                brackets.pop()
        if brackets and (ended or (brackets[-1] == "(" and brackets[-1].line != token.line)):
            later = "" if ended else f" before {str(token)!r} on line {token.line}"
            cause = f"syntax error: this {brackets[-1]} is not closed{later}"
            return Refusal(cause, "Add the missing bracket or comma.", self.at(brackets[-1]))
        found = {"$END": "end of text", "NEWLINE": "end of line"}.get(token.type, repr(str(token)))
        remedy = "Look for a missing or extra operator, comma or bracket just before it."
        if token.type == "FUNCTION":
            remedy = "A spec defines no functions. Write the formula: square = (cov - center)^2."
        if start == "spec" and not brackets and not ended:
            remedy += " " + _BLOCK_FORM
        return Refusal(f"syntax error: unexpected {found}", remedy, self.at(token))

    def deeper(self, tree: Any, depth: int) -> int:
        if depth < limits.NESTING:
            return depth + 1
        tokens = (c for t in tree.iter_subtrees_topdown() for c in t.children)
        first = next((c for c in tokens if isinstance(c, Token)), Token("", ""))
        raise limits.too_deep(self.at(first))

    def blocks(self, tree: Any, depth: int) -> tuple[Block, ...]:
        depth = self.deeper(tree, depth)
        blocks: list[Block] = []
        for part in (child for child in tree.children if isinstance(child, Tree)):
            name: Any = part.children[0]
            if part.data == "wrapper":
                blocks += self.blocks(part, depth)
            elif part.data == "block":
                statements = self.statements(part.children[1], 0)
                blocks.append(Block(_name(name), statements, at=self.at(name)))
            elif part.data == "attach":
                if name not in ("library", "require"):
                    raise Refusal(f"{name}() holds no block", _BLOCK_FORM, self.at(name))
            elif name.type == "NAME" and not _is_note(name, tree.data == "wrapper"):
                raise Refusal(f"{name} is set outside any block", _BLOCK_FORM, self.at(name))
        return tuple(blocks)

    def statements(self, tree: Any, depth: int) -> tuple[Statement, ...]:
        statements: list[Statement] = []
        same_line = False
        for child in tree.children if tree.data == "braces" else [tree]:
            if isinstance(child, Tree):
                statements.append(self.statement(child, depth))
            elif same_line and isinstance(statements[-1], Assign | Tilde):
                statements[-1] = replace(statements[-1], label=child.lstrip("#").strip())
            same_line = isinstance(child, Tree)
        return tuple(statements)

    def statement(self, tree: Any, depth: int) -> Statement:
        if tree.data == "conditional":
            depth = self.deeper(tree, depth)
            word, condition, *branches = tree.children
            bodies = [self.statements(branch, depth) for branch in branches]
            return If(self.expression(condition, depth), *bodies, at=self.at(word))
        first, *rest = (self.expression(c, depth) for c in tree.children if isinstance(c, Tree))
        if tree.data == "assign":
            return Assign(first, rest[0], at=first.at)
        if tree.data == "tilde":
            return Tilde(first, rest[0], rest[1] if rest[1:] else None, at=first.at)
        if tree.children[0].data == "call" and isinstance(first, Call):
            return first
        remedy = "Assign it with <-. To continue a line, end that line with the operator."
        raise Refusal("this expression stands alone and has no effect", remedy, first.at)

    def expression(self, tree: Any, depth: int) -> Expr:
        depth = self.deeper(tree, depth)
        first, *rest = tree.children
        match tree.data:
            case "name":
                return Name(_name(first), at=self.at(first))
            case "number":
                return self.number(first)
            case "text":
                return Text(self.unquoted(first), at=self.at(first))
            case "group":
                return self.expression(first, depth)
            case "unary":
                return _unary(str(first), self.expression(rest[0], depth), self.at(first))
            case "binary":
                sides = self.expression(first, depth), self.expression(rest[1], depth)
                return Call(_SPELLING.get(rest[0], str(rest[0])), sides, at=sides[0].at)
        return self.call(first, rest, depth)

    def call(self, name: Token, arguments: list[Any], depth: int) -> Call:
        args: list[Expr] = []
        keywords: dict[str, Expr] = {}
        for argument in arguments:
            if argument.data != "keyword":
                args.append(self.expression(argument, depth))
                continue
            word, sign, value = argument.children
            key = self.unquoted(word) if word.type == "TEXT" else _name(word)
            if sign != "=":
                remedy = "Close the bracket before it, or write `< -` for a comparison."
                raise Refusal("syntax error: <- stands inside brackets", remedy, self.at(sign))
            if key in keywords:
                raise Refusal(f"{key} is given twice", "Remove one.", self.at(word))
            keywords[key] = self.expression(value, depth)
        return Call(_name(name), tuple(args), tuple(keywords.items()), at=self.at(name))

    def number(self, token: Token) -> Number:
        value = float(token.removesuffix("L"))
        if isinf(value):
            raise Refusal("this number is too large", "Write Inf for no limit.", self.at(token))
        return Number(value, at=self.at(token))

    def unquoted(self, token: Token) -> str:
        try:
            return re.sub(r"\\(.)", lambda match: ESCAPES[match[1]], token[1:-1])
        except KeyError as error:
            remedy = "Write a path with / or with doubled backslashes, as in R."
            raise Refusal(f"\\{error.args[0]} is no escape", remedy, self.at(token)) from None


def _is_note(name: str, in_function: bool) -> bool:
    return not OPTIONS.fullmatch(name) if in_function else bool(NOTES.fullmatch(name))


def _name(token: Token) -> str:
    return token[1:-1] if token.startswith("`") else token.replace(" ", "")


def _unary(operator: str, operand: Expr, at: Position) -> Expr:
    if operator == "+":
        return operand
    if operator == "-" and isinstance(operand, Number):
        return Number(-operand.value, at=at)
    return Call(operator, (operand,), at=at)
