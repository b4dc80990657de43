"""What sampling needs of the machine, and what to change when it is refused."""

import contextlib
import errno
import os
import resource
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

from kernelprof.common.errors import ToolkitError

_PARANOID = Path("/proc/sys/kernel/perf_event_paranoid")
#: Up to this level, users may measure the user time of their own processes.
_MOST_PARANOID = 2

_IN_A_CONTAINER = (
    "In a container, seccomp usually denies it: add --cap-add PERFMON, or use `kernelprof cpu "
    "--pid` from the host"
)


def require_extra() -> None:
    if not find_spec("iced_x86"):
        raise ToolkitError(
            "CPU sampling needs iced-x86. Install kernelprof's cpu extra: "
            "pip install 'kernelprof[cpu]'"
        )


def refusal(error: OSError) -> ToolkitError:
    """Explains a failure to measure even our own process, and what to change."""
    if error.errno in (errno.EMFILE, errno.ENFILE):
        return ToolkitError(
            "CPU sampling needs a file descriptor for each thread on each CPU, and has run out. "
            "Raise the hard limit on open files (ulimit -Hn)"
        )
    if str(error.strerror).startswith("mmap"):
        return ToolkitError(
            "CPU sampling cannot lock its buffers in memory. Raise kernel.perf_event_mlock_kb with "
            "sysctl, or ulimit -l"
        )
    refused = f"CPU sampling was refused ({error.strerror})"
    if not _PARANOID.exists():
        return ToolkitError(
            f"{refused}. This kernel has no kernel.perf_event_paranoid: it was built without "
            "CONFIG_PERF_EVENTS, or is a sandbox's"
        )
    if (level := int(_PARANOID.read_text())) > _MOST_PARANOID:
        return ToolkitError(
            f"{refused}, as kernel.perf_event_paranoid is {level}. Run `sudo sysctl "
            f"kernel.perf_event_paranoid={_MOST_PARANOID}`. {_IN_A_CONTAINER}"
        )
    return ToolkitError(
        f"{refused}, though kernel.perf_event_paranoid is {level}, which allows it. "
        f"{_IN_A_CONTAINER}"
    )


def not_ours(pid: int) -> ToolkitError:
    with contextlib.suppress(OSError):
        if (owner := Path(f"/proc/{pid}").stat().st_uid) != os.geteuid():
            return ToolkitError(
                f"process {pid} belongs to another user (uid {owner}), so permission to sample it "
                "is denied. Run kernelprof as that user, or as root"
            )
    return ToolkitError(
        f"permission to sample process {pid} is denied: it has privileges that this one lacks, or "
        "has made itself undumpable. Run kernelprof as root"
    )


@contextlib.contextmanager
def spare_descriptors() -> Iterator[None]:
    """Lifts the limit on open files for a while. Those opened above it stay valid."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
