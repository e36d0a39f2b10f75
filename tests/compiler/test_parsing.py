import pytest

from covaria.compiler.errors import Refusal
from covaria.compiler.text.constants import evaluate, literal
from covaria.compiler.text.parser import parse, parse_expression
from covaria.compiler.text.syntax import Assign, Call, If, Name, Number, Tilde


def statements(text):
    return parse(f"model({{{text}}})")[0].statements


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("-2^2", -4),
        ("2^3^2", 512),
        ("2**-1", 0.5),
        ("1 - 2 - 3", -4),
        ("8 / 4 / 2", 1),
        ("2 * 7 %% 4", 6),
        ("-7 %% 4", 1),
        ("!1 == 2", 1),
        ("1 | 0 & 0", 1),
        ("-1:1", (-1, 0, 1)),
        ("1:3 * 2", (2, 4, 6)),
        ("seq(0, 1, by = 0.25)", (0, 0.25, 0.5, 0.75, 1)),
        ("log(c(0, 1))", (-float("inf"), 0)),
        ("log(8, 2) + round(2.5)", 6),
        ("expit(logit(3, 2, 7), 2, 7)", 3),
        ("pnorm(1.959963984540054)", 0.975),
        (".5e1 + 2L + 1.", 8),
    ],
)
def test_constants_have_their_value_in_r(text, value):
    assert evaluate(parse_expression(text)) == pytest.approx(value)


def test_lists_keep_their_shape():
    value = evaluate(parse_expression("list(a = c('x', \"y\\\"\"), 'b c' = list(1, NULL), d = T)"))
    assert value == {"a": ("x", 'y"'), "b c": (1, None), "d": True}
    assert evaluate(literal(value)) == value


@pytest.mark.parametrize(
    "text",
    [
        "a <- f(b + c); if (a) d <- 1 else d <- 2",
        "\r\n\ta = f(b +\r\n c)\r\n\r\nif (a)\r\n d <- 1\r\nelse\r\n d <- 2\r\n",
        "# Größe\ra <-\rf(b # inside\r + c\r);;\rif (a) { d <- 1 }\r# between\relse { d <- 2 }",
        "`a`\u00a0<- f((b) + +c)\nif (a) {\nd <- 1\n} else d <- 2",
    ],
)
def test_layout_does_not_change_the_meaning(text):
    a, b, c, d = map(Name, "abcd")
    assert statements(text) == (
        Assign(a, Call("f", (Call("+", (b, c)),))),
        If(a, (Assign(d, Number(1)),), (Assign(d, Number(2)),)),
    )


def test_else_belongs_to_the_nearest_if():
    (outer,) = statements("if (a) if (b) x <- 1 else x <- 2")
    assert not outer.otherwise
    assert outer.then[0].otherwise


def test_a_bar_after_a_tilde_gives_the_occasion():
    assert statements("e ~ 0.1 | occ") == (Tilde(Name("e"), Number(0.1), Name("occ")),)


def test_only_a_trailing_comment_is_a_label():
    first, second = statements("a <- 1 ## volume (L)\nb <- 2\n# not a label\n")
    assert (first.label, second.label) == ("volume (L)", "")


def test_a_pasted_function_gives_its_blocks():
    blocks = "ini({ a <- 1 })\nmodel({ b <- a })"
    assert parse(f'one.cmt <- function()\n{{\ndescription <- "x"\n{blocks}\n}}') == parse(blocks)


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("data({\nfile <- \u201ca.csv\u201d\n})", 2, "curly quotes"),
        ("ini({\na <- \u22121\n})", 2, "not a minus sign"),
        ('data({\nfile <- "a.csv\n})', 2, "never closed"),
        ('data({\nfile <- "C:\\data\\a.csv"\n})', 2, "doubled backslashes"),
        ("model({\na <- exp(b\nc <- 1\n})", 2, "( is not closed"),
        ("model({\na <- 1\n", 1, "{ is not closed"),
        ("model({\na <- 1\n + b\n})", 3, "end that line with the operator"),
        ("model({\na <- b c\n})", 2, "unexpected 'c'"),
        ("model({\na <- b[1]\n})", 2, "square brackets"),
        ("model({\na <- b\u200b\n})", 2, "zero width space"),
        ("model({\na <- f(b<-1)\n})", 2, "inside brackets"),
        ("model({\na <- f(b = 1, b = 2)\n})", 2, "b is given twice"),
        ("model({\na <- 1e999\n})", 2, "too large"),
        ("\nwt <- 70", 2, "outside any block"),
        ("ID,TIME,DV\n1,0,0", 1, "made of blocks"),
    ],
)
def test_a_syntax_error_names_its_line_and_cause(text, line, words):
    with pytest.raises(Refusal) as refusal:
        parse(text, "a.model")
    assert str(refusal.value).startswith(f"a.model, line {line}: ")
    assert words in str(refusal.value)


@pytest.mark.parametrize("padding", ["", "1 + " * 90])
def test_the_caret_stands_under_the_fault(padding):
    with pytest.raises(Refusal) as refusal:
        statements(f"\n\ta <- {padding}@ 2\n")
    _, source, caret, _ = str(refusal.value).splitlines()
    assert source[caret.index("^")] == "@"
    assert len(source) < 200
