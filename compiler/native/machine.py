"""LLVM text to object code for this processor, and object code into this process."""

from collections.abc import Mapping
from functools import cache
from typing import Any

import llvmlite
import llvmlite.binding as llvm


@cache
def host() -> tuple[str, str, str, str]:
    """All that object code depends on, beside its source."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    features = llvm.get_host_cpu_features().flatten()
    return llvm.get_process_triple(), llvm.get_host_cpu_name(), features, llvmlite.__version__


def _target_machine() -> Any:
    triple, cpu, features, _ = host()
    target = llvm.Target.from_triple(triple)
    relocation = "static" if target.name.startswith("x86") else "default"
    return target.create_target_machine(cpu, features, opt=2, reloc=relocation, jit=True)


def object_code(text: str, *more: str, exported: Mapping[str, str] | None = None) -> bytes:
    """With `exported` symbols and their new names, all else is private and optimised as a whole."""
    machine = _target_machine()
    module = llvm.parse_assembly(text)
    for other in more:
        module.link_in(llvm.parse_assembly(other))
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    if exported:
        for symbol in (*module.functions, *module.global_variables):
            if symbol.name in exported:
                symbol.name = exported[symbol.name]
            elif not symbol.is_declaration:
                symbol.linkage = "internal"
        tuning = llvm.create_pipeline_tuning_options(speed_level=2)
        tuning.loop_vectorization, tuning.slp_vectorization = False, True
        tuning.loop_unrolling = False
        builder = llvm.create_pass_builder(machine, tuning)
        builder.getModulePassManager().run(module, builder)
    return bytes(machine.emit_object(module))


class Library:
    """Loaded object code. Its addresses hold for as long as it lives."""

    def __init__(self, code: bytes) -> None:
        machine = _target_machine()
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
        self._engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        self._engine.finalize_object()

    def address(self, name: str) -> int:
        """0 for a function that the library lacks."""
        return int(self._engine.get_function_address(name))
