"""The whole control stream of a model that reads nothing but numbers from its data."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from covaria.compiler.fortran.code import SAVED, code_records
from covaria.compiler.fortran.estimates import (
    omega_records,
    prior_records,
    theta_records,
    with_priors_first,
)
from covaria.compiler.fortran.lines import OWN, formula
from covaria.compiler.fortran.observations import DvScale, observing
from covaria.compiler.fortran.spelling import VERBATIM, Spelling, comment
from covaria.compiler.model.definition import Model
from covaria.compiler.model.lincmt import expanded
from covaria.compiler.settings.control import Control
from covaria.compiler.text.syntax import Assign, Call, Expr, Name, Number, Statement
from covaria.compiler.text.walk import assigned, chained

_METHODS = {
    "fo": "METHOD=ZERO POSTHOC",
    "foce": "METHOD=CONDITIONAL",
    "focei": "METHOD=CONDITIONAL INTERACTION",
    "laplace": "METHOD=CONDITIONAL LAPLACIAN INTERACTION",
}
_COVARIANCES = {"r,s": "", "r": " MATRIX=R", "s": " MATRIX=S"}


@dataclass(frozen=True)
class DataFile:
    """What a stream must know of its data file."""

    file: str
    columns: Sequence[str]
    """NONMEM's own items as `$ID`, and the others as the model names them."""
    occasions: Mapping[str, tuple[str, int]]
    """For each column of occasions: the one that numbers them from 1, and their count."""
    scales: Sequence[DvScale]
    notes: Sequence[str]

    @property
    def censored(self) -> bool:
        return "$CENS" in self.columns


def stream_text(
    model: Model, control: Control, items: DataFile, title: str
) -> tuple[str, list[str]]:
    """Also the header of the data file."""
    spelt, (model, shares) = Spelling(), _without_mix(with_priors_first(model))
    variables = set(assigned(model.statements))
    # A recoded column or a changed theta is two things to NM-TRAN: a given value and a variable.
    header = [spelt(f"{name} data" if name in variables else name) for name in items.columns]
    given = dict(zip(items.columns, header, strict=True))
    given |= {theta.name: f"THETA({i})" for i, theta in enumerate(model.thetas, 1)}
    omegas, before = omega_records(model, items.occasions)
    before += [
        Assign(Name(n), Name(VERBATIM + word)) for n, word in given.items() if n in variables
    ]
    spelt.words |= {name: word for name, word in given.items() if name not in variables}
    model, recalling, saving = _without_previous(model)
    before += recalling
    after = list(observing(expanded(model).endpoints, items.scales, items.censored))
    if not model.etas:  # Without one, NM-TRAN would take the data for those of one subject.
        after.append(Assign(Name("$Y"), Call("+", (Name("$Y"), Name("$ETA(1)")))))
    code = list(code_records(model, before, [*after, *shares, *saving], spelt))
    lines = [
        f"$PROBLEM {comment(title).replace(';', ',')[:70]}",
        *(f"; {comment(note)}" for note in items.notes),
        f"$INPUT {' '.join(header)}",
        f"$DATA {_file(items.file)} IGNORE=@",
        *["$PRIOR NWPRI"] * bool(model.priors),
        *code,
        *theta_records(model.thetas, control.max_outer_iterations > 0),
        *omegas,
        "$SIGMA 1 FIX",
        *prior_records(model),
        *_steps(model, control, items.censored or not model.normal),
        f"$TABLE ID TIME MDV IPRED IWRES CWRES{' ETAS(1:LAST)' * bool(model.etas)}",
        f"  ONEHEADER NOPRINT FILE={_file(items.file.rpartition('.')[0] + '.tab')}",
    ]
    return "\n".join([*lines, ""]), header


def _without_mix(model: Model) -> tuple[Model, list[Statement]]:
    """mix() as a choice by MIXNUM, and the statements that set each subpopulation's share."""
    given: list[Expr] = []

    def chosen(node: Expr) -> Expr:
        if not (isinstance(node, Call) and node.function == "mix"):
            return node
        values = node.args
        if len(values) > model.subpopulations:
            values, given[:] = node.args[::2], node.args[1::2]
        found = values[-1]
        for number, value in [*enumerate(values[:-1], 1)][::-1]:
            found = Call("ifelse", (Call("==", (Name("$MIXNUM"), Number(number))), value, found))
        return found

    model = model.rewritten(chosen)
    rest = chained("-", [Number(1.0), *given])
    shares = enumerate([*given, rest] if given else [], 1)
    return model, [Assign(Name(f"$P({number})"), share) for number, share in shares]


def _without_previous(model: Model) -> tuple[Model, list[Statement], list[Statement]]:
    """previous() as variables, with the statements that recall them first and save them last."""
    recalling, saving = dict[str, Statement](), dict[str, Statement]()

    def recalled(node: Expr) -> Expr:
        match node:
            case Call("previous", (Name(name) as variable,)):
                earlier, saved = Name(f"{OWN}{name} before"), Name(f"{SAVED}{name}")
                if name in model.states:  # $PK sees the states of the last row.
                    value: Expr = Name(f"$A({model.states.index(name) + 1})")
                else:
                    value = formula("ifelse(i == 2, x, 0)", i=Name("$NEWIND"), x=saved)
                    saving[name] = Assign(saved, variable)
                recalling[name] = Assign(earlier, value)
                return earlier
        return node

    return model.rewritten(recalled), [*recalling.values()], [*saving.values()]


def _steps(model: Model, control: Control, likelihood: bool) -> Iterator[str]:
    evaluates = control.max_outer_iterations == 0
    if control.est == "saem" and model.etas:
        both = f"{' LAPLACIAN' * likelihood} INTERACTION SEED={control.seed}"
        if not evaluates:
            yield f"$ESTIMATION METHOD=SAEM{both} NBURN={control.n_burn} NITER={control.n_em}"
        yield f"$ESTIMATION METHOD=IMP{both} EONLY=1 NITER=10 ISAMPLE=3000"
    else:
        method = "laplace" if likelihood else control.est if model.etas else "focei"
        yield f"$ESTIMATION {_METHODS[method]} MAXEVALS={0 if evaluates else 9999}"
    if control.cov_method and not evaluates:
        yield f"$COVARIANCE{_COVARIANCES[control.cov_method]}"


def _file(name: str) -> str:
    return (
        name if name.replace(".", "").replace("_", "").replace("-", "").isalnum() else f'"{name}"'
    )
