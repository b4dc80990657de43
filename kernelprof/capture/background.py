"""Recording that lasts as long as the program, for the Taichi interface."""

from dataclasses import replace

from kernelprof.capture import session
from kernelprof.capture.options import Counters
from kernelprof.capture.session import Session
from kernelprof.formats.parts import concatenate
from kernelprof.model.recording import Recording


class BackgroundRecorder:
    """It makes way for the program's own profiles, and takes in their records."""

    def __init__(self, toolkit: str, counters: Counters) -> None:
        self.sessions: list[Session] = []
        self.reconfigure(toolkit, counters)
        self.sessions.append(self.own)
        session.recorders.append(self)

    def reconfigure(self, toolkit: str, counters: Counters) -> None:
        """Go on with other options. If they raise, the old ones stay."""
        self.own = Session(toolkit, counters, in_background=True)
        self.toolkit, self.counters = toolkit, counters

    def take_in(self, other: Session) -> None:
        self.sessions.append(other)

    def resume(self) -> None:
        # "auto", as the program must go on even if another tool has taken CUPTI meanwhile.
        toolkit = "auto" if self.toolkit == "cupti" else self.toolkit
        self.own = Session(toolkit, self.counters, in_background=True)

    def clear(self) -> None:
        self.resume()
        self.sessions = [self.own]

    def stop(self) -> None:
        if self in session.recorders:
            session.recorders.remove(self)
        self.own.stop()

    def recording(self) -> Recording:

        parts = [part.recording() for part in self.sessions]
        return replace(concatenate(parts), toolkit=parts[-1].toolkit)
