"""The methods paragraph, in the words of a paper, from the settings that the run recorded."""

from collections.abc import Iterator, Mapping
from typing import Any

from covaria.compiler.model.describe import likelihood_notes
from covaria.compiler.spec import read_spec
from covaria.registry.records import (
    Candidate,
    Covariance,
    Covariate,
    Decision,
    Fit,
    Model,
    Setup,
    Structure,
)
from covaria.runtime.display import counted
from covaria.runtime.results.search import CHOICES
from covaria.runtime.runs.stored import Stored
from covaria.runtime.search.criterion import chi_square_critical

Settings = Mapping[str, Any]

_ESTIMATION = {
    "focei": "first-order conditional estimation with interaction (FOCEi)",
    "foce": "first-order conditional estimation without interaction (FOCE)",
    "fo": "the first-order method (FO)",
    "laplace": "the Laplace approximation",
    "saem": "stochastic approximation expectation-maximisation (SAEM), with up to {nBurn} "
    "exploring and {nEm} averaging iterations of {nmc} chains",
}
_ERRORS = {
    "r,s": "Standard errors were sought from the sandwich estimator.",
    "r": "Standard errors were sought from the inverse Hessian.",
    "s": "Standard errors were sought from the subjects' score products.",
    "": "Standard errors were not computed.",
}
_SEARCHES = {
    "scm": "forward selection followed by backward elimination",
    "forward": "forward selection",
    "backward": "backward elimination from the full model",
    "exhaustive": "fitting every admissible subset",
    "lasso": "the lasso",
}
_UNSELECTED = {
    "full": "All relations were estimated at once in a full covariate model, and none was tested.",
    "frem": "All relations were estimated at once in a full random effects model (FREM), in which "
    "the covariates' terms and the etas are jointly normal, and none was tested.",
}
_PENALTIES = {
    "aic": "2 (AIC)",
    "bic": "the logarithm of the number of observations (BIC)",
    "bicSubjects": "the logarithm of the number of subjects (BIC)",
    "bicMixed": "the logarithm of the number of subjects if it belongs to a parameter with an eta, "
    "and otherwise of the number of observations (BIC for mixed models)",
}
_LASSO = {
    "cv": "{lassoFolds}-fold cross-validation over subjects",
    "bic": "BIC, counting observations",
    "bicSubjects": "BIC, counting subjects",
}
MOST_NAMED = 12


def fit_methods(stored: Stored) -> str:
    setup, control, fit = stored.rows(Setup)[0], stored.settings["control"], stored.rows(Fit)[0]
    data = (
        f"{counted(fit.n_observations, 'observation')} from "
        f"{counted(setup.n_subjects or 0, 'subject')}"
    )
    verb = "fitted to" if control["maxOuterIterations"] else "evaluated, without estimation, on"
    sentences = [
        f"The model was {verb} {data} by {_ESTIMATION[control['est']].format(**control)} in "
        f"Covaria {stored.run.covaria_version}."
    ]
    others = sum(row.purpose == "start" for row in stored.rows(Fit))
    if others and stored.run.kind == "fit":
        sentences.append(f"The estimates are the best from {others + 1} starts.")
    for structure in stored.rows(Structure)[:1]:
        sentences += likelihood_notes(read_spec(structure.model_text).model)
    if fit.n_censored:
        sentences.append(
            f"{counted(fit.n_censored, 'censored observation')} entered the likelihood as the "
            "probability of lying beyond the limit."
        )
    if control["maxOuterIterations"]:
        errors = _ERRORS[control["covMethod"]]
        found = any(row.se for row in stored.rows(Covariance))
        sentences.append(errors.replace("were sought", "came") if found else errors)
    return " ".join(sentences)


def search_methods(stored: Stored) -> str:
    settings = stored.settings["scm"]
    if kind := _UNSELECTED.get(settings["searchType"]):
        return " ".join([kind, *_exceptions(settings, stored), *_covariates(settings, stored)])
    if stored[CHOICES]:
        parts = [*_over_choices(settings, stored), *_exceptions(settings, stored)]
        return " ".join([*parts, *_covariates(settings, stored), _retries(settings)])
    tested = {test.relation for test in stored.rows(Candidate)}
    sentences = [
        f"Covariates were selected by {_SEARCHES[settings['searchType']]}, in which "
        f"{counted(len(tested), 'relation')} {'was' if len(tested) == 1 else 'were'} tested.",
        *_rule(settings, stored),
        *_exceptions(settings, stored),
        *_covariates(settings, stored),
        _retries(settings),
    ]
    return " ".join(sentences)


def _over_choices(settings: Settings, stored: Stored) -> Iterator[str]:
    tests, criterion = stored.rows(Candidate), settings["criterion"]
    how = (
        "fitting every variant"
        if any(test.phase == "exhaustive" for test in tests)
        else "taking the best single change until none helped, and then the best pair of changes"
    )
    count = len({fit.variant for fit in stored.rows(Fit)})
    yield (
        f"The model's choices ({_named([*stored[CHOICES]])}) and any covariates were selected "
        f"together, by {how}, which took {counted(count, 'variant')}."
    )
    if criterion == "lrt":
        yield (
            f"Relations, etas and covariances were kept by the likelihood-ratio test at "
            f"{_level(settings['pVal']['bck'])}, with the p of a variance halved for its boundary. "
            f"Every other parameter was charged {_PENALTIES['bicMixed']}."
        )
    else:
        yield f"Each estimated parameter was charged {_PENALTIES.get(criterion) or criterion}."


def _rule(settings: Settings, stored: Stored) -> Iterator[str]:
    kind, criterion = settings["searchType"], settings["criterion"]
    enter, stay = (_level(settings["pVal"][key]) for key in ("fwd", "bck"))
    penalty = _PENALTIES.get(criterion) or criterion
    if kind == "lasso":
        weights = "adaptively weighted" if settings["lassoAdaptive"] else "standardised"
        choice = _LASSO[settings["lassoSelect"]].format(**settings)
        final = next((row.fit for row in stored.rows(Model) if row.role == "final"), None)
        shrunk = any(f.purpose == "penalised" and f.fit == final for f in stored.rows(Fit))
        yield (
            f"The constraint on the {weights} coefficients was chosen among "
            f"{settings['lassoSteps']} values by {choice}, and the relations that remained "
            f"{'kept their shrunken estimates' if shrunk else 'were refitted without it'}."
        )
    elif kind == "exhaustive":
        cost = f"relation its chi-square quantile at {stay}"
        cost = cost if criterion == "lrt" else f"coefficient {penalty}"
        yield f"The model with the lowest OFV was chosen, after charging each {cost}."
    elif criterion == "lrt":
        steps = [f"a forward step added the most significant relation if {enter}"]
        steps += [f"a backward step dropped the least significant relation unless {stay}"]
        used = {"forward": steps[:1], "backward": steps[1:]}.get(kind, steps)
        yield f"By the likelihood-ratio test, {', and '.join(used)}."
    else:
        yield f"A relation had to lower the OFV by more than {penalty} for each coefficient."
    if settings["scopeReduction"] and kind in ("scm", "forward"):
        yield (
            f"Candidates with p > {settings['pVal']['fwd']:g} in the first step were set aside, "
            "and tested again when no other entered (SCM+)."
        )


def _level(p: float) -> str:
    return f"p < {p:g} ({chi_square_critical(p, 1):.2f} of OFV on 1 df)"


def _exceptions(settings: Settings, stored: Stored) -> Iterator[str]:
    if start := stored.rows(Fit)[0].relations:
        yield f"The base model held {_named([*start])}."
    for action, words in (
        ("included", "joined the model when the backward phase began"),
        ("forced_in", "was forced in"),
        ("forced_out", "was forced out"),
    ):
        made = [row for row in stored.rows(Decision) if row.phase not in ("scope", *_UNSELECTED)]
        found = [str(row.relation) for row in made if row.decision == action]
        if found and not (action == "included" and settings["searchType"] == "backward"):
            yield f"{'Each of ' if len(found) > 1 else 'The relation '}{_named(found)} {words}."


def _covariates(settings: Settings, stored: Stored) -> Iterator[str]:
    rows, stated = stored.rows(Covariate), {name.lower() for name in settings["centers"]}
    for how, given in (("at their medians", False), ("as stated", True)):
        centres = [
            f"{row.centre:g} for {row.covariate}"
            for row in rows
            if row.centre is not None and (row.covariate.lower() in stated) == given
        ]
        if centres:
            yield f"Continuous covariates were centred {how} ({_named(centres)})."
    if references := [f"{row.reference} for {row.covariate}" for row in rows if row.reference]:
        how = "level by level" if settings["catTest"] == "level" else "with their levels jointly"
        used = (
            "entered the model" if settings["searchType"] in _UNSELECTED else f"were tested {how}"
        )
        yield (
            f"Categorical covariates {used}, with the most frequent level as reference "
            f"({_named(references)})."
        )
    if any(row.merged for row in rows):
        yield f"Levels of under {100 * settings['catCutoff']:g}% of subjects joined the reference."
    if missing := [f"{row.covariate} in {row.missing:,}" for row in rows if row.missing]:
        modelled = settings["searchType"] == "frem"
        took = "had it integrated out" if modelled else "took the median or the mode"
        yield f"Subjects without a value {took} ({_named(missing)})."


def _retries(settings: Settings) -> str:
    retries = settings["maxRetries"]
    again = f"was retried up to {counted(retries, 'time')}" if retries else "was not retried"
    return (
        f"A fit that did not converge, or ended above a model nested in it, {again}; a candidate "
        "with no valid fit was recorded as failed."
    )


def _named(names: list[str]) -> str:
    if len(names) > MOST_NAMED:
        names = [*names[:MOST_NAMED], f"{len(names) - MOST_NAMED:,} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
