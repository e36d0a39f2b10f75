"""Any text gives a model or a refusal, and what is printed parses back to itself."""

import random
import re

import pytest
from model_texts import model_of, spec_of

from covaria.compiler import limits
from covaria.compiler.errors import Refusal
from covaria.compiler.model.describe import describe
from covaria.compiler.model.lincmt import expanded
from covaria.compiler.spec import read_spec, spec_text
from covaria.compiler.text.parser import parse, parse_expression
from covaria.compiler.text.printer import block_text, expression_text
from covaria.compiler.text.syntax import Call, Name, Number, Text

RICH = """data({ file <- "a.csv"; keep <- dvid != "x"; rename <- c(DV = "y") })
ini({
  tcl <- log(c(0, 2, 100)); label("CL \\"L/h\\"")
  v <- fix(0, 10) # volume
  ka <- c(0, 1, 5); a <- 0.1; b <- c(0, 0.2, 1)
  e1 + e2 ~ sd(cor(0.3, 0.5, 0.2))
  iov ~ fix(0.1) | occ
})
model({
  cl <- exp(tcl + e1 + iov) * ifelse(is.na(WT), 1, (wt / 70)^-0.75)
  if (sex == "f" && !(age %in% 1:3)) { bio <- expit(e2) } else if (t > 2) bio <- 1 else bio <- 2
  f(depot) <- bio; lag(depot) <- 0.5
  cp <- linCmt()
  pd(0) <- 1
  d/dt(pd) <- -pd * tad(depot) + cp
  cp ~ add(a) + pow(b, 0.5) + combined1() + boxCox(0.5)
  pd ~ logitNorm(a, 0, 100) | effect
})
control({ est <- "foce"; seed <- 3 })
"""
WORDS = re.findall(r'"(?:\\.|[^"])*"|[\w.]+|<-|%in%|[=!&]{2}| +|.|\n', RICH)
EXTRA = [
    "Inf",
    "NULL",
    "NA",
    "-1",
    "1e308",
    "c()",
    "list()",
    "`a b`",
    "$",
    "%",
    "'",
    "\0",
    "é",
    "fix",
]
BINARY = ["+", "-", "*", "/", "^", "<", "==", "&&", "||", "%%", "%in%", ":", "~"]


def mutated(rng):
    words = list(WORDS)
    for _ in range(rng.randint(1, 2)):
        i = rng.randrange(len(words))
        alike = [word for word in WORDS if word[0].isalnum() == words[i][0].isalnum()]
        words[i : i + 1] = rng.choice(
            [[], [rng.choice(EXTRA)], [rng.choice(alike)], [words[i], rng.choice(WORDS)]]
        )
    return "".join(words)


def expression(rng, depth):
    def some(count):
        return tuple(expression(rng, depth - 1) for _ in range(count))

    match rng.randrange(8 if depth else 3):
        case 0:
            return Number(rng.choice([0, -2, 1e-300, 1e22, rng.gauss(0, 1)]))
        case 1:
            return Name(rng.choice(["a", ".b", "é.1", "if", "a b", "1x"]))
        case 2:
            return Text("".join(rng.choices("a\"'\\\n#`é", k=3)))
        case 3:
            (operand,) = some(1)
            return Call("!" if isinstance(operand, Number) else rng.choice("-!"), (operand,))
        case 4:
            return Call("f", some(rng.randrange(3)), ((rng.choice(["k", "a b"]), *some(1)),))
    return Call(rng.choice(BINARY), some(2))


def test_a_printed_expression_parses_back_to_itself():
    rng = random.Random(1)
    for _ in range(1000):
        expr = expression(rng, 4)
        assert parse_expression(expression_text(expr)) == expr


def test_a_damaged_spec_gives_a_refusal_or_a_model_that_prints_back():
    rng, accepted = random.Random(2), 0
    for text in [RICH, *(mutated(rng) for _ in range(1000))]:
        try:
            spec = read_spec(text, "a.model")
        except Refusal as refusal:
            assert str(refusal).startswith("a.model"), text
            assert refusal.remedy
            continue
        accepted += 1
        again = read_spec(spec_text(spec, data_file=spec.data.file))
        assert (again.model, again.data, again.control) == (spec.model, spec.data, spec.control)
        assert parse("".join(map(block_text, spec.blocks))) == spec.blocks
        assert (
            describe(spec.model)["compartments"] == describe(expanded(spec.model))["compartments"]
        )
    assert 100 < accepted < 900


def test_noise_is_refused():
    rng = random.Random(3)
    for _ in range(1000):
        noise = "".join(rng.choices(WORDS + EXTRA, k=rng.randrange(12)))
        with pytest.raises(Refusal):
            read_spec(rng.choice(["{}", "model({{{}}})"]).format(noise))


@pytest.mark.parametrize(
    ("ini", "model", "words"),
    [
        ("", "y <- " + "(" * 10_000 + "1" + ")" * 10_000, "nests more than"),
        ("", "y <- " + "-" * 10_000 + "1", "nests more than"),
        ("", "y <- 1" + " + 1" * 10_000, "nests more than"),
        ("", "if (t) " * 5000 + "y <- 1", "nests more than"),
        ("a <- 9^9^9^9", "", "no finite value"),
        ("a <- factorial(1e9)", "", "no finite value"),
        ("a <- 1:1e15", "", "more than 100,000 values"),
        ("a <- list(" + "1:90000, " * 1000 + "1)", "", "more than 100,000 values"),
        ("", "y <- x %in% 1:9000\n" * 1000, "at most 10,000 values"),
        ("\n".join(f"e{i} ~ 1" for i in range(1000)), "", "50 etas"),
        ("", "\n".join(f"d/dt(x{i}) <- 1" for i in range(1000)), "100 compartments"),
        ("", "#" * 300_000, "200,000 characters"),
    ],
    ids=range(12),
)
def test_input_past_a_limit_is_refused(ini, model, words):
    with pytest.raises(Refusal, match=words) as refusal:
        read_spec(spec_of(ini, model), "a.model")
    assert len(str(refusal.value)) < 500


@pytest.mark.parametrize("shape", [("exp(", "t", ")"), ("", "t", " + t"), ("t^", "t", "")])
def test_the_deepest_statement_allowed_can_be_checked_and_printed(shape):
    before, middle, after = shape
    depth = limits.NESTING - 1
    text = spec_of("", f"y <- {before * depth}{middle}{after * depth}; y ~ add(1)")
    spec = read_spec(text)
    assert hash(read_spec(spec_text(spec)).model) == hash(spec.model)


def test_python_in_a_spec_is_only_an_unknown_function():
    with pytest.raises(Refusal, match="__import__"):
        model_of("", 'y <- __import__("os"); y ~ add(1)')
