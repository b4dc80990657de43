"""Profiles that the first release wrote open whole. fixtures/write_version_1.py made them."""

import json
import shutil
import zipfile
from pathlib import Path

import pytest
from fixtures.write_version_1 import KINDS, contents
from support.recordings import read

import kernelprof as kp

CODES = {
    "saved.kprof.zip": ["replayed"],
    "benchmark.kprof": ["imprecise", "suspect"],
    "windows.kprof": ["imprecise", "replayed"],
    "killed.kprof": ["failed", "cut_off", "missing_details", "replayed"],
}


@pytest.fixture
def kinds(tmp_path):
    zipfile.ZipFile(Path(__file__).parents[1] / "fixtures/version-1-kinds.zip").extractall(tmp_path)
    return tmp_path


@pytest.mark.parametrize("form", ["as written", "zipped", "saved again"])
@pytest.mark.parametrize("kind", KINDS)
def test_it_has_all_that_the_released_reader_found(kinds, kind, form):
    path = kinds / kind
    if form == "zipped" and path.is_dir():
        path = Path(shutil.make_archive(path, "zip", path))
    elif form == "saved again":
        kp.load(path).save(path := kinds / "again.kprof")
    expected = json.loads((kinds / "expected.json").read_text())[kind]
    found = contents(recording := read(path))
    for code in found["compiled"].values():
        for added in ("register_cap", "names_float64", "accesses", "assumptions"):
            assert not code.pop(added)
    if found["cpu"]:
        del found["cpu"]["own"]  # it follows from the counts
    assert found == expected
    assert [notice.code for notice in recording.notices] == CODES[kind]


def test_a_saved_profile_has_what_its_program_did(kinds):
    p = kp.load(kinds / "saved.kprof.zip")
    assert (p["spin"].total_ns, p["tile"].metrics["sm__ctas_launched.sum"]) == (1000, 5 * 4 * 3)
    assert p.cpu.kernels["count"].samples > 10
    assert [f.source.strip() for f in p.advice() if f.scope == "code"] == ["x[0] *= 0.3"]


def test_each_window_opens_alone(kinds):
    windows = [kp.load(kinds / "windows.kprof", window=window) for window in (0, 1)]
    assert [p["spin"].total_ns for p in windows] == [2000, 4000]
    assert sum(p.cpu.samples for p in windows) == kp.load(kinds / "windows.kprof").cpu.samples


def test_a_benchmark_keeps_its_samples(kinds):
    (samples,) = read(kinds / "benchmark.kprof").benchmarks
    assert (samples.name, samples.times_ns) == ("spin", [2_000_000] * 3)


def edit(folder, change):
    (file,) = folder.glob("processes/*-0.json")
    file.write_text(json.dumps((facts := json.loads(file.read_text())) | change(facts)))


def test_what_only_pythons_json_can_spell_is_still_read(kinds):
    name = "caf\udce9.py"  # a file name that is not UTF-8
    edit(
        kinds / "windows.kprof",
        lambda _: {"sources": {"k": [name, 3]}, "new": [float("nan"), 2**70]},
    )
    assert read(kinds / "windows.kprof").sources["k"] == (name, 3)
    kp.load(kinds / "windows.kprof").save(kinds / "again.kprof")
    assert read(kinds / "again.kprof").sources["k"] == (name, 3)


def test_the_warnings_of_cpu_samples_get_codes_too(kinds):
    texts = ("The CPU was not sampled: it was refused.", "Words that no release has used.")
    edit(kinds / "windows.kprof", lambda facts: {"cpu": facts["cpu"] | {"warnings": texts}})
    cpu = kp.load(kinds / "windows.kprof").cpu
    assert ([it.code for it in cpu.notices], cpu.warnings) == (["missing_samples", "other"], texts)
