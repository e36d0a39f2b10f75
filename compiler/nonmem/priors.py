"""$PRIOR NWPRI, whose values stand in records of their own, or after the model's in $THETA and
$OMEGA."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from covaria.compiler.errors import Position, Refusal
from covaria.compiler.nonmem.estimates import Initial, Matrix, read_matrices, read_thetas
from covaria.compiler.nonmem.estimation import Step
from covaria.compiler.nonmem.parameters import Numbering
from covaria.compiler.nonmem.parser import options, words
from covaria.compiler.nonmem.records import Record, Remarks, named
from covaria.compiler.text.constants import literal
from covaria.compiler.text.syntax import Call, Name, Number, Tilde
from covaria.compiler.text.walk import names

_COUNTS = ("NTHETA", "NETA", "NEPS", "NTHP", "NETP", "NEPP", "NPEXP")
_OWN_RECORDS = ("THETAP", "THETAPV", "OMEGAP", "OMEGAPD", "SIGMAP", "SIGMAPD")


class Priors(NamedTuple):
    lines: tuple[Tilde, ...] = ()

    @property
    def names(self) -> set[str]:
        return {name for line in self.lines for name in names(line.left)}


class _Values(NamedTuple):
    means: Sequence[Initial]
    variances: Sequence[Matrix]
    omegas: Sequence[Matrix]
    freedoms: Sequence[Initial]
    sigmas: Sequence[Matrix]


def read_parameters(
    records: Sequence[Record], step: Step, remarks: Remarks
) -> tuple[Numbering, Priors]:
    thetas = read_thetas(named(records, "THETA"))
    omegas, sigmas = (read_matrices(named(records, name)) for name in ("OMEGA", "SIGMA"))
    parameters, prior = Numbering(thetas, omegas, sigmas), named(records, "PRIOR")
    if not prior:
        for record in named(records, *_OWN_RECORDS):
            raise Refusal(f"${record.name} needs $PRIOR", "Add $PRIOR NWPRI.", record.at)
        return parameters, Priors()
    counts, at = _counts(prior), prior[0].at
    if named(records, *_OWN_RECORDS):
        means, freedoms = (read_thetas(named(records, name)) for name in ("THETAP", "OMEGAPD"))
        blocks = [read_matrices(named(records, name)) for name in ("THETAPV", "OMEGAP", "SIGMAP")]
        values = _Values(means, blocks[0], blocks[1], freedoms, blocks[2])
    else:
        parameters, values = _parted(parameters, counts, at)
    if not step.prior:
        remarks.no_effect("$PRIOR, under NOPRIOR=1", at)
        return parameters, Priors()
    if values.sigmas:
        raise Refusal("a prior on SIGMA is not supported", "Scale the EPS by a theta.", at)
    return parameters, Priors((*_normal(parameters, values, at), *_wishart(parameters, values, at)))


def _counts(records: Sequence[Record]) -> dict[str, int]:
    written = [word._replace(name=word.name.strip("()")) for word in words(records)]
    written = [word for word in written if not word.name.upper().startswith(("PROB", "ICAL"))]
    given = {o.name: o for o in options(written, "PRIOR", ["NWPRI"], (*_COUNTS, "PLEV"))}
    if "NWPRI" not in given:
        raise Refusal("$PRIOR names no subroutine", "Write $PRIOR NWPRI.", records[0].at)
    counts = {name: given[name].value for name in _COUNTS if name in given}
    if not all(value.isdecimal() and len(value) < 5 for value in counts.values()):
        raise Refusal("the counts of $PRIOR must be whole numbers", "Correct them.", records[0].at)
    if int(counts.get("NPEXP", 1)) > 1:
        raise Refusal("NPEXP above 1 is not supported", "Pool the priors.", records[0].at)
    return {name: int(value) for name, value in counts.items()}


def _parted(given: Numbering, counts: dict[str, int], at: Position) -> tuple[Numbering, _Values]:
    """The model's own values, and those of the prior that follow them."""

    def cut(blocks: Sequence[Matrix], first: int, size: int) -> list[Matrix]:
        found = [block for block in blocks if first < block.first <= first + size]
        if sum(len(block.rows) for block in found) != size:
            raise _mismatch(at)
        return found

    if "NTHETA" not in counts and "NETA" not in counts:
        raise _mismatch(at)
    thetas, etas, means, modes = (counts.get(n, 0) for n in ("NTHETA", "NETA", "NTHP", "NETP"))
    epsilons = counts.get("NEPS", 0) if counts.get("NEPP") else given.counts["EPS"]
    own = Numbering(
        given.thetas[:thetas], cut(given.omegas, 0, etas), cut(given.sigmas, 0, epsilons)
    )
    return own, _Values(
        given.thetas[thetas : thetas + means],
        cut(given.omegas, etas, means),
        cut(given.omegas, etas + means, modes),
        given.thetas[thetas + means :],
        cut(given.sigmas, epsilons, counts.get("NEPP", 0)),
    )


def _mismatch(at: Position) -> Refusal:
    remedy = (
        "Give each theta's mean and variance, and each omega block with its degrees of freedom."
    )
    return Refusal("the values of the prior do not fit the model's parameters", remedy, at)


def _triangle(block: Matrix) -> Call:
    return Call("c", tuple(Number(value) for row in block.rows for value in row))


def _normal(parameters: Numbering, values: _Values, at: Position) -> Iterator[Tilde]:
    size = sum(len(block.rows) for block in values.variances)
    if size != len(values.means) or size > len(parameters.thetas):
        raise _mismatch(at)
    first = 0
    for block in values.variances:
        places = range(first, first := first + len(block.rows))
        thetas = tuple(Name(f"THETA{i + 1}", at=at) for i in places)
        means = literal(tuple(values.means[i].start for i in places))
        yield Tilde(Call("prior", thetas), Call("multiNormal", (means, _triangle(block))), at=at)


def _wishart(parameters: Numbering, values: _Values, at: Position) -> Iterator[Tilde]:
    """A block under SAME shares the prior of the block that it repeats."""
    if [len(b.rows) for b in values.omegas] != [
        len(b.rows) for b in parameters.omegas[: len(values.omegas)]
    ]:
        raise _mismatch(at)
    pairs = zip(parameters.omegas, values.omegas, strict=False)
    own = [(block, prior) for block, prior in pairs if block.source == block.first]
    if len(own) > len(values.freedoms):
        raise _mismatch(at)
    for (block, prior), freedom in zip(own, values.freedoms, strict=False):
        etas = tuple(Name(f"ETA{i}", at=at) for i in block.numbers)
        law = Call("invWishart", (Number(freedom.start), _triangle(prior)))
        yield Tilde(Call("prior", etas), law, at=at)
