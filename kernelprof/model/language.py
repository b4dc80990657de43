"""What a kernel is written in, or called from, which decides the wording of a fix."""

import re
from typing import Literal

Language = Literal["numba", "cupy", "triton", "pytorch", "cuda"]

LANGUAGES: dict[Language, str] = {
    "numba": "Numba",
    "cupy": "CuPy",
    "triton": "Triton",
    "pytorch": "PyTorch",
    "cuda": "CUDA C++",
}

# Numba numbers its functions in an ABI tag, which mangles to "B2v1" or "B3v12"; old ones name a
# namespace.
_NUMBA_MARK = re.compile(r"B2v\d|B[3-7]v\d+B\d|\[abi:v\d+\]|cudapy")


def language_of_symbol(symbol: str) -> Language | None:
    """The language, where the compiler left its mark in the name."""
    if _NUMBA_MARK.search(symbol):
        return "numba"
    if symbol.startswith("cupy"):
        return "cupy"
    return "triton" if symbol.startswith("triton_") else None
