"""The `population` block: where the subjects' covariates come from."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from covaria.compiler.errors import Position, Refusal, nearest
from covaria.compiler.settings.data import EVENT_COLUMNS
from covaria.compiler.study.copula import Correlation, score_factor
from covaria.compiler.study.distributions import Distribution, Floats, read_distribution
from covaria.compiler.study.formulas import checked_formula, covariates_read
from covaria.compiler.text.constants import number
from covaria.compiler.text.functions import RESERVED
from covaria.compiler.text.syntax import Assign, Block, Call, Expr, Name, Text, Tilde

MOST_COVARIATES = 200


@dataclass(frozen=True)
class Resampled:
    """Columns of a file that are drawn together, a whole subject at a time."""

    file: str
    columns: tuple[str, ...]
    at: Position = field(repr=False)


@dataclass(frozen=True, eq=False)
class Population:
    distributions: Mapping[str, Distribution]
    correlations: tuple[Correlation, ...]
    resampled: tuple[Resampled, ...]
    derived: Mapping[str, Expr]
    """Each may read those before it."""
    score_factor: Floats = field(repr=False)

    @property
    def names(self) -> tuple[str, ...]:
        columns = (column for source in self.resampled for column in source.columns)
        return (*self.distributions, *columns, *self.derived)

    def distribution(self, name: str) -> Distribution | None:
        return {key.lower(): x for key, x in self.distributions.items()}.get(name.lower())


def read_population(block: Block) -> Population:
    distributions: dict[str, Distribution] = {}
    derived: dict[str, Expr] = {}
    resampled: list[Resampled] = []
    pairs: list[Correlation] = []
    defined: list[Name] = []
    for statement in block.statements:
        match statement:
            case Tilde(Name(name) as target, distribution, None):
                distributions[name] = read_distribution(distribution)
                defined.append(target)
            case Assign(Name(name) as target, formula):
                derived[name] = checked_formula(formula)
                defined.append(target)
            case Assign(Call("cor", (Name(first), Name(second)), ()), value):
                pairs.append(Correlation(first, second, number(value), statement.at))
            case Call("resample", (Text(file), *columns), ()) if columns:
                names = [_column(column) for column in columns]
                resampled.append(Resampled(file, tuple(n.name for n in names), statement.at))
                defined += names
            case _:
                remedy = (
                    "Write WT ~ lognormal(70, 0.2), cor(WT, HT) <- 0.6, BMI <- WT / HT^2 "
                    'or resample("file.csv", WT, HT).'
                )
                raise Refusal("this line does not describe a covariate", remedy, statement.at)
    _check_names(defined, derived)
    correlations = _correlations(pairs, distributions)
    factor = score_factor(distributions, correlations)
    return Population(distributions, correlations, tuple(resampled), derived, factor)


def check_known(used: Iterable[Name], known: Iterable[str]) -> None:
    known = list(known)
    for name in used:
        if name.name.lower() not in map(str.lower, known):
            remedy = f"{nearest(name.name, known)}Define it in the population block."
            raise Refusal(f"unknown covariate {name.name}", remedy, name.at)


def _column(expr: Expr) -> Name:
    match expr:
        case Name(name) | Text(name):
            return Name(name, at=expr.at)
    raise Refusal("this is not a column's name", 'Write resample("file.csv", WT, HT).', expr.at)


def _check_names(defined: list[Name], derived: Mapping[str, Expr]) -> None:
    if len(defined) > MOST_COVARIATES:
        cause = f"the population has more than {MOST_COVARIATES} covariates"
        raise Refusal(cause, "Define fewer.", defined[MOST_COVARIATES].at)
    seen: set[str] = set()
    for name in defined:
        if name.name.lower() in seen:
            raise Refusal(f"{name.name} is defined twice", "Names ignore case.", name.at)
        if name.name.lower() in EVENT_COLUMNS or name.name in RESERVED:
            cause = f"{name.name} has a meaning of its own in a data set or a model"
            raise Refusal(cause, "Give the covariate another name.", name.at)
        seen.add(name.name.lower())
    later = set(map(str.lower, derived))
    for target, formula in derived.items():
        for name in covariates_read(formula):
            if name.name.lower() in later:
                cause = f"{name.name} is read before it is defined"
                raise Refusal(cause, "Move its line up.", name.at)
        later.remove(target.lower())


def _correlations(
    pairs: list[Correlation], distributions: Mapping[str, Distribution]
) -> tuple[Correlation, ...]:
    spelling = {name.lower(): name for name in distributions}
    checked: dict[frozenset[str], Correlation] = {}
    for pair in pairs:
        for name in (pair.first, pair.second):
            if name.lower() not in spelling:
                remedy = nearest(name, distributions) + "Only covariates given with ~ take one."
                cause = f"{name} has no distribution, so it cannot be given a correlation"
                raise Refusal(cause, remedy, pair.at)
        first, second = spelling[pair.first.lower()], spelling[pair.second.lower()]
        if first == second or frozenset((first, second)) in checked:
            cause = f"the correlation of {first} and {second} is already set"
            raise Refusal(cause, "Remove this line.", pair.at)
        checked[frozenset((first, second))] = Correlation(first, second, pair.pearson, pair.at)
    return tuple(checked.values())
