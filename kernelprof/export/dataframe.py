"""Tables for pandas."""

from typing import Any

import pyarrow as pa

from kernelprof.common.errors import UsageError
from kernelprof.model.counters import CounterTable


def to_dataframe(table: pa.Table, counters: CounterTable | None) -> Any:
    try:
        import pandas as pd
    except ImportError:
        raise UsageError("to_pandas needs pandas: install it, or kernelprof's all extra") from None

    # As floats, which pandas would use for a column with gaps, timestamps would lose digits.
    integers = {
        pa.int16(): pd.Int16Dtype(),
        pa.int32(): pd.Int32Dtype(),
        pa.int64(): pd.Int64Dtype(),
    }
    frame = table.to_pandas(types_mapper=integers.get)
    if counters is None:
        return frame
    values = pd.DataFrame(counters.values, counters.launches, list(counters.names))
    return frame.join(values.rename(columns={name: f"{name} (metric)" for name in frame}))
