"""How much a file may ask of us. Each limit lies well above real files; docs/files.md lists them.

Nothing limits the plain size of a trace or a report, as the work grows only in step with it. The
limits are on what lets a small file take much time or memory.
"""

from kernelprof.common.errors import FormatError

#: What is packed may always grow to this, and beyond it to so many times its packed size. Real
#: traces shrink 4 to 30 times.
ALWAYS_UNPACKED_BYTES, MOST_EXPANSION = 128 << 20, 250
#: Likewise for the rows of a Parquet file. A real one takes several bytes, and 40 that are all
#: alike take one.
ALWAYS_ROWS, MOST_ROWS_PER_BYTE = 1 << 20, 64
#: Likewise for the steps of SQLite's virtual machine.
ALWAYS_SQL_STEPS, MOST_SQL_STEPS_PER_BYTE = 10**7, 50

#: One event of a trace, a line of CSV, what stands above either, or a JSON file in a `.kprof`.
MOST_ITEM_BYTES = 64 << 20
#: One result or source in an `.ncu-rep`.
MOST_MESSAGE_BYTES = 1 << 30
#: A CSV export, which is read in one piece.
MOST_CSV_BYTES, MOST_CSV_COLUMNS = 2 << 30, 100_000
#: Launches with counters, times metrics.
MOST_COUNTER_CELLS = 1 << 28
#: That one file describes.
MOST_DEVICES = 1024

#: Of folders in a zip.
MOST_FOLDER_DEPTH = 32
#: A deeper region is listed under the last but one of that many.
MOST_REGION_DEPTH = 10_000
#: A deeper range's path names only the outermost ranges, and itself.
MOST_PATH_STEPS = 64
ALWAYS_PATH_CHARACTERS, MOST_CHARACTERS_PER_PATH = 64 << 20, 1000
#: Of a deeper Python stack, the innermost frames are kept.
MOST_FRAMES = 512
#: Processor time for demangling a spool's names, which can double with every few letters.
MOST_DEMANGLING_SECONDS = 2
MOST_NAME_CHARACTERS = 1 << 20
#: A named pipe that nobody has opened for writing by then is empty.
PIPE_SECONDS = 5

#: Times lie from 1933 to 2116, so that their differences fit 64 bits.
EARLIEST_NS, LATEST_NS = -(2**60), 2**62
#: The sum of a table's durations (36 years) or bytes.
MOST_TOTAL = 2**60
#: A counter beyond these, but 0, is no measurement. Products and ratios of the others stay finite.
LEAST_COUNTER, MOST_COUNTER = 1e-30, 1e30


class LimitError(FormatError):
    """Its message says what is past which limit. Whoever reads the file adds its name."""


def check_expansion(unpacked: int, packed: int, what: str = "it") -> None:
    if unpacked > max(ALWAYS_UNPACKED_BYTES, MOST_EXPANSION * packed):
        raise LimitError(f"{what} unpacks to over {MOST_EXPANSION} times its size")


def check_counters(launches: int, metrics: int) -> None:
    if launches * metrics > MOST_COUNTER_CELLS:
        raise LimitError(
            f"{launches:,} launches of {metrics:,} metrics make over {MOST_COUNTER_CELLS:,} values"
        )


def check_devices(count: int) -> None:
    if count > MOST_DEVICES:
        raise LimitError(f"it describes over {MOST_DEVICES:,} GPUs")


def room_for_paths(ranges: int) -> int:
    """Returns how many characters the paths of so many ranges may take together."""
    return ALWAYS_PATH_CHARACTERS + MOST_CHARACTERS_PER_PATH * ranges


def shortened(path: str) -> str:
    """Cuts out the middle of a long path, as a program's own regions are never refused."""
    kept = MOST_CHARACTERS_PER_PATH // 10
    return (
        path if len(path) <= MOST_CHARACTERS_PER_PATH // 2 else f"{path[:kept]}/.../{path[-kept:]}"
    )
