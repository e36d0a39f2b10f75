"""The models that a `choices` block spans, against the same models written out."""

from itertools import product

import pytest

from covaria.compiler.choices.check import check_forms
from covaria.compiler.errors import Refusal
from covaria.compiler.model.levels import beside_etas
from covaria.compiler.model.writing import model_text
from covaria.compiler.spec import read_spec

SPEC = """
choices({
  peripherals <- 0:1
  absorption <- c("plain", "lagged", "chain")
  links <- 1:2
  optional(eta.ka, eta.lag, eta.q)
  correlated(eta.cl, eta.v, eta.q, eta.ka)
})
ini({
  tka <- 0; tcl <- 1; tv <- 3; tq <- 1; tvp <- 3; tlag <- -1
  eta.ka ~ 0.3; eta.cl ~ 0.1; eta.v ~ 0.2; eta.q ~ 0.1; eta.lag ~ 0.1
  sd <- 0.2
})
model({
  ka <- exp(tka + eta.ka)
  cl <- exp(tcl + eta.cl)
  v <- exp(tv + eta.v)
  lag <- exp(tlag) * exp(eta.lag)
  if (peripherals > 0) { q <- exp(tq + eta.q); vp <- exp(tvp) }
  if (absorption == "lagged") alag(depot) <- lag
  if (absorption %in% c("chain") && WT > 0) ka <- ka * links
  linCmt() ~ prop(sd)
})
"""
SMALL = """
choices({ %s })
ini({ a <- 1; b <- 1; sd <- 1; e1 ~ 0.1; e2 ~ 0.1; %s })
model({ y <- a * exp(e1) + b * exp(e2) * t; %s; y ~ add(sd) })
"""


def choices_of(text=SPEC):
    choices = read_spec(text).choices
    check_forms(choices)
    return choices


def reachable(choices):
    seen, pending = {choices.start}, [choices.start]
    while pending:
        new = set(choices.neighbours(pending.pop())) - seen
        seen |= new
        pending += new
    return seen


def test_the_start_is_the_plain_model_without_what_it_does_not_use():
    plain = """
    ini({ tka <- 0; tcl <- 1; tv <- 3; eta.cl ~ 0.1; eta.v ~ 0.2; sd <- 0.2 })
    model({ ka <- exp(tka); cl <- exp(tcl + eta.cl); v <- exp(tv + eta.v); linCmt() ~ prop(sd) })
    """
    assert read_spec(SPEC).model == read_spec(plain).model


def test_a_condition_keeps_the_part_that_the_data_decide():
    choices = choices_of()
    text = model_text(choices.model(choices.edits({"absorption": "chain", "links": 2})))
    assert "if (WT > 0) ka <- ka * 2\n" in text


def test_single_changes_reach_as_many_models_as_are_counted_and_each_reads_back():
    choices = choices_of()
    variants = reachable(choices)
    models = {choices.model(edits) for edits in variants}

    # With or without eta.ka, two or three etas have 2 or 5 partitions, and four have 15.
    without_q, with_q = 2 + 5, 2 + 5 + 5 + 15
    assert len(models) == len(variants) == sum(map(choices.count, choices.distinct))
    assert len(models) == (without_q + with_q) * (1 + 2 + 2)
    for model in sorted(models, key=model_text)[::7]:
        assert read_spec(model_text(model)).model == model


def test_every_change_can_be_undone_and_a_choice_without_effect_makes_no_variant():
    choices = choices_of()
    for edits in sorted(reachable(choices))[::5]:
        values = choices.values(edits)
        assert values["links"] == 1 or values["absorption"] == "chain"
        assert not values["eta.lag"] or values["absorption"] == "lagged"
        for other in choices.neighbours(edits):
            if set(other) > set(edits) and len(other) == len(edits) + 1:
                assert edits in choices.neighbours(other)


def test_choices_that_matter_only_together_are_one_change_from_the_start():
    choices = choices_of(SMALL % ("p <- c(FALSE, TRUE); q <- 0:1", "", "if (p && q) y <- y^2"))
    assert [[*map(str, edits)] for edits in choices.neighbours(choices.start)] == [
        ["p = TRUE", "q = 1"]
    ]


def test_conditions_are_settled_as_python_would():
    conditions = {
        'n == 1 || kind != "x"': lambda n, kind: n == 1 or kind != "x",
        '!(n >= 1) && kind %in% c("x", "y")': lambda n, kind: n < 1 and kind in "xy",
        "n * 2 - 2": lambda n, _: n != 1,
        'ifelse(kind == "z", n, 0) > 1': lambda n, kind: kind == "z" and n > 1,
    }
    for text, expected in conditions.items():
        line = f'if ({text}) y <- y + c; y <- y + n + (kind == "x")'
        choices = read_spec(SMALL % ('n <- 0:2; kind <- c("x", "y", "z")', "c <- 1", line)).choices
        for n, kind in product(range(3), "xyz"):
            model = choices.model(choices.edits({"n": n, "kind": kind}))
            assert ("c" in model.start) == expected(n, kind), (text, n, kind)


def test_an_optional_eta_leaves_its_block_and_takes_its_scale_along():
    ini = "s <- 1; e3 + e4 + e5 ~ c(1, 0.1, 2, 0.2, 0.3, 3)"
    choices = choices_of(SMALL % ("optional(e4)", ini, "y <- y + e3 + s * e4 + e5"))
    start = choices.model(choices.start).start
    assert (start["e3"], start["e3:e5"], start["e5"]) == (1, 0.2, 3)
    assert not {"s", "e4"} & start.keys()


def test_etas_between_occasions_join_each_other():
    ini = "k1 ~ 0.1 | OCC; k2 ~ 0.1 | OCC"
    choices = choices_of(SMALL % ("correlated(k2, k1)", ini, "y <- y + k1 + k2 * t"))
    (joined,) = choices.neighbours(choices.start)
    block = choices.model(joined).omegas[-1]
    assert (block.etas, block.occasion, str(*joined)) == (("k1", "k2"), "OCC", "k1:k2")


@pytest.mark.parametrize(
    ("choices", "ini", "model", "words"),
    [
        ("k <- 0:1", "", "z <- 1", "nothing uses the choice k"),
        ("k <- 0:2", "", "if (k > 0) y <- 2 * y", "k = 2 always gives the same model as k = 1"),
        ("k <- 0:1", "", "if (k) d/dt(x) <- nothing(x)", "with k = 1: .*nothing"),
        (
            'k <- c("linear", "other")',
            "",
            'if (k == "lineal") y <- 2 * y; if (k == "linearr") y <- 1',
            "Did you mean linear",
        ),
        ('k <- c("a", "b")', "", "if (k == 1) y <- 2 * y", "different kinds"),
        ('k <- c("a", "b")', "", "y <- y * k", "text"),
        ('k <- c(1, "b")', "", "y <- y * k", "of one kind"),
        ("k <- c(1, 1)", "", "y <- y * k", "repeat"),
        ("a <- 0:1", "", "z <- 1", "both a choice and a part of the model"),
        ("j <- 1:40; k <- 1:40", "", "y <- y * j + k", "over 1,000 combinations"),
        ("optional(e3)", "", "z <- 1", "ini has no eta e3"),
        ("optional(e1, e1)", "", "z <- 1", "twice"),
        ("optional(e1)", "idle <- 1", "z <- 1", "no variant uses it"),
        ("optional(e3)", "e3 ~ fix(1)", "y <- y + e3", "fixed variance"),
        ("optional(e3)", "e3 ~ 0", "y <- y + e3", "variance of 0"),
        ("correlated(e1)", "", "z <- 1", "two etas"),
        ("correlated(e1, k1)", "k1 ~ 0.1 | OCC", "y <- y + k1", "same subjects or occasions"),
        ("", "", "z <- 1", "empty"),
    ],
)
def test_faults_are_refused(choices, ini, model, words):
    with pytest.raises(Refusal, match=words):
        choices_of(SMALL % (choices, ini, model))


def test_a_relation_may_be_on_a_parameter_that_only_some_variants_have():
    plan = read_spec(SPEC + "scm({ q ~ power(WT); cl ~ power(WT) })").search
    assert (plan.targets, plan.settings.criterion) == (("cl",), "bicMixed")
    assert plan.of_edits(plan.choices.edits({"peripherals": 1})).targets == ("cl", "q")
    with pytest.raises(Refusal, match="no parameter qq"):
        read_spec(SPEC + "scm({ qq ~ power(WT) })")
    with pytest.raises(Refusal, match="searchChoices <- FALSE"):
        read_spec(SPEC + 'scm({ cl ~ power(WT); searchType <- "lasso" })')


@pytest.mark.parametrize("held", ["choices.peripherals=0", "scm.searchChoices=FALSE"])
def test_a_relation_lapses_with_the_values_that_had_its_parameter(held):
    search = 'scm({ varsVec <- c("q", "cl"); covarsVec <- "WT"; fixedRelations <- vp ~ lin(WT) })'
    plan = read_spec(SPEC + search, overrides=[held]).search
    assert [str(relation) for relation in plan.relations] == ["cl ~ power(WT)"]
    with pytest.raises(Refusal, match="no parameter qq"):
        read_spec(SPEC + "scm({ qq ~ power(WT) })", overrides=[held])


def test_etas_keep_their_labels_when_one_is_left_out_or_they_are_joined():
    text = """choices({ optional(e1); correlated(e3, e4) })
    ini({ sd <- 1; e1 + e2 ~ c(1, 0.1, 1); label("one; two"); e3 ~ 1; e4 ~ 1; label("four") })
    model({ y <- e1 + e2 * t + e3 * t^2 + e4 * t^3; y ~ add(sd) })"""
    choices = choices_of(text)
    model = choices.model(choices.edits({"e3:e4": True}))
    assert [block.labels for block in model.omegas] == [("two",), ("", "four")]
    assert read_spec(model_text(model)).model == model


def test_thetas_belong_to_the_parameter_that_has_the_eta():
    model = read_spec("""
    ini({ tcl <- 1; pw <- 1; tv <- 1; tvm <- 1; tkm <- 1; e0 <- 1; slope <- 1; sd <- 1
          eta.cl ~ 1; eta.vm ~ 1; eta.e0 ~ 1 })
    model({
      typical <- tcl * WT^pw
      cl <- typical * exp(eta.cl)
      cp <- x / exp(tv)
      d/dt(x) <- -cl * cp - exp(tvm + eta.vm) * cp / (exp(tkm) + cp)
      effect <- e0 * exp(eta.e0) + slope * DOSE + cp
      effect ~ add(sd)
    })""").model
    thetas = {theta.name for theta in model.thetas}
    assert beside_etas(model) & thetas == {"tcl", "pw", "tvm", "e0"}


def test_a_choice_is_set_by_a_bare_word_and_only_to_a_text_that_the_spec_has():
    lagged = read_spec(SPEC, overrides=["choices.absorption=lagged"]).model
    assert "alag(depot)" in model_text(lagged)
    for value in ("zero", '"zero"', 'c("plain", "zero")'):
        with pytest.raises(Refusal, match='no value "zero"'):
            read_spec(SPEC, overrides=[f"choices.absorption={value}"])
