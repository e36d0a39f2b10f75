"""A run that works on another run's final model. It is recorded with that run as its parent.

def perform(request: Request) -> InfluenceRun:
    with examining("influence", request) as run:
        refit = partial(without_subject, run.final.attempt)
        run.session.add(SUBJECTS.of(summed_up(run.each("subject left out", refit, n, Refit))))
    return InfluenceRun(run.session.stored)
"""

from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from operator import call
from typing import Any, TypeVar, cast

from covaria.compiler.errors import Refusal
from covaria.compiler.sources import source_digest
from covaria.compiler.study.plan import MOST_REPLICATES
from covaria.registry import records
from covaria.runtime.runs.batch import VERSIONS, Series, Work, computed
from covaria.runtime.runs.facts import from_json
from covaria.runtime.runs.fitted import Fitted
from covaria.runtime.runs.inputs import Inputs
from covaria.runtime.runs.location import AnyRun, File, read, read_run
from covaria.runtime.runs.outputs import output_of_run
from covaria.runtime.runs.replicates import Count, Replicates
from covaria.runtime.runs.request import Options, Request, Running
from covaria.runtime.runs.session import Session, key_of, recorded
from covaria.runtime.runs.stored import OF_A_FIT, OF_EVERY_RUN, Stored
from covaria.runtime.study.pool import Pool, open_pool
from covaria.runtime.study.replicate import Seeds

T = TypeVar("T")

REPLICATES = 1000
_NOUNS = {"fit": "fit", "scm": "search"}


def request_about(
    run: AnyRun, running: Running, kinds: Collection[str] = _NOUNS, **options: Any
) -> Request:
    """The parent's own request, with the options of the run that examines it.

    JSON must hold the options. `replicates` and `seed` are checked; a seed of None is the spec's.
    """
    with read_run(run, running.get("registry")) as (reader, run_id):
        stored = Stored.read(reader, run_id)
        if stored.run.kind not in kinds or stored.status != "completed":
            noun = " or ".join(_NOUNS[kind] for kind in kinds)
            cause = f"run {run_id} ({stored.run.kind}, {stored.status}) is no finished {noun}"
            raise Refusal(cause, f"Name a {noun}: `covaria runs` lists them.")
        reader.require_unchanged(run_id, *OF_EVERY_RUN, *OF_A_FIT)
        own = Request.again(reader, stored)
    if not 1 <= options.get("replicates", 1) <= MOST_REPLICATES:
        raise Refusal(f"replicates is {options['replicates']}", f"Give 1 to {MOST_REPLICATES:,}.")
    if options.get("seed", 0) is None:
        options["seed"] = stored.settings["control"]["seed"]
    if options.get("seed", 0) < 0:
        raise Refusal("the seed is negative", "Give 0 or more.")
    asked = Request.of("", cast(Options, {**running, "registry": reader.path}))
    asked = replace(asked, file=own.file, text=own.text, overrides=own.overrides, files=own.files)
    return replace(asked, parent=run_id, options=options)


def check_output(out: File | None, request: Request) -> None:
    """Refuses, before any work, a file that is an input of the run to be examined."""
    if out and request.parent:
        with read(request.registry) as reader:
            parent = Stored.read(reader, request.parent)
        output_of_run(out, parent)


@contextmanager
def examining(kind: str, request: Request, more_files: bool = False) -> Iterator["Examination"]:
    """A run that reads `more_files` than its parent calls `accept` once it has."""
    with recorded(kind, request) as session, ExitStack() as workers:
        examination = Examination(session, workers)
        if not more_files:
            examination.accept()
        yield examination


class Examination:
    def __init__(self, session: Session, workers: ExitStack) -> None:
        self.session, self.options = session, session.request.options
        self._workers, self._pool, self._scenarios = workers, cast(Pool | None, None), 0
        request = session.request
        assert request.parent
        with read(request.registry) as reader:
            self.parent = Stored.read(reader, request.parent, *OF_A_FIT)
        self.inputs = Inputs.of(request, search=self.parent.run.kind == "scm")
        """Those of the parent's spec. The final model's own are `final.inputs`."""
        roles = {model.role: model.fit for model in self.parent.rows(records.Model)}
        (fit,) = (row for row in self.parent.rows(records.Fit) if row.fit == roles["final"])
        with session.timing("compile"):
            self.final = Fitted.of(self.inputs, fit, self.parent)
        self.seed: int = self.options.get("seed", self.inputs.control.seed)
        self._key = key_of(self.inputs.key, request.spec_text, request.overrides, fit.estimates)

    def accept(self) -> None:
        self.session.accept(self.inputs.setup._replace(key=self._key, seed=self.seed))

    @property
    def parameters(self) -> list[records.Parameter]:
        """The final model's table of estimates."""
        return [row for row in self.parent.rows(records.Parameter) if row.role == "final"]

    def each(
        self,
        label: str,
        work: "partial[T]",
        count: int,
        kind: type[T],
        *depends: object,
    ) -> list[T | None]:
        """Calls `work(number, rng, log)` on the workers, for the numbers 1 to `count`.

        Each answer is stored as a replicate, with the fits that `log` heard of, and is reused by
        any run with the same parent, seed, label and `depends`. So `depends` holds, as JSON can,
        all else that `work` reads. A `Refusal` from it is recorded as a failure, and gives None.
        """
        code, answers = source_digest(work.func.__module__), list[T | None]()
        series = self.series(label, partial(computed, work), count, code, *depends)

        def keep(_: int, details: dict[str, str]) -> None:
            (text,) = details.values()
            answers.append(from_json(kind, text) if text else None)

        self.replicate([series], keep)
        return answers

    def series(self, label: str, work: Work, count: int, *depends: object) -> Series:
        """The next scenario."""
        self._scenarios += 1
        factors = {"data": label}
        seeds = Seeds.of(self.seed, factors)
        key = key_of(VERSIONS, self.session.kind, self._key, seeds.text(0), *depends)
        return Series(self._scenarios, label, factors, key, seeds, count, work)

    def replicate(self, series: Sequence[Series], count: Count) -> None:
        """The workers that the first call starts serve the later ones."""
        replicates, request = Replicates(self.session, series), self.session.request
        if self._pool is None and replicates.left:
            pool = open_pool(request.workers, request.scheduler, replicates.left)
            self._pool = self._workers.enter_context(pool)
        replicates.run(self._pool or partial(map, call), count)
