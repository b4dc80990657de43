"""Tables for pandas."""

from typing import Any

import pyarrow as pa

from kernelprof.model.errors import UsageError


def to_dataframe(table: pa.Table) -> Any:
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
    if "metrics" not in table.column_names:
        return table.to_pandas(types_mapper=integers.get)
    frame = table.drop_columns("metrics").to_pandas(types_mapper=integers.get)
    measured = table["metrics"].is_valid().to_numpy().nonzero()[0]
    values = [dict(launch) for launch in table["metrics"].drop_null().to_pylist()]
    return frame.join(pd.DataFrame(values, index=measured))
