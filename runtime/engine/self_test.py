"""A small sum with a known answer, which each process asks of the engine that it has loaded.

It takes in what could differ between platforms: the calling convention, the layout of structs,
vector arithmetic and the C library.
"""

import math

from covaria.runtime.engine.algebra import cholesky, log_determinant
from covaria.runtime.engine.jets import add_all, value
from covaria.runtime.engine.jit import compiled
from covaria.runtime.engine.state import SelfTest


@compiled
def try_out(t: SelfTest, first: int, last: int) -> None:
    """(1 + first) * the bank's last value * the matrix's determinant, with `last` slabs."""
    positive = cholesky(t.matrix, False)
    assert positive, "the self-test's matrix is not positive definite"
    add_all(t.bank, float(first), t.bank, last)
    t.answer = value(t.bank, t.bank.shape[1] - 1) * math.exp(log_determinant(t.matrix))
