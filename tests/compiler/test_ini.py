from math import inf, log

import numpy as np
import pytest
from model_texts import model_of

from covaria.compiler.errors import Refusal
from covaria.compiler.model.definition import Theta
from covaria.compiler.model.ini import read_ini
from covaria.compiler.text.parser import parse


def ini(text):
    return read_ini(parse(f"ini({{{text}\n}})")[0])


@pytest.mark.parametrize(
    ("text", "theta"),
    [
        ("a = -1", Theta("a", -1)),
        ("a <- c(0, 1)", Theta("a", 1, 0)),
        ("a <- c(-Inf, 1, 2)", Theta("a", 1, -inf, 2)),
        ("a <- log(c(0, 2, 100))", Theta("a", log(2), -inf, log(100))),
        ("a <- fix(log(2))", Theta("a", log(2), fixed=True)),
        ("a <- fixed(0, 1, 2)", Theta("a", 1, 0, 2, True)),
        ("a <- c(0, 1, 2, fixed)", Theta("a", 1, 0, 2, True)),
        ("a <- c(0, fix(1), 2)", Theta("a", 1, 0, 2, True)),
        ("a <- 1 # volume", Theta("a", 1, label="volume")),
        ('a <- 1; label("volume") # a note', Theta("a", 1, label="volume")),
        ("a ~ fix(0)", Theta("a", 0, fixed=True)),
    ],
)
def test_theta_forms(text, theta):
    assert ini(text).thetas == (theta,)


@pytest.mark.parametrize(
    ("text", "matrix", "fixed"),
    [
        ("a ~ 0.1", [[0.1]], False),
        ("a ~ fix(sd(2))", [[4]], True),
        ("a ~ c(2, fixed)", [[2]], True),
        ("a + b ~ c(2, 0.5, 3)", [[2, 0.5], [0.5, 3]], False),
        ("a + b ~ fix(2, 0.5, 3)", [[2, 0.5], [0.5, 3]], True),
        ("a + b ~ sd(2, 0.5, 3)", [[4, 0.5], [0.5, 9]], False),
        ("a + b ~ cor(4, 0.5, 9)", [[4, 3], [3, 9]], False),
        ("a + b ~ sd(cor(2, 0.5, 3))", [[4, 3], [3, 9]], False),
        ("a ~ 7; b ~ c(1, 8); c ~ c(2, 3, 9)", [[7, 1, 2], [1, 8, 3], [2, 3, 9]], False),
        ("a + b + c ~ c(7, 1, 8, 2, 3, 9)", [[7, 1, 2], [1, 8, 3], [2, 3, 9]], False),
    ],
)
def test_omega_forms(text, matrix, fixed):
    (block,) = ini(text).omegas
    np.testing.assert_allclose(block.start, matrix)
    assert block.fixed == fixed


def test_zero_covariances_split_a_block():
    blocks = ini("a + b + c ~ c(1, 0, 2, 0.5, 0, 3)").omegas
    assert {b.etas: b.start for b in blocks} == {("a", "c"): ((1, 0.5), (0.5, 3)), ("b",): ((2,),)}


def test_occasions():
    blocks = ini("a ~ 1 | id; b ~ 1 | occ; c ~ c(0.1, 1) | occ").omegas
    assert [(b.etas, b.occasion) for b in blocks] == [(("a",), None), (("b", "c"), "occ")]


def test_only_standard_deviations_are_bounded_at_zero():
    model = model_of("a <- 1; b <- 1; c <- 1; l <- 1", "y <- t; y ~ add(a) + pow(b, c) + boxCox(l)")
    assert [(x.lower, x.residual) for x in model.thetas] == [(0, True)] * 2 + [(-inf, False)] * 2


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("a <- 1; a ~ 1", "declared twice"),
        ("a <- c(0, 3, 2)", "outside its bounds"),
        ("a <- log(0)", "outside its bounds"),
        ("a <- c(1, 1, 1)", "no room"),
        ("a <- c(1, 2, 3, 4)", "one to three"),
        ("a <- 1; b <- a", "a is not a constant"),
        ("a <- sqrt(-1)", "no finite value"),
        ("a + b ~ c(1, 1)", "needs 3"),
        ("a + b ~ c(1, 1, 1)", "not positive definite"),
        ("a + b + c ~ cor(1, 0.9, 1, 0.9, -0.9, 1)", "not positive definite"),
        ("a + b ~ c(0, 0.1, 1)", "not positive definite"),
        ("a ~ sd(-1)", "not positive definite"),
        ("a + b ~ c(fix(1), 0.1, 1)", "part of an omega block"),
        ("a ~ 1; b ~ c(0.1, 1) | occ", "differs from the rest"),
        ("a ~ 1 | 2", "data column"),
        ('a <- 1; backTransform("exp")', "backTransform"),
        ("time <- 1", "cannot name a parameter"),
    ],
)
def test_refusals(text, words):
    with pytest.raises(Refusal, match=words):
        ini(text)
