"""Tells which framework a program uses, for the wording of fixes outside its own kernels."""

from collections import Counter

from kernelprof.analysis.analysis import Analysis
from kernelprof.model.language import Language, language_of_symbol
from kernelprof.model.library import library_kernel

_FRAMEWORKS: dict[str, Language] = {"PyTorch": "pytorch", "FBGEMM": "pytorch", "CuPy": "cupy"}
#: Those that call no library themselves, and the framework through which their users do.
_HOSTS: dict[Language, Language] = {"numba": "cupy", "triton": "pytorch"}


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
    """That of most launches."""
    votes = _votes(analysis)
    recorder: Language = "pytorch" if analysis.facts.toolkit == "pytorch" else "cuda"
    return max(votes, key=votes.__getitem__, default=recorder)


def caller_of(library: str, of_program: Language) -> Language:
    return _FRAMEWORKS.get(library) or _HOSTS.get(of_program, of_program)
