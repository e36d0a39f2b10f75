"""By what factor each covariate changes a parameter or an exposure, from the registry alone."""

from typing import TYPE_CHECKING, Unpack

from covaria.runtime.analysis.comparisons import ComparisonOptions, Comparisons
from covaria.runtime.analysis.relevance import Ratio, Relevance
from covaria.runtime.display import frame
from covaria.runtime.results.relevance import Ratios
from covaria.runtime.runs.location import AnyRun, File
from covaria.runtime.workflows.final import final_model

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
    asked, final = Comparisons.of(options), final_model(run, registry)
    found = Relevance(final.stored, final.fitted, asked)
    found = found.of_full_model() if full else found
    return Ratios(
        final.stored.run_id, asked.band, [*found.ratios([*found.selected, *found.rejected])]
    )
