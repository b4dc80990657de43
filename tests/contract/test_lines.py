"""Lines that are measured live. A strided load misses every cache, so it causes most samples."""

import ctypes
import inspect
import json

import pytest
from numba import cuda
from support import MS, command
from support.gpu import compile_kernels, cu, lasting

import kernelprof as kp

pytestmark = pytest.mark.filterwarnings("ignore:.*under-utilization")

BLOCKS, THREADS = 8192, 256
WARPS, FLOATS = BLOCKS * THREADS // 32, BLOCKS * THREADS * 32


def fetch(values, i):
    return values[i * 32]


fetch = cuda.jit(device=True)(fetch)


def strided_copy(values, out):
    i = cuda.grid(1)
    loaded = fetch(values, i)
    out[i] = loaded * loaded


def line_with(function, text):
    lines, first = inspect.getsourcelines(function)
    return first + next(index for index, line in enumerate(lines) if text in line)


LOAD, STORE = line_with(fetch.py_func, "return"), line_with(strided_copy, "out[i]")


@pytest.fixture(scope="module")
def arrays(gpu):
    return [cuda.device_array(size, "float32") for size in (FLOATS, FLOATS // 32)]


def launching(kernel, arrays, times):
    for _ in range(times):
        kernel[BLOCKS, THREADS](*arrays)


@pytest.mark.parametrize("loaded_before", [False, True])
def test_a_numba_kernel_as_written_gets_the_lines_of_its_file(arrays, loaded_before):
    kernel = cuda.jit(strided_copy)
    launching(kernel, arrays, loaded_before)
    with kp.profile(lines=True) as p:
        launching(kernel, arrays, 6)
    (measured,) = p.lines("*strided_copy").kernels
    cause, seen = measured.by_cause()[0], max(measured.lines, key=lambda it: it.samples)
    assert (cause.file, cause.line, cause.text) == (__file__, LOAD, "    return values[i * 32]")
    assert seen.line == STORE
    assert sum(it.caused_share for it in measured.lines) == pytest.approx(1)
    # Each of a warp's 32 floats lies in a sector of its own, where 4 sectors would hold them all.
    assert cause.sectors == 32 * WARPS
    assert cause.ideal_sectors in (4 * WARPS, None)
    assert (measured.launches, measured.notes) == (3, ())


def test_a_patched_launch_has_no_time_and_the_others_keep_theirs(gpu):
    with kp.profile(lines=True) as p:
        gpu.function("spin")
        for _ in range(8):
            gpu.spin(MS)
    durations = [record.duration_ns for record in p.records]
    assert durations[3] is None
    assert durations[4:] == [lasting(MS)] * 4
    assert all(MS * 0.99 < sampled < 2 * MS for sampled in durations[:3])
    assert (p["spin"].launches, p["spin"].count) == (8, 7)
    assert not {"untimed", "replayed", "incomplete"} & {notice.code for notice in p.notices}
    assert not any("measurement failed" in note for note in p.advice().notes)
    assert "for their lines distorts" in p.advice(rule="IdleGaps").notes[0]


def test_without_lines_the_hottest_instructions_are_shown(gpu, arrays):
    address = ((arrays[0].device_ctypes_pointer.value,), (ctypes.c_longlong,))
    with kp.profile(lines=True) as p:
        module = cu("cuModuleLoadData", compile_kernels("sm_{}{}".format(*gpu.compute_capability)))
        function = cu("cuModuleGetFunction", module, b"strided")
        cu("cuLaunchKernel", function, BLOCKS, 1, 1, THREADS, 1, 1, 0, 0, address, 0)
    text = str(p.lines())
    assert "LDG" in text.split("offset")[1].splitlines()[1]
    assert "-lineinfo" in text


def test_explain_names_the_line(arrays, capsys):
    advice = kp.explain(cuda.jit(strided_copy)[BLOCKS, THREADS], arrays, lines=True)
    assert "will be called 3 times, or 4" in capsys.readouterr().err
    (measured,) = advice.lines.kernels
    assert (measured.by_cause()[0].line, measured.by_cause()[0].sectors) == (LOAD, 32 * WARPS)
    assert advice.diagnoses[0].launches in (3, 4)
    assert LOAD in {finding.line for finding in advice}


def test_lines_survive_streaming_and_saving(arrays, tmp_path):
    with kp.profile(lines=True, output=tmp_path / "streamed.kprof") as p:
        launching(cuda.jit(strided_copy), arrays, 4)
    p.save(tmp_path / "saved.zip")
    expected = p.lines().to_dict()
    assert p.lines().kernels[0].by_cause()[0].line == LOAD
    for name in ("streamed.kprof", "saved.zip"):
        assert kp.load(tmp_path / name).lines().to_dict() == expected
    in_sql = p.sql(
        "SELECT sum(samples)::BIGINT AS n FROM instructions JOIN launches USING (correlation)"
    )
    assert in_sql.to_pylist() == [{"n": expected["kernels"][0]["samples"]}]


PROGRAM = f"""
import numpy
numpy.row_stack = numpy.vstack  # for numba-cuda under NumPy 2.5
from numba import cuda

@cuda.jit
def strided(values):
    i = cuda.grid(1)
    loaded = values[i * 32]
    values[i * 32] = loaded + loaded

values = cuda.device_array({FLOATS}, "float32")
for _ in range(5):
    strided[{BLOCKS}, {THREADS}](values)
print("done")
raise SystemExit(7)
"""


@pytest.mark.usefixtures("in_tmp_path")
def test_run_gives_the_lines_of_an_unchanged_script(script):
    path = script(PROGRAM)
    result = command("run", "--lines", "-o", "it", path)
    assert (result.returncode, result.stdout.splitlines()[0]) == (7, "done"), result.stderr
    assert "Traceback" not in result.stderr
    assert "loaded = values[i * 32]" in result.stdout
    path.unlink()
    (measured,) = json.loads(command("lines", "it.kprof", "--format", "json").stdout)["kernels"]
    cause = max(measured["lines"], key=lambda it: it["caused_share"])
    assert (cause["file"], cause["text"]) == (str(path), "    loaded = values[i * 32]")
