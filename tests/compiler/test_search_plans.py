import json

import pytest
from made_up_search import spec_of, texts

from covaria.compiler.errors import Refusal
from covaria.compiler.search.entries import Init
from covaria.compiler.search.relation import Relation, read_relation
from covaria.compiler.settings.table import resolved
from covaria.compiler.text.parser import parse_expression


def plan(scm, **parts):
    return spec_of(scm, **parts).search


@pytest.mark.parametrize(
    ("text", "coefficient", "label"),
    [
        ("v ~ power(wt)", "cov_wt_power_v", "wt_power"),
        ('v ~ cat(sex, "female")', "cov_sex_female_v", "sex_female"),
        ('cl ~ cat(RACE, "2")', "cov_RACE_2_cl", "RACE_2"),
        ('cl ~ cat(age, "< \\"65\\"")', "cov_age_x3C.x2265x22_cl", 'age_< "65"'),
        ("cl ~ lin(`body weight`)", "cov_body.weight_lin_cl", "body weight_lin"),
    ],
)
def test_a_relation_reads_back_from_its_text(text, coefficient, label):
    relation = read_relation(parse_expression(text))
    assert (str(relation), relation.coefficient(), relation.label) == (text, coefficient, label)


def test_the_vectors_give_all_combinations():
    found = plan(
        'varsVec <- c("v", "cl"); covarsVec <- "wt"; catvarsVec <- "sex";'
        'shapes <- c("power", "lin")'
    )
    assert texts(found.candidates) == [
        *("cl ~ cat(sex)", "cl ~ lin(wt)", "cl ~ power(wt)"),
        *("v ~ cat(sex)", "v ~ lin(wt)", "v ~ power(wt)"),
    ]
    assert (found.targets, found.covariates) == (("cl", "v"), ("sex", "wt"))


@pytest.mark.parametrize(
    "written",
    [
        'cl ~ lin(wt); v ~ cat(sex, "female")',
        'pairsVec <- c(cl ~ lin(wt), v ~ cat(sex, "female"), cl ~ lin(WT))',
        'list(var = "cl", covar = "wt", shapes = "lin"); v ~ cat(sex, "female")',
        'catvarsVec <- "sex"; shapes <- "lin"\n'
        'pairsVec <- list(list(var = "cl", covar = "wt"), list(var = "v", covar = "sex_female"))',
        'catvarsVec <- "sex"; shapes <- "lin"\n'
        'pairsVec <- data.frame(var = c("cl", "v"), covar = c("wt", "sex_female"))',
    ],
)
def test_every_way_of_listing_relations_means_the_same(written):
    assert texts(plan(written).candidates) == ["cl ~ lin(wt)", 'v ~ cat(sex, "female")']


def test_pairs_override_the_vectors_and_lines_add_to_them():
    vectors = 'varsVec <- "v"; covarsVec <- "wt"; '
    assert texts(plan(vectors + "pairsVec <- cl ~ lin(age)").candidates) == ["cl ~ lin(age)"]
    assert texts(plan(vectors + "cl ~ lin(age)").candidates) == ["cl ~ lin(age)", "v ~ power(wt)"]


def test_a_pair_s_own_inits_come_before_those_of_its_shape():
    found = plan(
        "inits <- list(power = list(est = 0.1, lower = -5, upper = 5)); v ~ power(wt)\n"
        'list(var = "cl", covar = "wt", inits = list(power = 0.75)); cl ~ power(wt)'
    )
    assert found.starts[Relation("v", "power", "wt")] == Init(0.1, -5, 5)
    assert found.starts[Relation("cl", "power", "wt")] == Init(0.75)


def test_terms_of_the_model_are_known_by_their_coefficients_names():
    found = plan(
        'searchType <- "backward"',
        ini="cov_body_wt_power_v <- 1; cov_sex_not_known_v <- 0; cov_age_hockeyLow_v <- 0;"
        "cov_age_hockeyHigh_v <- 0; slope <- 0",
        on_v='+ cov_body_wt_power_v * log(body_wt) + cov_sex_not_known_v * (sex == "not_known")'
        "+ cov_age_hockeyLow_v * min(age, 0) + cov_age_hockeyHigh_v * max(age, 0) + slope * age",
    )
    assert {str(relation): len(thetas) for relation, thetas in found.written.items()} == {
        'v ~ cat(sex, "not_known")': 1,
        "v ~ hockey(age)": 2,
        "v ~ power(body_wt)": 1,
    }


def test_resolved_settings_are_plain_values():
    found = plan(
        'fixedRelations <- cl ~ 0.75 * power(wt); forceIn <- list(v ~ lin(age), reason = "known");'
        'inits <- list(lin = 0.1); customShapes <- list(sq = cov^2); workers <- "auto"'
    )
    values = json.loads(json.dumps(resolved(found.settings), allow_nan=False))
    assert values["fixedRelations"] == ["cl ~ 0.75 * power(wt)"]
    assert values["forceIn"] == ["v ~ lin(age) (known)"]
    assert values["pVal"] == {"fwd": 0.05, "bck": 0.01}


@pytest.mark.parametrize(
    ("scm", "words"),
    [
        ("cll ~ power(wt)", "no parameter cll.*Did you mean cl"),
        ('varsVec <- "ka"; covarsVec <- "wt"', "no parameter ka"),
        ("cl ~ powr(wt)", "unknown shape powr.*Did you mean power"),
        ('cl ~ lin(wt); shapes <- "linear"', "unknown shape linear"),
        ("cl ~ lin(wt); inits <- list(pwer = 1)", "unknown shape pwer"),
        ("cl ~ wt", "not a relation"),
        ('cl ~ cat(sex, "")', "not a relation"),
        ('cl ~ power(wt, "a")', "takes no level"),
        ('varsVec <- "cl"', "go together"),
        ("restart <- TRUE", "no relation to test"),
        ("cl ~ lin(wt); pval <- 0.1", "unknown setting pval.*Did you mean pVal"),
        ("cl ~ lin(wt); pVal <- list(fwd = 5)", "at most 1"),
        ('cl ~ lin(wt); criterion <- "aicc"', "unknown criterion"),
        ("cl ~ lin(wt); workers <- 0", "not a number of threads"),
        ("cl ~ 0.75 * power(wt)", "cannot be tested"),
        ("cl ~ lin(wt); inits <- list(lin = list(est = 2, lower = 1))", "cannot be tested"),
        ("cl ~ lin(wt); inits <- list(lin = list(est = 2, upper = 1))", "outside its bounds"),
        ("cl ~ lin(weight); centers <- c(wieght = 70)", "Did you mean weight"),
        ("cl ~ sq(wt); customShapes <- list(sq = cov - centre)", "Did you mean center"),
        ("cl ~ sq(wt); customShapes <- list(sq = system(cov))", "calls system"),
        ("cl ~ sq(wt); customShapes <- list(sq = center)", "does not read cov"),
        ("cl ~ lin(wt); forceOut <- cl ~ lin(wt)", "needs a relation and a reason"),
        ('cl ~ lin(wt); forceIn <- list(cl ~ lin(wt), reason = " ")', "and a reason"),
        ('cl ~ lin(wt); forceOut <- list(cl ~ lin(age), reason = "x")', "not in the search"),
        (
            'fixedRelations <- cl ~ lin(wt); forceOut <- list(cl ~ lin(wt), reason = "x")',
            "both in and out",
        ),
    ],
)
def test_a_bad_plan_is_refused_with_its_place(scm, words):
    with pytest.raises(Refusal, match=f"(?s)plan.model, line 1[23]: .*{words}"):
        plan(scm)


def test_a_pair_may_give_its_covariates_centre_as_in_runscm():
    pair = 'list(var = "v", covar = "wt", center = 70, inits = list(power = list(init = 1)))'
    found = plan(f"pairsVec <- list({pair})")
    assert found.settings.centers == {"wt": 70} and [*found.starts.values()] == [Init(1)]
    assert plan(f"pairsVec <- list({pair}); centers <- c(WT = 60)").settings.centers == {"WT": 60}
    frame = 'pairsVec <- data.frame(var = c("cl", "v"), covar = "wt", center = c(%s, 70))'
    assert plan(frame % "NA").settings.centers == {"wt": 70}
    with pytest.raises(Refusal, match="wt has two centres, 60 and 70"):
        plan(frame % 60)
