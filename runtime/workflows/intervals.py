"""Other intervals of a final model's estimates: by bootstrap, SIR or likelihood profile."""

from collections.abc import Mapping, Sequence
from functools import partial
from hashlib import sha256
from math import ceil, inf
from typing import Unpack

import numpy as np

from covaria.compiler.errors import Refusal, nearest
from covaria.runtime.analysis import importance, refits
from covaria.runtime.display import counted
from covaria.runtime.results.intervals import (
    COUNTS,
    INTERVALS,
    METHOD,
    REMARKS,
    IntervalsRun,
    ParameterInterval,
)
from covaria.runtime.runs.examination import Examination, examining, request_about
from covaria.runtime.runs.facts import ESTIMATE_KEYS
from covaria.runtime.runs.location import AnyRun
from covaria.runtime.runs.parameters import back_function
from covaria.runtime.runs.request import Request, Running, several
from covaria.runtime.study.stability import LEAST_FOR_INTERVAL

SAMPLES, FEWEST_SAMPLES, MOST_SAMPLES = 2000, 200, 100_000
MOST_ROUNDS, LEAST_EFFECTIVE = 12, 100
LOWER_OPTIMUM = 0.1
_SHARES = (0.5, 0.025, 0.975)

Found = Mapping[str, Sequence[float | None]]
"""By parameter: the median, the lower end and the upper end."""


def sir(
    run: AnyRun = "last",
    *,
    samples: int = SAMPLES,
    seed: int | None = None,
    **running: Unpack[Running],
) -> IntervalsRun:
    """Intervals by sampling importance resampling, which refits nothing.

    Rounds of `samples` draws follow each other until they are worth half as many independent ones.
    """
    if not FEWEST_SAMPLES <= samples <= MOST_SAMPLES:
        raise Refusal(f"samples is {samples}", f"Give {FEWEST_SAMPLES} to {MOST_SAMPLES:,}.")
    return by_sir(request_about(run, running, samples=samples, seed=seed))


def profile(
    run: AnyRun = "last", *, parameters: str | Sequence[str] = (), **running: Unpack[Running]
) -> IntervalsRun:
    """Intervals by likelihood profile, of these parameters or of all that were estimated."""
    names = [*dict.fromkeys(several(parameters))]
    return by_profile(request_about(run, running, parameters=names))


def by_bootstrap(request: Request) -> IntervalsRun:
    with examining("bootstrap", request) as run:
        final, count = run.final.attempt, run.options["replicates"]
        refits.require_optimum(final)
        work = partial(refits.resampled, final, run.strata())
        answers = run.each("refits", work, count, dict[str, float], run.options["strata"])
        fits = [answer for answer in answers if answer is not None]
        values = {n: [fit[n] for fit in fits if n in fit] for n in final.result.estimated}
        enough = {name: v for name, v in values.items() if len(v) >= LEAST_FOR_INTERVAL}
        remarks = [
            f"The model was fitted to {counted(count, 'sample')} of subjects, drawn with "
            f"replacement. {len(fits):,} fits succeeded, and {count - len(fits):,} failed.",
            *(
                f"{len(fits) - len(v):,} samples say nothing of {name}, and are left out of its "
                "interval. Stratify by its covariate to keep every level."
                for name, v in values.items()
                if len(v) < len(fits)
            ),
        ]
        if len(enough) < len(values):
            remarks.append(f"An interval needs {LEAST_FOR_INTERVAL} values.")
        if not fits:
            run.session.fail("bootstrap", "No sample of subjects had a valid fit.")
        found = {name: np.quantile(v, _SHARES).tolist() for name, v in enough.items()}
        record(run, "bootstrap", found, remarks, replicates=count, failed=count - len(fits))
    return IntervalsRun(run.session.stored)


def by_sir(request: Request) -> IntervalsRun:
    with examining("sir", request) as run:
        final, samples = run.final.attempt, run.options["samples"]
        refits.require_unpenalised(final)
        if not final.result.estimated:
            raise Refusal("every parameter of the model is fixed", "Free some, and fit it again.")
        sampler, rng = importance.Sampler(final), np.random.default_rng(run.seed)
        while sampler.effective < samples / 2 and len(sampler.proposals) < MOST_ROUNDS:
            draws = sampler.draw(samples, rng)
            shares = run.each(
                f"round {len(sampler.proposals)}",
                partial(importance.evaluated, final, draws),
                ceil(len(draws) / importance.AT_ONCE),
                list[float],
                sha256(draws.tobytes()).hexdigest(),
            )
            ofvs = [inf if ofv is None else ofv for share in shares for ofv in share or ()]
            sampler.add(np.array(ofvs))
        effective, rounds = round(sampler.effective), len(sampler.proposals)
        remark = (
            f"{counted(sampler.draws, 'draw')} in {counted(rounds, 'round')} are worth "
            f"{effective:,} independent ones. {sampler.failed or 'None'} of them failed."
        )
        if effective < LEAST_EFFECTIVE:
            advice = "Give more samples, or fix the parameters that the data do not determine."
            run.session.fail("sir", f"The draws are too few for intervals. {advice}")
        found = sampler.percentiles(_SHARES) if effective >= LEAST_EFFECTIVE else {}
        counts = {"draws": sampler.draws, "effective": effective, "failed": sampler.failed}
        record(run, "SIR", found, [remark], **counts)
    return IntervalsRun(run.session.stored)


def by_profile(request: Request) -> IntervalsRun:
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
        record(run, "profile", found, remarks, fits=fits, failed=failed)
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


def record(
    run: Examination, method: str, found: Found, remarks: Sequence[str] = (), **counts: int
) -> None:
    rows = []
    for row in run.parameters:
        if row.name in found:
            median, lower, upper = found[row.name]
            transform, back = back_function(run.final.model, row)
            ends = -inf if lower is None else lower, inf if upper is None else upper
            shown = back(row.estimate), None if median is None else back(median), *map(back, ends)
            names = run.parent.keyed(row.name), row.name
            rows.append(
                ParameterInterval(*names, row.estimate, median, lower, upper, transform, *shown)
            )
    run.session.add(
        METHOD.of(method), INTERVALS.of(rows), REMARKS.of([*remarks]), COUNTS.of(counts)
    )
