"""GPU time by line, live. The kernels spin for known times."""

import json
import threading

import pytest
from support import MS, US, command
from support.gpu import cu, lasting

import kernelprof as kp

# Its helpers would be the innermost lines of the program, so it calls the driver itself.
PROGRAM = """\
import ctypes, sys
from cuda.bindings import driver as d
from support.gpu import Gpu
gpu = Gpu()
spin, stream, host = gpu.function("spin"), gpu.stream(), ctypes.create_string_buffer(4096)
on_gpu = d.cuMemAlloc(4096)[1]
def lasting(ms): return spin, 1, 1, 1, 1, 1, 1, 0, stream, ((ms * 10**6,), (ctypes.c_longlong,)), 0
def inner():
    d.cuLaunchKernel(*lasting(3))
def outer():
    d.cuLaunchKernel(*lasting(1))  # a comment
    inner()
for _ in range(4):
    outer()
d.cuMemcpyHtoD(on_gpu, host, 4096); password = "hunter"
with gpu.capture(stream) as graph:
    d.cuLaunchKernel(*lasting(5))
    inner()
for _ in range(10):
    graph.launch(stream)
d.cuStreamSynchronize(stream)
"""


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("attribution")
    (script := folder / "program.py").write_text(PROGRAM)
    result = command("run", "-o", folder / "out.kprof", script)
    assert result.returncode == 0, result.stderr
    return script, folder / "out.kprof", result.stdout


def test_each_launch_counts_for_its_line_and_a_graphs_for_the_line_that_captured_it(recorded):
    script, profile, printed = recorded
    p = kp.load(profile)
    rows = p.by("line")
    assert [(row.name, row.count, row.gpu_ns) for row in rows[:3]] == [
        (f"{script}:17", 10, lasting(50 * MS)),
        (f"{script}:9", 14, lasting(42 * MS)),
        (f"{script}:11", 4, lasting(4 * MS)),
    ]
    assert (rows[f"{script}:15"].bytes, rows.notes) == (4096, [])
    assert sum(row.gpu_ns for row in rows) == p["spin"].total_ns + p.copies["HtoD"].total_ns
    assert "line program.py:17: 50" in printed


def test_functions_have_their_own_time_and_that_of_their_callees(recorded):
    times = {
        it.name: (it.own_ns, it.inclusive_ns) for it in kp.load(recorded[1]).by("line").functions
    }
    assert times["outer"] == (lasting(4 * MS), lasting(16 * MS))
    assert times["inner"] == (lasting(42 * MS), lasting(42 * MS))
    assert times["<module>"] == (lasting(50 * MS), lasting(96 * MS))


def test_the_hosts_wait_is_at_the_line_that_synchronises(recorded):
    script, profile, _ = recorded
    p = kp.load(profile)
    waits = p.by("line")[f"{script}:21"]
    assert (waits.count, waits.wait_ns) == (0, p.api["cuStreamSynchronize"].total_ns)


def test_the_source_is_printed_and_holds_no_secret(recorded):
    printed = command("stats", recorded[1], "--by", "line").stdout
    assert "program.py:11  d.cuLaunchKernel(*lasting(1))\n" in printed
    assert printed.index("program.py:9") < printed.index("program.py:17")
    stored = json.dumps(kp.load(recorded[1]).to_arrow("source_files").to_pylist())
    assert "cuMemcpyHtoD" in stored and "hunter" not in stored and "import" not in stored


def test_folded_stacks_are_whole(recorded, tmp_path):
    assert command("export", recorded[1], "-o", tmp_path / "out.folded").returncode == 0
    stacks = dict(
        line.rsplit(" ", 1) for line in (tmp_path / "out.folded").read_text().splitlines()
    )
    stack = "<module> (program.py:14);outer (program.py:12);inner (program.py:9);spin"
    assert int(stacks[stack]) == lasting(12 * MS)


def test_a_graph_from_before_the_profile_counts_for_its_replay_and_says_so(gpu):
    with gpu.capture(stream := gpu.stream()) as graph:
        gpu.spin(MS, stream)
    with kp.profile("cupti", callers=True) as p:
        graph.launch(stream)
    rows = p.by("line")
    assert (rows[0].replay_ns, rows.total_ns) == (lasting(MS), lasting(MS))
    assert any("counts for the call that replayed them" in note for note in rows.notes)


def test_code_that_takes_the_place_of_other_code_has_its_own_lines(gpu):
    """A notebook's cell is compiled anew, often at the address of the last one."""
    arguments = gpu.function("nothing"), 1, 1, 1, 1, 1, 1, 0, 0, 0, 0
    names = {"launch": cu.__globals__["driver"].cuLaunchKernel, "arguments": arguments}
    with kp.profile("cupti", callers=True) as p:
        for blank in range(30):
            exec(compile("x = 1\n" + "\n" * blank + "launch(*arguments)", "cell", "exec"), names)
    assert sorted(row.line for row in p.by("line")) == list(range(2, 32))


def test_threads_have_their_own_stacks(gpu):
    def worker():
        gpu.make_current()
        gpu.spin(200 * US)

    with kp.profile("cupti", callers=True) as p:
        (thread := threading.Thread(target=worker)).start()
        gpu.spin(100 * US)
        thread.join()
    times = {it.name: it.inclusive_ns for it in p.by("line").functions}
    assert times["worker"] == lasting(200 * US)
    assert times["test_threads_have_their_own_stacks"] == lasting(100 * US)


def test_without_callers_it_says_how_to_get_them(gpu):
    with kp.profile("cupti") as p:
        gpu.spin(100 * US)
    rows = p.by("line")
    assert [row.name for row in rows] == ["(unattributed)"]
    assert "callers=True" in repr(rows)
