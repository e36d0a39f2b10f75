"""Intervals of a final model's estimates, by sampling importance resampling."""

from functools import partial
from hashlib import sha256
from math import ceil, inf
from typing import Unpack

import numpy as np

from covaria.compiler.errors import Refusal
from covaria.runtime.analysis import importance, refits
from covaria.runtime.display import counted
from covaria.runtime.results.intervals import (
    IntervalsRun,
)
from covaria.runtime.runs.examination import examining, request_about
from covaria.runtime.runs.location import AnyRun
from covaria.runtime.runs.request import Request, Running
from covaria.runtime.workflows.intervals import SHARES, record_intervals

SAMPLES, FEWEST_SAMPLES, MOST_SAMPLES = 2000, 200, 100_000
MOST_ROUNDS, LEAST_EFFECTIVE = 12, 100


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
    return perform(request_about(run, running, samples=samples, seed=seed))


def perform(request: Request) -> IntervalsRun:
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
        found = sampler.percentiles(SHARES) if effective >= LEAST_EFFECTIVE else {}
        counts = {"draws": sampler.draws, "effective": effective, "failed": sampler.failed}
        record_intervals(run, "SIR", found, [remark], **counts)
    return IntervalsRun(run.session.stored)
