"""Opens a file with the reader that its content calls for."""

from pathlib import Path

from kernelprof.model.errors import FormatError
from kernelprof.model.recording import Recording

_NCU_MAGIC = b"NVR\0"


def read(path: Path) -> Recording:
    try:
        with path.open("rb") as stream:
            start = stream.read(len(_NCU_MAGIC))
            if start == _NCU_MAGIC:
                from kernelprof.formats import ncu_report

                return ncu_report.read(path, stream)
            from kernelprof.formats import ncu_csv

            return ncu_csv.read(path, start, stream)
    except OSError as error:
        raise FormatError(f"cannot read {path}: {error.strerror or error}") from None
