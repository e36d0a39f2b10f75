"""The changes that a search over choices tests from a variant: one at a time, and in pairs."""

from collections.abc import Iterator

from covaria.compiler.choices.block import Edits, named_part
from covaria.compiler.search.relation import Relation
from covaria.runtime.search.scope import Scope
from covaria.runtime.search.variant import Move, Variant


def neighbours(scope: Scope, variant: Variant) -> list[Variant]:
    """With another value of a choice, or with an eta, a covariance or a relation more or less.

    The relations of a parameter that a new structure lacks leave with it.
    """
    choices, relations = scope.plan.choices, variant.relations
    others = choices.neighbours(variant.edits) if choices else []
    found = [scope.variant(edits, relations) for edits in others]
    found += [variant.minus(r) for r in relations if r not in scope.untested]
    absent = sorted({*scope.pool, *scope.start}.difference(relations))
    possible = (r for r in absent if scope.has_place(r, variant.edits))
    return found + [variant.plus(r) for r in possible if scope.admits(relations, r)]


def pairs(scope: Scope, variant: Variant) -> dict[Variant, list[Variant]]:
    """Those two changes away, where the two may be worth more together than they are apart.

    With each, the neighbours through which it is reached.
    """
    singles, found = neighbours(scope, variant), dict[Variant, list[Variant]]()
    for first in singles:
        for other in _joint(scope, variant, first, singles):
            if other != variant and other not in singles:
                found.setdefault(other, []).append(first)
    return found


def named_values(parent: Variant, variant: Variant) -> Edits:
    """Of the named choices in which it differs."""
    return named_part(variant.minus(*parent.edits).edits)


def _joint(
    scope: Scope, variant: Variant, first: Variant, singles: list[Variant]
) -> Iterator[Variant]:
    """Two named choices; a change, and one that it makes possible; or an exchange.

    The gains of any other two, such as two relations, add up nearly enough.
    """
    open_now, one = {_stated(Move(variant, other)) for other in singles}, Move(variant, first)
    for second in neighbours(scope, first):
        two = Move(first, second)
        if (_is_named(one) and _is_named(two)) or _stated(two) not in open_now or _swap(one, two):
            yield second


def _stated(move: Move) -> object:
    """What is asked for, without what leaves as a result."""
    return move.added or move.removed[:1]


def _is_named(move: Move) -> bool:
    return not move.variant.has_form_of(move.parent)


def _swap(one: Move, two: Move) -> bool:
    """An eta for another, or a relation for one that shares its parameter or its covariate."""
    if one.added or two.removed:
        return False
    match one.removed[0], two.added[0]:
        case Relation() as old, Relation() as new:
            return any(a == b for a, b in zip(old.pair, new.pair, strict=True))
    return bool(one.variances and two.variances)
