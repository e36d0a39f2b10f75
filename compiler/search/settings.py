"""The settings of the `scm` block, under runSCM's names where it has one."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import inf
from typing import Literal

from covaria.compiler.errors import Refusal, nearest
from covaria.compiler.search.entries import Entry, Init, read_entries, read_overrides, read_starts
from covaria.compiler.settings.control import cores
from covaria.compiler.settings.table import setting
from covaria.compiler.text.constants import evaluate, number
from covaria.compiler.text.syntax import Expr, Name, Text

CRITERIA = ("lrt", "aic", "bic", "bicSubjects", "bicMixed")
SELECTING_NOTHING = ("full", "frem")
_MOST_THREADS = 1024


def _criterion(expr: Expr) -> str | float:
    value = expr.name if isinstance(expr, Name) else evaluate(expr)
    spelling = {name.lower(): name for name in CRITERIA}
    if isinstance(value, str) and value.lower() in spelling:
        return spelling[value.lower()]
    if isinstance(value, float) and 0 <= value < inf:
        return value
    remedy = f"Use {', '.join(CRITERIA)}, or a penalty per coefficient such as 4."
    raise Refusal(f"unknown criterion {value}", nearest(str(value), CRITERIA) + remedy, expr.at)


def _threads(expr: Expr) -> int:
    if expr in (Text("auto"), Name("auto")):
        return cores()
    count = 1.0 if expr == Name("NULL") else number(expr)
    if not (count.is_integer() and 1 <= count <= _MOST_THREADS):
        remedy = f'Write a whole number from 1 to {_MOST_THREADS}, or "auto".'
        raise Refusal(f"{count:g} is not a number of threads", remedy, expr.at)
    return int(count)


def _token(expr: Expr) -> float | None:
    """runSCM also takes NA and ".", which are always missing here."""
    return None if expr in (Name("NA"), Name("NULL"), Text("."), Text("NA")) else number(expr)


@dataclass(frozen=True)
class PValues:
    forward: float = setting("fwd", 0.05, "A relation enters under this p.", above=0, maximum=1)
    backward: float = setting("bck", 0.01, "A relation leaves over this p.", above=0, maximum=1)


@dataclass(frozen=True)
class SearchSettings:
    parameters: tuple[str, ...] = setting("varsVec", (), "Parameters that may take relations.")
    continuous: tuple[str, ...] = setting("covarsVec", (), "Continuous covariates.")
    factors: tuple[str, ...] = setting("catvarsVec", (), "Categorical covariates.")
    shapes: tuple[str, ...] = setting("shapes", ("power",), "Shapes tried for each pair.")
    shape_order: Literal["rivals", "sequential", "parallel"] = setting(
        "shapeOrder",
        "rivals",
        "Whether a pair's shapes are rivals, or replace one another in turn.",
    )
    pairs: tuple[Entry, ...] = setting(
        "pairsVec", (), "Candidates, in place of all combinations.", read=read_entries
    )
    initial: tuple[Entry, ...] = setting(
        "baseRelations", (), "In from the start, and tested backward.", read=read_entries
    )
    included: tuple[Entry, ...] = setting(
        "includedRelations", (), "Join the model when the backward phase starts.", read=read_entries
    )
    fixed: tuple[Entry, ...] = setting(
        "fixedRelations", (), "In from the start, and never tested.", read=read_entries
    )
    forced_in: tuple[Entry, ...] = setting(
        "forceIn", (), "Relations that the analyst puts in, with a reason.", read=read_overrides
    )
    forced_out: tuple[Entry, ...] = setting(
        "forceOut", (), "Relations that the analyst keeps out, with a reason.", read=read_overrides
    )
    custom_shapes: Mapping[str, Expr] = setting(
        "customShapes", {}, "More shapes: `list(square = (cov - center)^2)`."
    )
    centers: Mapping[str, float] = setting(
        "centers", {}, "Centres in place of the medians: `c(wt = 70)`."
    )
    center_digits: int | None = setting(
        "centerDigits", None, "Rounds medians to so many decimals; PsN takes 2.", minimum=0
    )
    starts: Mapping[str, Init] = setting(
        "inits", {}, "Starting coefficients by shape: `list(power = 0.75)`.", read=read_starts
    )
    missing_token: float | None = setting(
        "missingToken", None, "The number that stands for a missing covariate.", read=_token
    )
    cat_cutoff: float = setting(
        "catCutoff",
        0.05,
        "Levels with a smaller share of the subjects join the reference.",
        minimum=0,
        maximum=1,
    )
    cat_test: Literal["level", "joint"] = setting(
        "catTest", "level", 'Tests each `"level"` of a factor, or all of them `"joint"`.'
    )
    search_type: Literal["scm", "forward", "backward", "exhaustive", "lasso", "full", "frem"] = (
        setting(
            "searchType",
            "scm",
            "scm (forward, then backward), forward, backward, exhaustive, lasso, full or frem.",
        )
    )
    criterion: str | float = setting(
        "criterion",
        "lrt",
        "lrt, aic, bic, bicSubjects, bicMixed (the default with choices), or a penalty.",
        read=_criterion,
    )
    search_choices: bool = setting(
        "searchChoices", True, "FALSE holds the spec's choices at their starting values."
    )
    enumerated: int = setting(
        "enumerateUpTo", 32, "With choices, a space of up to so many is fitted whole.", minimum=0
    )
    max_pairs: int = setting(
        "maxPairs", 16, "The most pairs of named choices that one step fits anew.", minimum=0
    )
    p_values: PValues = setting("pVal", PValues(), "The thresholds of the likelihood-ratio test.")
    scope_reduction: bool = setting(
        "scopeReduction", False, "SCM+: sets weak candidates aside after the first step."
    )
    max_steps: int | None = setting("maxSteps", None, "The most forward steps.", minimum=0)
    max_models: int = setting(
        "maxModels", 10_000, "The most models that an exhaustive search may have.", minimum=1
    )
    lasso_select: Literal["cv", "bic", "bicSubjects"] = setting(
        "lassoSelect", "cv", "Chooses the lasso's bound by cv, bic or bicSubjects."
    )
    lasso_adaptive: bool = setting(
        "lassoAdaptive", False, "Divides each coefficient by the full model's."
    )
    lasso_folds: int = setting("lassoFolds", 5, "Folds of subjects in cross-validation.", minimum=2)
    lasso_steps: int = setting(
        "lassoSteps", 20, "Bounds on the lasso's path.", minimum=2, maximum=1000
    )
    lasso_margin: float = setting(
        "lassoMargin",
        0.0,
        "The score by which the lasso's choice must beat no relation.",
        minimum=0,
    )
    profile_init: bool = setting(
        "profileInit", False, "Starts each forward candidate from a profile of its coefficient."
    )
    profile_on_stall: bool = setting(
        "profileInitOnStall", True, "Profiles and refits a forward candidate that stalled."
    )
    stall_tol: float = setting("stallTol", 0.0, "A candidate that gains no more OFV has stalled.")
    max_retries: int = setting(
        "maxRetries", 3, "Further attempts at a model that has no good one.", minimum=0, maximum=100
    )
    perturb_sd: float = setting(
        "retryPerturbSD", 0.5, "The log-normal SD of odd retries' starts.", minimum=0, maximum=10
    )
    small_init: float = setting("retrySmallInit", 0.01, "The coefficient's start in even retries.")
    ofv_tolerance: float | None = setting(
        "retryOFVTolerance",
        None,
        "Added to the nesting rule's 0.01; if not given, 0, or 10 for SAEM.",
        minimum=0,
    )
    max_delta_ofv: float = setting(
        "maxDeltaOFV", inf, "A candidate further from its parent is tried again.", minimum=0
    )
    fail_on_exhaustion: bool = setting(
        "retryFailOnExhaustion", False, "Fails a candidate that passes maxDeltaOFV every time."
    )
    save_models: bool = setting("saveModels", True, "Writes the tables, log and accepted models.")
    output_dir: str | None = setting(
        "outputDir", None, "A new folder for those files, in place of `<spec>_scm_<n>`."
    )
    restart: bool = setting("restart", False, "Reuses no stored fit.")
    workers: int = setting("workers", 1, 'Fits that run at once, or `"auto"`.', read=_threads)
    fit_threads: int = setting("rxThreads", 1, 'Threads in one fit, or `"auto"`.', read=_threads)
    verbose: bool = setting("verbose", False, "Shows all candidates as each step ends.")
    print_every: int = setting(
        "print", 0, "Shows the optimiser's progress at every so many iterations.", minimum=0
    )
    confirm: bool = setting("confirm", False, "At a terminal, lists the plan and asks first.")

    @property
    def selects(self) -> bool:
        return self.search_type not in SELECTING_NOTHING
