"""Opens the profiles that a command names."""

from argparse import Namespace
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from kernelprof.analysis.analysis import Analysis
from kernelprof.common.progress import Progress
from kernelprof.formats.reader import all_sources


def opened(
    files: Sequence[Path], options: Namespace, progress: Progress
) -> AbstractContextManager[Analysis]:
    """Opens the files as one profile, under the command's --rank, --window and --scheduler."""
    rank, window, scheduler = (getattr(options, it, None) for it in ("rank", "window", "scheduler"))
    paths = [file.absolute() if scheduler else file for file in files]  # workers run elsewhere
    return Analysis.open(all_sources(paths, rank, window), progress, scheduler, rank)
