"""What each name in a model stands for, checked from top to bottom."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from covaria.compiler import limits
from covaria.compiler.errors import Position, Refusal, nearest
from covaria.compiler.model.lincmt import RateConstants
from covaria.compiler.text.constants import evaluate, items, literal
from covaria.compiler.text.functions import (
    CALLS,
    CONSTANTS,
    DOSE_FUNCTIONS,
    FUNCTIONS,
    RESERVED,
    TIME_NAMES,
)
from covaria.compiler.text.printer import expression_text
from covaria.compiler.text.syntax import Call, Expr, Name, Text

_INSTEAD = {
    "transit": "Write it in the d/dt line of the state that takes the doses.",
    "d/dt": "Only a rate that a d/dt line above has set can be read.",
    "c": "A vector may only follow %in%.",
    "linCmt": "Leave the brackets empty: it finds its parameters by their names.",
}
_IN_ORDER = "Give them in order, without names."


class Namespace:
    def __init__(
        self,
        parameters: Iterable[str],
        variables: Iterable[str],
        states: Sequence[str],
        structure: RateConstants | None,
    ) -> None:
        self.states, self.structure = states, structure
        self.parameters, self.variables = set(parameters), set(variables)
        self.ready = set(self.parameters)
        """The names that have a value here, whichever branches were taken."""
        self.defined = self.ready | self.variables | set(states) | RESERVED
        self.touched: set[str] = set()
        """The variables that some branch has set."""
        self.rates: set[Expr] = set()
        self.listed = 0
        self.used: set[str] = set()
        self.columns: dict[str, str] = {}
        """The first spelling of each data column, by its lower-case name."""
        self.shares: tuple[Expr, ...] = ()
        """The probabilities in the first mix()."""

    def checked(self, expr: Expr) -> Expr:
        """The expression with one spelling for each column, and plain values after %in%."""
        match expr:
            case Name():
                return self.read(expr)
            case Text():
                remedy = 'Text can only be compared with a data column: sex == "female".'
                raise Refusal(f"{expression_text(expr)} is text, not a number", remedy, expr.at)
            case Call("==" | "!=", (Text() as level, column) | (column, Text() as level)):
                return replace(expr, args=(self.column(column), level))
            case Call("%in%", (left, right)):
                return replace(expr, args=self.membership(left, right))
            case Call("d/dt") if expr in self.rates:
                return expr
            case Call():
                return self.call(expr)
        return expr

    def read(self, name: Name) -> Name:
        word = name.name
        if word not in self.defined:
            if word.lower() == "time":
                return replace(name, name="time")
            if word.lower() == "dv":
                return name
            return replace(name, name=self.columns.setdefault(word.lower(), word))
        if word in RESERVED and word not in (*TIME_NAMES, *CONSTANTS):
            remedy = "Write a number. To test for a missing value, write is.na(column)."
            raise Refusal(f"{word} is not supported in a model", remedy, name.at)
        self.require(word, name.at)
        return name

    def require(self, word: str, at: Position) -> None:
        self.used.add(word)
        if word in self.ready or word not in self.variables:
            return
        if word in self.touched:
            remedy = "Give it a value before the `if`, or in an `else`."
            raise Refusal(f"{word} is set in one branch only, and then read", remedy, at)
        remedy = "Set it first. If it is a data column, give the variable another name."
        raise Refusal(f"{word} is read before it is set", remedy, at)

    def column(self, expr: Expr) -> Expr:
        if not isinstance(expr, Name) or expr.name in self.defined or expr.name.lower() == "time":
            cause = f"{expression_text(expr)} is not a data column"
            raise Refusal(cause, "Only a column can be compared with text, or be missing.", expr.at)
        return self.read(expr)

    def membership(self, left: Expr, right: Expr) -> tuple[Expr, Expr]:
        values = items(evaluate(right))
        self.listed += len(values)
        if self.listed > limits.LISTED_VALUES:
            cause = f"a model may list at most {limits.LISTED_VALUES:,} values after %in%"
            raise Refusal(cause, "Compare with < and >, or add a column to the data.", right.at)
        kinds = {type(value) for value in values}
        if kinds not in ({str}, {float}):
            remedy = 'Write c(1, 2) or c("a", "b").'
            raise Refusal("%in% needs a vector of numbers, or one of texts", remedy, right.at)
        return self.column(left) if kinds == {str} else self.checked(left), literal(values)

    def call(self, call: Call) -> Call:
        function = call.function
        if function not in CALLS:
            shown = function + "()" * function[0].isalpha()
            remedy = nearest(function, FUNCTIONS) + f"The functions are {', '.join(FUNCTIONS)}."
            cause = f"{shown} is not supported in a model's expressions"
            raise Refusal(cause, _INSTEAD.get(function, remedy), call.at)
        arities = CALLS[function].arities
        if call.keywords or len(call.args) not in arities:
            count = " or ".join(map(str, arities)) if len(arities) < 3 else "2 or more"
            cause = f"{function}() takes {count} argument(s)"
            raise Refusal(cause, _INSTEAD.get(function, _IN_ORDER), call.at)
        if function in DOSE_FUNCTIONS and call.args:
            check_state(call.args[0], self.states)
        if function == "is.na" and not _is_lag(call.args[0]):
            self.column(call.args[0])
        if _is_lag(call) and not self.is_dv(call.args[0]):
            cause = f"{function}() only gives the previous DV"
            raise Refusal(cause, f"Write {function}(DV), or add a column to the data.", call.at)
        if function == "previous":
            return self.previous(call)
        if function == "mix":
            self.mix(call)
        if function == "linCmt" and self.structure:
            self.require(self.structure.volume.name, call.at)
        return replace(call, args=tuple([self.checked(arg) for arg in call.args]))

    def previous(self, call: Call) -> Call:
        """A variable need not be set yet: it is its value at the end of the row before."""
        name = call.args[0]
        if not isinstance(name, Name) or self.is_dv(name):
            remedy = "Give the value a name. For the last observation, write lag(DV)."
            raise Refusal("previous() takes a variable, a state or a column", remedy, call.at)
        return call if name.name in self.variables else replace(call, args=(self.read(name),))

    def is_dv(self, expr: Expr) -> bool:
        return (
            isinstance(expr, Name) and expr.name.lower() == "dv" and expr.name not in self.defined
        )

    def mix(self, call: Call) -> None:
        """The first call gives the probabilities. Later ones repeat them, or leave them out."""
        count = len(call.args)
        if not self.shares and count % 2 == 0:
            remedy = "Put a probability after each value but the last: mix(a, p, b)."
            raise Refusal("the first mix() needs an odd number of arguments", remedy, call.at)
        self.shares = self.shares or call.args[1::2]
        if count != len(self.shares) + 1 and (count % 2 == 0 or call.args[1::2] != self.shares):
            cause = "this mix() has other subpopulations or probabilities than the first"
            remedy = f"Give it {len(self.shares) + 1} values, and no probabilities."
            raise Refusal(cause, remedy, call.at)


def _is_lag(expr: Expr) -> bool:
    return isinstance(expr, Call) and expr.function in ("lag", "lag0")


def check_state(expr: Expr, states: Collection[str]) -> None:
    if not isinstance(expr, Name) or expr.name not in states:
        word = expression_text(expr)
        known = f"The states are {', '.join(states)}." if states else "Give it a d/dt line."
        raise Refusal(f"{word} is not a state", nearest(word, states) + known, expr.at)
