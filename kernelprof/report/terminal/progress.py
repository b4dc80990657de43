"""Shows on standard error how far long work has come."""

import sys
import threading
import time
from typing import Self

_QUIET_SECONDS = 2
_BAR_WIDTH, _LINE_WIDTH = 20, 72


class ProgressLine:
    """Silent for short work. A terminal's line is redrawn; a log gets one every ten seconds."""

    def __init__(self, doing: str) -> None:
        self._doing, self._count = doing, ""
        self._redraws = bool(sys.stderr) and sys.stderr.isatty()
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._show, daemon=True)

    def __call__(self, done: int, total: int) -> None:
        filled = _BAR_WIDTH * done // max(total, 1)
        bar = f" [{'#' * filled:{_BAR_WIDTH}}]" if self._redraws else ""
        self._count = f"{bar} {done:,} of {total:,} done," if total > 2 else ""

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._done.set()
        self._thread.join()

    def _show(self) -> None:
        began, redraws = time.monotonic(), self._redraws
        start, end = ("\r", "") if redraws else ("", "\n")
        if not sys.stderr or self._done.wait(_QUIET_SECONDS):
            return
        while True:
            line = f"kernelprof: {self._doing}:{self._count} {time.monotonic() - began:.0f} s"
            line = line.ljust(_LINE_WIDTH * redraws)  # over the one before
            print(start + line, end=end, file=sys.stderr, flush=True)
            if self._done.wait(0.25 if redraws else 10):
                break
        print(f"\r{' ' * len(line)}\r" * redraws, end="", file=sys.stderr, flush=True)
