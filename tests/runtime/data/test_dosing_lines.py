"""Lines of a model that say how a dose enters, beside the doses that the data have."""

import pytest
from data_samples import events, load, refusal

DOSES = "ID,TIME,AMT,CMT,RATE,DV / 1,0,5,1,0,. / 1,1,5,1,2,. / 1,2,.,.,.,3"


def model(lines, ini="x <- 1"):
    return f"ini({{ka <- 1; cl <- 1; v <- 9; {ini}}})\nmodel({{\n{lines}\nlinCmt() ~ add(1)\n}})"


@pytest.mark.parametrize(
    ("lines", "ini", "words"),
    [
        ("d <- exp(x); dur(depot) <- d", "x <- 1", 'modelled <- c(depot = "dur")'),
        ("rate(depot) <- exp(x)", "x ~ 0.1", "RATE -1"),
        ("if (x > 1) dur(depot) <- 2", "x <- 1", "no dose uses dur(depot)"),
        ("f(central) <- x; alag(central) <- x", "x <- 1", "no dose enters central"),
    ],
)
def test_a_parameter_that_serves_only_an_unused_line_is_refused(lines, ini, words):
    message = refusal(DOSES, model=model(lines, ini))
    assert "line 6" in message and "say nothing of x" in message and words in message
    assert len(events(DOSES, model=model(lines, ini), need_dv=False)) == 3


@pytest.mark.parametrize(
    ("lines", "ini"),
    [
        ("dur(depot) <- x", "x <- fix(1)"),
        ("dur(depot) <- x; alag(depot) <- x", "x <- 1"),
        ("dur(depot) <- 1 / ka", ""),
    ],
)
def test_any_other_unused_duration_is_told_of(lines, ini, caplog):
    load(DOSES, model=model(lines, ini))
    assert "no dose uses dur(depot)" in caplog.text


def test_a_setting_marks_the_doses_without_a_rate_as_modelled():
    setting = 'modelled <- c(depot = "dur")'
    assert events(DOSES, setting, model=model("dur(depot) <- x"))["rate"].tolist() == [-2, 2, 0]
    assert "dur(depot), which the model" in refusal(DOSES, setting, model=model("f(depot) <- x"))


@pytest.mark.parametrize(
    ("held", "allowed"), [("male", True), ("Female", False), ("F", False), ("0", False)]
)
def test_a_simulated_group_may_lack_a_level_but_not_spell_it_otherwise(held, allowed):
    rows, lines = f"ID,TIME,AMT,DV,SEX / 1,0,5,.,{held} / 1,1,.,2,.", 'f(depot) <- sex == "female"'
    assert 'never "female"' in refusal(rows, lines=lines)
    if allowed:
        assert len(events(rows, lines=lines, need_dv=False)) == 2
    else:
        assert 'never "female"' in refusal(rows, lines=lines, need_dv=False)
