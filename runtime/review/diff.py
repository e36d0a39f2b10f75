"""What differed between two runs: spec, settings, data, versions, decisions and estimates."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import unified_diff
from typing import Any

from covaria.registry.compare import Divergence, Side, divergences
from covaria.registry.reader import Reader
from covaria.registry.records import Fit, Model, Run, Setup
from covaria.runtime.display import Part, Shown, Table, Verbatim, plain
from covaria.runtime.runs.facts import FILES
from covaria.runtime.runs.location import AnyRun, File, id_of, read_run
from covaria.runtime.runs.stored import Stored

Changes = Mapping[str, tuple[Any, Any]]
_MOST_SHOWN = 10


@dataclass(frozen=True, repr=False)
class Difference(Shown):
    runs: tuple[str, str]
    spec: str
    """A unified diff."""
    settings: Changes
    data: Changes
    versions: Changes
    results: Changes
    decisions: Sequence[Divergence]
    """The first decision that differed; in a study, that of each search."""

    def to_dict(self) -> dict[str, Any]:
        return vars(self) | {"decisions": [decision._asdict() for decision in self.decisions]}

    def parts(self) -> Iterator[Part]:
        yield Verbatim(self.spec) if self.spec else "The spec's text is the same."
        sections = {
            "settings": self.settings,
            "data": self.data,
            "versions": self.versions,
            "results": self.results,
        }
        for title, changes in sections.items():
            rows = [(name, *map(plain, values)) for name, values in changes.items()]
            yield Table("", (title, *self.runs), "<<<", rows)
        yield from divergence_parts(self.decisions, self.runs)
        same = [title for title, changes in sections.items() if not changes]
        if same := same + ["decisions"] * (not self.decisions):
            yield f"No difference in {', '.join(same)}."


def diff(first: AnyRun, second: AnyRun, *, registry: File | None = None) -> Difference:
    """Compares two recorded runs."""
    with read_run(first, registry) as (reader, run_id):
        a, b = (Stored.read(reader, reader.resolve(run), Model) for run in (run_id, id_of(second)))
        results = changes(_results(reader, a), _results(reader, b))
        decisions = divergences(reader.connection, Side(a.run_id), Side(b.run_id))
    texts = [stored.run.spec_text.splitlines() for stored in (a, b)]
    return Difference(
        (a.run_id, b.run_id),
        "\n".join(unified_diff(texts[0], texts[1], a.run_id, b.run_id, n=1, lineterm="")),
        changes(settings(a), settings(b)),
        changes(_data(a), _data(b)),
        changes(versions(a.run), versions(b.run)),
        results,
        decisions,
    )


def changes(first: Mapping[str, Any], second: Mapping[str, Any]) -> Changes:
    pairs = {name: (first.get(name), second.get(name)) for name in {**first, **second}}
    return {name: pair for name, pair in pairs.items() if pair[0] != pair[1]}


def versions(run: Run) -> dict[str, str]:
    own = {"Covaria": run.covaria_version, "engine": run.engine_version}
    return {**own, "Python": run.python_version, **run.libraries, "platform": run.platform}


def divergence_parts(found: Sequence[Divergence], sides: Sequence[str]) -> Iterator[Part]:
    rows = [
        (place_text(*row[:3]) or "search", row.first or "none", row.second or "none")
        for row in found[:_MOST_SHOWN]
    ]
    yield Table("The first decision that differed", ("in", *sides), "<<<", rows)
    if len(found) > _MOST_SHOWN:
        yield f"Decisions differed in {len(found):,} searches; --json lists them all."


def place_text(scenario: int | None, replicate: int | None, procedure: str | None) -> str:
    return "" if replicate is None else f"scenario {scenario}, replicate {replicate}, {procedure}"


def settings(stored: Stored) -> dict[str, Any]:
    """Blocks that only one of the runs has show as differences too."""
    run = stored.run
    asked = {"kind": run.kind, "--set": [*run.overrides], "options": run.options}
    return asked | dict(_flattened(stored.settings))


def _flattened(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in settings.items():
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def _data(stored: Stored) -> dict[str, Any]:
    setup = stored.one(Setup)
    sizes = {"subjects": setup.n_subjects, "observations": setup.n_observations} if setup else {}
    files = stored[FILES]
    return {f"SHA-256 of {name}": file.sha256 for name, file in files.items()} | sizes


def _results(reader: Reader, stored: Stored) -> dict[str, Any]:
    results: dict[str, Any] = {"status": stored.status}
    for model in stored.rows(Model):
        if model.role == "final" and (fit := reader.one(Fit, stored.run_id, fit=model.fit)):
            results |= {f"choice {name}": value for name, value in (fit.edits or {}).items()}
            results |= {"relations": [*fit.relations], "OFV": fit.ofv, **fit.estimates}
    return results
