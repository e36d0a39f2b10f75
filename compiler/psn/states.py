"""What each numbered state means for one parameter and covariate: a shape and its starts."""

import re
from dataclasses import dataclass, field
from itertools import count, product

from covaria.compiler.errors import Refusal
from covaria.compiler.psn.configuration import Configuration, PsnOption
from covaria.compiler.psn.formulas import function_of, values_of
from covaria.compiler.search.factors import coefficients
from covaria.compiler.search.shapes import SHAPES, custom_shape
from covaria.compiler.text.parser import parse_expression
from covaria.compiler.text.syntax import Call, Expr, Number

_USUAL = {"1": "none", "2": "linear", "3": "hockey-stick", "4": "exponential", "5": "power"}
_SHAPES = {
    "continuous": {
        "linear": "proportional",
        "hockey-stick": "hockey",
        "exponential": "lin",
        "power": "power",
    },
    "categorical": {"linear": "cat"},
    "continuous logit": {"linear": "lin", "hockey-stick": "slopes"},
    "categorical logit": {"linear": "shift"},
}
_FORMULAS = {
    "cat": "1 + beta * (cov == level)",
    "shift": "cov == level",
    "slopes": "exp(beta1 * min(cov - center, 0) + beta2 * max(cov - center, 0))",
}
_LARGEST_CATEGORY = 5.0
"""PsN's bound on a level's coefficient. Its other bounds only keep the factor positive."""
_NUMBERS = {"inits": "est", "lower_bounds": "lower", "upper_bounds": "upper"}
_KEY = re.compile(r"(\w+|\*):(\w+|\*)-([0-9]+)")


@dataclass
class States:
    configuration: Configuration
    token: float
    custom: dict[str, Expr] = field(default_factory=dict)
    """The shapes that were needed and are not built in."""

    def __post_init__(self) -> None:
        self._entries: dict[tuple[str, ...], PsnOption] = {}
        for section in ("code", *_NUMBERS):
            for entry in self.configuration.sections[section]:
                if not (key := _KEY.fullmatch(entry.key.upper())):
                    remedy = "Write PARAMETER:COVARIATE-STATE=..., with * for any."
                    raise Refusal(f"{entry.key} names no relation", remedy, entry.at)
                self._entries[section, *key.groups()] = entry

    def shape(
        self, parameter: str, covariate: str, state: str, kind: str, by: PsnOption
    ) -> str | None:
        """None for no relation. `kind` is a key of _SHAPES, and `by` lists the state."""
        code = self._entry("code", parameter, covariate, state)
        word = code.word if code else _USUAL.get(state)
        if code and word not in _USUAL.values():
            return self._own(code, parameter, covariate, state, "logit" in kind)
        if word == "none":
            return None
        if word not in _SHAPES[kind]:
            cause = f"state {state} has no meaning for {covariate} on {parameter} ({kind})"
            raise Refusal(cause, "Define it under [code], or leave it out.", (code or by).at)
        if (name := _SHAPES[kind][word]) in _FORMULAS:
            self.custom[name] = parse_expression(_FORMULAS[name])
        return name

    def start(self, parameter: str, covariate: str, state: str, shape: str) -> Expr | None:
        given: dict[str, Expr] = {"upper": Number(_LARGEST_CATEGORY)} if shape == "cat" else {}
        for section, name in _NUMBERS.items():
            if entry := self._entry(section, parameter, covariate, state):
                given[name] = Call("c", values_of(entry), at=entry.at)
        return Call("list", (), tuple(given.items())) if given else None

    def _entry(self, section: str, parameter: str, covariate: str, state: str) -> PsnOption | None:
        keys = [(section, *pair, state) for pair in product((parameter, "*"), (covariate, "*"))]
        return next((self._entries[key] for key in keys if key in self._entries), None)

    def _own(
        self, code: PsnOption, parameter: str, covariate: str, state: str, logit: bool
    ) -> str | None:
        neutral = 0.0 if logit else 1.0
        formula = function_of(code, parameter, covariate, self.token, neutral)
        if formula == Number(neutral) and state == "1":
            return None
        if state == "1" or not coefficients(formula):
            cause = f"this code for state {state} of {covariate} on {parameter} is no relation"
            remedy = "Set PARCOV from THETA(1), and leave state 1 as it is."
            raise Refusal(cause, remedy, code.at)
        formula = Call("exp", (formula,), at=code.at) if logit else formula
        shape = custom_shape(f"state{state}", formula)
        for name, usual in SHAPES.items():
            if (usual.terms, usual.proportional) == (shape.terms, shape.proportional):
                return name
        names = (f"state{state}" + f"v{i}" * (i > 1) for i in count(1))
        return next(name for name in names if self.custom.setdefault(name, formula) == formula)
