"""Reading, writing and adding the jets in banks."""

from covaria.compiler.native.layout import FIRST_COMPARTMENT, LANES, PER_COMPARTMENT
from covaria.runtime.engine.jit import compiled, everywhere, flat, lanes, numbers
from covaria.runtime.engine.struct import Bank


@compiled
def value(bank: Bank, variable: int) -> float:
    number: float = bank[0, variable][0]
    return number


@compiled
def slab_of(direction: int, n_etas: int) -> int:
    """The slab with a direction's first derivatives; those by eta i are 1 + i further on."""
    return 1 + direction // LANES * (1 + n_etas)


@compiled
def slope(bank: Bank, variable: int, direction: int, n_etas: int) -> float:
    number: float = numbers(bank)[slab_of(direction, n_etas), LANES * variable + direction % LANES]
    return number


@compiled
def assign(bank: Bank, variable: int, number: float, slabs: int) -> None:
    """A constant."""
    bank[0, variable] = lanes(number, 0)
    for s in range(1, slabs):
        bank[s, variable] = everywhere(0.0)


@compiled
def move(target: Bank, to: int, source: Bank, variable: int, slabs: int) -> None:
    for s in range(slabs):
        target[s, to] = source[s, variable]


@compiled
def add(target: Bank, to: int, scale: float, source: Bank, variable: int, slabs: int) -> None:
    for s in range(slabs):
        target[s, to] += scale * source[s, variable]


@compiled
def move_all(target: Bank, source: Bank, slabs: int) -> None:
    for i in range(slabs * target.shape[1]):
        flat(target)[i] = flat(source)[i]


@compiled
def add_all(target: Bank, scale: float, source: Bank, slabs: int) -> None:
    for i in range(slabs * target.shape[1]):
        flat(target)[i] += scale * flat(source)[i]


@compiled
def of_compartment(compartment: int, field: int) -> int:
    return FIRST_COMPARTMENT + compartment * PER_COMPARTMENT + field
