"""What a report says of a search: its plan, its steps, and the fits that went wrong."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby, islice

from matplotlib.artist import Artist

from covaria.registry.records import Candidate, Decision, Fit
from covaria.runtime.display import Table, counted, decimals
from covaria.runtime.report.canvas import BLUE, INK, ORANGE, Canvas, grid, plain_ticks
from covaria.runtime.report.intervals import label_rows
from covaria.runtime.report.page import Caution, Chart, Heading, Item
from covaria.runtime.results.search import SearchRun
from covaria.runtime.search.listing import scope_groups
from covaria.runtime.search.scope import Scope
from covaria.runtime.search.steps import shortfall, step_table, variant_text

MOST_STEPS, MOST_IN_STEP, MOST_LISTED = 30, 20, 60
_COLOURS = {"selected": BLUE, "outranked": "#56b4e9", "not significant": "#b4bbc1"}


def summary(search: SearchRun) -> Iterator[Item]:
    base, final, tests = search.base, search.final, search.stored.rows(Candidate)
    if final.estimates:
        yield f"Selected: {variant_text(final.fit) or 'no relation'}."
    rows = [
        (
            model.role,
            variant_text(model.fit) or "none",
            model.status.replace("_", " "),
            *map(decimals, (model.ofv, model.aic, model.bic)),
        )
        for model in ((base, final) if final.estimates else (base,))
    ]
    title = f"The search made {counted(len(tests), 'test')} between these models"
    header = ("model", "variant" if search.choices else "relations", "fit", "OFV", "AIC", "BIC")
    yield Table(title if final.estimates else "The base model", header, "<<<>>>", rows)
    yield from (
        Caution(note.replace("`covaria calibrate`", "A calibration")) for note in search.notes
    )


def plan(scope: Scope) -> Table:
    """The headings and lines that `covaria check` prints."""
    rows = []
    for title, lines in scope_groups(scope).items():
        more = [f"and {len(lines) - MOST_LISTED:,} more"] * (len(lines) > MOST_LISTED)
        shown = [*lines[:MOST_LISTED], *more]
        cells = shown if any(": " in line for line in shown) else ["; ".join(shown)]
        rows += [("" if place else title, cell) for place, cell in enumerate(cells)]
    return Table("", (), "<<", rows)


def steps(search: SearchRun) -> Iterator[Item]:
    rows = [
        (f"{row.phase} {row.step or ''}", row.relation or "", _words(row.decision), row.reason)
        for row in search.stored.rows(Decision)
        if row.decision not in ("set_aside", "excluded") or row.phase == "backward"
    ]
    yield Table("Decisions", ("step", "relation", "decision", "reason"), "<<<<", rows)
    yield search.best_models()
    groups = groupby(search.stored.rows(Candidate), lambda test: (test.phase, test.step))
    for (phase, step), tests in islice(groups, MOST_STEPS):
        yield from _step(phase, step, list(tests))
    if later := sum(1 for _ in groups):
        yield f"The tests of {counted(later, 'later step')} are in the view candidates."


def trouble(search: SearchRun) -> Iterator[Item]:
    fits, tests = search.stored.rows(Fit), search.stored.rows(Candidate)
    statuses = Counter(fit.status for fit in fits)
    retries = [fit for fit in fits if fit.attempt > 1]
    failed = [test for test in tests if test.decision == "failed"]
    yield (
        f"The search made {counted(len(fits), 'fit')} "
        f"({', '.join(f'{_words(status)}: {n:,}' for status, n in statuses.items())}). "
        f"Retries: {len(retries):,}. Attempts that were not valid: "
        f"{sum(bool(fit.cause) for fit in fits):,}. Tests without a valid fit: {len(failed):,}."
    )
    rows = [(f"{test.phase} {test.step}", test.relation, str(test.fit)) for test in failed]
    title = "Tests that failed, and say nothing of their relations"
    yield Table(title, ("step", "relation", "last fit"), "<<>", rows)
    attempts = [
        (
            str(fit.fit),
            variant_text(fit) or "none",
            str(fit.attempt),
            fit.reason or "",
            decimals(fit.ofv),
            fit.explanation or fit.message or _words(fit.status),
        )
        for fit in fits
        if fit.cause or (fit.attempt > 1 and fit.purpose == "model")
    ]
    header = ("fit", "relations", "attempt", "why it was made", "OFV", "outcome")
    yield Table("Retries, and attempts that were not valid", header, "><><><", attempts)


def _step(phase: str, step: int, tests: Sequence[Candidate]) -> Iterator[Item]:
    moves = phase in ("single", "pair") or any(test.edits for test in tests)
    stepwise, sign = moves or phase in ("forward", "backward"), -1 if phase == "backward" else 1
    name = f"{phase} step {step}" if stepwise else "tests against the selected model"
    order = shortfall if moves else lambda test: sign * _log_p(test, sign)
    ranked = sorted(tests, key=lambda t: (t.decision not in ("added", "dropped"), order(t)))
    shown = ranked[:MOST_IN_STEP]
    which = "weakest" if sign < 0 else "strongest"
    part = f": the {len(shown)} {which} of {len(tests):,} tests" * (len(shown) < len(tests))
    yield Heading(name.capitalize())
    more = {
        "threshold": lambda test: decimals(test.critical),
        "fit": lambda test: "on a boundary: " * (test.status == "boundary") + str(test.fit),
    }
    table = step_table(shown, more)
    yield table._replace(title=f"{name.capitalize()}{part}", rows=table.rows[1:])
    caption = f"{name.capitalize()}{part}. dOFV is the OFV without a change less that with it."
    yield Chart(f"{phase}-{step}", caption, partial(_bars, shown))


def _log_p(test: Candidate, sign: int) -> float:
    """A failed test sorts last."""
    return sign * float("inf") if test.log_p is None else test.log_p


def _bars(tests: Sequence[Candidate]) -> Canvas:
    canvas, (axes,) = grid(1, 1, 0.19 * len(tests) + 0.72)
    key: dict[str, Artist] = {}
    for y, test in enumerate(tests):
        if test.delta_ofv is None:
            axes.text(0, y, " failed", color=ORANGE, va="center")
        else:
            (key[test.outcome],) = axes.barh(y, test.delta_ofv, 0.62, color=_COLOURS[test.outcome])
    critical = [test.critical or 0 for test in tests]
    edges = [y - 0.5 for y in range(len(tests) + 1)]
    key["threshold"] = axes.stairs(
        critical, edges, orientation="horizontal", baseline=None, color=INK, lw=0.9, ls="--"
    )
    label_rows(axes, [test.relation for test in tests])
    left, right = axes.get_xlim()
    reach = max(10, min(right, 100), -2 * min(critical))
    left = max(left, -reach)  # A simpler form may lose thousands.
    axes.set_xlabel("dOFV")
    if right > 100:  # The threshold would be lost beside the axis.
        axes.set_xscale("symlog", linthresh=10)
        axes.set_xticks([0, 5, *(m * 10**k for k in range(1, 8) for m in (1, 2, 5))])
        axes.set_xlabel("dOFV (log scale above 10)")
        plain_ticks(axes.xaxis)
    axes.set_xlim(min(0, left), right)
    axes.grid(axis="x")
    canvas.key([(handle, name.capitalize()) for name, handle in key.items()])
    return canvas


def _words(name: str) -> str:
    return name.replace("_", " ")
