"""Finds work that goes on after a call has returned, on other threads or streams."""

import sys
import threading
import time
import traceback
from pathlib import PurePath
from types import CodeType

from kernelprof.capture.driver import call, has_context

_GRACE_SECONDS, _PATIENCE_SECONDS = 0.02, 1.0
#: Beyond what it takes to ask an idle GPU, which after a wait is slowed by cold caches.
_LEAST_WAIT_NS = 60_000
#: The files, and the function, in which the standard library's workers wait for a task.
_WAITING_FILES, _WAITING_FUNCTION = ("queue.py", "selectors.py", "connection.py"), "_worker"

Work = set[tuple[int, CodeType]]


def _work() -> Work:
    """Lists the functions that other Python threads are in, unless they wait for a task."""
    found: Work = set()
    for thread, innermost in sys._current_frames().items():
        codes = [frame.f_code for frame, _ in traceback.walk_stack(innermost)]
        is_idle = codes[0].co_name == _WAITING_FUNCTION or any(
            PurePath(code.co_filename).name in _WAITING_FILES for code in codes
        )
        if not is_idle and thread != threading.get_ident():
            found |= {(thread, code) for code in codes}
    return found


class Threads:
    """Knows what the other threads were doing when it was made."""

    def __init__(self) -> None:
        self._before = _work()

    def are_at_work(self) -> bool:
        return bool(_work() - self._before)

    def settle(self) -> bool:
        """Gives them time to finish, and says whether one had begun work that outlasts a moment."""
        time.sleep(_GRACE_SECONDS)
        deadline, known = time.monotonic() + _PATIENCE_SECONDS, {it for it, _ in self._before}
        begun = _work() - self._before
        while _work() & begun and time.monotonic() < deadline:
            time.sleep(_GRACE_SECONDS)
        # An older thread may be busy with the program's own affairs.
        return any(thread not in known for thread, _ in begun)


def outlasts(stream: int) -> bool:
    """Waits for the GPU, and says whether it had work that the stream does not wait for."""
    if not has_context():
        return False
    event = call("cuEventCreate", 0)
    try:
        call("cuEventRecord", event, stream)
        call("cuEventSynchronize", event)
        times = [time.perf_counter_ns()]
        for _ in range(2):
            call("cuCtxSynchronize")
            times.append(time.perf_counter_ns())
    finally:
        call("cuEventDestroy", event)
    return times[1] - times[0] > 3 * (times[2] - times[1]) + _LEAST_WAIT_NS
