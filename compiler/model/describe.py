"""What was understood of a model, in words."""

from collections.abc import Iterator

from covaria.compiler.model.definition import Model, OmegaBlock
from covaria.compiler.model.families import family_of
from covaria.compiler.model.lincmt import RateConstants, structure
from covaria.compiler.model.priors import prior_line
from covaria.compiler.model.writing import endpoint_line
from covaria.compiler.text.printer import statement_text
from covaria.compiler.text.syntax import Call
from covaria.compiler.text.walk import assignments


def describe(model: Model) -> dict[str, str]:
    """A text for each heading that applies to this model."""
    found = structure(model)
    odes = len(model.states) - (len(found.states) if found else 0)
    parts = [_closed_form(found)] if found else []
    parts += [f"{odes} differential equation{'s' * (odes > 1)}"] if odes else []
    dosing = [
        statement_text(s).partition(" <- ")[0]
        for s in assignments(model.statements)
        if isinstance(s.target, Call) and s.target.function != "d/dt"
    ]
    cmt = {name: number for number, name in enumerate(model.compartments, 1)}
    endpoints = [
        f"{statement_text(endpoint_line(endpoint))} (DVID {i}, CMT {cmt[endpoint.name]})"
        for i, endpoint in enumerate(model.endpoints, 1)
    ]
    lines = {
        "structure": ", and ".join(parts) or "algebraic, with no compartments",
        "compartments": ", ".join(f"{i} {state}" for i, state in enumerate(model.states, 1)),
        "dosing": ", ".join(dict.fromkeys(dosing)),
        "thetas": ", ".join(theta.name + " (fixed)" * theta.fixed for theta in model.thetas),
        "etas": ", ".join(map(_omega, model.omegas)),
        "priors": "; ".join(statement_text(prior_line(prior)) for prior in model.priors),
        "subpopulations": str(model.subpopulations) if model.subpopulations > 1 else "",
        "covariates": ", ".join(model.covariates),
        "endpoints": "; ".join(endpoints),
    }
    return {heading: text for heading, text in lines.items() if text}


def likelihood_notes(model: Model) -> Iterator[str]:
    """Sentences for a methods section, on whatever is not a plain normal likelihood."""
    for endpoint in model.endpoints:
        if endpoint.family == "ll":
            rows = "some rows of " if endpoint.when else ""
            yield f"The likelihood of {rows}{endpoint.name} was stated in the model."
        elif endpoint.family != "normal":
            yield f"{endpoint.name} had a {family_of(endpoint).title} likelihood."
    if model.correlated:
        yield "Residuals were correlated within a sample."
    if model.subpopulations > 1:
        yield f"The population was a mixture of {model.subpopulations} subpopulations."
    if model.priors:
        yield prior_note(model)


def prior_note(model: Model) -> str:
    names = ", ".join(name for prior in model.priors for name in prior.names)
    return f"The OFV, its tests and the standard errors include the priors on {names}."


def _closed_form(found: RateConstants) -> str:
    size = ("one compartment", "two compartments", "three compartments")[len(found.exchanges)]
    depot = " with first-order absorption" if found.absorption else ""
    parameters = ", ".join(found.parameters)
    return f"linCmt(): {size}{depot}, from {parameters} (central volume {found.volume.name})"


def _omega(block: OmegaBlock) -> str:
    notes = ["fixed"] * block.fixed + [f"between occasions of {block.occasion}"] * bool(
        block.occasion
    )
    notes += [f"the same for {' + '.join(etas)}" for etas in block.same]
    return " + ".join(block.etas) + (f" ({', '.join(notes)})" if notes else "")
