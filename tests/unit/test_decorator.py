"""A decorated object must behave as the original does."""

import copy
import functools
import gc
import inspect
import pickle
import time
import weakref

import numba
import numpy as np
import pytest
from support import MS, warned

import kernelprof as kp


@kp.kernel
def scale(x, factor=2):
    """Multiplies."""
    return x * factor


def test_it_keeps_its_attributes():
    assert (scale.__name__, scale.__doc__, scale.__module__) == ("scale", "Multiplies.", __name__)
    assert list(inspect.signature(scale).parameters) == ["x", "factor"]
    assert scale.__wrapped__(3) == scale(3) == 6
    assert scale(x=3, factor=5) == 15


def test_it_pickles_and_copies():
    assert pickle.loads(pickle.dumps(scale)) is scale
    assert copy.deepcopy(scale)(4) == 8
    renamed = pickle.loads(pickle.dumps(kp.kernel(functools.partial(pow, 2), name="power")))
    with kp.profile("host") as p:
        assert renamed(5) == 32
    assert list(p) == ["power"]


def test_methods_and_callable_objects():
    class Solver:
        @kp.kernel
        def step(self, x):
            return self, x

        @staticmethod
        @kp.kernel
        def helper(x):
            return x

        def __call__(self):
            return 7

    solver = Solver()
    with kp.profile("host") as p:
        assert (solver.step(1), solver.helper(2), kp.kernel(solver)()) == ((solver, 1), 2, 7)
        assert kp.kernel(np.add)(1, 2) == 3
    assert [record.name for record in p.records] == ["step", "helper", "Solver", "add"]


def test_an_exception_passes_through_and_the_call_is_recorded():
    with kp.profile("host") as p, pytest.raises(TypeError, match="unsupported operand"):
        scale(None)
    assert p["scale"].count == 1


def test_it_can_be_collected():
    def function():
        return decorated

    decorated = kp.kernel(function)
    function.cycle = decorated
    reference = weakref.ref(decorated)
    decorated = function = None
    gc.collect()
    assert reference() is None


def test_numba_compilation_is_not_counted():
    @kp.kernel
    @numba.njit
    def total(x):
        return x.sum()

    began = time.perf_counter_ns()
    with kp.profile("host") as p:
        assert (total(np.ones(8)), total(np.ones(8, np.int32))) == (8, 8)
    assert p["total"].count == 2
    assert 0 < p["total"].total_ns < (time.perf_counter_ns() - began) / 10


def test_it_stays_callable_from_jitted_code():
    double = kp.kernel(numba.njit(lambda x: 2 * x))
    assert numba.njit(lambda x: double(x) + 1)(4) == 9


def test_declared_work():
    decorated = kp.kernel(scale, bytes=lambda x, factor=2: 8 * x, flops=100)
    with kp.profile("host") as p:
        decorated(1), decorated(5, factor=3), decorated("text")
    assert [(r.bytes, r.flops) for r in p.records] == [(8, 100), (40, 100), (None, 100)]
    assert warned(p, "bytes function of scale raised ValueError")


def test_recursion_counts_every_call():
    @kp.kernel
    def countdown(n):
        time.sleep(0.001)
        return n and countdown(n - 1)

    with kp.profile("host") as p:
        countdown(2)
    assert p["countdown"].count == 3
    assert p["countdown"].max_ns >= 3 * MS


def generator():
    yield


@pytest.mark.parametrize(
    ("arguments", "options", "cause"),
    [
        ((3,), {}, "not callable"),
        (("name",), {}, "by keyword"),
        ((scale,), {"name": ""}, "non-empty"),
        ((scale,), {"bytes": -1}, "at least 0"),
        ((generator,), {}, "after the call has returned"),
    ],
)
def test_misuse_is_named(arguments, options, cause):
    with pytest.raises(kp.UsageError, match=cause):
        kp.kernel(*arguments, **options)
