"""Kernels as LLVM text.

A kernel computes each statement's value and partial derivatives once. It then loops over the blocks
of directions, and within a block over the etas, applying the chain rule to all lanes at a time.
For y = f(a, b), with t a derivative along the lanes, s along one eta, and m along both:

    t(y) = sum_i f_i t(i)
    s(y) = sum_i f_i s(i)
    m(y) = sum_i (f_i m(i) + t(i) sum_j f_ij s(j))

Only numbers and generated names reach this text, never a user's.
"""

import struct
from collections.abc import Callable, Iterator

from covaria.compiler.native.derive import partial
from covaria.compiler.native.graph import Node, ancestors
from covaria.compiler.native.layout import LANES
from covaria.compiler.native.program import TARGET, Depends, Kernel, Program, Slot, carriers

SCALAR, VECTOR = "double", f"<{LANES} x double>"
ZERO = {SCALAR: "0.0", VECTOR: "zeroinitializer"}

INSTRUCTIONS = {
    "add": "fadd contract double {}, {}",
    "sub": "fsub contract double {}, {}",
    "mul": "fmul contract double {}, {}",
    "div": "fdiv double {}, {}",
    "neg": "fneg double {}",
}
COMPARISONS = {"lt": "olt", "le": "ole", "eq": "oeq"}
INTRINSICS = ("sqrt", "floor", "ceil", "trunc", "round", "fabs")
"""Any other operation is the C library's function of that name."""


def module_text(program: Program) -> str:
    declarations: set[str] = set()
    functions = [_Function(program, kernel, declarations).text() for kernel in program.kernels]
    return "\n".join([*sorted(declarations), *functions])


class _Function:
    def __init__(self, program: Program, kernel: Kernel, declarations: set[str]) -> None:
        self.kernel, self.declarations = kernel, declarations
        self.widths = (program.layout.registers, *kernel.widths)
        self.depends = program.depends(kernel.stores.values())
        self.lines: list[str] = []
        self.values: dict[Node, str] = {}
        self.truths: dict[Node, str] = {}
        needed = set(kernel.stores.values())
        for node in reversed(ancestors(needed)):
            if node in needed and node not in kernel.loads:
                needed.update(carriers(node))
        self.jets = [n for n in self.depends if n in needed and self.depends[n] and kernel.order]

    def text(self) -> str:
        self.lines.append("entry:")
        self._compute(list(self.kernel.stores.values()))
        for node in self.jets:
            self._compute(list(self._partials(node)))
        for slot, node in self.kernel.stores.items():
            # Whole lanes, as the engine reads them: a narrower store would stall its loads.
            value = f"insertelement {VECTOR} zeroinitializer, double {self.values[node]}, i32 0"
            self._store(self._put(value), f"%bank{slot.bank}", slot)
        if self.kernel.order:
            self._loop("block", "%blocks", self._block)
        banks = ", ".join(f"ptr %bank{bank}" for bank in range(3))
        head = f"define void @{self.kernel.name}({banks}, i64 %blocks, i64 %etas) nounwind {{"
        return "\n".join([head, *self.lines, "ret void", "}"])

    def _put(self, instruction: str) -> str:
        self.lines.append(f"%{(name := f'v{len(self.lines)}')} = {instruction}")
        return f"%{name}"

    def _loop(self, name: str, count: str, body: Callable[[str], None]) -> None:
        self.lines += [
            f"br label %{name}.enter\n{name}.enter:\nbr label %{name}.test\n{name}.test:",
            f"%{name} = phi i64 [0, %{name}.enter], [%{name}.next, %{name}.latch]",
        ]
        more = self._put(f"icmp slt i64 %{name}, {count}")
        self.lines.append(f"br i1 {more}, label %{name}.body, label %{name}.done\n{name}.body:")
        body(f"%{name}")
        self.lines += [
            f"br label %{name}.latch\n{name}.latch:\n%{name}.next = add i64 %{name}, 1",
            f"br label %{name}.test\n{name}.done:",
        ]

    # Memory

    def _slabs(self, slab: str, lane: str = "0") -> list[str]:
        """A pointer into each bank."""
        return [
            self._put(
                f"getelementptr [{width * LANES} x double], ptr %bank{i}, i64 {slab}, i64 {lane}"
            )
            for i, width in enumerate(self.widths)
        ]

    def _first_slab(self, block: str) -> str:
        before = self._put(f"mul i64 {block}, {self._put('add i64 %etas, 1')}")
        return self._put(f"add i64 {before}, 1")

    def _address(self, base: str, slot: Slot) -> str:
        return self._put(f"getelementptr double, ptr {base}, i64 {slot.variable * LANES}")

    def _load(self, kind: str, base: str, slot: Slot) -> str:
        return self._put(f"load {kind}, ptr {self._address(base, slot)}, align 8")

    def _store(self, value: str, base: str, slot: Slot) -> None:
        self.lines.append(f"store {VECTOR} {value}, ptr {self._address(base, slot)}, align 8")

    def _store_jets(self, jets: dict[Node, str], slabs: list[str]) -> None:
        # Readers of a register know which parts it lacks; the engine reads whole targets.
        for slot, node in self.kernel.stores.items():
            if node in jets or slot.bank == TARGET:
                self._store(jets.get(node, ZERO[VECTOR]), slabs[slot.bank], slot)

    # Values

    def _compute(self, roots: list[Node]) -> None:
        loads = self.kernel.loads
        for node in ancestors(roots, lambda n: n in loads or n in self.values):
            if node in self.values:
                continue
            if node in loads:
                self.values[node] = self._load(SCALAR, f"%bank{loads[node].bank}", loads[node])
            elif node.value is not None:
                self.values[node] = "0x" + struct.pack(">d", node.value).hex()
            else:
                self.values[node] = self._put(self._instruction(node))

    def _instruction(self, node: Node) -> str:
        args = [self.values[a] for a in node.args]
        if node.op in INSTRUCTIONS:
            return INSTRUCTIONS[node.op].format(*args)
        if node.op == "select":
            return f"select i1 {self._truth(node.args[0])}, double {args[1]}, double {args[2]}"
        if node.op in COMPARISONS:
            test = f"fcmp {COMPARISONS[node.op]} double {args[0]}, {args[1]}"
        elif node.op == "finite":
            test = f"fcmp olt double {self._put(self._call('fabs', args))}, 0x7FF0000000000000"
        else:
            return self._call(node.op, args)
        self.truths[node] = self._put(test)
        return f"uitofp i1 {self.truths[node]} to double"

    def _call(self, function: str, args: list[str]) -> str:
        name = f"llvm.{function}.f64" if function in INTRINSICS else function
        kinds = ", ".join(SCALAR for _ in args)
        self.declarations.add(f"declare double @{name}({kinds}) nounwind willreturn memory(none)")
        return f"call double @{name}({', '.join(f'double {a}' for a in args)})"

    def _truth(self, node: Node) -> str:
        if node not in self.truths:
            self.truths[node] = self._put(f"fcmp une double {self.values[node]}, 0.0")
        return self.truths[node]

    def _partials(self, node: Node) -> Iterator[Node]:
        if node in self.kernel.loads or node.op == "select":
            return
        active = [i for i, a in enumerate(node.args) if self.depends[a]]
        for i in active:
            yield partial(node, i)
            if self.kernel.order == 2:
                yield from (partial(node, i, j) for j in active)

    # Derivatives

    def _block(self, block: str) -> None:
        first = self._first_slab(block)
        slabs, tangents = self._slabs(first), dict[Node, str]()
        for node in self.jets:
            tangents[node] = self._chain(VECTOR, node, tangents, slabs)
        self._store_jets(tangents, slabs)
        if self.kernel.order == 2:
            self._loop("eta", "%etas", lambda eta: self._eta(eta, first, tangents))

    def _eta(self, eta: str, first: str, tangents: dict[Node, str]) -> None:
        block, lane = (self._put(f"{op} i64 {eta}, {LANES}") for op in ("udiv", "urem"))
        along_eta = self._slabs(self._first_slab(block), lane)
        slabs = self._slabs(self._put(f"add i64 {self._put(f'add i64 {first}, 1')}, {eta}"))
        slopes: dict[Node, str] = {}
        mixed: dict[Node, str] = {}
        for node in self.jets:
            if self.depends[node] >= Depends.ETA:
                slopes[node] = self._chain(SCALAR, node, slopes, along_eta)
            if self.depends[node] == Depends.ALL:
                curved = self._curvature(node, slopes, tangents)
                mixed[node] = self._chain(VECTOR, node, mixed, slabs, curved)
        self._store_jets(mixed, slabs)

    def _curvature(self, node: Node, slopes: dict[Node, str], tangents: dict[Node, str]) -> str:
        total = ""
        if node in self.kernel.loads or node.op == "select":
            return total
        for i, arg in enumerate(node.args):
            factor = ""
            for j, other in enumerate(node.args):
                if arg in tangents and other in slopes:
                    factor = self._plus(SCALAR, factor, partial(node, i, j), slopes[other])
            if factor:
                total = self._plus(VECTOR, total, factor, tangents[arg])
        return total

    def _chain(
        self, kind: str, node: Node, known: dict[Node, str], slabs: list[str], total: str = ""
    ) -> str:
        """total + sum_i f_i known(i)"""
        if slot := self.kernel.loads.get(node):
            return self._load(kind, slabs[slot.bank], slot)
        if node.op == "select":
            yes, no = (known.get(a, ZERO[kind]) for a in node.args[1:])
            return self._put(f"select i1 {self.truths[node.args[0]]}, {kind} {yes}, {kind} {no}")
        for i, arg in enumerate(node.args):
            if arg in known:
                total = self._plus(kind, total, partial(node, i), known[arg])
        return total or ZERO[kind]

    def _plus(self, kind: str, total: str, factor: Node | str, term: str) -> str:
        """total + factor * term, where an empty total is 0."""
        if isinstance(factor, Node) and factor.value == 0:
            return total
        if not (isinstance(factor, Node) and factor.value == 1):
            scale = self.values[factor] if isinstance(factor, Node) else factor
            if kind == VECTOR:
                scale = self._put(f"insertelement {VECTOR} poison, double {scale}, i32 0")
                lanes = f"<{LANES} x i32> zeroinitializer"
                scale = self._put(f"shufflevector {VECTOR} {scale}, {VECTOR} poison, {lanes}")
            term = self._put(f"fmul contract {kind} {scale}, {term}")
        return self._put(f"fadd contract {kind} {total}, {term}") if total else term
