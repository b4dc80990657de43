"""What LibraryCall finds in a kernel, for the rules that say where it was called."""

from __future__ import annotations

from typing import TYPE_CHECKING

from kernelprof.model.library import library_kernel
from kernelprof.rules.launch.library_call import faults

if TYPE_CHECKING:
    from kernelprof.analysis.uses import Work


def has_fault(title: str, work: Work) -> bool:
    caller, device = work.site.operator, work.device
    kernel = library_kernel(work.name, caller.name if caller else None) if work.is_kernel else None
    found = faults(kernel, device.compute_capability if device else None, device) if kernel else ()
    return any(title == it for it, _, _ in found)
