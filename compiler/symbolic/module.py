"""A model's form as a Python module that needs only numpy and scipy.

A user's names become identifiers of letters and digits, and otherwise stand only in `repr`.
"""

import keyword
import re
from collections.abc import Iterator, Mapping
from math import isfinite

from jinja2 import Environment, PackageLoader, StrictUndefined
from sympy.printing.str import StrPrinter

from covaria.compiler.model.definition import Model
from covaria.compiler.symbolic.form import Key, SymbolicModel, form_of
from covaria.compiler.symbolic.operations import (
    CONDITIONS,
    OPERATIONS,
    Formula,
    differential,
    is_call,
)

PURPOSES = {
    "parameters": "The individual parameters.",
    "rates": "d/dt of each state, without infusions.",
    "initial": "The amounts at the start and after a reset. A state that is left out has 0.",
    "bioavailability": "Of the doses into each state. A state that is left out has 1.",
    "lag": "Of the doses into each state. A state that is left out has 0.",
    "infusion_rate": "Of the doses with RATE -1.",
    "infusion_duration": "Of the doses with RATE -2.",
    "linear_system": "The entries of [A b] that are not 0, where d(states)/dt = A states + b.",
    "carried": "What the next row reads as previous_NAME.",
    "shares": "Of the subjects in each subpopulation.",
    "correlations": "Of two endpoints' residuals in one sample. The log-likelihoods omit them.",
    "prediction": "Of each endpoint.",
    "variance": "Of an observation of each endpoint, on the scale of its error model.",
    "log_likelihood": "Of the observation DV, with all constants.",
    "censored_log_likelihood": "The same for a row with CENS and LIMIT, which is NaN if absent.",
}
_RESERVED = ("x", "dx", "np", "special", "value", "slope", "level", *keyword.kwlist)
_LOGIC = ("&&", "||", "!")


def module_text(model: Model) -> str:
    form = form_of(model, complete=True)
    own = {*model.start, *model.etas, *form.model.states}
    writer, given = _Writer(form), [s for s in form.equations.inputs if s.name not in own]
    loader = PackageLoader(__package__, ".")
    environment = Environment(loader=loader, undefined=StrictUndefined, trim_blocks=True)
    return environment.get_template("module.jinja").render(
        thetas={theta.name: theta.start for theta in model.thetas},
        model=form.model,
        inputs=tuple(dict.fromkeys(map(writer.key, given))),
        functions=["\n".join(lines) for lines in writer.functions()],
        linear="linear_system" in form.quantities,
        repr=repr,
    )


class _Writer(StrPrinter):  # type: ignore[misc]
    printmethod = None

    def __init__(self, form: SymbolicModel) -> None:
        super().__init__()
        self.form, self.equations = form, form.equations
        self.names: dict[Formula, str] = {}
        self.taken = set(_RESERVED)
        for symbol in (*self.equations.inputs, *self.equations.formulas):
            self._name(symbol, symbol.name)
        self.slopes = {s: self._slope_of(s) for s in self.equations.inputs if s in form.moving}
        self.differentials: dict[Formula, Formula] = {}
        for symbol, formula in self.equations.formulas.items():
            if (found := differential(formula, self.slopes)) != 0:
                itself = {formula: symbol} if formula.args else {}
                self.slopes[symbol] = self._slope_of(symbol)
                self.differentials[self.slopes[symbol]] = found.xreplace(itself)

    def key(self, symbol: Formula) -> str:
        return self.form.levels[symbol][0] if symbol in self.form.levels else str(symbol.name)

    def functions(self) -> Iterator[list[str]]:
        for name, results in self.form.quantities.items():
            yield [f"def {name}(x):", f'    """{PURPOSES[name]}"""', *self._body(results)]
            slopes = {key: differential(x, self.slopes) for key, x in results.items()}
            yield [f"def d_{name}(x, dx):", *self._body(slopes)]

    def _body(self, results: Mapping[Key, Formula]) -> list[str]:
        needed, lines = {s for formula in results.values() for s in formula.free_symbols}, []
        for symbol, formula in reversed((self.equations.formulas | self.differentials).items()):
            if symbol in needed:
                needed |= formula.free_symbols
                lines.append(f"{self.names[symbol]} = {self.doprint(formula)}")
        returned = [f"    {key!r}: {self.doprint(formula)}," for key, formula in results.items()]
        body = [*self._reads(needed), *reversed(lines), "return {", *returned, "}"]
        return ["    " + line for line in body]

    def _reads(self, needed: set[Formula]) -> Iterator[str]:
        for symbol in self.equations.inputs:
            if symbol in needed and symbol in self.form.levels:
                column, level = self.form.levels[symbol]
                yield f"{self.names[symbol]} = level(x, {column!r}, {level!r})"
            elif symbol in needed:
                yield f"{self.names[symbol]} = value(x, {symbol.name!r})"
        for symbol in self.equations.inputs:
            if self.slopes.get(symbol) in needed:
                yield f"{self.names[self.slopes[symbol]]} = slope(dx, {symbol.name!r})"

    def _name(self, symbol: Formula, wanted: str) -> None:
        name = "_".join(re.findall(r"[A-Za-z0-9]+", wanted))
        name = name if name[:1].isalpha() else "x_" + name
        while name in self.taken:
            name += "_"
        self.names[symbol] = name
        self.taken.add(name)

    def _slope_of(self, symbol: Formula) -> Formula:
        slope = symbol.as_dummy()
        self._name(slope, "d_" + self.names[symbol])
        return slope

    def _print_Symbol(self, symbol: Formula) -> str:
        return self.names[symbol]

    _print_Dummy = _print_Symbol

    def _print_Literal(self, literal: Formula) -> str:
        return str(literal.name) if isfinite(float(literal.name)) else f"np.{literal.name}"

    def _print_NumberSymbol(self, constant: Formula) -> str:
        return "np.pi" if str(constant) == "pi" else repr(float(constant))

    _print_Pi = _print_Exp1 = _print_NumberSymbol

    def _print_Pow(self, power: Formula) -> str:
        return str(super()._print_Pow(power, rational=True))

    def _print_Function(self, formula: Formula) -> str:
        name = type(formula).__name__
        if name not in OPERATIONS:
            module = "special" if name == "erfc" else "np"
            return f"{module}.{re.sub('^a', 'arc', name)}({self.stringify(formula.args, ', ')})"
        return f"np.float64({self._call(formula)})" if name in CONDITIONS else self._call(formula)

    def _call(self, formula: Formula) -> str:
        tests = len(formula.args) if formula.name in _LOGIC else formula.name == "select"
        args = [
            self._call(arg) if i < tests and is_call(arg, CONDITIONS) else self._print(arg)
            for i, arg in enumerate(formula.args)
        ]
        return OPERATIONS[formula.name].code.format(*args)
