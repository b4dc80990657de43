"""A profile from a file."""

import os

from kernelprof.analysis.analysis import Analysis
from kernelprof.api.profile import Profile
from kernelprof.common.errors import checked_path
from kernelprof.formats.reader import sources
from kernelprof.report.reportable import reopening


def load(
    path: str | os.PathLike[str], *, rank: int | None = None, window: int | None = None
) -> Profile:
    """Open a profile, with no GPU. Of a large one, no more is read than each query needs.

    It is a `.kprof`, of which one `window` may be chosen; an Nsight Systems SQLite
    export; a PyTorch trace; an Nsight Compute report or CSV export; or a folder of such files.
    `rank` keeps that rank alone.
    """
    found = sources(path := checked_path(path), rank, window)
    return Profile(Analysis.load(found, rank=rank), reopening(path, rank, window))
