"""Recording that lasts as long as the program, for `kernelprof run` and the Taichi interface."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from kernelprof.capture.options import Counters
from kernelprof.capture.session import Session
from kernelprof.model.errors import KernelprofError

if TYPE_CHECKING:
    from kernelprof.model.recording import Recording


class BackgroundRecorder:
    """It makes way for the program's own profiles, and takes in their records."""

    def __init__(self, toolkit: str, counters: Counters) -> None:
        self.toolkit = toolkit
        self.counters = counters
        self._sessions: list[Session] = []
        self._own = self._start(toolkit, counters)

    @property
    def active_toolkit(self) -> str:
        return self._own.toolkit

    def reconfigure(self, toolkit: str, counters: Counters) -> None:
        """Go on with other options. If they raise, the old ones stay."""
        was_running = self._own.running
        self._own.stop()
        try:
            self._own = self._start(toolkit, counters)
        except KernelprofError:
            if was_running:
                self._resume(None)
            raise
        self.toolkit, self.counters = toolkit, counters

    def clear(self) -> None:
        self.reconfigure(self.toolkit, self.counters)
        del self._sessions[:-1]

    def stop(self) -> None:
        self._own.stop()

    def recording(self) -> Recording:
        from kernelprof.model.recording import concatenate

        return concatenate([session.recording() for session in self._sessions])

    def _start(self, toolkit: str, counters: Counters) -> Session:
        session = Session(toolkit, counters, self._make_way)
        self._sessions.append(session)
        return session

    def _make_way(self) -> Callable[[Session | None], None]:
        self._own.stop(hand_back=False)
        return self._resume

    def _resume(self, guest: Session | None) -> None:
        if guest:
            self._sessions.append(guest)
        # "auto", as the program must go on even if another tool has taken CUPTI meanwhile.
        toolkit = "auto" if self.toolkit == "cupti" else self.toolkit
        self._own = self._start(toolkit, self.counters)
