"""What a report's counts by opcode say of divisions and of the tensor cores' work.

An opcode's modifiers are too many to store as metrics, so a reader sums them under our own names.
"""

import math
import re

PER_OPCODE = "sass__inst_executed_per_opcode"
WITH_MODIFIERS = f"{PER_OPCODE}_with_modifier_all"

#: 1 if the kernel's cubin was built for the debugger.
DEBUG_BUILD = "derived__kernelprof_debug_build"
#: Only such a build has this section, which says where its variables are.
DEBUG_SECTION = ".nv_debug_info_reg_sass"

#: Warp instructions that each start one operation of many instructions.
INTEGER_DIVISIONS, FLOAT32_DIVISIONS, FLOAT64_DIVISIONS, FLOAT64_ROOTS, FLOAT32_FUNCTIONS = (
    f"derived__kernelprof_{what}"
    for what in (
        "int_divisions",
        "fp32_divisions",
        "fp64_divisions",
        "fp64_roots",
        "fp32_functions",
    )
)
_STARTS = {
    r"U?I2F\..*RP": INTEGER_DIVISIONS,
    r"FCHK.*": FLOAT32_DIVISIONS,
    r"MUFU\.RCP64H": FLOAT64_DIVISIONS,
    r"MUFU\.RSQ64H": FLOAT64_ROOTS,
    r"MUFU\.(EX2|RSQ)": FLOAT32_FUNCTIONS,
}

#: By the precision of the operands. A multiply-add counts as two.
TENSOR_OPERATIONS = {
    precision: f"derived__kernelprof_tensor_operations_{precision}"
    for precision in ("fp16", "bf16", "tf32", "fp8", "int8", "fp64")
}
_DEFAULT_PRECISIONS = {"H": "fp16", "I": "int8", "Q": "fp8", "D": "fp64"}
_PRODUCT = re.compile(r"([HIQD])(G?)MMA\.(?:(16|8)(8)(\d+)|(\d+)x(\d+)x(\d+))(\..*)?")
_WARPS_PER_GROUP = 4


def opcode(name: str) -> str:
    """The metric of the warp instructions with that opcode, whatever their modifiers."""
    return f"{PER_OPCODE}[{name}]"


def contribution(instruction: str) -> tuple[str, float] | None:
    """The metric that one warp's execution of an instruction adds to, and how much."""
    if product := _PRODUCT.fullmatch(instruction):
        letter, by_group, *sizes, rest = product.groups()
        modifiers = (rest or "").lower().split(".")
        if {"s4", "u4", "e2m1"} & set(modifiers):
            return None
        named = (it for it in TENSOR_OPERATIONS if it in modifiers)
        operations = 2 * math.prod(int(size) for size in sizes if size)
        # Volta's product is four instructions, each marked as a step, for four quarter warps.
        if any(it.startswith("step") for it in modifiers):
            operations *= 2 if "f16" in modifiers[:2] else 1
        precision = next(named, _DEFAULT_PRECISIONS[letter])
        return TENSOR_OPERATIONS[precision], operations / (_WARPS_PER_GROUP if by_group else 1)
    return next(
        ((name, 1.0) for it, name in _STARTS.items() if re.fullmatch(it, instruction)), None
    )
