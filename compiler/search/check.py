"""From the `scm` block to a plan, checked against the model."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import product

from covaria.compiler.choices.space import Choices
from covaria.compiler.errors import Position, Refusal, nearest
from covaria.compiler.model.definition import Model
from covaria.compiler.model.edit import with_term
from covaria.compiler.model.parameters import back_transform, eta_of
from covaria.compiler.search.entries import Entry, Init, read_entries
from covaria.compiler.search.plan import MOST_RELATIONS, SearchPlan, takes, written_relations
from covaria.compiler.search.relation import Relation
from covaria.compiler.search.settings import SearchSettings
from covaria.compiler.search.shapes import MISSING, SHAPES, Shape, custom_shape, shape_named
from covaria.compiler.settings.table import read_settings
from covaria.compiler.text.parser import parse_expression
from covaria.compiler.text.syntax import (
    Assign,
    Block,
    Call,
    Expr,
    Name,
    Number,
    Statement,
    Text,
    Tilde,
)
from covaria.compiler.text.walk import assigned, names


def read_search(block: Block, model: Model, choices: Choices | None = None) -> SearchPlan:
    lines = [line for line in map(_candidate_line, block.statements) if line]
    others = [statement for statement in block.statements if not _candidate_line(statement)]
    settings = read_settings(SearchSettings, others, block.at)
    places = {s.target: s.at for s in others if isinstance(s, Assign)}
    listed = read_entries(Call("list", tuple(lines)))
    settings = _with_centers(settings, listed)
    absent = _absent(model, choices, settings.search_choices) if choices else set()
    choices = choices if settings.search_choices else None
    if choices and Name("criterion") not in places:
        settings = replace(settings, criterion="bicMixed")
    reader = _Reader(model, settings, _shapes(settings), choices, absent)
    for setting, used in {"shapes": settings.shapes, "inits": settings.starts}.items():
        for name in used:
            shape_named(name, reader.shapes, places.get(Name(setting), block.at))
    candidates = (*listed, *(settings.pairs or _combinations(settings, places, block.at)))
    plan = SearchPlan(
        model,
        settings,
        reader.shapes,
        candidates=tuple(reader.relations(candidates, tested=True)),
        ladders=reader.ladders(candidates),
        initial=tuple(reader.relations(settings.initial, tested=True)),
        included=tuple(reader.relations(settings.included, tested=True)),
        fixed=tuple(reader.relations(settings.fixed)),
        forced_in=reader.relations(settings.forced_in),
        forced_out=reader.relations(settings.forced_out),
        written=written_relations(model, reader.shapes, settings),
        starts=reader.starts,
        places=reader.places,
        at=block.at,
        choices=choices,
    )
    _check(plan, places)
    return plan


@dataclass
class _Reader:
    model: Model
    settings: SearchSettings
    shapes: Mapping[str, Shape]
    choices: Choices | None
    absent: set[str]
    starts: dict[Relation, Init] = field(default_factory=dict)
    places: dict[Relation, Position] = field(default_factory=dict)
    spellings: dict[str, str] = field(default_factory=dict)
    parameters: set[str] = field(default_factory=set)

    def relations(self, entries: Iterable[Entry], tested: bool = False) -> dict[Relation, str]:
        """The entries' relations in sorted order, each with its entry's reason."""
        found = {}
        for entry in entries:
            if entry.parameter not in self.parameters | self.absent:
                forms = self.choices.distinct if self.choices else ()
                if not any(takes(form.model, entry.parameter) for form in forms):
                    with_term(self.model, entry.parameter, Number(0.0), entry.at)  # or refuses
                self.parameters.add(entry.parameter)
            for relation in self._of(entry):
                start = {**self.settings.starts, **entry.starts}.get(relation.shape, Init())
                if tested and (start.fixed or not start.lower <= 0 <= start.upper):
                    cause = f"{relation} cannot be tested: its coefficient cannot be 0"
                    raise Refusal(cause, "Free it, or list it in fixedRelations.", entry.at)
                if relation.shape in entry.starts or relation not in self.starts:
                    self.starts[relation] = start
                self.places.setdefault(relation, entry.at)
                found[relation] = entry.reason
        return dict(sorted(found.items()))

    def ladders(self, entries: Iterable[Entry]) -> dict[tuple[str, str], tuple[Relation, ...]]:
        found: dict[tuple[str, str], tuple[Relation, ...]] = {}
        stepwise = self.settings.search_type in ("scm", "forward", "backward")
        if stepwise and self.settings.shape_order != "rivals":
            for relation in dict.fromkeys(r for entry in entries for r in self._of(entry)):
                if not relation.level:
                    found[relation.pair] = (*found.get(relation.pair, ()), relation)
        return found

    def _of(self, entry: Entry) -> list[Relation]:
        covariate, level = self._column(entry)
        factor = bool(level) or covariate.lower() in map(str.lower, self.settings.factors)
        usual = [name for name in self.settings.shapes if self.shapes[name].factor == factor]
        shapes = entry.shapes or usual or ["cat" if factor else "power"]
        for name in shapes:
            if not shape_named(name, self.shapes, entry.at).factor and level:
                raise Refusal(f"the shape {name} takes no level", "Use cat.", entry.at)
        if entry.parameter in self.absent:
            return []
        covariate = self.spellings.setdefault(covariate.lower(), covariate)
        return [Relation(entry.parameter, name, covariate, level) for name in shapes]

    def _column(self, entry: Entry) -> tuple[str, str]:
        """runSCM names one level of a factor by its indicator column, `sex_female`."""
        declared = (*self.settings.factors, *self.settings.continuous)
        if not entry.level and entry.covariate.lower() not in map(str.lower, declared):
            for factor in sorted(self.settings.factors, key=len, reverse=True):
                if entry.covariate.lower().startswith(factor.lower() + "_"):
                    return factor, entry.covariate[len(factor) + 1 :]
        return entry.covariate, entry.level


def _absent(start: Model, choices: Choices, searched: bool) -> set[str]:
    """Parameters of the text that only other values of the choices use. Their relations lapse."""
    models = [form.model for form in choices.distinct] if searched else [start]
    present = {name for model in models for name in (*model.start, *assigned(model.statements))}
    return {name for block in choices.blocks[1:] for name in assigned(block.statements)} - present


def _candidate_line(statement: Statement) -> Expr | None:
    match statement:
        case Tilde(left, right, None):
            return Call("~", (left, right), at=statement.at)
        case Call("list"):
            return statement
    return None


def _with_centers(settings: SearchSettings, listed: Iterable[Entry]) -> SearchSettings:
    """A pair's `center` is its covariate's. As in runSCM, `centers` comes first."""
    stated, found = set(map(str.lower, settings.centers)), dict[str, float]()
    for entry in (
        *listed,
        *settings.pairs,
        *settings.initial,
        *settings.included,
        *settings.fixed,
        *settings.forced_in,
    ):
        key = entry.covariate.lower()
        if entry.center is None or key in stated:
            continue
        if found.setdefault(key, entry.center) != entry.center:
            cause = f"{entry.covariate} has two centres, {found[key]:g} and {entry.center:g}"
            raise Refusal(cause, "Give it one, which all its relations share.", entry.at)
    return replace(settings, centers={**settings.centers, **found})


def _shapes(settings: SearchSettings) -> dict[str, Shape]:
    custom = {
        name: custom_shape(name, parse_expression(term.value) if isinstance(term, Text) else term)
        for name, term in settings.custom_shapes.items()
    }
    return {**SHAPES, **custom}


def _combinations(
    settings: SearchSettings, places: Mapping[Expr, Position], at: Position
) -> list[Entry]:
    covariates = (*settings.continuous, *settings.factors)
    if (settings.parameters and not covariates) or (
        settings.continuous and not settings.parameters
    ):
        raise Refusal("varsVec and covarsVec or catvarsVec go together", "Set both.", at)
    if len(settings.parameters) * len(covariates) * len(settings.shapes) > MOST_RELATIONS:
        raise Refusal(f"the search has over {MOST_RELATIONS:,} candidates", "List fewer.", at)
    written = Name("varsVec", at=places.get(Name("varsVec"), at))
    return [Entry(*pair, (), written) for pair in product(settings.parameters, covariates)]


def _check(plan: SearchPlan, places: Mapping[Expr, Position]) -> None:
    kind, order = plan.settings.search_type, plan.settings.shape_order
    if plan.choices and (kind not in ("scm", "exhaustive") or order != "rivals"):
        name, value = ("searchType", kind) if order == "rivals" else ("shapeOrder", order)
        remedy = "Remove it, or set searchChoices <- FALSE to hold the choices at their start."
        cause = f'{name} "{value}" does not apply to a search over choices'
        raise Refusal(cause, remedy, places.get(Name(name), plan.at))
    if not (plan.relations or plan.written or plan.choices):
        remedy = "Set varsVec and covarsVec, or list relations such as v ~ power(wt)."
        raise Refusal("the search has no relation to test", remedy, plan.at)
    given = {name for prior in plan.model.priors for name in prior.names}
    for relation, thetas in plan.written.items():
        tested = any(r.covers(relation) or relation.covers(r) for r in plan.relations)
        if (tested or relation in plan.forced_out) and given & {theta.name for theta in thetas}:
            cause = f"the search may drop {relation}, whose coefficient has a prior"
            raise Refusal(cause, "Remove the prior, or rename the coefficient.", plan.at)
    if plan.settings.search_type == "frem":
        _check_frem(plan)
    centred = set(map(str.lower, plan.settings.centers))
    for name in plan.settings.centers:
        # As in runSCM, a centre may outlive its candidates. One that looks misspelt may not.
        hint = nearest(name, set(map(str.lower, plan.covariates)) - centred)
        if hint and name.lower() not in map(str.lower, plan.covariates):
            cause = f"centers names {name}, which no relation uses"
            raise Refusal(cause, hint + "Correct it.", places.get(Name("centers"), plan.at))
    for out in plan.forced_out:
        if any(out.covers(kept) or kept.covers(out) for kept in (*plan.fixed, *plan.forced_in)):
            raise Refusal(f"{out} is forced both in and out", "Keep one.", plan.places[out])
        if not any(out.covers(r) or r.covers(out) for r in (*plan.relations, *plan.written)):
            hint = nearest(str(out), map(str, plan.relations))
            cause = f"{out} is forced out, but is not in the search"
            raise Refusal(cause, hint + "Name one of its relations.", plan.places[out])


def _check_frem(plan: SearchPlan) -> None:
    """Its covariates explain part of an eta, so their terms must add to one."""
    for relation in (*plan.candidates, *plan.included):
        eta, shape = eta_of(plan.model, relation.parameter), plan.shapes[relation.shape]
        if not eta or back_transform(plan.model, eta).kind == "none":
            cause = f"FREM needs {relation.parameter} to have one eta, inside exp() or expit()"
            raise Refusal(cause, 'Give it one, or use searchType "full".', plan.places[relation])
        if shape.proportional or any(MISSING.name in names(x) for x in shape.terms.values()):
            cause = f"FREM cannot take the shape of {relation}"
            raise Refusal(cause, "Use power, lin or cat.", plan.places[relation])
