"""Why a relation or a choice is in a search's final model, or is not."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from covaria.compiler.errors import Refusal, nearest
from covaria.compiler.model.dependence import dependents
from covaria.compiler.search.relation import Relation, read_relation
from covaria.compiler.text.parser import parse_expression
from covaria.compiler.text.syntax import Call, Name
from covaria.registry.errors import DAMAGED
from covaria.registry.query import QueryResult
from covaria.registry.reader import Reader
from covaria.registry.records import Candidate, Decision, Failure, Fit, Model, Replicate, Setup
from covaria.runtime.display import Part, Shown, Table, Verbatim
from covaria.runtime.review.history import History, state_of
from covaria.runtime.runs.location import AnyRun, File, read_run

_KNOWN = """
    SELECT relation FROM candidates WHERE run_id = $1 AND edits IS NULL
    UNION SELECT relation FROM decisions
    WHERE run_id = $1 AND edits IS NULL AND relation IS NOT NULL
    ORDER BY 1
"""
_CHOICES = "SELECT DISTINCT unnest(map_keys(edits)) FROM fits WHERE run_id = ? ORDER BY 1"
_TALLY = """
    SELECT asked || coalesce(' = ' || map_extract(edits, asked)[1], '') AS relation,
        scenario, procedure, count(*) AS tests,
        count(*) FILTER (decision = 'added') AS added,
        count(*) FILTER (decision = 'dropped') AS dropped,
        count(*) FILTER (decision = 'failed') AS failed
    FROM candidates c, unnest(string_split($2, chr(10))) AS t(asked)
    WHERE run_id = $1 AND (
        list_contains(map_keys(edits), asked)
        OR contains('; ' || c.relation || '; ', '; ' || asked || '; ')
    )
    GROUP BY ALL ORDER BY ALL
"""
"""A test of several changes at once counts for each of them."""


@dataclass(frozen=True, repr=False)
class Explanation(Shown):
    run: str
    histories: Sequence[History] = ()
    tally: QueryResult | None = None
    """For a whole study, in place of the histories."""
    written: str = ""
    """That the model's own text holds such an effect, if it does."""

    def to_dict(self) -> dict[str, Any]:
        relations = [history.to_dict() for history in self.histories]
        tally = self.tally and self.tally.dicts()
        return {"run": self.run, "relations": relations, "tally": tally, "written": self.written}

    def parts(self) -> Iterator[Part]:
        yield Verbatim(f"Run {self.run}")
        yield self.written
        for history in self.histories:
            yield from history.parts()
        if self.tally and not self.tally.values:
            yield "No search of this run tested it."
        elif self.tally:
            rows = [[*map(str, row)] for row in self.tally.values]
            yield Table("", self.tally.columns, "<><>>>>", rows)
            yield "Add --scenario and --replicate for the tests of one replicate."


def why(
    run: AnyRun,
    relation: str,
    *,
    scenario: int = 1,
    replicate: int | None = None,
    registry: File | None = None,
) -> Explanation:
    """Every test of a relation or of a choice, such as `delayed` or `eta.ka`.

    `cl ~ wt` stands for all shapes and levels of that pair.
    """
    with read_run(run, registry) as (reader, run_id):
        if lost := reader.one(Failure, run_id, cause=DAMAGED):
            raise Refusal(f"run {run_id} has lost some of its tests", lost.message)
        choices = reader.column(_CHOICES, run_id) if "~" not in relation else []
        texts, rivals, written = (
            ([_choice(reader, run_id, relation, choices)], [], "")
            if choices
            else _relations(reader, run_id, relation)
        )
        if not texts:
            return Explanation(run_id, written=written)
        if replicate is None and reader.column(
            "SELECT 1 FROM replicates WHERE run_id = ? LIMIT 1", run_id
        ):
            found = reader.connection.execute(_TALLY, [run_id, "\n".join(texts)])
            return Explanation(run_id, tally=QueryResult.of(found))
        place = {} if replicate is None else {"scenario": scenario, "replicate": replicate}
        return Explanation(
            run_id, [*_histories(reader, run_id, texts, rivals, place)], written=written
        )


def _choice(reader: Reader, run_id: str, text: str, choices: list[str]) -> str:
    """A covariance may be named in either order."""
    name = text.partition("=")[0].strip()
    for spelling in (name, ":".join(name.split(":")[::-1])):
        if spelling in choices:
            return spelling
    listed = f"Its choices were {', '.join(choices)}."
    if reader.column("SELECT 1 FROM estimates WHERE run_id = ? AND name = ? LIMIT 1", run_id, name):
        raise Refusal(f"{name} was a parameter of run {run_id}, and not a choice", listed)
    raise Refusal(f"run {run_id} never considered {text}", nearest(name, choices) + listed)


def _relations(reader: Reader, run_id: str, relation: str) -> tuple[list[str], list[str], str]:
    """Those that are meant, all of their pair, and what the model's text says of that pair."""
    asked = _asked(relation)
    known = {text: _asked(text) for text in reader.column(_KNOWN, run_id)}
    rivals = [text for text, other in known.items() if other.pair == asked.pair]
    texts = [text for text in rivals if _means(asked, known[text])]
    written = _in_the_text(reader.one(Setup, run_id), asked)
    if texts or written:
        return texts, rivals, written
    if not known:
        remedy = "Name a search by its id, which `covaria runs` lists."
        raise Refusal(f"run {run_id} tested no relation", remedy)
    hint = f"It tested {'; '.join(rivals)}. " if rivals else nearest(relation, known)
    remedy = hint + f"`covaria show {run_id}` shows its tests."
    raise Refusal(f"run {run_id} never considered {relation}", remedy)


def _in_the_text(setup: Setup | None, asked: Relation) -> str:
    if not setup or asked.covariate.lower() not in setup.model_text.lower():
        return ""
    from covaria.compiler.spec import read_spec

    model = read_spec(setup.model_text).model
    columns = {name for name in model.covariates if name.lower() == asked.covariate.lower()}
    if asked.parameter not in dependents(model.statements, columns):
        return ""
    return (
        f"The model's text, as it was given, already makes {asked.parameter} depend on "
        f"{min(columns)}. `covaria relevance` shows by how much."
    )


def _asked(text: str) -> Relation:
    match expr := parse_expression(text, "the relation"):
        case Call("~", (Name(parameter), Name(covariate))):
            return Relation(parameter, "", covariate)
    return read_relation(expr)


def _means(asked: Relation, other: Relation) -> bool:
    return not asked.shape or asked.covers(other) or other.covers(asked)


def _histories(
    reader: Reader, run_id: str, texts: list[str], rivals: list[str], place: dict[str, int]
) -> Iterator[History]:
    fits = {fit.fit: fit for fit in reader.rows(Fit, run_id, **place)}
    tests, decisions = (
        reader.rows(Candidate, run_id, **place),
        reader.rows(Decision, run_id, **place),
    )
    if not decisions:
        raise Refusal(f"run {run_id} has no such replicate", "See the view replicates.")
    finals: dict[str | None, Fit] = {
        row.procedure: fits[row.fit] for row in reader.rows(Replicate, run_id, **place) if row.fit
    }
    if model := reader.one(Model, run_id, role="final"):
        finals[None] = fits[model.fit]
    for procedure in dict.fromkeys(decision.procedure for decision in decisions):
        for text in texts:
            yield History(
                text,
                procedure,
                finals.get(procedure),
                [t for t in tests if t.procedure == procedure and _is_of(text, t, fits)],
                [decision for decision in decisions if decision.procedure == procedure],
                fits,
                rivals,
            )


def _is_of(name: str, test: Candidate, fits: Mapping[int, Fit]) -> bool:
    if test.edits is None:
        return test.relation == name
    return state_of(name, fits[test.fit]) != state_of(name, fits[test.parent_fit])
