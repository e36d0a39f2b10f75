"""A fitted model as users see it, made from its records."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from covaria.compiler.errors import Refusal
from covaria.registry.records import Covariance, Fit, Model, Parameter, Record, Setup
from covaria.runtime.display import Part, Shown, counted, decimals, figure, frame
from covaria.runtime.results.estimate_tables import back_rse, estimate_tables
from covaria.runtime.results.run import RunResult
from covaria.runtime.runs.facts import EPSILON, ESTIMATE_KEYS, IMPUTED, READING_NOTES, ROWS_LEFT_OUT
from covaria.runtime.runs.location import File
from covaria.runtime.runs.outputs import output_of_run, save_text, table_paths
from covaria.runtime.runs.stored import OF_A_FIT, Stored

if TYPE_CHECKING:
    from pandas import DataFrame

    from covaria.runtime.runs.fitted import Fitted

_INTERVAL = ("lower", "upper", "method", "adjusted", "adjusted_lower", "adjusted_upper")


class FittedModel(Shown):
    def __init__(self, stored: Stored, role: str, fit: Fit, fitted: "Fitted | None" = None) -> None:
        self.stored, self.role, self.fit = stored, role, fit
        self._fitted = fitted
        self._rows = [row for row in stored.rows(Parameter) if row.role == role]
        self._covariance = next(
            (row for row in stored.rows(Covariance) if row.fit == fit.fit), Covariance(0, {})
        )
        self.status, self.ofv, self.aic, self.bic = fit.status, fit.ofv, fit.aic, fit.bic
        self.condition_number = self._covariance.condition_number

    @property
    def estimates(self) -> dict[str, float]:
        """On the scale of `ini`. Those of a control stream are keyed as in an .ext file."""
        return {key: row.estimate for key, row in self._keyed.items()}

    @property
    def se(self) -> dict[str, float | None]:
        return {key: row.se for key, row in self._keyed.items()}

    @property
    def _keyed(self) -> dict[str, Parameter]:
        rows, keys = {row.name: row for row in self._rows}, self.stored[ESTIMATE_KEYS]
        keyed = {key: rows[name] for key, name in keys.items() if name in rows}
        return keyed | {name: row for name, row in rows.items() if name not in keys.values()}

    @property
    def epsilon_shrinkage(self) -> dict[str, float]:
        """100 (1 - SD of IWRES), by endpoint."""
        found = (row for rows in self.stored.every(EPSILON) for row in rows)
        return next((row.percent for row in found if row.role == self.role), {})

    @property
    def parameters(self) -> "DataFrame":
        """Estimates with their errors, intervals, back-transformed values and shrinkage."""
        return (
            frame(self._rows, Parameter._fields)
            .drop(columns="role")
            .set_index("name")
            .assign(back_rse=[back_rse(row) or float("nan") for row in self._rows])
        )

    @property
    def covariance(self) -> "DataFrame":
        names, matrix = (
            [*map(self.stored.keyed, self._covariance.se)],
            iter(self._covariance.matrix),
        )
        return frame(zip(*[matrix] * len(names), strict=True), names).set_axis(names)

    @property
    def residuals(self) -> "DataFrame":
        """The data's rows, with PRED, IPRED, IWRES, CWRES and NPDE."""
        return self.fitted.by_row().frame()

    @property
    def individuals(self) -> "DataFrame":
        """Each subject's etas and parameters."""
        return self.fitted.by_subject().frame()

    @property
    def spec(self) -> str:
        """The model as a spec, with its relations written in, starting at its estimates."""
        self._check_fitted()
        return next(row.spec_text for row in self.stored.rows(Model) if row.role == self.role)

    @cached_property
    def fitted(self) -> "Fitted":
        from covaria.runtime.runs.fitted import Fitted

        self._check_fitted()
        return self._fitted or Fitted.restored(self.stored, self.fit)

    def save(self, out: File) -> list[Path]:
        """Writes the residuals to `out`, and beside it the individuals, as `NAME_subjects.csv`."""
        tables = self.fitted.by_row(), self.fitted.by_subject()
        paths = [output_of_run(path, self.stored) for path in table_paths(out)]
        return [table.save(path) for table, path in zip(tables, paths, strict=True)]

    def save_spec(self, out: File) -> Path:
        return save_text(output_of_run(out, self.stored), self.spec)

    def to_dict(self) -> dict[str, Any]:
        setup, fit = self.stored.rows(Setup)[0], self.fit
        return {
            "run": self.stored.run_id,
            "status": fit.status,
            "ofv": fit.ofv,
            "aic": fit.aic,
            "bic": fit.bic,
            "n_subjects": setup.n_subjects,
            "n_observations": fit.n_observations,
            "estimates": self.estimates,
            "se": self.se,
            "intervals": [
                {"name": name} | {key: getattr(row, key) for key in _INTERVAL}
                for name, row in self._keyed.items()
                if row.method
            ],
            "seconds": self.stored.seconds,
            "ofv_error": fit.ofv_error,
            "condition_number": self.condition_number,
            "shrinkage": {r.name: r.shrinkage for r in self._rows if r.kind == "variance"},
            "epsilon_shrinkage": self.epsilon_shrinkage,
            "message": fit.message,
            "notes": [*self.stored[READING_NOTES], *self.stored[IMPUTED]],
            "undetermined": [*map(self.stored.keyed, fit.undetermined or ())],
            "se_message": self._covariance.message,
            "reused": fit.reused_from is not None,
        }

    def parts(self) -> Iterator[Part]:
        fit, status = self.fit, self.status.replace("_", " ").replace("boundary", "on a boundary")
        yield f"{self.name}: {status}{f' ({fit.message})' if fit.message else ''}."
        if fit.ofv is not None:
            error = f" (SE {figure(fit.ofv_error, 2)})" if fit.ofv_error else ""
            figures = [f"OFV {decimals(fit.ofv)}{error}", f"AIC {decimals(fit.aic)}"]
            figures += [f"BIC {decimals(fit.bic)}"]
            if self.condition_number:
                figures += [f"condition number {figure(self.condition_number, 3)}"]
            yield "   ".join(figures)
        yield from estimate_tables(self._rows)
        if epsilon := self.epsilon_shrinkage:
            each = (f"{x:z.1f}%" + f" ({name})" * (len(epsilon) > 1) for name, x in epsilon.items())
            yield f"Epsilon shrinkage: {', '.join(each)}."
        if message := self._covariance.message:
            yield f"{'Standard' if self._covariance.se else 'No standard'} errors: {message}."

    @property
    def name(self) -> str:
        return f"{self.role.capitalize()} model" if self.stored.run.kind == "scm" else "Fit"

    def _check_fitted(self) -> None:
        if not self._rows:
            raise Refusal(f"run {self.stored.run_id} has no estimates", "Its fit did not finish.")


class ModelRun(RunResult):
    """A run that ends with a fitted model."""

    RECORDS: ClassVar[tuple[type[Record], ...]] = OF_A_FIT
    final: FittedModel

    @staticmethod
    def can_show(stored: Stored) -> bool:
        return bool(stored.rows(Fit))

    def write(self, tables: File | None, spec: File | None) -> list[Path]:
        written = self.final.save(tables) if tables else []
        return [*written, self.final.save_spec(spec)] if spec else written


class FitRun(ModelRun, FittedModel):
    def __init__(self, stored: Stored, fitted: "Fitted | None" = None) -> None:
        FittedModel.__init__(self, stored, "final", stored.rows(Fit)[0], fitted)
        self.final = self

    @property
    def title(self) -> str:
        return "Model fit"

    def findings(self) -> Iterator[Part]:
        yield from data_summary(self.stored)
        yield from FittedModel.parts(self)
        yield from reuse_summary(self.stored)

    def to_dict(self) -> dict[str, Any]:
        return FittedModel.to_dict(self)


def data_summary(stored: Stored) -> Iterator[str]:
    setup = stored.rows(Setup)[0]
    sizes = [
        counted(setup.n_subjects or 0, "subject"),
        counted(setup.n_observations or 0, "observation"),
    ]
    left_out = [
        f" {counted(rows.count, 'row')} left out: {rows.reason}." for rows in stored[ROWS_LEFT_OUT]
    ]
    method = stored.settings["control"]["est"]
    yield f"{stored.run.spec_file} by {method}: {', '.join(sizes)}.{''.join(left_out)}"
    yield from (*stored[READING_NOTES], *stored[IMPUTED])


def reuse_summary(stored: Stored) -> Iterator[str]:
    fits = stored.rows(Fit)
    if origins := [fit.reused_from for fit in fits if fit.reused_from]:
        yield (
            f"Reused {len(origins)} of {counted(len(fits), 'fit')} from run "
            f"{', '.join(dict.fromkeys(origins))}. --restart fits afresh."
        )
