"""One file per framework. None imports its framework: that is the user's to do."""

from kernelprof.capture.adapters import cuda_core, cupy, numba, torch, triton
from kernelprof.capture.adapters.adapter import Adapter
from kernelprof.common.instances import is_instance

ADAPTERS = (
    numba.NumbaCuda(),
    numba.NumbaCpu(),
    cupy.CupyRawKernel(),
    cupy.CupyFusion(),
    cupy.CupyArrayKernel(),
    triton.Triton(),
    cuda_core.CudaCore(),
)
PLAIN = Adapter()


def adapter_for(obj: object) -> Adapter:
    for adapter in ADAPTERS:
        if any(is_instance(obj, cls) for cls in adapter.classes):
            return adapter
    return PLAIN


def region_stream() -> int | None:
    """The stream of the launches that events cannot see; None if no framework makes such."""
    streams = [s for s in (cupy.current_stream(), torch.current_stream()) if s is not None]
    return max(streams, key=bool, default=None)  # one that the user chose before the default
