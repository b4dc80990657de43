"""PyTorch, whose calls are timed as those of any function."""

import sys


def current_stream() -> int | None:
    """Returns PyTorch's current stream, or None if it is absent or built without CUDA."""
    torch = sys.modules.get("torch")
    if torch is None or torch.version.cuda is None:
        return None
    return int(torch.cuda.current_stream().cuda_stream) if torch.cuda.is_initialized() else 0
