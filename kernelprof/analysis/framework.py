"""Tells which framework a program uses, for the wording of fixes outside its own kernels."""

from collections import Counter

from kernelprof.analysis.analysis import Analysis
from kernelprof.model.language import Language, language_of_symbol
from kernelprof.model.library import library_kernel

_FRAMEWORKS: dict[str, Language] = {"PyTorch": "pytorch", "FBGEMM": "pytorch", "CuPy": "cupy"}


def _votes(analysis: Analysis) -> Counter[Language]:
    votes: Counter[Language] = Counter()
    for (name, full_name, symbol, *_), count in analysis.kernels.series.counts.items():
        known = library_kernel(full_name or name or "")
        language = _FRAMEWORKS.get(known.library) if known else None
        language = (
            language or analysis.facts.languages.get(name) or language_of_symbol(symbol or "")
        )
        votes[language or "cuda"] += count
    del votes["cuda"]  # every framework launches some libraries' kernels
    return votes


def framework(analysis: Analysis) -> Language:
    """That of most launches. Triton's kernels are launched from PyTorch."""
    if analysis.facts.toolkit == "pytorch":
        return "pytorch"
    votes = _votes(analysis)
    most: Language = max(votes, key=votes.__getitem__, default="cuda")
    return "pytorch" if most == "triton" else most


def caller_of(library: str, of_program: Language) -> Language:
    """The framework from which a library is called. Numba calls none but through CuPy."""
    return _FRAMEWORKS.get(library, "cupy" if of_program == "numba" else of_program)
