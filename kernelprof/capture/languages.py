"""Tells what the kernels of this process are written in."""

import sys
from collections.abc import Iterable

import pyarrow as pa

from kernelprof.capture.labels import Label
from kernelprof.model.columns import groups
from kernelprof.model.language import Language, language_of_symbol


def kernel_languages(launches: pa.Table, labels: Iterable[Label]) -> dict[str, Language]:
    """By the decorator, else by the symbol, else by the frameworks that are imported."""
    decorated = {label.name: label.language for label in labels}
    languages = {}
    for name, rows in groups(launches["name"]).items():
        symbol = launches["symbol"][int(rows[0])].as_py() or ""
        languages[name] = decorated.get(name) or language_of_symbol(symbol) or _likeliest(symbol)
    return languages


def _likeliest(symbol: str) -> Language:
    # Triton never mangles a name, and libraries' kernels always are.
    if "triton" in sys.modules and not symbol.startswith("_Z"):
        return "triton"
    return "cupy" if "cupy" in sys.modules else "cuda"
