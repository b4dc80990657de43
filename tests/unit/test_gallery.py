"""Each slow kernel has its finding on the line marked `<-`, and its twin has none."""

import pytest
from support import python
from support.gallery import FILES, GALLERY, load, marked_lines

from kernelprof.rules.registry import all_rules


def test_it_covers_every_rule_on_code_in_both_frameworks():
    on_code = {rule.name for rule in all_rules("code")}
    static = {load(file).causes[0] for file in FILES if load(file).is_static}
    assert static == {*on_code, "LaunchConfiguration", "TheoreticalOccupancy"}
    assert {file.name.partition("_")[0] for file in FILES} == {"numba", "cupy"}


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)
def test_a_pair(file):
    pair = load(file)
    found = [(it.rule, it.file, it.line) for it in pair.inspect("slow", "sm_90").findings]
    expected = [(pair.causes[0], str(file), line) for line in marked_lines(file)]
    assert found == (expected if pair.is_static else [])
    assert pair.inspect("fixed", "sm_90").findings == []


def test_a_pair_shows_itself_with_no_gpu():
    result = python(GALLERY / "cupy_double_literal.py", env={"CUDA_VISIBLE_DEVICES": ""})
    assert "Float64 in a Float32 Kernel" in result.stdout, result.stderr
    assert "nothing was measured" in result.stdout
