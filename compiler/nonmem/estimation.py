"""$ESTIMATION, $COVARIANCE and $SIMULATION as the settings of a `control` block."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from covaria.compiler.errors import NOWHERE, Position, Refusal
from covaria.compiler.nonmem.parser import Option, options, words
from covaria.compiler.nonmem.records import Record, Remarks, full_name, listed_names, named

_METHODS = {"ZERO": "fo", "0": "fo", "CONDITIONAL": "foce", "1": "foce"}
_METHODS |= dict.fromkeys(("SAEM", "IMP", "IMPMAP", "ITS", "DIRECT"), "saem")
_SWITCHES: dict[str, dict[str, bool | int | str]] = {
    "INTERACTION": {"interaction": True},
    "NOINTERACTION": {"interaction": False},
    "LAPLACIAN": {"laplace": True},
    "LAPLACE": {"laplace": True},
    "NOLAPLACIAN": {"laplace": False},
    "NOLAPLACE": {"laplace": False},
    "PREDICTION": {"flag": 0},
    "LIKELIHOOD": {"flag": 1},
    "-2LOGLIKELIHOOD": {"flag": 2},
    "-2LLIKELIHOOD": {"flag": 2},
    "FO": {"method": "ZERO"},
    "OMITTED": {"omitted": True},
}
_CONSTANTS = ("LNTWOPI", "OLNTWOPI", "PRIORC")
"""Each adds a constant to the OFV that NONMEM prints."""
_IDLE_FLAGS = listed_names("""
    ABORT NOABORT NOHABORT POSTHOC NOPOSTHOC SLOW NOSLOW FAST NUMERICAL NONUMERICAL SORT NOSORT
    REPEAT NOREPEAT REPEAT1 NOREPEAT1 REPEAT2 NOREPEAT2 ETABARCHECK NOETABARCHECK NOCENTERING NOFO
    THETABOUNDTEST NOTHETABOUNDTEST OMEGABOUNDTEST NOOMEGABOUNDTEST SIGMABOUNDTEST NOSIGMABOUNDTEST
    TBT OBT SBT NOTBT NOOBT NOSBT
""")
_IDLE_VALUED = listed_names("""
    SIGDIGITS NSIGDIGITS SIGL SIGLO PRINT ATOL AUTO CALPHA CINTERVAL CITER CNSAMP CLOCKSEED
    CONSTRAIN CTYPE DERCONT DF DFS ETADER ETASAMPLES ETASTYPE FILE FORMAT DELIM FPARAFILE PARAFILE
    PARAFPRINT GRD GRDQ IACCEPT IACCEPTL IKAPPA KAPPA ISAMPLE ISAMPEND ISAMPLE_M1 ISAMPLE_M1A
    ISAMPLE_M1B ISAMPLE_M2 ISAMPLE_M3 ISCALE_MAX ISCALE_MIN KNUTHSUMOFF MADAPT MAPCOV MAPINTER
    MAPITER MAPITERS MASSRESET MCETA MSFO MUM NBURN NITER NSAMPLE NOCOV NOLABEL NOSUB NOTITLE
    NONINFETA NUMDER OACCEPT OPTMAP ORDER OSAMPLE_M1 OSAMPLE_M2 OSAMPLE_M3 PACCEPT PHITYPE
    PSAMPLE_M1 PSAMPLE_M2 PSAMPLE_M3 PSCALE_MAX PSCALE_MIN RANMETHOD SADDLE_HESS SADDLE_RESET SEED
    SELECT SLOW STDOBJ TBLN THIN BAYES_PHI_STORE BIONLY OLKJDF SLKJDF OVARF SVARF NUTS_BASE
    NUTS_DELTA NUTS_EPARAM NUTS_GAMMA NUTS_INIT NUTS_MASS NUTS_MAXDEPTH NUTS_OPARAM NUTS_REG
    NUTS_SPARAM NUTS_STEPINTER NUTS_STEPITER NUTS_TERM NUTS_TEST NUTS_TRANSFORM EVALSHRINK
    LEVWT LEVCENTER LEVOBJTYPE
""")
_FLAGS = (*_SWITCHES, *_CONSTANTS, *_IDLE_FLAGS)
_VALUED = ("METHOD", "MAXEVALS", "EONLY", "NOPRIOR", "FNLETA", *_IDLE_VALUED)


@dataclass(frozen=True)
class Step:
    """One $ESTIMATION record. Its options carry over to the next."""

    method: str = "ZERO"
    interaction: bool | None = None
    laplace: bool = False
    flag: int = 0
    """What Y is, as F_FLAG would say: a prediction, a likelihood, or -2 log of one."""
    omitted: bool = False
    no_evaluations: bool = False
    expectation_only: bool = False
    prior: bool = True
    at: Position = NOWHERE

    @property
    def est(self) -> str:
        kind = _METHODS.get(self.method, "")
        if kind == "saem" or not (self.laplace or kind == "foce"):
            return kind
        return "laplace" if self.laplace else "focei" if self.interaction else "foce"

    @property
    def estimates(self) -> bool:
        idle = self.expectation_only if self.est == "saem" else self.no_evaluations
        return not (idle or self.omitted or self.method == "CHAIN" or self.at == NOWHERE)


def last_step(records: Sequence[Record], remarks: Remarks) -> tuple[Step, bool]:
    """The step that gives NONMEM's final OFV, and whether any step estimates."""
    steps = [Step()]
    for record in named(records, "ESTIMATION"):
        steps.append(_step(replace(steps[-1], at=record.at, omitted=False), record, remarks))
    last = steps[-1]
    if last.method not in _METHODS:
        remedy = "Use METHOD=0, 1, SAEM, IMP or ITS in the last $ESTIMATION."
        raise Refusal(f"METHOD={last.method} is not supported", remedy, last.at)
    if len(steps) == 1:
        remarks.notes.append("There is no $ESTIMATION, so a fit only evaluates the OFV.")
    if len(steps) > 2:
        chain = f"Of {len(steps) - 1} $ESTIMATION records, the last (line {last.at.line})"
        remarks.notes.append(f"{chain} sets the method, and one fit is made.")
    if last.est == "saem":
        how = "by Covaria's SAEM, and its OFV is the integrated likelihood, as IMP's is"
        remarks.notes.append(f"METHOD={last.method} is run {how}.")
    return last, any(step.estimates for step in steps)


def _step(step: Step, record: Record, remarks: Remarks) -> Step:
    idle = []
    for option in options(words([record]), record.name, _FLAGS, _VALUED):
        name, zero = option.name, bool(re.fullmatch(r"0+\.?0*", option.value))
        if name == "METHOD":
            step = replace(step, method=full_name(option.value, _METHODS) or option.value.upper())
        elif name in _SWITCHES:
            step = replace(step, **_SWITCHES[name])  # type: ignore[arg-type]
        elif name == "MAXEVALS":
            step = replace(step, no_evaluations=zero)
        elif name == "EONLY":
            step = replace(step, expectation_only=not zero)
        elif name == "NOPRIOR":
            step = replace(step, prior=zero)
        elif name in _CONSTANTS:
            remarks.notes.append(f"The OFV lacks the constant that {name} adds to NONMEM's.")
        elif str(option) in ("FNLETA=2", "FNLETA=3"):
            raise Refusal(f"{option} is not supported", "Etas are always estimated.", option.at)
        if name in (*_IDLE_FLAGS, *_IDLE_VALUED) or (name == "MAXEVALS" and not zero):
            idle.append(option)
    _list(idle, record, remarks)
    return step


def covariance_method(records: Sequence[Record], remarks: Remarks) -> str:
    """The value of `covMethod`. Of the options, only MATRIX says what is computed."""
    method = ""
    for record in named(records, "COVARIANCE"):
        method, idle = method or "r,s", []
        for option in words([record]):
            name = full_name(option.name, ("MATRIX", "OMITTED"))
            if name == "OMITTED":
                return ""
            if name and option.value.upper() in ("R", "S"):
                method = option.value.lower()
            else:
                idle.append(option)
        _list(idle, record, remarks)
    return method


def simulation(records: Sequence[Record]) -> tuple[Refusal | None, int | None]:
    """Why a stream that simulates cannot be fitted as it stands, and its seed."""
    for record in named(records, "SIMULATION"):
        written = [option.name for option in words([record])]
        if not any(full_name(word, ["OMITTED"]) for word in written):
            seed = re.search(r"\( *([0-9]{1,15})\b", " ".join(written))
            remedy = "Run `covaria simulate`, or remove $SIMULATION to fit the file's own DV."
            cause = "$SIMULATION replaces the data before any fit, which is not supported"
            return Refusal(cause, remedy, record.at), int(seed[1]) if seed else None
    return None, None


def _list(idle: Sequence[Option], record: Record, remarks: Remarks) -> None:
    if idle:
        remarks.no_effect(f"${record.name} {' '.join(map(str, idle))}", record.at)
