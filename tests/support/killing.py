"""Kills a job at random moments, and opens each profile: killing.py JOB KILLS FOLDER APP...

It runs in a process of its own, which has not used CUPTI and so can fork them cheaply.
"""

import contextlib
import os
import random
import signal
import sys
import time
import traceback
from pathlib import Path

import kernelprof as kp
import kernelprof.cli.run
import kernelprof.formats.kprof.writer
import support.gpu
from kernelprof.capture import output, survey, whole_program  # noqa: F401
from kernelprof.cli.app import main as command

SEED = 9
SPIN_NS = 1000


def in_windows(out, app):
    gpu = support.gpu.Gpu()
    with kp.profile("cupti", output=out, schedule=kp.schedule(3, every_steps=4)) as p:
        for _ in range(12):
            with kp.region("step"):
                for _ in range(200):
                    gpu.spin(SPIN_NS)
            p.step()


def under_run(out, app):
    support.gpu.cu("cuInit", 0)  # or a helper process would look for the GPU
    sys.argv[1:] = ["run", "-q", "-o", str(out), "--", *app, "many", "50000"]
    command()


def start(job, out, app):
    """Returns the process id, which is its group's too, once the profile's folder has appeared."""
    ended, alive = os.pipe()
    if not (pid := os.fork()):
        os.setsid()
        os.set_inheritable(alive, True)
        try:
            job(out, app)
        except SystemExit as exit:
            os._exit(exit.code)
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    os.close(alive)
    while not out.exists() and not os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
        time.sleep(0.0002)
    return pid, ended


def finish(pid, ended):
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    assert status in (0, -signal.SIGKILL)
    os.read(ended, 1)
    os.close(ended)


def state_of(out, launches):
    p = kp.load(out)
    times = p.to_arrow("launches")["duration_ns"].to_pylist()
    assert len(times) <= launches and set(times) <= set(range(SPIN_NS, SPIN_NS + 7))
    if p.complete:
        assert len(times) == launches
        return "whole"
    assert p.warnings[0].startswith("The profile is incomplete")
    return "cut off with records" if times else "cut off"


def main(name, kills, folder, *app):
    job, launches = {"in_windows": (in_windows, 1800), "under_run": (under_run, 50_000)}[name]
    support.gpu.compile_kernels = lambda architecture: b"any image loads"
    whole, *outs = (Path(folder, f"{name}-{index}.kprof") for index in range(1 + int(kills)))
    running = start(job, whole, app)
    began = time.monotonic()
    finish(*running)
    seconds, chance = time.monotonic() - began, random.Random(SEED)
    for out in outs:
        pid, ended = start(job, out, app)
        time.sleep(seconds * chance.random() ** 2)  # most happens early
        with contextlib.suppress(ProcessLookupError):
            os.killpg(pid, signal.SIGKILL)
        finish(pid, ended)
    # Only now, as reading starts threads, which a fork would not survive.
    assert state_of(whole, launches) == "whole"
    for out in outs:
        print(state_of(out, launches))


if __name__ == "__main__":
    main(*sys.argv[1:])
