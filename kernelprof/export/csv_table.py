"""One table of a recording as CSV."""

from typing import IO

import pyarrow as pa
import pyarrow.csv

from kernelprof.analysis.analysis import Analysis
from kernelprof.analysis.correlations import WORK
from kernelprof.common import columns
from kernelprof.common.text import not_a_formula
from kernelprof.model.recording import Recording


def write(recording: Recording, name: str, file: IO[bytes]) -> None:
    """Writes a table, with three columns for a grid or a block and one for each metric."""
    # Its launches and copies have their regions already.
    table = recording.table(name) if name in WORK else Analysis.of(recording).table(name)
    flat = {}
    for field in table.schema:
        column = table[field.name]
        if field.type == columns.SHAPE:
            for axis, sizes in zip("xyz", columns.read_shapes(column).T, strict=True):
                flat[f"{field.name}_{axis}"] = pa.array(sizes, mask=sizes == 0)
        elif field.type == columns.TEXT:
            codes, texts = columns.read_texts(column)
            flat[field.name] = columns.texts(codes, list(map(not_a_formula, texts)))
        else:
            flat[field.name] = column
    if name == "launches":
        for metric, values in recording.counters.by_metric(len(table)):
            flat.setdefault(not_a_formula(metric), pa.array(values, from_pandas=True))
    pyarrow.csv.write_csv(pa.table(flat), file)
