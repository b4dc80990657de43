"""What other tools met when they sampled and patched, and what only the stand-in can count."""

import ctypes
import functools
import gc
import linecache
import threading
from unittest import mock

import cupy
import pytest
from numba import cuda
from support import MS, python, standin, warned
from support.gpu import compile_kernels, cu

import kernelprof as kp
from kernelprof import _core

pytestmark = pytest.mark.filterwarnings("ignore:.*under-utilization")

NO_PERMISSION = 35
#: The stand-in gives the first instruction that waits for a load so many samples.
WAITING = 1000


def launcher(cubin, name):
    function = cu("cuModuleGetFunction", cu("cuModuleLoadData", cubin), name.encode())
    arguments = ((0,), (ctypes.c_longlong,))
    return lambda stream=0: cu(
        "cuLaunchKernel", function, 2, 1, 1, 64, 1, 1, 0, stream, arguments, 0
    )


def profiled(launches=6, **options):
    with kp.profile(lines=True, **options) as p:
        launch = launcher(compile_kernels("sm_90"), "strided")
        for _ in range(launches):
            launch()
    return p


def totals(p):
    """The samples of waiting, and the sectors of the load and the store of 4 warps."""
    (kernel,) = p.lines().kernels
    sectors = sum(it.sectors or 0 for it in kernel.lines)
    return sum(it.stalls.get("long_scoreboard", 0) for it in kernel.lines), sectors


@pytest.mark.parametrize(
    "quirk",
    [
        "none",
        "sampling_stops_tracing",
        "blackwell",
        "samples_come_late",
        "patching_excludes_tracing",
        "instances_of_one_metric",
        "other_crc_when_patched",
    ],
)
def test_quirks_change_nothing(gpu, quirk):
    standin.set_option(quirk)
    patched, started = standin.count("patched launches"), standin.count("cuptiPCSamplingStart")
    p = profiled(20)
    assert (totals(p), p.warnings) == ((3 * WAITING, 2 * 4 * 32), [])
    assert len(p.lines().kernels[0].lines) == 1
    assert (p["strided"].launches, p["strided"].count) == (20, 19)
    assert standin.count("patched launches") == patched + 1
    assert standin.count("cuptiPCSamplingStart") == started + 3


def test_the_twins_of_stall_reasons_are_not_added(gpu):
    query = "SELECT sum(samples)::INT AS a, sum(not_issued_samples)::INT AS b FROM stalls"
    found = profiled(1).sql(f"{query} WHERE reason = 'long_scoreboard'").to_pylist()
    assert found == [{"a": WAITING, "b": WAITING // 2}]


@pytest.mark.parametrize(
    ("option", "value", "words"),
    [
        ("cuptiPCSamplingEnable", NO_PERMISSION, "NVreg_RestrictProfilingToAdminUsers=0"),
        ("virtual_gpu", 1, "virtual GPU"),
        ("no_stall_reasons", 1, "libnvperf"),
        ("refused_attribute", 1, "NOT_SUPPORTED"),
    ],
)
def test_a_refusal_is_named_once_and_timing_goes_on(gpu, option, value, words):
    standin.set_option(option, value)
    p = profiled()
    ((code, message),) = [(it.code, it.message) for it in p.notices]
    assert (code, p["strided"].count) == ("no_lines", 6)
    assert words in message
    with pytest.raises(kp.UsageError, match=words):
        p.lines()


@pytest.mark.parametrize(
    ("option", "value", "words", "expected"),
    [
        ("least_period", 12, "buffer of samples ran full", (2 * WAITING, 256)),
        ("dropped_samples", 5, "dropped some samples", (3 * WAITING, 256)),
        ("no_ideal_sectors", 1, "cannot count the ideal sectors", (3 * WAITING, 256)),
        ("patching_counts_nothing", 1, "no exact counts", (3 * WAITING, 0)),
        ("cuptiSassMetricsEnable", NO_PERMISSION, "no exact counts", (3 * WAITING, 0)),
    ],
)
def test_what_is_partly_lost_is_said(gpu, option, value, words, expected):
    standin.set_option(option, value)
    p = profiled()
    assert (totals(p), [it.code for it in p.notices]) == (expected, ["missing_lines"])
    assert warned(p, words)


def test_a_cupti_that_cannot_sample_twice_names_the_remedy(gpu):
    standin.set_option("loading_spoils_sampling")
    profiled()
    assert warned(profiled(), "kernelprof.detach()")


def test_few_samples_say_so(gpu):
    with kp.profile(lines=True) as p:
        gpu.spin(MS)
    assert "Give the kernel more work" in str(p.lines())
    assert "Load the kernel inside the profile" in p.lines().kernels[0].notes[1]


def test_kernels_are_chosen_as_for_counters(gpu):
    assert totals(profiled(3, metric_skip=2)) == (WAITING, 0)
    assert warned(profiled(metric_kernels="other"), "No launch has samples")


def test_counters_come_first_and_lines_after(gpu):
    p = profiled(metrics="sm__ctas_launched.sum", metric_limit=2)
    assert [bool(it.metrics) for it in p.records] == [True] * 2 + [False] * 4
    assert totals(p) == (3 * WAITING, 256)


def test_a_capture_is_left_whole(gpu):
    stream = gpu.stream()
    with kp.profile(lines=True) as p:
        launch = launcher(compile_kernels("sm_90"), "strided")
        for _ in range(3):
            launch()
        with gpu.capture(stream) as graph:
            launch(stream)
        graph.launch(stream)
    assert (graph.nodes, p["strided"].count, totals(p)) == (1, 4, (3 * WAITING, 0))


def test_threads_do_not_mix_their_samples(gpu):
    def work(name):
        gpu.make_current()
        launch, stream = launcher(compile_kernels("sm_90"), name), gpu.stream()
        for _ in range(30):
            launch(stream)

    with kp.profile(lines=True) as p:
        threads = [threading.Thread(target=work, args=(it,)) for it in ("strided", "increment")]
        for act in (threading.Thread.start, threading.Thread.join):
            list(map(act, threads))
    assert p.sql("FROM instructions WHERE function <> symbol").num_rows == 0
    assert [it.launches for it in p.lines().kernels] == [3, 3]
    assert len(p.records) == 60


def test_lines_need_cupti(gpu):
    with pytest.raises(kp.UsageError, match="lines need the cupti toolkit"):
        kp.profile("event", lines=True)
    with pytest.raises(kp.UsageError, match="drop once or lines"):
        kp.explain(gpu.spin, (MS,), once=True, lines=True)
    standin.set_option("cuptiSubscribe", 39)
    assert "no_lines" in [it.code for it in profiled().notices]


def test_a_notebooks_cell_keeps_its_text(gpu, monkeypatch, tmp_path):
    cell, name = "def strided(x):\n    y = x[64]\n    x[0] = y + y\n", "<ipython-input-3-c0ffee>"
    monkeypatch.setitem(linecache.cache, name, (len(cell), None, cell.splitlines(True), name))
    exec(compile(cell, name, "exec"), scope := {"__name__": "__main__"})
    kernel = cuda.jit(scope["strided"])
    with kp.profile(lines=True, output=tmp_path / "it.kprof") as p:
        kernel[1, 32](cuda.device_array(128, "float32"))
    assert p.lines().kernels[0].by_cause()[0].text == "    y = x[64]"


@functools.cache
def as_cupy_compiles(code):
    from cupy._core.core import assemble_cupy_compiler_options

    options = (*assemble_cupy_compiler_options(()), "-ftz=true")
    arch = ("-arch=sm_90", "cubin")
    with mock.patch.object(cupy.cuda.compiler, "_get_arch_for_options_for_nvrtc", lambda _: arch):
        return cupy.cuda.compiler._compile_using_nvrtc_no_warning(code, options)[0]


def cause_of(code, name="strided", before=False):
    """CuPy cannot launch on the stand-in, so the driver launches what CuPy compiled."""
    cubin = as_cupy_compiles(code)
    launch = before and launcher(cubin, name)
    with kp.profile(lines=True) as p:
        (launch or launcher(cubin, name))()
    assert p.warnings == []
    return p.lines().kernels[0].by_cause()[0]


CODE = r"""
#define TWICE(x) \
    ((x) + (x))
/* A comment
   of two lines. */
extern "C" __global__ void strided(float* values) {
    float loaded = values[threadIdx.x * 32];
    values[threadIdx.x] = TWICE(
        loaded);
}
"""
LOAD = "    float loaded = values[threadIdx.x * 32];"
PLACE = (__file__, linecache.getlines(__file__).index(f"{LOAD}\n") + 1, LOAD)


def test_a_raw_kernel_gets_the_lines_of_the_python_file(gpu):
    _kept = cupy.RawKernel(CODE, "strided")
    cause = cause_of(CODE)
    assert (cause.file, cause.line, cause.text) == PLACE


def test_a_raw_kernel_that_is_gone_is_found_in_cupys_memo_and_cache(gpu, monkeypatch, tmp_path):
    memoized = cupy.memoize()(lambda *arguments: None)
    memoized(CODE, None, (), "nvrtc", False, False, False, None, None)
    monkeypatch.setattr(cupy._core.raw, "_get_raw_module", memoized)
    monkeypatch.setenv("CUPY_CACHE_DIR", str(tmp_path))
    cache = cupy.cuda._compiler_cache.DiskKernelCacheBackend()
    cache.save("ours.cubin", as_cupy_compiles(CODE), CODE)
    cache.save("newer.cubin", as_cupy_compiles(CODE.replace("32", "64")), CODE)
    gc.collect()
    assert cause_of(CODE, before=True).line == PLACE[1]


def test_cubins_with_one_crc_are_told_apart_by_name_or_not_at_all(gpu):
    codes = [CODE.replace("32", "64"), CODE.replace("strided", "stridez"), CODE]
    cubins = [as_cupy_compiles(code) + b"\0" for code in codes]
    assert len(set(map(_core.cubin_crc, cubins))) == 1
    for first in (0, 1):
        with kp.profile(lines=True) as p:
            cu("cuModuleLoadData", cubins[first])
            launcher(cubins[2], "strided")()
        assert warned(p, "cannot tell 2 versions of strided apart") == (first == 0)
        assert bool(p.lines().kernels[0].code) == (first == 1)


def test_a_twin_of_other_code_gives_no_lines(gpu):
    _kept = cupy.RawKernel(CODE.replace("32", "64"), "strided")
    assert cause_of(CODE).line is None


def test_a_string_that_is_in_no_file_is_kept(gpu):
    code = CODE.replace("a", "q").replace("floqt", "float").replace("globql", "global")
    code = code.replace("threqd", "thread").replace("TWICE", "T").replace("(x)", "( x )")
    code = code.replace("T( x )", "T(x)")
    _kept = cupy.RawKernel(code, "strided")
    cause = cause_of(code)
    assert (cause.line, cause.text) == (7, code.splitlines()[6])


def test_an_elementwise_kernel_gets_the_line_of_its_operation(gpu, monkeypatch):
    operation = """
        float gathered = source[i * 32];
        source[i] = gathered * gathered;
    """
    code = f"""extern "C" __global__ void gather(float* source) {{
        CUPY_FOR(i, 1024) {{ {operation}; }} }}"""

    class Generated(cupy.ElementwiseKernel):
        cached_codes = property(lambda _: {(): code})

    _kept = Generated("", "raw T source", operation, "gather")
    given = []
    monkeypatch.setattr(
        cupy.cuda.compiler, "_compile_module_with_cache", lambda it, *a, **k: given.append(it)
    )
    cupy._core.core.compile_with_cache(code)
    cause = cause_of(given[0], "gather")
    assert (cause.file, cause.text.strip()) == (__file__, "float gathered = source[i * 32];")


def test_a_twin_that_does_not_compile_is_a_notice(gpu):
    _kept = cupy.RawKernel("no code", "strided")
    p = profiled()
    assert warned(p, "strided could not be compiled again")
    assert totals(p) == (3 * WAITING, 256)


TRITON = """
import ctypes, triton, triton.language as tl
from support.gpu import Gpu, cu
import kernelprof as kp

@triton.jit
def strided(x):
    tl.store(x, tl.sum(tl.load(x + tl.arange(0, 256) * 32)))

source = triton.compiler.ASTSource(strided, {"x": "*fp32"})
compiled = triton.compile(source, triton.backends.compiler.GPUTarget("cuda", 90, 32))
assert b".debug_line" not in compiled.asm["cubin"]
gpu = Gpu()
function = cu("cuModuleGetFunction", cu("cuModuleLoadData", compiled.asm["cubin"]), b"strided")
with kp.profile(lines=True) as p:
    cu("cuLaunchKernel", function, 1, 1, 1, 128, 1, 1, 0, 0, ((0,), (ctypes.c_longlong,)), 0)
print(p.lines().kernels[0].by_cause()[0].text)
"""


def test_triton_with_its_lines_turned_off(script, tmp_path):
    env = {"TRITON_DISABLE_LINE_INFO": "1", "TRITON_CACHE_DIR": str(tmp_path)}
    result = python(script(TRITON), env=env)
    assert "tl.load(x + " in result.stdout, result.stderr
