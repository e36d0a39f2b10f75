"""A model's equations for people, as LaTeX or as MathML.

Sympy's printers would sort terms by the alphabet, and its MathML has no cases and escapes no name.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import sympy

from covaria.compiler.model.definition import Model
from covaria.compiler.symbolic.form import SymbolicModel, form_of
from covaria.compiler.symbolic.notation import LATEX, Notation
from covaria.compiler.symbolic.operations import CONDITIONS, Formula, Literal, is_call

WIDTH = 64
"""The characters of a line, roughly."""


_OF_STATES = {"bioavailability": "f", "lag": "alag", "infusion_rate": "rate"}
_OF_STATES |= {"infusion_duration": "dur"}
_OF_OBSERVATIONS = {"shares": "share", "log_likelihood": "loglik", "correlations": "cor"}


class Fragment(NamedTuple):
    """What stays on one line."""

    markup: str
    width: int
    may_start_line: bool = False


Pieces = list[Fragment]
Line = tuple[str, str]
"""The markup before and after the place at which lines align."""


def latex(model: Model) -> str:
    blocks = [
        f"% {heading}\n\\begin{{align*}}\n"
        + " \\\\\n".join(f"{left} &{right}" for left, right in lines)
        + "\n\\end{align*}\n"
        for heading, lines in typeset(model, LATEX).items()
    ]
    return "\n".join(["% These equations need the package amsmath.\n", *blocks])


def typeset(model: Model, notation: Notation) -> dict[str, list[Line]]:
    """The lines under each heading. An equation stands under the first heading that needs it."""
    form = form_of(model)
    setter, equations = _Setter(form, notation), form.equations
    shown: set[Formula] = set()
    found = {}
    for heading, read, results in setter.sections():
        needed = equations.needed([*read, *(formula for _, formula in results)]) - shown
        shown |= needed
        helpers = [(setter.pieces(s), f) for s, f in equations.formulas.items() if s in needed]
        found[heading] = [line for pair in (*helpers, *results) for line in setter.lines(*pair)]
    return {heading: lines for heading, lines in found.items() if lines}


class _Setter:
    def __init__(self, form: SymbolicModel, notation: Notation) -> None:
        self.form, self.notation = form, notation
        symbols = [*form.equations.inputs, *form.equations.formulas]
        self.rank = {s: i + len(symbols) * (s in form.states) for i, s in enumerate(symbols)}

    def sections(self) -> Iterator[tuple[str, list[Formula], list[tuple[Pieces, Formula]]]]:
        """A heading, the symbols to define under it, and its results."""
        quantities = self.form.quantities
        own = quantities.get("parameters", {})
        aliases = [(self.text("name", k), x) for k, x in own.items() if x != sympy.Symbol(str(k))]
        yield "Parameters", [*own.values()], aliases
        d, zero = self.text("text", "d"), self.pieces(sympy.S.Zero)
        below = d + self.text("name", "t")
        results = [
            (self.put("fraction", d + self.text("name", state), below), formula)
            for state, formula in quantities.get("rates", {}).items()
        ]
        results += [
            (self.text("name", state) + self.put("()", zero), formula)
            for state, formula in quantities.get("initial", {}).items()
        ]
        yield "Amounts", [], results
        yield "Doses", [], self._applied(_OF_STATES)
        yield "Observations", [], self._applied(_OF_OBSERVATIONS)

    def _applied(self, words: Mapping[str, str]) -> list[tuple[Pieces, Formula]]:
        return [
            (self.text("word", word) + self.put("()", self.text("name", key)), formula)
            for quantity, word in words.items()
            for key, formula in self.form.quantities.get(quantity, {}).items()
        ]

    def lines(self, left: Pieces, formula: Formula) -> Iterator[Line]:
        before, line = _joined(left), self.sign("==")
        pieces = self.pieces(formula)
        for i, piece in enumerate(pieces):
            ends = (j for j in range(i + 1, len(pieces)) if pieces[j].may_start_line)
            unbroken = pieces[i : next(ends, None)] if piece.may_start_line else []
            if unbroken and _width(line + unbroken) > WIDTH:
                yield before, _joined(line)
                before, line = "", []
            line.append(piece)
        yield before, _joined(line)

    def pieces(self, x: Formula) -> Pieces:
        if x in self.form.levels:
            return self.put("[]", self._test(x))
        if isinstance(x, Literal) or (x.is_Integer and x >= 0):
            return self._number(str(x))
        if x.is_Symbol:
            return self.text("name", x.name)
        if x.is_NumberSymbol:
            return self.put("pi") if x == sympy.pi else self.text("word", "e")
        if x.is_Add:
            return self._sum(x)
        if x.is_Mul or x.is_Rational or (x.is_Pow and x.exp.is_negative):
            return self._product(x)
        if x.is_Pow or is_call(x, ["power"]):
            base, exponent = x.args
            inner = self.pieces(base) if base.is_Symbol else self.put("()", self.pieces(base))
            return self.put("power", inner, self.pieces(exponent))
        if is_call(x, CONDITIONS):
            return self.put("[]", self._test(x))
        if is_call(x, ["select"]):
            return self.put("cases", [piece for case in self._cases(x) for piece in case])
        return self._call(x)

    def _call(self, x: Formula) -> Pieces:
        name = type(x).__name__
        args = _separated(map(self.pieces, x.args), self.sign(",", breaks=False))
        if name in ("sqrt", "abs"):
            return self.put(name, args)
        word = self.put(name) if name in self.notation.forms else self.text("word", name)
        return word + self._bracketed(args)

    def _sum(self, x: Formula) -> Pieces:
        pieces: Pieces = []
        for term in sorted(x.args, key=lambda term: (_is_negative(term), self._place(term))):
            if pieces:
                pieces += self.sign("-" if _is_negative(term) else "+")
            pieces += self.pieces(-term if pieces and _is_negative(term) else term)
        return pieces

    def _product(self, x: Formula) -> Pieces:
        coefficient, factors = x.as_coeff_mul()
        below = [1 / f for f in factors if f.is_Pow and f.exp.is_negative]
        above = [f for f in factors if not (f.is_Pow and f.exp.is_negative)]
        pieces = self._factors(above, abs(coefficient.p), alone=bool(below) or coefficient.q > 1)
        if below or coefficient.q > 1:
            pieces = self.put("fraction", pieces, self._factors(below, coefficient.q, alone=True))
        return self.put("negative", pieces[:1]) + pieces[1:] if coefficient < 0 else pieces

    def _factors(self, factors: list[Formula], whole: int, alone: bool) -> Pieces:
        """`alone` above or below a bar, a sum needs no brackets."""
        factors = [sympy.Integer(whole)] * (whole != 1 or not factors) + factors
        bare = alone and len(factors) == 1
        parts = [
            self._bracketed(self.pieces(f)) if f.is_Add and not bare else self.pieces(f)
            for f in sorted(factors, key=lambda f: (f.is_Function is True, self._place(f)))
        ]
        return _separated(parts, self.sign("*", breaks=sum(map(_width, parts)) > WIDTH))

    def _cases(self, x: Formula) -> Iterator[Pieces]:
        while is_call(x, ["select"]):
            test, value, x = x.args
            yield self.put("case", self.pieces(value), self.put("if") + self._test(test))
        yield self.put("case", self.pieces(x), self.text("text", "otherwise"))

    def _test(self, x: Formula, negated: bool = False) -> Pieces:
        if x in self.form.levels:
            column, level = self.form.levels[x]
            sign = self.sign("!=" if negated else "==")
            return self.text("name", column) + sign + self.text("text", level)
        if not is_call(x, CONDITIONS):
            return self.pieces(x) + self.sign("!=") + self.pieces(sympy.S.Zero)
        if x.args[0] in self.form.levels and x.name in ("==", "!=") and x.args[1] == 1:
            return self._test(x.args[0], x.name == "!=")
        if x.name in ("&&", "||"):
            other = {"&&", "||"} - {x.name}
            parts = (
                self.put("()", self._test(a)) if is_call(a, other) else self._test(a)
                for a in x.args
            )
            return _separated(parts, self.sign(x.name))
        if x.name == "!":
            return self.text("word", "not") + self.put("()", self._test(x.args[0]))
        if x.name in self.notation.signs:
            return _separated(map(self.pieces, x.args), self.sign(x.name))
        return self._call(x)

    def _number(self, text: str) -> Pieces:
        if text == "inf":
            return self.put(text)
        digits, _, exponent = text.partition("e")
        if not exponent:
            return self.text("number", text)
        power = self.put("power", self.text("number", "10"), self.pieces(sympy.Integer(exponent)))
        factor = (self.text("number", digits) + self.sign("*")) * (digits != "1")
        return self.put("()", factor + power)

    def _bracketed(self, pieces: Pieces) -> Pieces:
        """Brackets that grow with their content cannot be broken across lines."""
        short = _width(pieces) < WIDTH // 2
        return self.put("()", pieces) if short else self.put("(") + pieces + self.put(")")

    def _place(self, x: Formula) -> tuple[int, str]:
        """Numbers, then thetas, etas, columns and variables as they were declared, then states."""
        return max((self.rank.get(s, -1) for s in x.free_symbols), default=-1), str(x)

    def text(self, form: str, text: object) -> Pieces:
        markup = self.notation.forms[form].format(self.notation.escaped(str(text)))
        return [Fragment(markup, len(str(text)))]

    def sign(self, sign: str, breaks: bool = True) -> Pieces:
        markup = self.notation.forms["sign"].format(self.notation.signs.get(sign, sign))
        return [Fragment(markup, 2, breaks)]

    def put(self, form: str, *parts: Pieces) -> Pieces:
        widths = [*map(_width, parts), 0]
        width = max(widths) if form == "fraction" else sum(widths)
        return [Fragment(self.notation.forms[form].format(*map(_joined, parts)), width + 1)]


def _is_negative(term: Formula) -> bool:
    return bool(term.as_coeff_mul()[0] < 0)


def _separated(parts: Iterable[Pieces], sign: Pieces) -> Pieces:
    return [piece for i, part in enumerate(parts) for piece in (sign if i else []) + part]


def _joined(pieces: Pieces) -> str:
    return "".join(piece.markup for piece in pieces)


def _width(pieces: Pieces) -> int:
    return sum(piece.width for piece in pieces)
