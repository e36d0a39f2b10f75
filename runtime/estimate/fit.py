"""One fit: a job in, a result with a status out. A fit with a symptom tries other starts."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

from covaria.runtime.estimate.descent import HOPELESS, Approach
from covaria.runtime.estimate.flip_flop import is_slow, swapped_start
from covaria.runtime.estimate.job import FitJob, FitResult, Modes
from covaria.runtime.estimate.problem import Problem
from covaria.runtime.estimate.shared_modes import explored
from covaria.runtime.estimate.single import OUT_OF_REACH, Single, fit_once
from covaria.runtime.estimate.starts import Start, other_starts

APART = 0.1
"""OFVs that differ by more than this belong to different optima."""
SAME = 0.002
"""A later start must end this much lower to be kept."""
CONFIRMATIONS = 3
"""Scattered starts are tried until this many starts have ended at the lowest OFV."""
MOST_WIDE_SEARCHES, MOST_AFRESH = 100, 3
CROSSED = "a first optimum had absorption slower than elimination, unlike the start; this is lower"
SLOW_START = (
    "absorption is slower than elimination, as at the start; "
    "with the two swapped the OFV is {:.2f} lower, so start there if that is what you mean"
)


def fit(problem: Problem, job: FitJob) -> FitResult:
    first = fit_once(problem, job, Approach(staged=not job.warm))
    doubted = not (job.warm or _has_lost(problem, job, first))
    if not first.optimised or not (doubted or problem.control.min_starts > 1):
        return first.result
    trials = _Trials(problem, job, first)
    if doubted:
        trials.swap()
    trials.scatter((first.symptom.text or trials.kept.symptom.text) if doubted else "")
    if doubted:
        trials.swap()
        trials.search_afresh()
    return trials.result()


def _has_lost(problem: Problem, job: FitJob, end: Single) -> bool:
    """Whether other starts would miss the goal too. A part that the data do not need runs off from
    any start, and a sound optimum that is far too high shows a model that does not fit."""
    if not (job.goal and end.result.converged):
        return False
    far = job.goal.shortfall(end.ofv) > OUT_OF_REACH * problem.table.n_subjects
    return job.goal.adds_nothing(end.ofv) or (far and not end.result.undetermined)


class _Trials:
    def __init__(self, problem: Problem, job: FitJob, first: Single) -> None:
        self.problem, self.job, self.kept = problem, job, first
        self.ends = {first: Start(job.start, "")}
        self.swapped: list[float] = []
        """The OFVs of the ends on either side of each swap of absorption and elimination."""
        self.slow: dict[Single, bool] = {}

    def run(self, start: Start, modes: Modes | None = None) -> Single:
        job = replace(self.job, start=start.values, warm=False, modes=modes)
        end = fit_once(self.problem, job, Approach(start.staged, start.near, self.kept.ofv))
        self.ends[end] = start
        self.kept = self._lowest()
        return end

    def swap(self) -> None:
        kept = self.kept
        if kept.result.converged and all(abs(kept.ofv - ofv) > APART for ofv in self.swapped):
            self.swapped.append(kept.ofv)
            if start := swapped_start(self.problem, self.job, kept.result):
                how = "absorption and elimination swapped"
                self.swapped.append(self.run(Start(start, how, near=True)).ofv)

    def scatter(self, symptom: str) -> None:
        control = self.problem.control
        most = max(control.min_starts, control.max_starts if symptom else 1)
        if len(self.ends) >= most:
            return
        for start in other_starts(self.problem, self.job, lambda: self.kept, list(self.ends)):
            costly = sum(end.wide_searches for end in self.ends) > MOST_WIDE_SEARCHES
            enough = costly or (start.scattered and self._confirmed())
            if len(self.ends) >= (control.min_starts if enough else most):
                return
            how = f"{start.how}, after {symptom or 'minStarts'}"
            modes = self.kept.modes if start.near and start.scattered else None
            self.run(start._replace(how=how), modes)

    def search_afresh(self) -> None:
        """Whatever starts from the estimates searches for modes anew. If that gave a lower OFV,
        a search would credit the gain to each of its candidates."""
        for _ in range(min(self.problem.control.max_starts - 1, MOST_AFRESH)):
            kept = self.kept
            if not (kept.modes and kept.result.converged):
                return
            there = explored(self.problem, self.job.at(kept.result))
            if not (there.warm and there(there.parameters.start).ofv < kept.ofv - APART):
                return
            self.run(Start(kept.result.estimates, "lower modes at the estimates"), there.modes)
            if self.kept is kept:
                return

    def _confirmed(self) -> bool:
        """Whether enough unrelated starts have ended at the lowest OFV, and none just above it."""
        kept, (*earlier, last) = self.kept, self.ends
        first = next(iter(self.ends))
        same = first.ofv < kept.ofv + APART
        symptom = first.symptom if same and not kept.symptom.text else kept.symptom
        if symptom.passing and self.ends[last].scattered:
            return last.ofv > min(end.ofv for end in earlier) - APART
        if symptom.of_events and all(end.ofv < kept.ofv + APART for end in self.ends):
            return True
        gaps = [
            end.ofv - kept.ofv
            for end, start in self.ends.items()
            if start.scattered or not start.near
        ]
        agreeing = sum(abs(gap) < APART for gap in gaps)
        crowded = kept.rough and any(APART < gap < HOPELESS for gap in gaps)
        return agreeing >= CONFIRMATIONS + bool(kept.astray) and not crowded

    def _lowest(self) -> Single:
        """An end that converged has a small lead over one that did not."""
        best, *others = self._on_meant_side()
        for end in others:
            lead = APART * (end.result.converged - best.result.converged)
            best = end if end.ofv < best.ofv - SAME + lead else best
        return best

    def _on_meant_side(self) -> list[Single]:
        """With one compartment, ka and k keep the order of the start, or of a sound first end."""
        ends = list(self.ends)
        if not self.problem.compiled.layout.plain_oral:
            return ends
        sound = [end for end in ends if end.result.converged and not end.result.undetermined]
        sides = {self._starts_slow, *(self._is_slow(end) for end in sound if end is ends[0])}
        if sides.isdisjoint(map(self._is_slow, sound)):
            return ends
        return [end for end in ends if self._is_slow(end) in sides]

    @cached_property
    def _starts_slow(self) -> bool:
        return is_slow(self.problem, self.job, self.job.start)

    def _is_slow(self, end: Single) -> bool:
        if end not in self.slow:
            self.slow[end] = is_slow(self.problem, self.job, end.result.estimates)
        return self.slow[end]

    def result(self) -> FitResult:
        kept, results = self.kept, {end: end.result for end in self.ends}
        if len(results) == 1:
            return kept.result
        for end, start in list(self.ends.items())[1:]:
            results[end] = replace(end.result, start=start.values, reason=start.how)
        message = "; ".join(filter(None, [kept.result.message, self._disagreement(kept)]))
        return replace(results.pop(kept), message=message, others=tuple(results.values()))

    def _disagreement(self, kept: Single) -> str:
        first, *_ = ended = [end for end in self.ends if end.result.converged] or [kept]
        apart = [end for end in ended if abs(end.ofv - kept.ofv) > APART]
        if not apart:
            return ""
        rival = min(apart, key=lambda end: end.ofv)
        if self.problem.compiled.layout.plain_oral:
            if self._starts_slow and self._is_slow(kept) and rival.ofv < kept.ofv:
                return SLOW_START.format(kept.ofv - rival.ofv)
            if self._is_slow(first) and not self._is_slow(kept):
                return CROSSED
        side = "higher" if rival.ofv > kept.ofv else "lower, with ka and k swapped"
        return (
            f"{len(ended) - len(apart)} of {len(self.ends)} starts ended here; another optimum is "
            f"{abs(rival.ofv - kept.ofv):.2f} {side} "
            f"({_differences(rival.result.estimates, kept.result.estimates)})"
        )


def _differences(theirs: Mapping[str, float], ours: Mapping[str, float]) -> str:
    def closeness(name: str) -> float:
        return -abs(ours[name] - theirs[name]) / (abs(ours[name]) + abs(theirs[name]) + 0.1)

    most = sorted(ours, key=closeness)[:3]
    return ", ".join(f"{name} {theirs[name]:.3g} for {ours[name]:.3g}" for name in most)
