"""Intervals of a final model's estimates, by likelihood profile."""

from collections.abc import Sequence
from functools import partial
from math import inf
from typing import Unpack

from covaria.compiler.errors import Refusal, nearest
from covaria.runtime.analysis import refits
from covaria.runtime.display import counted
from covaria.runtime.results.intervals import (
    IntervalsRun,
)
from covaria.runtime.runs.examination import Examination, examining, request_about
from covaria.runtime.runs.facts import ESTIMATE_KEYS
from covaria.runtime.runs.location import AnyRun
from covaria.runtime.runs.request import Request, Running, several
from covaria.runtime.workflows.intervals import record_intervals

LOWER_OPTIMUM = 0.1


def profile(
    run: AnyRun = "last", *, parameters: str | Sequence[str] = (), **running: Unpack[Running]
) -> IntervalsRun:
    """Intervals by likelihood profile, of these parameters or of all that were estimated."""
    names = [*dict.fromkeys(several(parameters))]
    return perform(request_about(run, running, parameters=names))


def perform(request: Request) -> IntervalsRun:
    with examining("profile", request) as run:
        final = run.final.attempt
        refits.require_optimum(final)
        names, joined = _to_profile(run)
        answers = run.each(
            "profile", partial(refits.profiled, final, names), len(names), refits.Ends, names
        )
        ends = {name: answer for name, answer in zip(names, answers, strict=True) if answer}
        fits, failed = (sum(e.fits for e in ends.values()), sum(e.failed for e in ends.values()))
        remarks = [
            "Each end is where the OFV has risen by 3.84 with all else fitted again, or the "
            "parameter's limit if it never does.",
            f"{failed or 'None'} of {counted(fits, 'fit')} failed.",
        ]
        if doubtful := [name for name in names if name not in ends or ends[name].failed]:
            remarks.append(
                f"So the intervals of {', '.join(doubtful)} may be too short, or missing."
            )
        if joined:
            remarks.append(
                f"Entries of an omega block have no profile; sir gives them: {', '.join(joined)}."
            )
        lows = [e.lowest for e in ends.values() if e.lowest is not None]
        if (gain := final.ofv - min(lows, default=inf)) > LOWER_OPTIMUM:
            run.session.fail(
                "profile",
                f"A fit ended {gain:.2f} below the run's OFV, so the run missed its optimum and "
                "these intervals do not hold. That fit's values are in the view estimates.",
            )
        found = {name: (None, e.lower, e.upper) for name, e in ends.items()}
        record_intervals(run, "profile", found, remarks, fits=fits, failed=failed)
    return IntervalsRun(run.session.stored)


def _to_profile(run: Examination) -> tuple[list[str], list[str]]:
    """Those that can be held alone, and those that were passed over."""
    keys, free = run.parent[ESTIMATE_KEYS], run.final.attempt.result.estimated
    asked = [keys.get(name, name) for name in run.options["parameters"]]
    blocks = (block for block in run.final.model.omegas if len(block.etas) > 1)
    joined = [name for block in blocks for name in block.entries if name in free]
    for name in asked:
        if name not in free:
            remedy = f"{nearest(name, free)}It estimated {', '.join(free)}."
            raise Refusal(f"the model has no estimate of {name}", remedy)
        if name in joined:
            raise Refusal(f"{name} is an entry of an omega block", "Use sir or bootstrap for it.")
    return (asked, []) if asked else ([name for name in free if name not in joined], joined)
