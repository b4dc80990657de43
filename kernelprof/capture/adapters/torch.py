"""PyTorch, whose calls are timed as those of any function."""

import sys


def current_stream() -> int | None:
    """None if the program has no PyTorch, or one built without CUDA."""
    torch = sys.modules.get("torch")
    if torch is None or torch.version.cuda is None:
        return None
    return int(torch.cuda.current_stream().cuda_stream) if torch.cuda.is_initialized() else 0
