"""What a report says of a fitted model: its estimates and its equations."""

from collections.abc import Iterator

from covaria.compiler.model.definition import Model
from covaria.compiler.symbolic.notation import MATHML
from covaria.compiler.symbolic.typeset import typeset
from covaria.runtime.display import Table
from covaria.runtime.report.page import Item, Typeset
from covaria.runtime.results.fit import FittedModel

_TITLES = {
    "parameter": "Fixed effects and residual error. An interval is of the back-transformed value, "
    "where there is one",
    "eta": "Random effects. An interval is of the between-subject variability (BSV); shrinkage is "
    "on the SD scale",
}


def estimate_items(model: FittedModel) -> Iterator[Item]:
    """The command's own tables, with a title each."""
    for part in FittedModel.parts(model):
        if isinstance(part, Table):
            yield part._replace(title=_TITLES.get(next(iter(part.header), ""), part.title))
        else:
            yield part.replace("   ", "; ") if isinstance(part, str) else part


def equation_items(model: Model) -> Iterator[Item]:
    found = typeset(model, MATHML)
    for heading, lines in found.items():
        yield f"{heading}:"
        yield Typeset(lines)
    yield "The log-likelihood is of one observation that is not censored, given the subject's etas."
    if any("<mo>[</mo>" in right for lines in found.values() for _, right in lines):
        yield "A condition in square brackets is 1 where it holds, and otherwise 0."
