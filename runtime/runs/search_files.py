"""runSCM's output files: the tables, the log, and each accepted step's model."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import count
from pathlib import Path

from covaria.compiler.errors import Refusal
from covaria.compiler.search.plan import SearchPlan
from covaria.compiler.spec import Spec, read_spec, spec_text
from covaria.registry.csv_text import save_csv
from covaria.runtime.display import as_text
from covaria.runtime.runs.search_tables import COLUMNS, deciding_tests, table_rows
from covaria.runtime.search.listing import scope_lines
from covaria.runtime.search.models import model_of
from covaria.runtime.search.results import Attempt, SearchResult
from covaria.runtime.search.steps import step_table

_LOG_WIDTH = 200
_MOVES = ("added", "dropped", "included")


def check_output(plan: SearchPlan) -> None:
    """Refuses an `outputDir` that is in use. Call it before the first fit."""
    if plan.settings.save_models and plan.settings.output_dir is not None:
        folder = Path(plan.settings.output_dir)
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            remedy = "Name a new folder, or remove outputDir to get a numbered one."
            raise Refusal(f"outputDir {folder} exists, and is never overwritten", remedy, plan.at)


def save_files(result: SearchResult, spec: Spec, data_file: Path | None) -> Path | None:
    """The folder that was written, or None without `saveModels`.

    The saved specs name `data_file`. Without one, as for a DataFrame, they need `--data`.
    """
    scope = result.scope
    if not scope.plan.settings.save_models:
        return None
    folder = _new_folder(scope.plan, Path(spec.file).stem or "model")
    data = data_file.resolve().as_posix() if data_file else None

    def save_model(name: str, attempt: Attempt) -> None:
        text = spec_text(_reading(spec, attempt), model_of(attempt), data)
        (folder / f"{name}.model").write_text(text, encoding="utf-8")

    steps = [(test.phase, test.step) for test in result.candidates]
    rows = table_rows(result.candidates)
    save_csv(folder / "scm_all_candidates.csv", COLUMNS, rows)
    save_csv(folder / "scm_step_summary.csv", COLUMNS, table_rows(deciding_tests(result)))
    (folder / "scm_log.txt").write_text("\n".join([*_log(result, spec), ""]), encoding="utf-8")
    accepted = {(d.phase, d.step): d.fit for d in result.decisions if d.decision in _MOVES}
    for (phase, step), attempt in accepted.items():
        name = f"{phase}_step_{step}"
        if attempt and phase != "scope":
            save_model(name, attempt)
        if size := steps.count((phase, step)):
            first = steps.index((phase, step))
            save_csv(folder / f"{name}_table.csv", COLUMNS, rows[first : first + size])
            save_csv(folder / f"{name}_cumulative.csv", COLUMNS, rows[: first + size])
    if not result.failure:
        save_model("final", result.final)
    return folder


def _reading(spec: Spec, attempt: Attempt) -> Spec:
    """With the `data` block of the attempt's own choices."""
    structure = attempt.structure
    return replace(spec, data=read_spec(structure.text).data) if structure.data else spec


def _new_folder(plan: SearchPlan, stem: str) -> Path:
    if plan.settings.output_dir is not None:
        check_output(plan)
        folder = Path(plan.settings.output_dir)
        folder.mkdir(parents=True, exist_ok=True)
        return folder
    prefix = f"{stem}_scm_"
    taken = [
        path.name.removeprefix(prefix) for path in Path().iterdir() if path.name.startswith(prefix)
    ]
    numbers = count(1 + max((int(n) for n in taken if n.isdecimal()), default=0))
    while True:
        folder = Path(f"{prefix}{next(numbers)}")
        with suppress(FileExistsError):  # another search took this number just now
            folder.mkdir()
            return folder


def _log(result: SearchResult, spec: Spec) -> Iterator[str]:
    settings, table = result.scope.plan.settings, result.scope.table
    yield f"Covariate search of {spec.file or 'a model'}"
    yield f"searchType {settings.search_type}, criterion {settings.criterion}"
    yield f"{table.n_observed} subjects, {table.n_observations} observations, {spec.control.est}"
    yield f"Base OFV {result.base.ofv:.3f} ({result.base.result.status})"
    yield from [
        "",
        *scope_lines(result.scope),
        "",
        as_text([step_table(result.candidates)], _LOG_WIDTH),
        "",
    ]
    yield "Decisions"
    for d in result.decisions:
        yield f"  {d.phase} step {d.step}, {d.relation or 'all'} {d.decision}: {d.reason}"
    if faulty := [attempt for attempt in result.attempts if attempt.cause]:
        yield from ["", "Attempts that went wrong"]
        for a in faulty:
            model = str(a.variant) or "base model"
            yield f"  {model}, attempt {a.number}, {a.cause}: {a.message}"
    yield ""
    final = f"Final OFV {result.final.ofv:.3f}: {str(result.final.variant) or 'no relation'}"
    yield result.failure or final
    yield from result.notes
