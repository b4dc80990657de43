"""`inspect` on files and CuPy's source, with the real compilers."""

import json
import linecache
import re

import cupy
import pytest
from cuda.bindings import nvrtc
from support import command

import kernelprof as kp
from kernelprof.compiled import listing, toolchain
from kernelprof.compiled.frontends import files

# Each kernel is on one line, and its name says what must be found there.
SOURCE = r"""
#define K extern "C" __global__ void
#define I threadIdx.x
typedef decltype(1.0) real; typedef double wide;
 struct Both { float a; real b; }; __constant__ real factor;
__device__ real sum;
__device__ __noinline__ long long wrap(long long a, long long b) { return a % b; }
K literal(float* x) { x[I] = x[I] * 2.1; }
K compared(float* x) { if (x[I] > 0.1) x[I] = 0; }
K literal_exp(float* x) { x[I] = sin(x[I] * 2.1); }
K literal_beside_sinf(float* x) { x[I] = sinf(x[I]) * 2.1; }
K ok_arrays(const real* x, float* y) { y[I] = x[I] * y[I]; }
K ok_output(const float* x, real* y) { y[I] = x[I] * 2.1; }
K ok_scalar(float* x, real a) { x[I] *= a; }
K ok_struct(float* x, Both a) { x[I] *= a.b; }
K ok_constant(float* x) { x[I] *= factor; }
K ok_atomic(float* x) { atomicAdd(&sum + I, x[I] * 2.1); }
K ok_cast(float* x) { x[I] = (double)x[I] / 3 + 1; }
K ok_alias(float* x) { wide sum = x[I]; x[I] = sum / 3 + 1; }
K literal_commented(float* x) { x[I] = x[I] * 2.1; } //double it
K array_of_sines(float* x, int n) { float a[99]; for (; n; --n) a[n] = sinf(n); *x = a[I]; }
K ok_trig(float* x) { x[I] = sinf(x[I]) + cosf(x[I]) + tanf(x[I + 1]); }
K ok_trig64(real* x) { x[I] = sin(x[I]); }
K ok_printf(float* x) { printf("%f %d", x[I], I); }
K ok_divides_once(long long* x, long long n) { x[I] /= n; }
K ok_divides_by_constant(long long* x, int n) { for (int k = 0; k < n; ++k) x[k] %= 7; }
K ok_divides_32(int* x, int n) { for (int k = 0; k < n; ++k) x[k] %= n; }
K ok_unrolled(float* x) { float a[8]; for (int k = 0; k < 8; ++k) a[k] = x[k]; x[9] = a[1] * a[7]; }
K divides(long long* x, long long n) { for (int k = 0; k < n; ++k) x[k] /= n; }
K divides_unrolled(size_t* x, size_t n) { for (int k = 0; k < 8; ++k) x[k] %= n; }
K divides_in_callee(long long* x, int n) { for (int k = 0; k < n; ++k) x[k] = wrap(x[k], n); }
K array(float* x, int n) { float a[99]; for (int k = 0; k < n; ++k) a[k] = x[k]; x[0] = a[n / 2]; }
K asserts(float* x, int n) { assert(I < n); x[I] = 0; }
K ok_shared(float* x) { __shared__ float s[300]; s[I] = x[I]; __syncthreads(); x[I] = s[299 - I]; }
K ok_dynamic(float* x) { extern __shared__ float d[]; d[I] = x[I]; __syncthreads(); x[I] = d[0]; }
K __launch_bounds__(64) ok_bounded(float* x) { x[I] = 1; }
"""
RULES = {
    "literal": "Float64Arithmetic",
    "compared": "Float64Arithmetic",
    "divides": "IntegerDivision",
    "array": "LocalMemory",
    "asserts": "DebugBuild",
}
SCALE = 'extern "C" __global__ void scale(float* x) {\n  x[threadIdx.x] *= 2.1;\n}\n'


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    path = tmp_path_factory.mktemp("source") / "kernels.cu"
    path.write_text(SOURCE)
    return path


def by_nvrtc(source, *flags, output="CUBIN"):
    """What it made, and its log."""
    _, program = nvrtc.nvrtcCreateProgram(source.encode(), b"k.cu", 0, [], [])
    assert not nvrtc.nvrtcCompileProgram(program, len(flags), [f.encode() for f in flags])[0]
    results = []
    for what in (output, "ProgramLog"):
        results.append(bytes(getattr(nvrtc, f"nvrtcGet{what}Size")(program)[1]))
        getattr(nvrtc, f"nvrtcGet{what}")(program, results[-1])
    return results[0], results[1].decode()


def line_of(words):
    return next(n for n, line in enumerate(SOURCE.split("\n"), 1) if words in line)


@pytest.mark.parametrize("arch", ["sm_75", "sm_86", "sm_90", "sm_120"])
def test_findings_and_resources(source, arch):
    result = kp.inspect(source, arch=arch)
    _, log = by_nvrtc(SOURCE, f"-arch={arch}", "--ptxas-options=-v")
    said = {part.partition("'")[0]: part for part in log.split("entry function '")[1:]}
    assert {kernel.name for kernel in result} == set(said)
    for kernel in result:
        rule = RULES.get(kernel.name.partition("_")[0])
        line = line_of("wrap(long" if "callee" in kernel.name else f" {kernel.name}(")
        expected = [(rule, str(source), line)] if rule else []
        assert [(f.rule, f.file, f.line) for f in kernel.findings] == expected, kernel.name

        def stated(pattern, name=kernel.name):
            return max(map(int, re.findall(pattern, said[name])), default=0)

        assert kernel.registers_per_thread == stated(r"Used (\d+) registers"), kernel.name
        assert kernel.shared_bytes == stated(r"(\d+) bytes smem"), kernel.name
        assert kernel.local_bytes == stated(r"(\d+) bytes (?:stack frame|cumulative)"), kernel.name
    assert result["ok_bounded"].block == 64
    mix = result["ok_shared"].lines[0].mix
    assert [mix[kind] for kind in ("load", "store", "shared", "barrier")] == [1, 1, 2, 1]


def test_several_kernels_must_be_told_apart(source):
    result = kp.inspect(source, arch="sm_90")
    with pytest.raises(kp.UsageError, match=r"result\['literal'\]"):
        result.registers_per_thread  # noqa: B018
    with pytest.raises(KeyError, match="Did you mean 'literal'"):
        kp.inspect(source, arch="sm_90", name="literl")
    with pytest.raises(kp.UsageError, match="at most 64 threads"):
        kp.inspect(source, arch="sm_90", name="ok_bounded", block=128)
    assert kp.inspect(source, arch="sm_90", name="literal", block=512).block == 512


def test_the_shape(source):
    def inspected(**shape):
        return kp.inspect(source, arch="sm_90", name="ok_dynamic", **shape)

    # With the driver's 1 kB, two blocks of 100 kB fit in 228 kB; a third needs 75 kB each.
    heavy = inspected(block=(16, 16), dynamic_shared_bytes=100 << 10)
    assert (heavy.occupancy, heavy.occupancy_limiter) == (0.25, "shared_memory")
    assert (heavy.shared_bytes_to_shed, heavy.best_block_sizes) == (25 << 10, [1024])
    assert "Shedding 25,600 bytes of shared memory gives 38%" in heavy.findings[0].message
    assert [f.title for f in inspected(block=100).findings] == ["Block Size"]
    assert [f.severity for f in inspected(dynamic_shared_bytes=300_000).findings] == ["error"]


def test_it_is_cached(source, monkeypatch):
    first = kp.inspect(source, arch="sm_90")
    monkeypatch.setattr(toolchain, "nvrtc", None)
    monkeypatch.setattr(listing, "subprocess", None)
    assert kp.inspect(source, arch="sm_90").findings == first.findings


def test_relocatable_code_is_linked_first(source):
    result = kp.inspect(source, arch="sm_90", options=["-rdc=true"])
    assert result["ok_shared"].shared_bytes == 4 * 300
    assert [f.rule for f in result["divides_in_callee"].findings] == ["IntegerDivision"]


def test_ptx_is_compiled_as_a_whole_program(tmp_path):
    ptx, _ = by_nvrtc(SOURCE, "-arch=compute_90", output="PTX")
    _, log = by_nvrtc(SOURCE, "-arch=sm_90", "--ptxas-options=-v")
    (tmp_path / "k.ptx").write_bytes(ptx)
    said = re.findall(r"entry function '(\w+)'.*?Used (\d+) registers", log, re.DOTALL)
    ours = {it.name: str(it.registers_per_thread) for it in kp.inspect(tmp_path / "k.ptx", arch=90)}
    assert ours == dict(said)


def test_a_string_that_was_put_together():
    helpers = "__device__ float one() {\n  return 1;\n}"
    code = f"""
    #define FIRST 0
    {helpers}
    extern "C" __global__ void joined(float* x) {{
        x[FIRST] = one();
        x[threadIdx.x] *= 0.77;
    }}
    """
    (finding,) = kp.inspect(cupy.RawKernel(code, "joined")).findings
    assert linecache.getline(finding.file, finding.line).strip() == "x[threadIdx.x] *= 0.77;"


def test_a_changed_header_is_seen(tmp_path):
    (path := tmp_path / "k.cu").write_text("#include <k.h>\n" + SCALE.replace("2.1", "FACTOR"))
    for factor, count in (("2.1", 1), ("2.1f", 0)):
        (tmp_path / "k.h").write_text(f"#define FACTOR {factor}\n")
        assert len(kp.inspect(path).findings) == count


def test_ptx_and_cubin(tmp_path):
    ptx, _ = by_nvrtc(SCALE, "-arch=compute_80", output="PTX")
    (tmp_path / "k.ptx").write_bytes(ptx)
    (finding,) = kp.inspect(tmp_path / "k.ptx", arch="sm_86").findings
    assert finding.file == str(tmp_path / "k.ptx")
    assert "mul.f64" in ptx.decode().split("\n")[finding.line - 1]

    (tmp_path / "k.cubin").write_bytes(by_nvrtc(SCALE, "-arch=sm_86")[0])
    result = kp.inspect(tmp_path / "k.cubin")
    assert (result.arch, [f.line for f in result.findings]) == ("sm_86", [None])
    assert "compile it with -lineinfo" in repr(result) and "DMUL" in result.sass
    with pytest.raises(kp.UsageError, match="compiled for sm_86, not sm_90"):
        kp.inspect(tmp_path / "k.cubin", arch="sm_90")


@pytest.mark.parametrize(
    "data",
    [SCALE.replace("\n", "\r\n").encode("utf-8-sig"), SCALE.encode() + "// é\n".encode("latin-1")],
)
def test_files_as_editors_save_them(tmp_path, data):
    (path := tmp_path / "é $(x) 'k'.cu").write_bytes(data)
    (finding,) = kp.inspect(path).findings
    assert (finding.file, finding.line) == (str(path), 2)
    assert finding.source == "  x[threadIdx.x] *= 2.1;"


@pytest.mark.parametrize(
    ("name", "data", "words"),
    [
        ("k.cu", SCALE.replace("2.1", "oops").encode(), 'k.cu(2): error: identifier "oops"'),
        ("k.cu", SCALE.encode("utf-16"), "save it as UTF-8"),
        ("k.cu", b"template <class T> __global__ void f(T*) {}", "has no kernel"),
        ("k.ptx", b".version 8.0\n.target sm_80\nnonsense", "line 3"),
        ("k.cubin", b"text", "is not a cubin"),
        ("k.cubin", b"\x7fELF" + bytes(20), "nvdisasm cannot read"),
        ("k.txt", b"", "no .cu, .ptx or .cubin"),
        ("k.cu", None, "No such file"),
    ],
)
def test_bad_files(tmp_path, name, data, words):
    if data is not None:
        (tmp_path / name).write_bytes(data)
    with pytest.raises(kp.KernelprofError, match=re.escape(words)):
        kp.inspect(tmp_path / name)


def test_host_code_goes_to_nvcc(tmp_path, monkeypatch):
    program = f"#include <vector>\n{SCALE}int main() {{ scale<<<1, 1>>>(nullptr); }}\n"
    (path := tmp_path / "$(whole) program.cu").write_text(program)
    assert [(f.file, f.line) for f in kp.inspect(path).findings] == [(str(path), 3)]
    monkeypatch.setattr(files, "find_nvidia_binary_utility", lambda name: None)
    with pytest.raises(kp.CompileError, match="needs nvcc"):
        kp.inspect(path, arch="sm_80")


def test_a_raw_module_of_templates():
    code = """
    #include <cupy/complex.cuh>
    template <class T> __global__ void halve(T* x) {
        x[threadIdx.x] *= 0.51;
    }
    """
    module = cupy.RawModule(code=code, name_expressions=["halve<float>", "halve<double>"])
    result = kp.inspect(module, arch="sm_80")
    (finding,) = result.findings
    assert (len(result), finding.kernel, finding.file) == (2, "halve<float>", __file__)
    with open(__file__) as file:
        assert file.readlines()[finding.line - 1].strip() == "x[threadIdx.x] *= 0.51;"


def test_a_raw_kernels_own_options():
    kernel = cupy.RawKernel(SCALE, "scale", options=("-G",))
    assert [f.title for f in kp.inspect(kernel).findings] == ["Debug Mode"]
    with pytest.raises(KeyError, match='extern "C"'):
        kp.inspect(cupy.RawKernel(SCALE, "scal", options=("-G",)))
    with pytest.raises(kp.UsageError, match="cannot inspect a ufunc"):
        kp.inspect(cupy.add)


def test_every_kernel_that_is_asked_for_is_inspected_once(tmp_path):
    source = 'extern "C" __global__ void %s(float* x) { x[threadIdx.x] *= %s; }\n'
    (path := tmp_path / "k.cu").write_text(source % ("bad", "0.3") + source % ("good", "0.3f"))
    kernels = ("--kernel", "bad", "--kernel", "good", "--kernel", "g*")
    result = command("inspect", path, *kernels, "--fail-on", "optimization")
    assert (result.returncode, result.stdout.count("void good")) == (1, 1)


def test_the_command(tmp_path):
    (path := tmp_path / "k.cu").write_text(SCALE.replace("2.1;", "FACTOR; // \x1b[2J"))
    shown = command("inspect", path, "--option=-DFACTOR=2.1", "--fail-on", "optimization")
    assert shown.returncode == 1 and "\x1b" not in shown.stdout
    assert re.search(r">\s+2\s+x\[threadIdx.x\] \*= FACTOR;.* 3 fp64", shown.stdout)
    flags = ("--option=-DFACTOR=2.1f", "--block", "16x8", "--arch", "sm_89", "--format", "json")
    found = json.loads(command("inspect", f"{path}:scale", *flags).stdout)
    assert (found["arch"], found["block"], found["occupancy"]) == ("sm_89", 128, 1)
    assert found["findings"] == []
    broken = command("inspect", path)
    assert broken.returncode == 2 and '"FACTOR" is undefined\n' in broken.stderr


def many_values(count):
    """Each thread keeps that many values alive, and the compiler adds addresses to them."""
    each = f'_Pragma("unroll") for (int j = 0; j < {count}; j++)'
    return f"""extern "C" __global__ void k(const float* __restrict__ x, float* y, int n) {{
      float sum = 0, a[{count}];
      {each} a[j] = x[threadIdx.x + j * n];
      {each} sum += a[j] * a[j];
      {each} y[threadIdx.x + j * n] = a[j] * sum;
    }}"""


@pytest.mark.parametrize(("values", "block", "cap"), [(16, 1024, None), (12, 1024, 32)])
def test_a_cap_on_registers_is_suggested_only_if_it_compiles_cleanly(values, block, cap):
    def inspect(*options):
        kernel = cupy.RawKernel(many_values(values), "k", options=options)
        return kp.inspect(kernel, block=block, arch="sm_90")

    (finding,) = (plain := inspect()).findings
    wanted = plain.registers_per_thread - plain.registers_to_shed
    capped = inspect(f"--maxrregcount={wanted}")
    assert (capped.local_bytes == 0) == bool(cap)
    if cap:
        assert f"--maxrregcount={cap}" in finding.fix and capped.occupancy > plain.occupancy
    else:
        assert (finding.change, "maxrregcount" in finding.fix) == ("block_size", False)
