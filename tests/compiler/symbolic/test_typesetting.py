"""The equations as LaTeX and as MathML."""

import pytest
from report_pages import Page

from covaria.compiler.spec import read_spec
from covaria.compiler.symbolic.notation import MATHML
from covaria.compiler.symbolic.typeset import latex, typeset


def model_of(lines):
    return read_spec(f"ini({{a <- 1; b <- 2}})\nmodel({{{lines}; y ~ add(a) + prop(b)}})").model


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("a * (w / 70.5)^0.75", r"a \cdot {\left(\frac{w}{70.5}\right)}^{0.75}"),
        ("-b + a", "a - b"),
        ("w - a * (b - 2)", r"w - a \cdot \left(b - 2\right)"),
        ("-(a + w) / b / 2", r"\frac{-a - w}{2 \cdot b}"),
        ("(a^b)^w", r"{\left({a}^{b}\right)}^{w}"),
        ("(-2)^a", r"{\left(-2\right)}^{a}"),
        ("a * (s != 'm')", r"a \cdot \left[s \ne \text{m}\right]"),
        ("(a > 1 || b > 1) && w", r"\left[\left(a > 1 \lor b > 1\right) \land w \ne 0\right]"),
        ("lgamma(a)", r"\operatorname{lgamma}\left(a\right)"),
        (
            "ifelse(w < 3, a, b)",
            r"\begin{cases}a & \text{if }w < 3 \\ b & \text{otherwise} \\ \end{cases}",
        ),
    ],
)
def test_a_formula_keeps_its_meaning_and_its_numbers(formula, expected):
    text = latex(model_of(f"y <- {formula}"))
    for name in "abwsy":
        text = text.replace(rf"\textit{{{name}}}", name)
    assert f"y & = {expected}\n" in text


def test_a_long_sum_is_broken_between_its_terms():
    terms = " + ".join(f"a * log(weight{i} / 70)" for i in range(12))
    lines = typeset(model_of(f"y <- exp({terms})"), MATHML)["Parameters"]
    assert len(lines) > 2 and all(right.startswith("<mo>+</mo>") for _, right in lines[1:])


def test_names_and_levels_stay_text():
    model = model_of(r"`<b>$x_{` <- a * (g == '</math><script>\\input{x}%'); y <- `<b>$x_{` + b")
    page = Page("".join(left + right for left, right in typeset(model, MATHML)["Parameters"]))
    assert {tag for tag, _ in page.tags} <= {"mi", "mo", "mrow", "mtext"}
    assert "<b>$x_{" in page.text and "</math><script>" in page.text
    text = latex(model)
    assert r"\textbackslash{}input\{x\}\%" in text and r"\$x\_\{" in text
