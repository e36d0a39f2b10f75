"""The command that says how much each covariate matters, and the options of a forest plot."""

from typing import TYPE_CHECKING, Annotated

from typer import BadParameter, Option

from covaria.cli.options import Json, Registry, Run

if TYPE_CHECKING:
    from covaria.runtime.analysis.comparisons import ComparisonOptions

Band = Annotated[
    tuple[float, float],
    Option(metavar="LOW HIGH", help="Ratios between these are not clinically relevant."),
]
At = Annotated[
    list[str] | None,
    Option(metavar="COVARIATE=X,Y", help="Its values, in place of percentiles. Repeatable."),
]
Reference = Annotated[
    list[str] | None,
    Option(metavar="COVARIATE=X", help="The value that it is compared with. Repeatable."),
]
Quantity = Annotated[
    list[str] | None,
    Option(metavar="NAME", help="A parameter, or auc, cmax or ctrough. Repeatable."),
]
Regimen = Annotated[
    str | None, Option(metavar="DOSES", help='For an exposure: "dose(100, ii = 24, ss = 1)".')
]
Curve = Annotated[
    str | None,
    Option(metavar="NAME", help="The variable whose exposure that is, if not the first."),
]


def relevance(
    run: Run = "last",
    band: Band = (0.8, 1.25),
    at: At = None,
    reference: Reference = None,
    quantity: Quantity = None,
    regimen: Regimen = None,
    of: Curve = None,
    full: Annotated[
        bool, Option("--full", help="Fits all of a search's candidates at once, and shows those.")
    ] = False,
    json: Json = False,
    registry: Registry = None,
) -> None:
    """Show how much each covariate changes a parameter or exposure.

    \b
    covaria relevance last --at wt=50,100 --reference wt=70
    covaria relevance last --quantity auc --regimen "dose(5, ii = 24, ss = 1)"
    """
    from covaria.cli.terminal import present, working
    from covaria.runtime.review.relevance import ratios

    with working():
        found = ratios(run, full, registry, comparisons(band, at, reference, quantity, regimen, of))
    present(found, json)


def comparisons(
    band: Band, at: At, reference: Reference, quantity: Quantity, regimen: Regimen, of: Curve
) -> "ComparisonOptions":
    return {
        "band": band,
        "at": {name: values.split(",") for name, values in _pairs(at, "--at").items()},
        "reference": _pairs(reference, "--reference"),
        "quantity": quantity or (),
        "regimen": regimen,
        "of": of,
    }


def _pairs(texts: list[str] | None, option: str) -> dict[str, str]:
    if any("=" not in text for text in texts or ()):
        raise BadParameter("write COVARIATE=VALUE", param_hint=option)
    return {text.partition("=")[0].strip(): text.partition("=")[2].strip() for text in texts or ()}


COMMANDS = [relevance]
