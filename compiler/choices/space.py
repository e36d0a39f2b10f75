"""The models that a spec's choices span, and which of them are one change apart.

A form is the model at one combination of the named choices, with all of its optional etas.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import combinations, product
from math import comb, prod

from covaria.compiler.choices.block import Declared, Edit, Edits, Label, label_text, named_part
from covaria.compiler.choices.settle import settled
from covaria.compiler.errors import Refusal
from covaria.compiler.model.check import check_model
from covaria.compiler.model.definition import Model
from covaria.compiler.model.edit import with_joined
from covaria.compiler.model.pruning import at_zero, pruned
from covaria.compiler.settings.data import DataSettings
from covaria.compiler.settings.table import read_settings
from covaria.compiler.text.syntax import Block, Tilde
from covaria.compiler.text.walk import flattened, names


@dataclass(frozen=True, eq=False)
class Form:
    edits: Edits
    model: Model
    data: DataSettings


@dataclass(eq=False)
class Choices:
    declared: Declared
    blocks: tuple[Block, Block, Block]
    """`data`, `ini` and `model`, as they are written."""
    _forms: dict[Edits, Form] = field(default_factory=dict)
    _models: dict[Edits, Model] = field(default_factory=dict)

    @cached_property
    def start(self) -> Edits:
        return next(self._combinations())

    def values(self, edits: Edits) -> dict[str, Label]:
        """Each choice's, by name. A covariance is named as its estimate is."""
        texts = {edit.name: edit.value for edit in edits}
        found = {
            name: next(value for value in values if label_text(value) == texts[name])
            for name, values in self.declared.named.items()
        }
        return found | {name: name in texts for name in self.entries}

    def edits(self, values: Mapping[str, Label]) -> Edits:
        """Of the variant with these values, and otherwise the starting ones."""
        given = self.values(self.start) | dict(values)
        named = (Edit(name, label_text(given[name])) for name in self.declared.named)
        entries = [name for name in self.entries if given[name]]
        return self._fitting(self.forms[tuple(sorted(named))], entries)

    @cached_property
    def entries(self) -> tuple[str, ...]:
        """The variances and covariances that a variant may have or lack."""
        return (*self.declared.optional, *(self._entry(*pair) for pair in self.declared.pairs))

    def form(self, edits: Edits) -> Form:
        named = named_part(edits)
        if named not in self._forms:
            try:
                self._forms[named] = self._settled(named)
            except Refusal as refusal:
                raise under(named, refusal) from None
        return self._forms[named]

    def model(self, edits: Edits) -> Model:
        if edits not in self._models:
            present, full = {edit.name for edit in edits}, self.form(edits).model
            out = {eta for eta in self.declared.optional if eta not in present}
            alike = (etas for block in full.omegas for etas in zip(*block.sets, strict=True))
            model = pruned(at_zero(full, [eta for etas in alike if etas[0] in out for eta in etas]))
            occasions = {eta: block.occasion for block in model.omegas for eta in block.etas}
            for block in self._blocks(edits):
                model = with_joined(model, block, occasions.get(block[0]))
            self._models[edits] = model
        return self._models[edits]

    @cached_property
    def forms(self) -> dict[Edits, Form]:
        """By combination. Those that give the same model share the first one's form."""
        first: dict[tuple[Model, str], Form] = {}
        each = map(self.form, self._combinations())
        return {form.edits: first.setdefault((form.model, repr(form.data)), form) for form in each}

    @cached_property
    def distinct(self) -> list[Form]:
        return list(dict.fromkeys(self.forms.values()))

    def count(self, form: Form) -> int:
        """Of the ways to leave out and to join its etas."""
        etas, declared = set(form.model.etas), self.declared
        optional, ways = etas.intersection(declared.optional), []
        for line in declared.correlated:
            may, must = len(optional.intersection(line)), len((etas - optional).intersection(line))
            ways.append(sum(comb(may, k) * _partitions(must + k) for k in range(may + 1)))
        return prod(ways) << len(optional.difference(*declared.correlated))

    def neighbours(self, edits: Edits) -> list[Edits]:
        """With another value of a choice, an eta more or less, or a block joined or split."""
        form, entries = self.form(edits), {edit.name for edit in edits if edit.nested}
        found = [self._fitting(other, entries) for other in self._adjacent[form.edits]]
        changed = [entries ^ {eta} for eta in self.declared.optional]
        for line in self.declared.correlated:
            blocks = [block for block in self._blocks(edits) if block[0] in line]
            for one, other in combinations(blocks, 2):
                changed.append(entries | {self._entry(a, b) for a in one for b in other})
            changed += [entries - {self._entry(eta, other) for other in line} for eta in line]
        found += [self._fitting(form, names) for names in changed]
        return [other for other in dict.fromkeys(found) if other != edits]

    @cached_property
    def columns(self) -> tuple[str, ...]:
        """Of the data, that any form reads."""
        read = (name for form in self.distinct for name in form.model.covariates)
        return tuple(sorted({*read, *self.occasions}))

    @cached_property
    def occasions(self) -> set[str]:
        return {b.occasion for form in self.distinct for b in form.model.omegas if b.occasion}

    def _combinations(self) -> Iterator[Edits]:
        named = self.declared.named.items()
        axes = ([Edit(name, label_text(value)) for value in values] for name, values in named)
        return (tuple(sorted(edits)) for edits in product(*axes))

    def _settled(self, named: Edits) -> Form:
        values = {k: x for k, x in self.values(named).items() if k in self.declared.named}
        data, ini, statements = (settled(block, values) for block in self.blocks)
        model = pruned(check_model(ini, statements, all_used=False))
        return Form(named, model, read_settings(DataSettings, data.statements))

    @cached_property
    def _adjacent(self) -> dict[Edits, list[Form]]:
        """Forms are one change apart if any two combinations that give them are."""
        lines: dict[tuple[str, Edits], list[Form]] = defaultdict(list)
        for edits, form in self.forms.items():
            for edit in edits:
                lines[edit.name, tuple(e for e in edits if e != edit)].append(form)
        found: dict[Edits, dict[Form, None]] = {form.edits: {} for form in self.distinct}
        for line in lines.values():
            for form in line:
                found[form.edits] |= dict.fromkeys(line)
        return {edits: list(forms) for edits, forms in found.items()}

    def _entry(self, one: str, other: str) -> str:
        return ":".join(sorted((one, other), key=self._order.__getitem__))

    @cached_property
    def _order(self) -> dict[str, int]:
        """As `ini` first names them, which is their order in a block."""
        lines = (s for s in flattened(self.blocks[1].statements) if isinstance(s, Tilde))
        written = [name for line in lines for name in names(line.left)]
        return {eta: place for place, eta in enumerate(dict.fromkeys(written))}

    def _present(self, form: Form, entries: Iterable[str]) -> set[str]:
        return set(form.model.etas) - set(self.declared.optional).difference(entries)

    def _fitting(self, form: Form, entries: Iterable[str]) -> Edits:
        """The form with those of the entries whose etas it has."""
        present = self._present(form, entries)
        kept = (Edit.entry(name) for name in entries if present.issuperset(name.split(":")))
        return tuple(sorted([*form.edits, *kept]))

    def _blocks(self, edits: Edits) -> list[tuple[str, ...]]:
        """Of the etas that may be correlated. One that is not is a block of its own."""
        entries = {edit.name for edit in edits if edit.nested}
        present = self._present(self.form(edits), entries)
        listed = [eta for line in self.declared.correlated for eta in line if eta in present]
        blocks = ([b for b in listed if a == b or self._entry(a, b) in entries] for a in listed)
        return list(dict.fromkeys(tuple(sorted(b, key=self._order.__getitem__)) for b in blocks))


def under(edits: Edits, refusal: Refusal) -> Refusal:
    """The refusal, with the choices that led to it."""
    named = f"with {', '.join(map(str, edits))}: " if edits else ""
    return Refusal(named + refusal.cause, refusal.remedy, refusal.at)


@cache
def _partitions(size: int) -> int:
    """Bell's number."""
    return sum(comb(size - 1, k) * _partitions(k) for k in range(size)) if size else 1
