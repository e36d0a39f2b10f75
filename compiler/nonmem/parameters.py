"""A stream's parameters: their names in the model and in an .ext file, and their `ini` lines."""

from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass
from functools import cached_property
from math import inf

from covaria.compiler.errors import Position, Refusal
from covaria.compiler.model.ini import independent_parts
from covaria.compiler.nonmem.algebra import ZERO
from covaria.compiler.nonmem.estimates import Initial, Matrix
from covaria.compiler.nonmem.records import Remarks
from covaria.compiler.text.syntax import Assign, Call, Expr, Name, Number, Statement, Tilde
from covaria.compiler.text.walk import chained


@dataclass(frozen=True)
class Numbering:
    """THETA(1), ETA(1) and SIGMA(1,1) are THETA1, ETA1 and SIGMA1; SIGMA(2,1) is SIGMA2.1."""

    thetas: Sequence[Initial]
    omegas: Sequence[Matrix]
    sigmas: Sequence[Matrix]

    @cached_property
    def counts(self) -> dict[str, int]:
        etas, epsilons = (sum(len(b.rows) for b in part) for part in (self.omegas, self.sigmas))
        return {"THETA": len(self.thetas), "ETA": etas, "EPS": epsilons}

    @cached_property
    def numbers(self) -> dict[tuple[str, str], int]:
        """Those that the code may name, as in THETA(CL)."""
        found = {("THETA", theta.name): i for i, theta in enumerate(self.thetas, 1)}
        for kind, blocks in ("ETA", self.omegas), ("EPS", self.sigmas):
            for block in blocks:
                found |= {(kind, n): i for n, i in zip(block.names, block.numbers, strict=False)}
        return found

    @cached_property
    def switched_off(self) -> dict[str, Expr]:
        """The etas and epsilons whose variance is fixed at 0."""
        return {
            f"{kind}{i}": ZERO
            for kind, blocks in (("ETA", self.omegas), ("EPS", self.sigmas))
            for block in blocks
            for i, row in zip(block.numbers, block.rows, strict=True)
            if block.fixed and not row[-1]
        }

    @cached_property
    def initial(self) -> dict[str, float]:
        """Every estimate of an .ext file, in its order."""
        found = {f"THETA{i}": theta.start for i, theta in enumerate(self.thetas, 1)}
        for kind, blocks in ("SIGMA", self.sigmas), ("OMEGA", self.omegas):
            for block in blocks:
                for i, row in zip(block.numbers, block.rows, strict=True):
                    values = enumerate([*[0.0] * (block.first - 1), *row], 1)
                    found |= {f"{kind}({i},{j})": value for j, value in values}
        return found

    def element(self, kind: str, i: int, j: int, at: Position) -> Expr:
        """SIGMA(i,j) or OMEGA(i,j), as code reads it. A fixed 0 or 1 is written as the number."""
        i, j = max(i, j), min(i, j)
        blocks = self.sigmas if kind == "SIGMA" else self.omegas
        block = next((block for block in blocks if i in block.numbers), None)
        if block is None or j < 1:
            raise Refusal(f"there is no {kind}({i},{j})", f"Add it to ${kind}.", at)
        value = self.initial[f"{kind}({i},{j})"]
        if not value or (block.fixed and (value == 1 or kind == "OMEGA")):
            return Number(value, at=at)
        if kind == "OMEGA":
            return Call(kind, (Number(i), Number(j)), at=at)
        return Name(_sigma(block, i, j), at=at)

    def ini(self, used: Set[str]) -> Iterator[Statement]:
        for i, theta in enumerate(self.thetas, 1):
            if f"THETA{i}" in used:
                yield _theta_line(f"THETA{i}", theta)
        for block in self.omegas:
            yield from self._omega_lines(block, used)
        for block in (block for block in self.sigmas if block.source == block.first):
            for i, j in _cells(block.numbers):
                if _sigma(block, i, j) in used:
                    label = block.labels[i - block.first] * (i == j)
                    start, lower = self.initial[f"SIGMA({i},{j})"], 0.0 if i == j else -inf
                    entry = Initial(start, lower, inf, block.fixed, "", label, block.at)
                    yield _theta_line(_sigma(block, i, j), entry)

    def keys(self, used: Set[str]) -> dict[str, str]:
        """The name in the model of each estimate that it has. Under SAME, several share one."""
        found = {f"THETA{i}": f"THETA{i}" for i in range(1, len(self.thetas) + 1)}
        for block in self.sigmas:
            found |= {f"SIGMA({i},{j})": _sigma(block, i, j) for i, j in _cells(block.numbers)}
        found = {key: name for key, name in found.items() if name in used}
        for block in self.omegas:
            shift = block.first - self._first_used(block, used)
            for group in self._groups(block, used):
                for i, j in _cells([block.first + place for place in group]):
                    row, column = (f"ETA{n - shift}" for n in (i, j))
                    found[f"OMEGA({i},{j})"] = row if i == j else f"{column}:{row}"
        return found

    def declared(self, used: Set[str]) -> set[str]:
        """The etas of `ini`: a block under SAME has all that any of its repeats uses."""
        return {
            f"ETA{block.first + place}"
            for block in self.omegas
            if self._is_used(block, used)
            for group in self._groups(block, used)
            for place in group
        }

    def remark_on_unused(self, used: Set[str], remarks: Remarks) -> None:
        keys = self.keys(used)
        places = {f"THETA{i}": theta.at for i, theta in enumerate(self.thetas, 1)}
        for kind, blocks in ("OMEGA", self.omegas), ("SIGMA", self.sigmas):
            estimated = [block for block in blocks if not block.fixed]
            places |= {f"{kind}({i},{i})": block.at for block in estimated for i in block.numbers}
        for key, at in places.items():
            if key not in keys:
                remarks.no_effect(f"{key}, on which Y does not depend", at)

    def _family(self, block: Matrix) -> list[Matrix]:
        return [other for other in self.omegas if other.source == block.source]

    def _is_used(self, block: Matrix, used: Set[str]) -> bool:
        return any(f"ETA{i}" in used for i in block.numbers)

    def _first_used(self, block: Matrix, used: Set[str]) -> int:
        return next((b.first for b in self._family(block) if self._is_used(b, used)), block.first)

    def _groups(self, block: Matrix, used: Set[str]) -> Iterator[list[int]]:
        """The places in a block that its family uses, in sets that only zeros join to others."""
        firsts = [other.first for other in self._family(block)]
        left = [k for k in range(len(block.rows)) if any(f"ETA{n + k}" in used for n in firsts)]
        return independent_parts(block.rows, left)

    def _omega_lines(self, block: Matrix, used: Set[str]) -> Iterator[Tilde]:
        first, at = self._first_used(block, used), block.at
        for group in self._groups(block, used) if self._is_used(block, used) else ():
            values = [block.rows[i][j] for i, j in _cells(group)]
            if not (block.fixed or all(values)) and len(group) > 1:
                remedy = "Start them at small values to estimate them, or split the block."
                raise Refusal("a band matrix, whose zeros stay 0, is not supported", remedy, at)
            right = _vector(values, block.fixed, at)
            if first != block.first:
                right = Call("same", (Name(f"ETA{first + group[0]}", at=at),), at=at)
            etas: list[Expr] = [Name(f"ETA{block.first + place}", at=at) for place in group]
            labels = [block.labels[place].replace(";", ",") for place in group]
            label = "; ".join(labels) if any(labels) else ""
            yield Tilde(chained("+", etas), right, label=label, at=at)


def _cells(numbers: Sequence[int]) -> list[tuple[int, int]]:
    return [(i, j) for i in numbers for j in numbers if j <= i]


def _sigma(block: Matrix, i: int, j: int) -> str:
    shift = block.first - block.source
    return f"SIGMA{i - shift}" + f".{j - shift}" * (i != j)


def _vector(values: Sequence[float], fixed: bool, at: Position) -> Expr:
    numbers = tuple(Number(value, at=at) for value in values)
    return Call("fix" if fixed else "c", numbers, at=at) if fixed or numbers[1:] else numbers[0]


def _theta_line(name: str, theta: Initial) -> Assign:
    values = [theta.lower, theta.start, theta.upper][: 2 + (theta.upper < inf)]
    if theta.fixed or values == [-inf, theta.start]:
        values = [theta.start]
    value = _vector(values, theta.fixed, theta.at)
    return Assign(Name(name, at=theta.at), value, theta.label, at=theta.at)
