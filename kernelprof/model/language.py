"""What a kernel is written in, which decides the wording of a fix."""

from typing import Literal

Language = Literal["numba", "cupy", "triton", "cuda"]

LANGUAGES: dict[Language, str] = {
    "numba": "Numba",
    "cupy": "CuPy",
    "triton": "Triton",
    "cuda": "CUDA C++",
}

# Numba tags its symbols with an ABI version, which is "B2v1" mangled; old ones name a namespace.
_NUMBA_MARKS = ("B2v", "[abi:v", "cudapy")


def language_of_symbol(symbol: str) -> Language | None:
    """The language, where the compiler left its mark in the name."""
    if any(mark in symbol for mark in _NUMBA_MARKS):
        return "numba"
    if symbol.startswith("cupy"):
        return "cupy"
    return "triton" if symbol.startswith("triton_") else None
