"""Each pair of the gallery, measured: the fix is faster, and the advice named the cause."""

import numpy as np
import pytest
from support.gallery import FILES, load, marked_lines

pytestmark = pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)


def test_the_fix_gives_the_same_result_sooner(file):
    pair, results = load(file), []
    for side in ("slow", "fixed"):
        call, fetch = pair.prepare(side)
        call()
        results.append(fetch())
    np.testing.assert_allclose(*results, rtol=1e-3, atol=1e-5)
    slow, fixed = (pair.benchmark(side).median_ns for side in ("slow", "fixed"))
    print(f"{file.stem}: {slow:,.0f} ns, then {fixed:,.0f} ns")
    assert fixed < 0.95 * slow


def test_the_advice_names_the_cause(file):
    pair = load(file)
    slow, fixed = (
        [it for it in pair.advice(side) if it.rule in pair.causes and not it.minor]
        for side in ("slow", "fixed")
    )
    assert slow and not [it for it in fixed if it.title in {found.title for found in slow}]
    if pair.is_static:
        assert {(it.file, it.line) for it in slow} & {(str(file), n) for n in marked_lines(file)}
