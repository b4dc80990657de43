"""The grid of parameters that `sweep` and `tune` go through, and its rows as a table."""

import itertools
import math
from collections.abc import Iterable, Mapping
from typing import Any

from kernelprof.common.errors import UsageError

MOST_CASES = 10_000


def grid(params: Mapping[str, Iterable[Any]], width: int = 1) -> list[dict[str, Any]]:
    """Lists every combination. `width` is the number of calls at each."""
    if not isinstance(params, Mapping) or "implementation" in params:
        raise UsageError('params must be a dict from names, but not "implementation", to lists')
    axes = {}
    for name, values in params.items():
        is_list = isinstance(values, Iterable) and not isinstance(values, str)
        axes[name] = list(itertools.islice(values, MOST_CASES + 1)) if is_list else []
        if not axes[name]:
            raise UsageError(f"the parameter {name} needs a list of values, not {values!r}")
    if width * math.prod(map(len, axes.values())) > MOST_CASES:
        raise UsageError(f"the parameters may make at most {MOST_CASES:,} rows")
    return [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]


def with_figures(point: Mapping[str, Any], figures: Mapping[str, Any]) -> dict[str, Any]:
    """A figure that has a parameter's name gets the prefix `benchmark_`."""
    row = dict(point)
    for key, value in figures.items():
        while key in row:
            key = f"benchmark_{key}"
        row[key] = value
    return row


def data_frame(rows: list[dict[str, Any]]) -> Any:
    try:
        import pandas as pd
    except ImportError:
        raise UsageError("to_pandas needs pandas: install it, or kernelprof's all extra") from None
    return pd.DataFrame(rows)
