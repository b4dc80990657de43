"""Verdicts, storage and rules, on samples made up for processors that this machine may not have."""

import io
import json
from dataclasses import replace

import pytest
from scipy.stats import binom
from support import command, python
from support.recordings import profile_of

import kernelprof as kp
from kernelprof.formats.tables import table_from_rows
from kernelprof.model.cpu import NUMBA, UNITS, CpuProfile, EventCount, Site
from kernelprof.model.recording import LAUNCHES, Recording

AVX2, AVX512, AMX = UNITS[:3], UNITS[:4], UNITS
NUMPY = "_multiarray_umath.cpython-312-x86_64-linux-gnu.so"


def site(unit, bits=None, family=None, library=NUMBA, kernel="k", **more):
    return Site(unit, bits, family, library=library, path=(kernel,), kernels=(kernel,), **more)


FLOAT = site("scalar", None, "floating point")


def profile(counts, available=AVX2, timer="host", **more):
    cpu = CpuProfile(tuple(counts.items()), "a CPU", available, 10**9, 10**6, **more)
    rows = [
        {"name": name, "timer": timer, "duration_ns": 1, "replayed": False} for name in cpu.kernels
    ]
    return profile_of(Recording("host", table_from_rows(LAUNCHES, rows), cpu=cpu))


def test_verdicts_and_the_bound_on_what_was_not_seen():
    cpu = profile({FLOAT: 700, site("avx", 256, "FMA"): 300}, AVX512).cpu
    assert list(cpu.verdicts.values()) == ["used", "not seen", "used", "not seen", "not available"]
    assert cpu.shares == {"scalar": 0.7, "sse": 0, "avx": 0.3, "avx512": 0, "amx": 0}
    assert binom.pmf(0, 1000, cpu.unseen_bound) == pytest.approx(0.05)


def test_unread_samples_count_towards_no_unit_and_widen_the_bound():
    cpu = profile({FLOAT: 600, site(None): 400}).cpu
    assert (cpu.shares["scalar"], cpu.unread) == (0.6, 400)
    assert 0.4 < cpu.unseen_bound < 0.41


def test_no_sample_gives_no_share():
    cpu = profile({}).cpu
    assert set(cpu.shares.values()) == {None} and cpu.verdicts["avx"] == "not measured"


@pytest.mark.parametrize(("count", "verdict"), [(5, "used"), (0, "not seen")])
def test_only_counters_speak_for_a_guest(count, verdict):
    busy = EventCount("EXE.AMX_BUSY", 2 * count, count, 0.5, "amx")
    p = profile({FLOAT: 100}, AMX, counters=(busy,), runs_guest=True)
    assert (p.cpu.verdicts["amx"], p.cpu.verdicts["avx512"]) == (verdict, "not measured")
    p.summary(text := io.StringIO())
    assert "by the counters" in text.getvalue() and "scaled up" in text.getvalue()


def test_stored_samples_are_read_with_no_core_and_no_decoder(tmp_path):
    p = profile({FLOAT._replace(function="\x1b[2J[b]"): 900, site("amx", None, "AMX_INT8"): 7}, AMX)
    p.save(path := tmp_path / "p.kprof.zip")
    assert kp.load(path).cpu == p.cpu
    source = (
        "import sys; sys.modules |= dict.fromkeys(['iced_x86', 'kernelprof._core'])"
        "\nimport kernelprof as kp; p = kp.load(sys.argv[1]); p.summary(); print(p.advice())"
    )
    result = python("-c", source, path)
    assert "AMX_INT8 0.8%" in result.stdout and "ScalarKernel" in result.stdout, result.stderr
    assert "\x1b" not in result.stdout
    stats = json.loads(command("stats", path, "--format", "json").stdout)
    assert stats["cpu"]["kernels"][0]["shares"]["amx"] == 7 / 907
    gate = command("analyze", path, "--fail-on", "optimization")
    assert gate.returncode == 1 and "fastmath" in gate.stdout and "GPU kernel" not in gate.stdout


@pytest.mark.parametrize("counts", [[[["mmx"], 1]], [[["sse"], 0]], [[["sse"], "1"]], 3])
def test_damaged_samples_are_refused(tmp_path, counts):
    profile({FLOAT: 1}).save(tmp_path / "p.kprof")
    (file,) = tmp_path.glob("*/processes/*.json")
    file.write_text(json.dumps(json.loads(file.read_text()) | {"cpu": {"counts": counts}}))
    with pytest.raises(kp.FormatError, match=r"CPU samples|\.json: .* at `\$\.cpu\.counts"):
        kp.load(tmp_path / "p.kprof")


@pytest.mark.parametrize(
    ("hot", "available", "rule", "fix"),
    [
        (FLOAT, AVX2, "ScalarKernel", "fastmath=True"),
        (FLOAT._replace(library="libm.so.6"), AVX2, "ScalarKernel", "float32"),
        (FLOAT._replace(library=NUMPY), AVX2, "ScalarKernel", "ascontiguousarray"),
        (FLOAT._replace(library="libmine.so"), AVX2, "ScalarKernel", "-O3"),
        (site("scalar", library="python3.12"), AVX2, "ScalarKernel", "whole arrays"),
        (site("sse", 128), AVX2, "NarrowVectors", "NUMBA_CPU_NAME"),
        (site("sse", 128, library=NUMPY), AVX2, "NarrowVectors", "NPY_DISABLE_CPU_FEATURES"),
        (site("avx", 256), AVX512, "NarrowVectors", "prefer-256-bit"),
        (site("avx512", 256, library="libmine.so"), AVX512, "NarrowVectors", "-march=native"),
        (site("avx512", 512, "AVX512_BF16", "[JIT]"), AMX, "NarrowVectors", "ONEDNN_MAX_CPU_ISA"),
    ],
)
def test_a_hot_kernel_gets_the_fix_for_its_cause(hot, available, rule, fix):
    (finding,) = profile({hot: 900, site("scalar", library="libc.so.6"): 100}, available).advice()
    assert (finding.rule, finding.kernel, finding.minor) == (rule, "k", False)
    assert fix in finding.fix


@pytest.mark.parametrize(
    ("counts", "available"),
    [
        ({site("avx", 256): 500, FLOAT: 500}, AVX2),
        ({site("sse", 128): 900}, UNITS[:2]),
        ({site("avx512", 512, "AVX512F"): 900}, AMX),  # AMX has no float32
        ({site("avx512", 512, "AVX512_BF16"): 900}, AVX512),
        ({site("amx"): 300, site("avx512", 512, "AVX512_BF16"): 600}, AMX),
        ({site("avx", 256, memory=True): 900}, AVX512),
        ({site("sse", 128, "SHA", "libcrypto.so.3"): 900}, AVX2),
        ({site("sse", 128, library="libc.so.6"): 900}, AVX2),
        ({site("scalar", library="libz.so.1"): 900}, AVX2),
        ({FLOAT._replace(library=NUMPY, function="DOUBLE_pairwise_sum"): 900}, AVX2),
        ({site("avx", 256): 100, FLOAT: 80, site("scalar", library="libgomp.so.1"): 900}, AVX2),
        ({site(None): 900, FLOAT: 10}, AVX2),
        ({FLOAT: 49}, AVX2),
        ({FLOAT: 100, site("avx", 256, kernel="other"): 9000}, AVX2),
    ],
)
def test_healthy_and_cold_kernels_are_left_alone(counts, available):
    assert list(profile(counts, available).advice()) == []


def test_findings_that_may_gain_little_are_minor():
    for hot in (site("scalar"), site("sse", 128, memory=True)):
        assert [finding.minor for finding in profile({hot: 900}).advice()] == [True]


def test_a_caller_and_a_launcher_of_gpu_work_are_not_blamed():
    inner = FLOAT._replace(path=("outer", "k"), kernels=("outer", "k"))
    assert [finding.kernel for finding in profile({inner: 900}).advice()] == ["k"]
    assert not [f for f in profile({FLOAT: 900}, timer="event").advice() if f.scope == "cpu"]


def test_advice_is_narrowed_by_kernel_and_by_rule():
    p = profile({FLOAT: 500, site("sse", 128, kernel="narrow"): 500})
    assert [finding.kernel for finding in p.advice(kernel="nar*")] == ["narrow"]
    assert [finding.kernel for finding in p.advice(rule="scalarkernel")] == ["k"]
    with pytest.raises(kp.UnknownNameError):
        p.advice(kernel="absent")
    unsampled = profile_of(replace(p._analysis.recording(), cpu=None))
    assert "cpu=True" in repr(unsampled.advice(rule="ScalarKernel"))
