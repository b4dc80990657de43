"""Takes CUPTI out of the process."""

from kernelprof import _core
from kernelprof.common.errors import ToolkitError


def detach() -> None:
    """Shut CUPTI down, should a program stay slower after its profiles have ended.

    Other threads may go on launching, but none may be capturing a graph. A later profile starts
    CUPTI again. It does nothing if no profile has used CUPTI, and raises ToolkitError while one
    is running or another tool holds CUPTI.
    """
    try:
        _core.detach_cupti()
    except ToolkitError as error:
        raise ToolkitError(f"cannot detach: {error}") from None
