"""`sweep(check=True)` passes what is right but for rounding, and nothing else."""

import numpy as np
import pytest

import kernelprof as kp

X = np.arange(1, 257, dtype="f4")
RANDOM = np.random.default_rng(3)


def check(*calls, **options):
    makers = {f"v{number}": (lambda call=call: call) for number, call in enumerate(calls)}
    return kp.sweep(makers, **{"check": True, "max_seconds": 0.001} | options)


def doubling(out, count=None):
    return lambda: (np.multiply(X[:count], 2, out=out[:count]), out)[1]


@pytest.mark.parametrize("how", [True, np.allclose], ids=["default", "own check"])
@pytest.mark.parametrize("held", [np.zeros_like(X), 2 * X], ids=["cleared", "holds the answer"])
@pytest.mark.parametrize("written", [0, 128, 255])
def test_a_shared_buffer_lends_no_answer(written, held, how):
    out = held.copy()
    with pytest.raises(kp.MismatchError, match="v1 does not agree with v0"):
        check(doubling(out), doubling(out, written), check=how)
    assert len(check(doubling(out), doubling(out), check=how)) == 2
    assert np.array_equal(out, 2 * X)


def test_nor_does_one_that_cannot_be_found_beforehand():
    library = type("Library", (), {"out": np.zeros_like(X)})
    with pytest.raises(kp.MismatchError, match="leaves 56 of the values in its result unwritten"):
        check(lambda: doubling(library.out)(), lambda: doubling(library.out, 200)())


def test_nor_does_a_buffer_of_its_own_from_an_earlier_run():
    with pytest.raises(kp.MismatchError, match="leaves 256 "):
        check(lambda: 2 * X, doubling(2 * X, 0))


def test_nor_does_memory_that_an_allocator_hands_out_again():
    check(lambda: 2 * X[:100], lambda: 2 * X[:100])
    with pytest.raises(kp.MismatchError):
        check(lambda: 2 * X[:100], lambda: np.empty(100, "f4"))


def test_calls_that_work_in_place_start_from_the_same_inputs():
    data = RANDOM.standard_normal(100)
    expected = np.maximum(data, 0)
    check(lambda: np.maximum(data, 0), lambda: np.maximum(data, 0, out=data), lambda: expected + 0)
    total = np.zeros(256, "f4")
    check(lambda: np.add(total, X, out=total), lambda: np.subtract(total, -X, out=total))


def test_what_the_first_does_not_write_either_is_not_owed():
    out = np.full(256, 7, "f4")
    assert len(check(doubling(out, 100), doubling(out, 100))) == 2


@pytest.mark.parametrize(
    ("first", "other", "cause"),
    [
        (X * np.nan, X * np.nan, "all NaN"),
        (X, np.where(X == 9, np.nan, X), r"at \[8\] it has nan"),
        (np.r_[-1e9, np.ones(9)], np.r_[-1e9, np.full(9, 5000)], "9 of 10 values"),
        (np.r_[np.full(99, -1e9), 1, 2], np.r_[np.full(99, -1e9), 1, 3], "1 of 101 values"),
        (np.r_[1e9, np.zeros(9)], np.r_[1e9, np.ones(9)], "9 of 10 values"),
        (X.astype("f8"), X.astype("f8") * (1 + 1e-5), "values differ"),
        (X.astype("f2"), X.astype("f2") * 1.02, "values differ"),
        (np.arange(10**6, 10**6 + 9), np.arange(10**6, 10**6 + 9) + 1, "9 of 9"),
        (X, X[1:], "shape"),
        ({"a": (1.0, 2.0)}, {"a": (1.0, 2.1)}, r"in result\['a'\]\[1\], it is 2.1, not 2.0"),
    ],
)
def test_wrong_values(first, other, cause):
    with pytest.raises(kp.MismatchError, match=cause):
        check(lambda: first.copy(), lambda: other.copy())


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
@pytest.mark.parametrize("scale", [1, 1e-6])
def test_neighbouring_numbers_agree(dtype, scale):
    values = (scale * RANDOM.standard_normal(500)).astype(dtype)
    neighbours = np.nextafter(values, np.array(np.inf, dtype))
    assert len(check(lambda: values.astype("f8"), values.copy, neighbours.copy)) == 3


def test_sums_in_another_order_agree():
    a, b = RANDOM.standard_normal((2, 64, 4096)).astype("f4")
    assert len(check(lambda: a @ b.T, lambda: np.cumsum(a[:, None] * b, 2)[..., -1])) == 2


def test_parameters_may_have_any_name_and_be_arrays():
    arrays = [np.zeros(2), np.ones(2)]
    makers = {"total": lambda samples, x: x.sum}
    table = kp.sweep(makers, {"samples": [7], "x": arrays}, max_seconds=0.001)
    assert table.get("total", x=arrays[1]) is table.get("total", x=np.ones(2)) is table[1].benchmark
    row = table.to_dicts()[0]
    assert (row["samples"], row["benchmark_samples"]) == (7, len(table[0].benchmark.samples_ns))
    with pytest.raises(kp.UnknownNameError, match="'samples'"):
        table.get("total", sample=7)
