"""Runs a command as a shell would, standing in for it towards whoever started us."""

import contextlib
import ctypes
import errno
import functools
import os
import re
import resource
import signal
import subprocess
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from kernelprof.common.errors import UsageError

# The others cannot be caught, are about this process itself, or stop the whole job.
_KEPT = "KILL STOP CHLD SEGV BUS FPE ILL TRAP SYS PIPE XFSZ TSTP TTIN TTOU CONT"
_PASSED_ON = signal.valid_signals() - {signal.Signals[f"SIG{name}"] for name in _KEPT.split()}
_WATCHED = _PASSED_ON | {signal.SIGCHLD}
_SET_PARENT_DEATH_SIGNAL = 1


class _Witness:
    """Tells a signal sent to our whole process group from one sent to us, which look alike.

    It is an idle process in the group that holds signals as we do. The kernel signals the newest
    member first, so by the time that we have such a signal, it has it too.
    """

    def __init__(self) -> None:
        self._process = self._start()

    @staticmethod
    def _start() -> subprocess.Popen[bytes] | None:
        with contextlib.suppress(OSError):
            return subprocess.Popen(
                ["cat"], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
            )
        return None

    def _pending(self) -> set[int]:
        with contextlib.suppress(OSError):
            status = Path(f"/proc/{self._process.pid}/status").read_text() if self._process else ""
            if found := re.search(r"ShdPnd:\s*(\w+)", status):
                return {number for number in _PASSED_ON if int(found[1], 16) >> (number - 1) & 1}
        return set()

    def take(self) -> set[int]:
        """The signals that the group got since the last call. Only a new witness has none."""
        if not self._pending():
            return set()
        successor, seen = self._start(), self._pending()
        self.close()
        self._process = successor
        return seen

    def close(self) -> None:
        if self._process:
            with self._process:
                self._process.kill()


def tie_to_parent() -> Callable[[], object]:
    """Returns what a child calls before it starts, so that it is killed if its parent ends."""
    return functools.partial(ctypes.CDLL(None).prctl, _SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)


class Relay:
    """Holds signals from its construction until `release`, and passes them to the command."""

    def __init__(self) -> None:
        self._mask = signal.pthread_sigmask(signal.SIG_BLOCK, _WATCHED)

    def run(self, command: Sequence[str], variables: Mapping[str, str]) -> int:
        """Runs the command, and returns its exit status or minus the signal that ended it."""
        if early := signal.sigpending() & {signal.SIGINT, signal.SIGTERM}:
            return -int(early.pop())
        reaping = signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        tie = tie_to_parent()

        def prepare() -> None:
            tie()  # SIGKILL is the one signal that we cannot pass on
            signal.signal(signal.SIGCHLD, reaping)
            signal.pthread_sigmask(signal.SIG_SETMASK, self._mask)

        # As we were given it, since Python adds a locale to its own.
        given = Path("/proc/self/environ").read_bytes().split(b"\0")
        environment = dict(os.fsdecode(entry).partition("=")[::2] for entry in given if entry)
        # Launchers such as mpirun talk to their ranks through inherited descriptors.
        start = functools.partial(
            subprocess.Popen, env=environment | dict(variables), close_fds=False, preexec_fn=prepare
        )
        try:
            child = start(command)
        except OSError as error:
            if error.errno != errno.ENOEXEC:
                raise UsageError(f"cannot run {command[0]}: {error.strerror}") from None
            child = start(["/bin/sh", "-c", 'exec "$@"', "sh", *command])  # a script with no #!
        with contextlib.closing(_Witness()) as witness:
            self._pass_signals(child, witness)
        return child.returncode

    @staticmethod
    def _pass_signals(child: subprocess.Popen[str], witness: _Witness) -> None:
        """Passes on signals until the child ends, except those that reach it by themselves."""
        to_group: set[int] = set()
        while child.poll() is None:
            sent = signal.sigtimedwait(_WATCHED, 1)
            to_group |= witness.take()
            # A terminal's signals come from the kernel, with a positive code.
            if sent and sent.si_signo in _PASSED_ON and sent.si_code <= 0:
                has_it = sent.si_signo in to_group and os.getpgid(child.pid) == os.getpgrp()
                if not has_it:
                    child.send_signal(sent.si_signo)
            to_group &= signal.sigpending()

    def release(self) -> None:
        """Stops relaying. Signals that are still pending were meant for the command."""
        while signal.sigtimedwait(_WATCHED, 0):
            pass
        signal.pthread_sigmask(signal.SIG_SETMASK, self._mask)

    def pass_on(self, status: int) -> int:
        """Dies of the signal that the command died of, or returns its exit status."""
        if status < 0:
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            with contextlib.suppress(OSError):  # SIGKILL has no handler to reset
                signal.signal(-status, signal.SIG_DFL)
            os.kill(os.getpid(), -status)
        return 128 - status if status < 0 else status
