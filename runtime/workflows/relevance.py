"""By what factor each covariate changes a parameter or an exposure, from the registry alone."""

from typing import TYPE_CHECKING, Unpack

from covaria.compiler.errors import Refusal
from covaria.runtime.analysis.comparisons import ComparisonOptions, Comparisons
from covaria.runtime.analysis.relevance import Ratio, Relevance
from covaria.runtime.display import frame
from covaria.runtime.results.fit import ModelRun
from covaria.runtime.results.relevance import Ratios
from covaria.runtime.runs.location import AnyRun, File
from covaria.runtime.workflows.kinds import show

if TYPE_CHECKING:
    from pandas import DataFrame


def relevance(
    run: AnyRun = "last",
    *,
    full: bool = False,
    registry: File | None = None,
    **options: Unpack[ComparisonOptions],
) -> "DataFrame":
    """Each covariate's ratios, by default at its 5th and 95th percentiles or at each level.

    The model's relations come first, then the rejected ones, the strongest first. With `full`, they
    are those of the model that has all of a search's candidates.
    """
    return frame(ratios(run, full, registry, options).rows, Ratio._fields)


def ratios(run: AnyRun, full: bool, registry: File | None, options: ComparisonOptions) -> Ratios:
    asked, result = Comparisons.of(options), show(run, registry=registry)
    if not isinstance(result, ModelRun):
        raise Refusal(f"run {result.run} has no fitted model", "Name a fit or a search.")
    found = Relevance(result.stored, result.final.fitted, asked)
    found = found.of_full_model() if full else found
    return Ratios(result.run, asked.band, [*found.ratios([*found.selected, *found.rejected])])
