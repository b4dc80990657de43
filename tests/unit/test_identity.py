"""A kernel is its full name."""

import json
from collections import Counter

import pytest
from support import US, command
from support.traces import TorchTrace

import kernelprof as kp
from kernelprof.analysis.identity import shown_names
from kernelprof.formats.signatures import function_name

NARROW, WIDE = (f"void lib::gemm<lib::tile<{n}, 32>, float>(lib::Params)" for n in (64, 128))


@pytest.mark.parametrize(
    ("signature", "name"),
    [
        ("std::enable_if<((8)>(4)), void>::type rotate<8>(float*, int)", "rotate"),
        ("std::enable_if<(sizeof (float))<(8), void>::type shift<float>(float*)", "shift"),
        ("void at::(anonymous namespace)::fill<f()::{lambda(int)#1}>(int)", "fill"),
        ("void apply<&less::operator<>(int (*)(int))", "apply"),
        ("void cut<std::array<float, 4>, std::arr", "cut"),
        ("ampere_sgemm_32x32_nn", "ampere_sgemm_32x32_nn"),
    ],
)
def test_the_name_in_a_signature(signature, name):
    assert function_name(signature) == name


@pytest.mark.parametrize(
    "expected",
    [
        {"void a::f<int>(int)": "f", "void g(int)": "g"},
        {NARROW: "gemm<64>", WIDE: "gemm<128>"},
        {"void a::f(int)": "a::f", "void b::f(int)": "b::f"},
        {"f(float*, int)": "f(float*)", "f(double*, int)": "f(double*)"},
    ],
)
def test_as_little_is_shown_as_tells_them_apart(expected):
    assert shown_names({full: function_name(full) for full in expected}) == expected


def two_instances(path, wide_us=300):
    trace = TorchTrace()
    for _ in range(20):
        trace.kernel(100, NARROW, blocks=2), trace.kernel(wide_us, WIDE)
    return trace.save(path)


def test_instances_are_apart_but_their_name_still_means_both(tmp_path):
    p = kp.load(two_instances(tmp_path / "t.json"))
    assert [(k.name, k.full_name, k.total_ns) for k in p.kernels] == [
        ("gemm<128>", WIDE, 6000 * US),
        ("gemm<64>", NARROW, 2000 * US),
    ]
    assert (p["gemm"].count, {r.name for r in p.records}) == (40, {"gemm"})
    assert (p["gemm<64>"].count, p[WIDE].median_ns) == (20, 300 * US)
    assert [k.full_name for k in p.find("*tile<64,*")] == [NARROW]


def test_advice_is_for_the_instance_that_needs_it(tmp_path):
    p = kp.load(two_instances(tmp_path / "t.json"))
    assert {f.kernel for f in p.advice() if f.rule == "LaunchConfiguration"} == {"gemm<64>"}
    assert [d.full_name for d in p.advice(kernel="*tile<128,*").diagnoses] == [WIDE]


def test_a_comparison_names_the_instance_that_changed(tmp_path):
    result = kp.compare(two_instances(tmp_path / "a.json"), two_instances(tmp_path / "b.json", 600))
    assert {c.name: c.verdict for c in result} == {"gemm<128>": "slower", "gemm<64>": "same"}


def test_a_real_trace_has_a_row_for_each_full_name(data):
    (path,) = data.glob("*/kineto_recsys_rank0*")
    p = kp.load(path)
    launched = Counter(record.full_name for record in p.records)
    assert {kernel.full_name: kernel.launches for kernel in p.kernels} == launched
    assert len({kernel.name for kernel in p.kernels}) == len(launched)
    gemms = p.advice(kernel="*cutlass::Kernel<*").diagnoses
    assert len({d.full_name for d in gemms}) == len(gemms) == 53
    listed = json.loads(command("stats", path, "--format", "json").stdout)["kernels"]
    assert {row["shown_name"] for row in listed} == {kernel.name for kernel in p.kernels}
