"""The generated kernels, written out for people, under the model's own names."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import combinations_with_replacement

from covaria.compiler.model.definition import Model
from covaria.compiler.native.build import program
from covaria.compiler.native.derive import FORMULAS, SYMBOLS, rule
from covaria.compiler.native.graph import Node, ancestors
from covaria.compiler.native.layout import Needs
from covaria.compiler.native.program import TARGET, Kernel

INFIX = {"add": "+", "sub": "-", "mul": "*", "div": "/", "pow": "^"}
INFIX |= {"lt": "<", "le": "<=", "eq": "=="}
LONGEST_TERM = 40
ORDERS = ("values only", "with first derivatives", "with first and second derivatives")


def listing(model: Model, targets: Sequence[str] = ()) -> str:
    needs = Needs(censoring=False, infused=tuple(range(len(model.states))), steady=True)
    kernels = [k for k in program(model, tuple(targets), needs).kernels if k.stores]
    lines = [line for kernel in kernels for line in _kernel(kernel)]
    nodes = ancestors(node for kernel in kernels for node in kernel.stores.values())
    lines.append("# Each statement is differentiated by these rules, joined by the chain rule.")
    for op, arity in sorted({(n.op, len(n.args)) for n in nodes if n.op in FORMULAS}):
        slopes = [
            f"d/d{' d'.join(SYMBOLS[i] for i in positions)} = {rule(op, arity, *positions).text}"
            for order in (1, 2)
            for positions in combinations_with_replacement(range(arity), order)
        ]
        lines.append(f"# {rule(op, arity).text}:  {';  '.join(slopes)}")
    return "\n".join(lines) + "\n"


def _kernel(kernel: Kernel) -> Iterator[str]:
    yield f"# {kernel.purpose} ({ORDERS[kernel.order]})"
    yield f"{kernel.name} {{"
    nodes = ancestors(kernel.stores.values(), kernel.loads.__contains__)
    uses = Counter(arg for node in nodes if node not in kernel.loads for arg in node.args)
    kept = {node for slot, node in kernel.stores.items() if slot.bank != TARGET}
    text: dict[Node, str] = {}
    for node in nodes:
        name = node.graph.names.get(node, f".{node.index}")
        if node.value is not None or node in kernel.loads:
            text[node] = name if node.value is None else f"{node.value:.15g}"
            continue
        formula = _formula(node, [text[arg] for arg in node.args])
        named = node in node.graph.names or node in kept
        if named or uses[node] > 1 or len(formula) > LONGEST_TERM:
            text[node] = name
            yield f"  {name} <- {formula}"
        else:
            text[node] = f"({formula})" if node.op in INFIX else formula
    results = [text[node] for slot, node in kernel.stores.items() if slot.bank == TARGET]
    if results:
        yield f"  return({', '.join(results)})"
    yield "}\n"


def _formula(node: Node, args: list[str]) -> str:
    if node.op in INFIX:
        return f" {INFIX[node.op]} ".join(args)
    if node.op == "neg":
        return f"-{args[0]}"
    return f"{'ifelse' if node.op == 'select' else node.op}({', '.join(args)})"
