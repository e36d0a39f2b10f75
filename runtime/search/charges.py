"""What the criterion charges a variant for its parameters, so that any two can be compared.

The BIC for mixed models (Delattre, Lavielle and Poursat 2014) charges log(subjects) for what only
differences between subjects tell of, and log(observations) for the rest. A parameter whose eta is
optional counts as one with an eta: otherwise that eta would lower the charge for its theta, and
could pay with a variance of 0.
"""

from dataclasses import dataclass, field
from math import fsum, log

from covaria.compiler.choices.block import Edits, named_part
from covaria.compiler.model.definition import Model
from covaria.compiler.model.levels import beside_etas
from covaria.compiler.search.relation import Relation
from covaria.runtime.search.covariates import changes_in_time
from covaria.runtime.search.criterion import MIXED, Criterion, chi_square_critical
from covaria.runtime.search.scope import Scope
from covaria.runtime.search.variant import Variant


@dataclass
class Charges:
    scope: Scope
    criterion: Criterion
    _structures: dict[Edits, dict[str, float]] = field(default_factory=dict)
    _varying: dict[Edits, set[str]] = field(default_factory=dict)

    def total(self, variant: Variant) -> float:
        terms, edits = self.scope.terms, variant.edits
        free = (r for r in variant.relations if not terms[r].held)
        relations = (self.relation(r, edits, self._free(r), forward=False) for r in free)
        return fsum([*self._structure(edits).values(), *relations])

    def parameters(self, variant: Variant) -> int:
        """How many are estimated."""
        free = (r for r in variant.relations if not self.scope.terms[r].held)
        return len(self._structure(variant.edits)) + sum(map(self._free, free))

    def names(self, variant: Variant) -> set[str]:
        """Of the estimated parameters, beside its relations' coefficients."""
        return set(self._structure(variant.edits))

    def relation(self, relation: Relation, edits: Edits, df: int, forward: bool) -> float:
        if self.scope.plan.settings.criterion != MIXED or not df:
            return self.criterion.critical(df, forward)
        table = self.scope.table
        column = table.covariates.get(relation.covariate.lower())
        steady = not (column and changes_in_time(column.values, table.starts))
        return df * self._log_size(steady and relation.parameter in self._with_eta(edits))

    def _free(self, relation: Relation) -> int:
        fixed = sum(theta.fixed for theta in self.scope.plan.written.get(relation, ()))
        return self.scope.terms[relation].df - fixed

    def _structure(self, edits: Edits) -> dict[str, float]:
        """By estimated parameter, less the coefficients of the relations in the text."""
        if edits not in self._structures:
            plan, penalty = self.scope.plan, self.criterion.penalty
            model = plan.choices.model(edits) if plan.choices else plan.model
            written = {theta.name for thetas in plan.written.values() for theta in thetas}
            thetas = [t.name for t in model.thetas if not t.fixed and t.name not in written]
            found = {name: self._log_size(name in self._with_eta(edits)) for name in thetas}
            entries = (name for block in model.omegas if not block.fixed for name in block.entries)
            found |= dict.fromkeys(entries, self._log_size(True))
            if penalty is None:
                found |= self._quantiles(model, edits)
            elif plan.settings.criterion != MIXED:
                found = dict.fromkeys(found, penalty)
            self._structures[edits] = found
        return self._structures[edits]

    def _quantiles(self, model: Model, edits: Edits) -> dict[str, float]:
        """Under the likelihood-ratio test, for the entries of omega that a variant may lack.

        Half of the estimates of a variance that is truly 0 end there, so its p is halved (Stram
        and Lee 1994). An eta's covariances with k others are tested on k df.
        """
        p, optional, found = self.criterion.p_values.backward, {e.name for e in edits}, {}
        variance = chi_square_critical(min(2 * p, 1.0), 1)
        for block in model.omegas:
            for name, (row, column) in block.entries.items():
                if not optional.isdisjoint([name, *name.split(":")]):
                    found[name] = chi_square_critical(p, row) / row if row > column else variance
        return found

    def _with_eta(self, edits: Edits) -> set[str]:
        plan, named = self.scope.plan, named_part(edits)
        if named not in self._varying:
            model = plan.choices.form(named).model if plan.choices else plan.model
            self._varying[named] = beside_etas(model)
        return self._varying[named]

    def _log_size(self, of_subjects: bool) -> float:
        table = self.scope.table
        return log(table.n_observed if of_subjects else table.n_observations)
