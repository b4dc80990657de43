"""What a launch costs with its whole Python stack, 50 frames deep. It needs a GPU or the stand-in.

The peer is a launch with no frames but this script's. With --released, it is also the same launch
in another checkout, built in place, which records only the user's line.
"""

import argparse
import ctypes
import functools
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

HERE = Path(__file__).resolve().parent
DEPTH, LAUNCHES, ROUNDS, PROCESSES = 50, 2000, 15, 5
#: Like a layer of a model: its table of lines has some hundreds of bytes.
LAYER = "def layer_{0}(run):\n" + "    x = (run, run, 1)\n" * 20 + "    return layer_{1}(run)\n"


def nested(depth: int) -> Callable[[Callable[[], float]], float]:
    """Makes so many functions, each in a file of its own, of which the last calls its argument."""
    names: dict[str, Callable[..., float]] = {f"layer_{depth}": lambda run: run()}
    for level in range(depth):
        file = f"/home/user/project/models/layers/layer_{level}.py"
        exec(compile(LAYER.format(level, level + 1), file, "exec"), names)
    return names["layer_0"]


def launch_ns(depth: int) -> float:
    sys.path.append(str(HERE.parent / "tests"))
    from support.gpu import Gpu

    import kernelprof as kp

    gpu = Gpu()
    function = ctypes.c_void_p(int(gpu.function("nothing")))
    call = ctypes.CDLL("libcuda.so.1").cuLaunchKernel
    launch = functools.partial(call, function, 1, 1, 1, 1, 1, 1, 0, None, None, None)

    def loop() -> float:
        gpu.synchronize()
        began = time.perf_counter_ns()
        for _ in range(LAUNCHES):
            launch()
        return (time.perf_counter_ns() - began) / LAUNCHES

    outermost = nested(depth)
    with kp.profile("cupti", callers=True):
        return statistics.median(outermost(loop) for _ in range(ROUNDS))


def measure(depth: int, checkout: Path | None) -> float:
    environment = os.environ | ({"PYTHONPATH": str(checkout)} if checkout else {})
    command = [sys.executable, __file__, "--depth", str(depth)]
    return float(subprocess.check_output(command, env=environment))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--released", type=Path, metavar="CHECKOUT")
    parser.add_argument("--depth", type=int, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.depth is not None:
        return print(launch_ns(options.depth))
    from overhead import at_most

    peers = {"the fewest frames": (0, None)}
    if options.released:
        peers["a single caller"] = DEPTH, options.released.resolve()
    rounds = [[measure(*it) for it in [(DEPTH, None), *peers.values()]] for _ in range(PROCESSES)]
    ours, *theirs = map(statistics.median, zip(*rounds, strict=True))
    for peer, ns in zip(peers, theirs, strict=True):
        print(at_most(1.5, f"a launch {DEPTH} frames deep", ours, "ns", peer, ns))


if __name__ == "__main__":
    main()
