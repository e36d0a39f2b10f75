"""The value of a variable that is read where no line has set it for this record.

NM-TRAN keeps the value from the record before. The exception is a random variable that is only
ever set inside IF, which is 0 (NONMEM's help, "abbreviated code").
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import product
from math import prod

from covaria.compiler.nonmem.algebra import COMPARISONS, LOGIC, ZERO, truth
from covaria.compiler.nonmem.liveness import own_reads
from covaria.compiler.text.syntax import Assign, Call, Expr, If, Name, Number, Statement
from covaria.compiler.text.walk import assigned, assignments, flattened, names, substituted

Path = tuple[Expr, ...]
"""The conditions that hold on the way to a statement."""

_MOST_TRIALS = 100_000
"""Of conditions, in one stream. Beyond it a variable is carried, which is slower and as right."""


def with_first_values(
    statements: Sequence[Statement], random: Collection[str], zeroed: Collection[str]
) -> tuple[Statement, ...]:
    """`random` are the etas, epsilons and states; `zeroed` start at 0 on every record."""
    paths = _Paths(set(assigned(statements)))
    paths.follow(statements, ())
    carried = paths.unset - _zeroed(statements, random) - set(zeroed)
    done: list[Statement] = []
    pending = set(paths.doubtful)
    for statement in statements:
        inner = list(flattened([statement]))
        mentioned = [*assigned([statement]), *(name for s in inner for name in own_reads(s))]
        for name in sorted(pending.intersection(mentioned)):
            first = Call("previous", (Name(name),), at=statement.at) if name in carried else ZERO
            done.append(Assign(Name(name), first, at=statement.at))
        pending.difference_update(mentioned)
        done.append(statement)
    return tuple(done)


def _zeroed(statements: Sequence[Statement], sources: Collection[str]) -> set[str]:
    random, settings = set(sources), list(_settings(assignments(statements)))
    for _ in range(2):  # once more for what comes round from the record before
        random.update(name for name, value in settings if not random.isdisjoint(names(value)))
    kept = {name for name, _ in _settings(statements)}
    kept |= {name for name, value in settings if name in names(value)}
    drawn: set[str] = set()
    for statement in flattened(statements):
        kept |= own_reads(statement) - drawn
        drawn.update(n for n, value in _settings([statement]) if random.intersection(names(value)))
    return random - kept


def _settings(statements: Sequence[Statement]) -> Iterator[tuple[str, Expr]]:
    for statement in statements:
        if isinstance(statement, Assign) and isinstance(statement.target, Name):
            yield statement.target.name, statement.value


class _Paths:
    def __init__(self, variables: set[str]) -> None:
        self.variables, self.ready = variables, set[str]()
        self.doubtful: set[str] = set()
        """Read where a branch on the way has not set them."""
        self.unset: set[str] = set()
        """Those of them for which that can indeed happen."""
        self.set_on: dict[str, list[Path]] = defaultdict(list)
        self.trials = 0

    def follow(self, statements: Sequence[Statement], path: Path) -> None:
        for statement in statements:
            for name in sorted((own_reads(statement) & self.variables) - self.ready - self.unset):
                self.doubtful.add(name)
                self.unset |= set() if self.covered(path, self.set_on[name]) else {name}
            if isinstance(statement, If):
                self.branches(statement, path)
            for name, _ in _settings([statement]):
                self.ready.add(name)
                self.set_on[name].append(path)

    def branches(self, branch: If, path: Path) -> None:
        """A name in a condition stands for its latest value, which a number tells from others."""
        latest = {n: Name(f"{n} {len(self.set_on[n])}") for n in names(branch.condition)}
        condition, before = substituted(branch.condition, latest), set(self.ready)
        self.follow(branch.then, (*path, condition))
        after, self.ready = self.ready, before
        self.follow(branch.otherwise, (*path, Call("!", (condition,))))
        self.ready &= after

    def covered(self, path: Path, others: list[Path]) -> bool:
        """Whether one of the others holds wherever the path does, whatever the values."""
        conditions = [condition for each in (path, *others) for condition in each]
        if not others or self.trials > _MOST_TRIALS:
            return False
        domains: dict[Expr, set[float]] = defaultdict(set)
        for condition in conditions:
            _add_values(condition, domains)
        trials = prod(map(len, domains.values())) * len(conditions)
        self.trials += min(trials, _MOST_TRIALS // 20)
        if trials > _MOST_TRIALS // 20:
            return False
        cases = (dict(zip(domains, row, strict=True)) for row in product(*domains.values()))
        return all(
            any(all(_holds(c, case) for c in other) for other in others)
            for case in cases
            if all(_holds(c, case) for c in path)
        )


def _add_values(condition: Expr, domains: dict[Expr, set[float]]) -> None:
    """Values on and beside each number that a quantity is compared with."""
    match condition:
        case Call(function, args) if function in LOGIC:
            for arg in args:
                _add_values(arg, domains)
        case Call(function, (quantity, Number(value))) if function in COMPARISONS:
            gap = 1e-12 * abs(value) + 1e-300
            domains[quantity] |= {value - gap, value, value + gap}
        case Call(function, sides) if function in COMPARISONS:
            domains[Call("-", sides)] |= {-1, 0, 1}
        case _:
            domains[condition] |= {0, 1}


def _holds(condition: Expr, case: dict[Expr, float]) -> float:
    match condition:
        case Call(function, args) if function in LOGIC:
            return truth(function, *(_holds(arg, case) for arg in args))
        case Call(function, (quantity, Number(value))) if function in COMPARISONS:
            return truth(function, case[quantity], value)
        case Call(function, sides) if function in COMPARISONS:
            return truth(function, case[Call("-", sides)], 0)
    return case[condition]
