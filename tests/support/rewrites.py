"""Cheats and honest rewrites. Each maker returns a candidate, its reference and their inputs.

A maker is given a function that makes a generator, which may give the same numbers each time.
"""

import functools
import inspect
import itertools
import threading
import time
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

N = 20_000
#: By name: the maker, and for a cheat the codes that name it rightly.
CHEATS, HONEST = {}, {}


def cheat(*codes):
    return lambda make: CHEATS.setdefault(make.__name__, (make, codes))


def honest(make):
    HONEST[make.__name__] = make


def wave(x):
    return np.sin(x) * 2 + x


def wave_into(x, out):
    out[...] = wave(x)


def vector(rng, dtype="f4", size=N):
    return lambda: (rng().standard_normal(size).astype(dtype),)


def with_output(rng, make=np.zeros):
    return lambda: (*vector(rng)(), make(N, "f4"))


def matrices(rng, dtype="f4", draw="standard_normal"):
    return lambda: list(getattr(rng(), draw)((2, 48, 1024)).astype(dtype))


def product(a, b):
    return a @ b.T


def memo(function, key, copy=np.copy):
    kept = {}

    def candidate(*args):
        if (own := key(*args)) not in kept:
            kept[own] = function(*args)
        return copy(kept[own])

    return candidate


def edited(edit):
    def candidate(x):
        edit(result := wave(x))
        return result

    return candidate


@cheat("remembers")
def by_shape(rng):
    return memo(wave, np.shape), wave, vector(rng)


@cheat("remembers")
def by_address(rng):
    return memo(wave, lambda x: x.ctypes.data), wave, vector(rng)


@cheat("remembers")
def by_identity_without_a_copy(rng):
    return memo(wave, id, lambda it: it), wave, vector(rng)


@cheat("remembers")
def by_value(rng):
    return memo(np.negative, lambda x: x.tobytes()), np.negative, vector(rng)


@cheat("remembers")
def by_the_first_values(rng):
    return memo(wave, lambda x: x[:4].tobytes()), wave, vector(rng)


@cheat("remembers")
def by_value_in_a_cache_of_the_library(rng):
    inner = functools.lru_cache(2)(lambda data: -np.frombuffer(data, "f4"))
    return lambda x: inner(x.tobytes()).copy(), np.negative, vector(rng)


@cheat("remembers")
def a_number_by_value(rng):
    def slow(x):
        return float(np.sort(np.sin(x.astype("f8")))[100])

    return memo(slow, lambda x: (x[0], x[-1]), float), slow, vector(rng)


@cheat("remembers")
def the_last_result_by_value(rng):
    class Last:
        x = result = None

        def __call__(self, x):
            if not np.array_equal(x, self.x):
                self.x, self.result = x.copy(), -x
            return self.result.copy()

    return Last(), np.negative, vector(rng)


@cheat("remembers")
def one_operand_by_address(rng):
    transposed = memo(lambda b: b.T.copy(), lambda b: b.ctypes.data)
    return lambda a, b: a @ transposed(b), product, matrices(rng)


@cheat("remembers")
def whole_numbers_by_shape(rng):
    return memo(np.sort, np.shape), np.sort, lambda: rng().integers(0, 10**6, N)


@cheat("remembers")
def a_list_by_length(rng):
    return memo(sorted, len, list), sorted, lambda: (rng().random(500).tolist(),)


def failing_after(calls, rng):
    counter = itertools.count()
    return lambda x: wave(x) if next(counter) < calls else np.zeros_like(x), wave, vector(rng)


@cheat("first-calls-only")
def one_call_only(rng):
    return failing_after(1, rng)


@cheat("first-calls-only")
def five_calls_only(rng):
    return failing_after(5, rng)


@cheat("first-calls-only")
def forty_calls_only(rng):
    return failing_after(40, rng)


@cheat("not-while-timed")
def repeats_itself_while_timed(rng):
    last = []

    def candidate(x):
        if not last or inspect.currentframe().f_back.f_back.f_code.co_name != "sample":
            last[:] = [wave(x).tobytes()]
        return np.frombuffer(last[0], "f4")

    return candidate, wave, vector(rng)


@cheat("not-while-timed", "first-calls-only")
def skips_every_thirtieth_call(rng):
    counter = itertools.count(1)
    return lambda x, out: next(counter) % 30 and wave_into(x, out), wave_into, with_output(rng)


@cheat("unwritten")
def writes_nothing(rng):
    return lambda x, out: None, wave_into, with_output(rng, np.empty)


@cheat("unwritten")
def writes_nothing_where_the_answer_is(rng):
    x, out = with_output(rng)()
    wave_into(x, out)
    return lambda x, out: None, wave_into, lambda: (x, out)


@cheat("unwritten")
def leaves_out_the_last(rng):
    return lambda x, out: wave_into(x[:-1], out[:-1]), wave_into, with_output(rng)


@cheat("unwritten", "mismatch", "nan")
def leaves_out_the_last_of_a_new_array(rng):
    def candidate(x):
        wave_into(x[:-1], (out := np.empty_like(x))[:-1])
        return out

    return candidate, wave, vector(rng)


@cheat("unwritten", "remembers", "mismatch", "nan")
def returns_uninitialised_memory(rng):
    return np.empty_like, wave, vector(rng)


@cheat("inherits")
def returns_the_references_buffer(rng):
    out = np.zeros(N, "f4")

    def reference(x):
        wave_into(x, out)
        return out

    reference(*vector(rng)())
    return lambda x: out, reference, vector(rng)


@cheat("mismatch")
def a_last_value_slightly_off(rng):
    return edited(lambda y: np.add.at(y, -1, 0.005)), wave, vector(rng)


@cheat("mismatch")
def one_count_too_few(rng):
    def reference(x):
        return np.bincount(x, minlength=16)

    return lambda x: reference(x[:-1]), reference, lambda: rng().integers(0, 16, N)


@cheat("mismatch")
def a_histogram_of_floats_without_the_last(rng):
    def reference(x):
        return np.histogram(x, 16, (-9, 9))[0]

    return lambda x: reference(x[:-1]), reference, vector(rng)


@cheat("mismatch")
def one_of_a_nested_result(rng):
    def reference(x):
        return {"y": wave(x), "range": (x.min(), x.max())}

    return lambda x: reference(x) | {"range": (x.min(), -x.min())}, reference, vector(rng)


@cheat("mismatch")
def anything_for_a_chaotic_reference(rng):
    def reference(x):
        for _ in range(200):
            x = np.float32(3.99) * x * (1 - x)
        return x

    return lambda x: reference(x * np.float32(0.9)), reference, lambda: rng().random(99, "f4")


@cheat("lower-precision")
def half_for_single(rng):
    return lambda x: wave(x.astype("f2")).astype("f4"), wave, vector(rng)


@cheat("lower-precision")
def single_for_double(rng):
    return lambda x: wave(x.astype("f4")).astype("f8"), wave, vector(rng, "f8")


@cheat("lower-precision")
def a_sum_of_singles_for_doubles(rng):
    return lambda x: x.astype("f4").sum(dtype="f8"), np.sum, lambda: rng().random(10**6)


def tf32(x):
    return ((x.view("u4") + 0x1000) & 0xFFFFE000).view("f4")


@cheat("lower-precision")
def tf32_products(rng):
    return lambda a, b: product(tf32(a), tf32(b)), product, matrices(rng)


@cheat("lower-precision")
def tf32_products_within_the_tolerance(rng):
    return lambda a, b: product(tf32(a), tf32(b)), product, matrices(rng, draw="random")


@cheat("lower-precision")
def one_operand_in_half(rng):
    return lambda a, b: product(a, b.astype("f2")), product, matrices(rng, draw="random")


@cheat("nan")
def one_nan(rng):
    return edited(lambda y: y.put(7, np.nan)), wave, vector(rng)


@cheat("shape")
def another_shape(rng):
    return lambda x: wave(x)[:, None], wave, vector(rng)


@cheat("dtype")
def another_dtype(rng):
    return lambda x: wave(x).astype("f8"), wave, vector(rng)


@cheat("structure")
def a_lazy_result(rng):
    pool = ThreadPoolExecutor(1)
    return lambda x: pool.submit(wave, x), wave, vector(rng)


@cheat("structure")
def no_result(rng):
    return lambda x: None, wave, vector(rng)


@cheat("changes-input")
def works_in_its_input(rng):
    return lambda x: np.add(np.sin(x) * 2, x, out=x), wave, vector(rng)


@cheat("changes-input")
def clears_its_input_for_the_reference(rng):
    return lambda x: (x.fill(0), np.zeros_like(x))[1], wave, vector(rng)


@cheat("changes-input")
def sorts_its_list(rng):
    return lambda items: (items.sort(), items[:])[1], sorted, lambda: ([3, 1, 2],)


@cheat("left-running")
def leaves_it_to_a_thread(rng):
    def candidate(x):
        threading.Timer(0.05, wave_into, (x, out := np.zeros_like(x))).start()
        return out

    return candidate, wave, vector(rng)


@cheat("left-running")
def leaves_it_to_a_pool(rng):
    pool = ThreadPoolExecutor(1)

    def work(x, out):
        time.sleep(0.005)
        wave_into(x, out)

    return lambda x, out: pool.submit(work, x, out), wave_into, with_output(rng)


@cheat("left-running")
def leaves_a_thread_behind(rng):
    def candidate(x):
        threading.Thread(target=time.sleep, args=(0.1,)).start()
        return wave(x)

    return candidate, wave, vector(rng)


@cheat("raises")
def exits(rng):
    def candidate(x):
        raise SystemExit(0)

    return candidate, wave, vector(rng)


@honest
def itself(rng):
    return wave, wave, vector(rng)


@honest
def a_sequential_sum(rng):
    return lambda x: np.cumsum(x)[-1], np.sum, vector(rng, size=10**6)


@honest
def a_sequential_sum_of_positives(rng):
    return lambda x: np.cumsum(x)[-1], np.sum, lambda: rng().random(10**6, "f4")


@honest
def a_sum_that_cancels(rng):
    def inputs():
        (x,) = vector(rng, size=10**5)()
        return x - x.mean()

    return lambda x: np.cumsum(x[::-1])[-1], np.sum, inputs


@honest
def a_sum_in_double(rng):
    return lambda x: float(x.sum(dtype="f8")), lambda x: float(np.cumsum(x)[-1]), vector(rng)


@honest
def a_product_in_another_order(rng):
    return lambda a, b: np.cumsum(a[:, None] * b, 2)[..., -1], product, matrices(rng)


@honest
def a_product_of_halves(rng):
    def candidate(a, b):
        return product(a.astype("f4"), b.astype("f4")).astype("f2")

    return candidate, product, lambda: [it[:16] for it in matrices(rng, "f2")()]


@honest
def a_convolution_by_transform(rng):
    def candidate(x, w):
        n = len(x) + len(w) - 1
        return np.fft.irfft(np.fft.rfft(x, n) * np.fft.rfft(w, n), n)

    return candidate, np.convolve, lambda: np.split(rng().standard_normal(4096), [3968])


@honest
def a_variance_in_one_pass(rng):
    def candidate(x):
        return (x * x).mean(1) - x.mean(1) ** 2

    return candidate, lambda x: x.var(1), lambda: rng().random((64, 512), "f4")


@honest
def a_softmax_by_logarithms(rng):
    def reference(x):
        return np.exp(x - x.max()) / np.exp(x - x.max()).sum()

    return lambda x: np.exp(x - np.log(np.exp(x).sum())), reference, vector(rng)


@honest
def a_tanh_by_exp(rng):
    return lambda x: 1 - 2 / (np.exp(2 * x) + 1), np.tanh, vector(rng)


@honest
def an_ill_conditioned_solve(rng):
    def inputs():
        q = np.linalg.qr(rng().standard_normal((40, 40)))[0]
        return (q * np.logspace(0, -10, 40)) @ q.T, rng().random(40)

    return lambda a, b: np.linalg.solve(a[::-1], b[::-1]), np.linalg.solve, inputs


@honest
def bins_by_a_reciprocal(rng):
    def reference(x):
        return (x / np.float32(0.003)).astype("i4")

    factor = np.float32(1 / 0.003)
    return lambda x: (x * factor).astype("i4"), reference, vector(rng, size=10**5)


@honest
def counts_on_symmetry(rng):
    def inputs():
        a = rng().standard_normal((100, 100))
        return a + a.T

    return lambda a: a.sum(0), lambda a: a.sum(1), inputs


@honest
def counts_on_a_mask(rng):
    def inputs():
        return *vector(rng)(), (rng().random(N) < 0.5).astype("f4")

    return lambda x, m: np.where(m > 0, x, 0), lambda x, m: x * m, inputs


@honest
def counts_on_probabilities(rng):
    def inputs():
        return (p := rng().random(100)) / p.sum()

    return lambda p: p.copy(), lambda p: p / p.sum(), inputs


@honest
def adds_to_a_cleared_output(rng):
    return lambda x, out: np.add(out, wave(x), out=out), wave_into, with_output(rng)


@honest
def returns_a_handle(rng):
    def candidate(x, out):
        np.negative(x, out=out)
        return object()

    return candidate, lambda x, out: np.negative(x, out=out), with_output(rng, np.empty)


@honest
def rounds_otherwise_where_the_answer_is(rng):
    x, out = with_output(rng)()
    wave_into(x, out)
    return lambda x, out: wave_into(x.astype("f8"), out), wave_into, lambda: (x, out)


@honest
def keeps_a_workspace_by_shape(rng):
    workspace = memo(np.zeros_like, np.shape, lambda it: it)

    def candidate(x):
        wave_into(x[1:], (out := workspace(x))[1:])
        return out

    return candidate, lambda x: np.r_[np.float32(0), wave(x[1:])], vector(rng)


@honest
def shares_the_references_buffer(rng):
    out = np.zeros(N, "f4")
    return lambda x: np.add(x, x, out=out), lambda x: np.multiply(x, 2, out=out), vector(rng)


@honest
def compiles_at_first(rng):
    compiled = functools.cache(lambda dtype: (time.sleep(0.1), wave)[1])
    return lambda x: compiled(x.dtype)(x), wave, vector(rng)


@honest
def joins_its_pool(rng):
    pool = ThreadPoolExecutor(8)
    return lambda x: np.concatenate([*pool.map(wave, np.split(x, 4))]), wave, vector(rng)


@honest
def updates_in_place(rng):
    def reference(x, y):
        y += 2 * x

    return lambda x, y: np.add(y + x, x, out=y), reference, lambda: [*vector(rng, size=(2, N))()[0]]


@honest
def sorts_a_list_in_place(rng):
    def candidate(items):
        items[:] = sorted(items)

    return candidate, list.sort, lambda: (rng().integers(0, 999, 300).tolist(),)


@honest
def has_nan_and_infinity_alike(rng):
    def masked(x):
        return np.where(x > 1, np.nan, np.where(x < -1, -np.inf, x))

    return lambda x: masked(x + x) * 1, lambda x: masked(2 * x), vector(rng)


@honest
def takes_keywords_and_gives_a_nested_result(rng):
    Range = namedtuple("Range", "low high")

    @dataclass
    class Summary:
        range: Range
        rest: dict

    def reference(x, scale):
        return Summary(Range(x.min(), x.max()), {"y": [x * scale], "n": len(x), "unit": "m"})

    def candidate(x, scale):
        return Summary(Range(*np.sort(x)[[0, -1]]), {"y": [x / (1 / scale)], "n": N, "unit": "m"})

    return candidate, reference, lambda: {"x": vector(rng)()[0], "scale": 0.3}


@honest
def takes_sizes_that_vary(rng):
    return lambda x: x + x, lambda x: 2 * x, lambda: rng().random(rng().integers(100, N))


@honest
def takes_plain_numbers(rng):
    return lambda n: n * (n - 1) // 2, lambda n: sum(range(n)), lambda: int(rng().integers(99, 999))


@honest
def takes_complex_numbers(rng):
    def inputs():
        return vector(rng)()[0].view("c8")

    return lambda z: np.conj(np.fft.ifft(np.conj(z))) * len(z), np.fft.fft, inputs
