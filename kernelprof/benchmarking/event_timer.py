"""Times calls with a pair of events, queued behind a kernel that waits for the host.

The GPU then finds the whole call ready, so the time that it took to launch stays out.
"""

import ctypes
import statistics
import time
from collections import defaultdict

import numpy as np

from kernelprof.benchmarking.case import Case, Reading
from kernelprof.benchmarking.gpu import Gpu
from kernelprof.capture.driver import call
from kernelprof.model.notice import Notice

#: Waits until flags[0] is set; after `patience` ns it sets flags[1] and gives up.
GATE = b""".version 7.0
.target sm_70
.address_size 64
.visible .entry kernelprof_gate(.param .u64 flags, .param .u64 patience) {
  .reg .pred %opened, %early;
  .reg .u32 %flag;
  .reg .u64 %flags, %deadline, %now;
  ld.param.u64 %flags, [flags];
  ld.param.u64 %deadline, [patience];
  mov.u64 %now, %globaltimer;
  add.u64 %deadline, %deadline, %now;
WAIT:
  ld.volatile.u32 %flag, [%flags];
  setp.ne.u32 %opened, %flag, 0;
  @%opened ret;
  mov.u64 %now, %globaltimer;
  setp.lt.u64 %early, %now, %deadline;
  @%early bra WAIT;
  st.volatile.u32 [%flags+4], 1;
  ret;
}
\0"""

_PATIENCE_NS = 200_000_000
_MAPPED = 2
#: Events resolve about half of this.
_NOTHING_NS = 1000


class EventTimer:
    name = "event"

    def __init__(self, gpu: Gpu, cold: bool, stream: int) -> None:
        self._gpu, self._cold, self._stream = gpu, cold, stream
        module = gpu.own(call("cuModuleLoadData", GATE), "cuModuleUnload")
        self._gate = call("cuModuleGetFunction", module, b"kernelprof_gate")
        flags = gpu.own(call("cuMemHostAlloc", 8, _MAPPED), "cuMemFreeHost")
        self._flags = (ctypes.c_uint32 * 2).from_address(int(flags))
        on_gpu = int(call("cuMemHostGetDevicePointer", flags, 0))
        self._arguments = (on_gpu, _PATIENCE_NS), (ctypes.c_uint64, ctypes.c_uint64)
        self._events = [gpu.own(call("cuEventCreate", 0), "cuEventDestroy") for _ in range(2)]
        self._times: defaultdict[Case, list[float]] = defaultdict(list)
        self._ungated: set[Case] = set()
        nothing = Case("", lambda: None)
        self._empty_ns = statistics.median(self._time(nothing)[0] for _ in range(5))

    def sample(self, case: Case) -> float:
        on_gpu, on_host = self._time(case)
        self._times[case].append(on_gpu)
        return on_host

    def _time(self, case: Case) -> tuple[float, float]:
        case.prepare()
        self._gpu.wait()
        if self._cold:
            self._gpu.cool()
            self._gpu.wait()
        self._flags[:] = [0, 0]
        start, stop = self._events
        if case not in self._ungated:
            call(
                "cuLaunchKernel", self._gate, 1, 1, 1, 1, 1, 1, 0, self._stream, self._arguments, 0
            )
        try:
            call("cuEventRecord", start, self._stream)
            began = time.perf_counter_ns()
            case.call()
            took = time.perf_counter_ns() - began
            call("cuEventRecord", stop, self._stream)
        finally:
            self._flags[0] = 1
        self._gpu.wait()
        if not self._flags[1]:
            return 1e6 * call("cuEventElapsedTime", start, stop), took
        self._ungated.add(case)
        case.notices.append(
            Notice(
                "imprecise",
                "The call waits for the GPU, or takes long to launch, so events time it with the "
                "host's delays included. The cupti toolkit leaves them out.",
            )
        )
        return self._time(case)

    def read(self, cases: list[Case]) -> list[Reading]:
        readings = []
        for case in cases:
            times = np.array(self._times[case][len(self._times[case]) - len(case.rounds) :])
            saw_work = np.median(times) > self._empty_ns + _NOTHING_NS
            readings.append(Reading(times if saw_work else times * np.nan))
        return readings
