"""A configuration and its stream to the blocks of a spec."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import PurePath

from covaria.compiler.errors import Refusal, nearest
from covaria.compiler.nonmem.translate import Stream, translate
from covaria.compiler.psn.configuration import FOLLOWS, Configuration, PsnOption, read_configuration
from covaria.compiler.psn.states import States
from covaria.compiler.psn.targets import target_of
from covaria.compiler.text.constants import Value, literal
from covaria.compiler.text.syntax import Assign, Block, Call, Expr, Name, Statement, Text

_READ = (
    *("model", "search_direction", "continuous_covariates", "categorical_covariates", "logit"),
    *("p_value", "p_forward", "p_backward", "max_steps", "parallel_states", "missing_data_token"),
)
_IDLE = (
    *("directory", "logfile", "threads", "retries", "min_retries", "tweak_inits", "picky", "seed"),
    *("nm_version", "nmfe_options", "nmfe", "abort_on_fail", "compress", "clean", "cpu_time"),
    *("do_not_drop", "global_init", "only_successful", "extra_files", "extra_data_files"),
    *("foce", "second_order", "epsilon", "error", "error_code", "noabort", "lst_file"),
    *("update_derivatives", "derivatives_data", "base_criteria_values", "config_file"),
)
"""They steer PsN's runs of NONMEM, its starts or its linearisation."""
_NOTES = {
    "linearize": "The configuration sets linearize, and the exact search is run in its place.",
    "time_varying": "A covariate in time_varying is centred on the median of subjects' medians, "
    "where PsN weights each row by its information. That moves a hockey stick's break.",
}
_NEEDLESS = {"gof": ("p_value", "pval"), "fix": ("0",)}
"""Options that are supported at these values only."""
_DIRECTIONS = {"both": "scm", "forward": "forward", "backward": "backward"}
_STATES = {"continuous": "1,2,3", "categorical": "1,2"}


def translate_search(text: str, file: str, constants: Mapping[str, float]) -> Stream:
    own, _, stream_text = text.partition(FOLLOWS)
    configuration = read_configuration(own, file)
    stream = translate(stream_text, str(PurePath(file).parent / configuration.model), (), constants)
    data, ini, model, control = stream.blocks
    search = _Search(configuration, model.statements)
    scm = search.block()
    data = replace(data, statements=tuple(_beside(s, configuration.model) for s in data.statements))
    notes, idle = _remarks(configuration)
    return replace(
        stream,
        blocks=(data, ini, replace(model, statements=search.statements), control, scm),
        notes=(*stream.notes, *notes, *search.notes),
        idle=(*idle, *(f"{configuration.model}, {line}" for line in stream.idle)),
    )


def _beside(statement: Statement, model: PurePath) -> Statement:
    """$DATA is relative to the stream."""
    match statement:
        case Assign(Name("file"), Text(name)):
            return replace(statement, value=Text((model.parent / name).as_posix()))
    return statement


def _remarks(configuration: Configuration) -> tuple[list[str], list[str]]:
    notes, idle = [], []
    for name, entry in configuration.options.items():
        if name in _NOTES:
            notes += [_NOTES[name]] * (entry.word not in ("", "0"))
        elif name in _IDLE:
            idle.append(f"line {entry.at.line}: {name}")
        elif name not in _READ and entry.word.lower() not in _NEEDLESS.get(name, ()):
            remedy = nearest(name, (*_READ, *_IDLE)) + "If it changes no result, remove it."
            raise Refusal(f"the option {name}={entry.word} is not supported", remedy, entry.at)
    return notes, idle


@dataclass
class _Search:
    configuration: Configuration
    statements: tuple[Statement, ...]
    """The model's, which may gain a factor for a parameter."""
    targets: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.states = States(self.configuration, self._number("missing_data_token", -99.0))

    def block(self) -> Block:
        configuration = self.configuration
        direction = configuration.required("search_direction")
        if direction.word not in _DIRECTIONS:
            remedy = f"Write {', '.join(_DIRECTIONS)}."
            raise Refusal(f"search_direction is {direction.word}", remedy, direction.at)
        both = self._number("p_value", 0.05)
        parallel = self._number("parallel_states", 0.0)
        settings: dict[str, Value] = {
            "searchType": _DIRECTIONS[direction.word],
            "pVal": {
                "fwd": self._number("p_forward", both),
                "bck": self._number("p_backward", both),
            },
            "shapeOrder": "parallel" if parallel else "sequential",
            "catTest": "joint",
            "catCutoff": 0.0,
            "centerDigits": 2.0,
            "missingToken": self.states.token,
        }
        if "max_steps" in configuration.options:
            settings["maxSteps"] = self._number("max_steps", 0.0)
        values = {name: literal(value) for name, value in settings.items()}
        tested, lists = self._relations(direction)
        values |= {name: Call("list", tuple(pairs)) for name, pairs in lists.items() if pairs}
        if self.states.custom:
            values["customShapes"] = Call("list", (), tuple(self.states.custom.items()))
        at = configuration.at
        lines = [Assign(Name(name), replace(value, at=at), at=at) for name, value in values.items()]
        return Block("scm", (*tested, *lines), at=at)

    def _relations(self, direction: PsnOption) -> tuple[list[Call], dict[str, list[Expr]]]:
        """The candidates; and the included relations, which stay if they are not to be tested."""
        listed = {(p, c): entry for p, c, entry in self._listed("test_relations")}
        lists: dict[str, list[Expr]] = {"baseRelations": [], "fixedRelations": []}
        included = set()
        for parameter, item, entry in self._listed("included_relations"):
            covariate, _, state = item.partition("-")
            for pair in self._pair(parameter, covariate, [state], entry):
                lists[
                    "baseRelations" if (parameter, covariate) in listed else "fixedRelations"
                ] += [pair]
                included.add((parameter, covariate))
        if direction.word == "backward":
            listed = {pair: entry for pair, entry in listed.items() if pair in included}
            if not listed:
                remedy = "List what it starts with under [included_relations]."
                raise Refusal("the backward search has nothing to remove", remedy, direction.at)
        valid = {kind: PsnOption(kind, text, direction.at) for kind, text in _STATES.items()}
        for entry in self.configuration.sections["valid_states"]:
            if entry.key.lower() not in valid or entry.items[:1] != ["1"]:
                remedy = "Write continuous=1,2,4 or categorical=1,2, with 1 first."
                raise Refusal("these are no valid states", remedy, entry.at)
            valid[entry.key.lower()] = entry
        return [
            pair
            for (parameter, covariate), entry in listed.items()
            for pair in self._pair(
                parameter, covariate, valid[self._kind(covariate, entry)].items, entry
            )
        ], lists

    def _listed(self, section: str) -> Iterator[tuple[str, str, PsnOption]]:
        for entry in self.configuration.sections[section]:
            yield from ((entry.key.upper(), item, entry) for item in entry.items)

    def _pair(
        self, parameter: str, covariate: str, states: list[str], by: PsnOption
    ) -> Iterator[Call]:
        logit = parameter in self.configuration.items("logit")
        kind, shapes = self._kind(covariate, by) + " logit" * logit, dict[str, Expr | None]()
        for state in states:
            if shape := self.states.shape(parameter, covariate, state, kind, by):
                shapes.setdefault(shape, self.states.start(parameter, covariate, state, shape))
        if shapes:
            target = self._target(parameter, logit, by)
            fields = {"var": Text(target), "covar": Text(covariate), "shapes": literal((*shapes,))}
            if starts := tuple((shape, start) for shape, start in shapes.items() if start):
                fields["inits"] = Call("list", (), starts)
            yield Call("list", (), tuple(fields.items()), at=by.at)

    def _target(self, parameter: str, logit: bool, by: PsnOption) -> str:
        if parameter not in self.targets:
            target, self.statements = target_of(parameter, logit, self.statements, by.at)
            how = f"whose logarithm is added to TV{parameter}" if logit else f"on TV{parameter}"
            self.notes += [f"{target} is a factor {how}."] * (target != parameter)
            self.targets[parameter] = target
        return self.targets[parameter]

    def _kind(self, covariate: str, by: PsnOption) -> str:
        kinds = [k for k in _STATES if covariate in self.configuration.items(f"{k}_covariates")]
        if len(kinds) != 1:
            remedy = "List it in one of continuous_covariates and categorical_covariates."
            raise Refusal(f"the kind of {covariate} is not clear", remedy, by.at)
        return kinds[0]

    def _number(self, option: str, usual: float) -> float:
        entry = self.configuration.options.get(option)
        try:
            return float(entry.word) if entry else usual
        except ValueError:
            assert entry
            raise Refusal(f"{option} is {entry.word}", "Give a number.", entry.at) from None
