"""Measured lines and blame, on Nsight Compute's reports."""

import csv
import functools
import json
from pathlib import Path

import pytest
from support import command, python

import kernelprof as kp
from kernelprof.analysis.blame import blame
from kernelprof.compiled import toolchain
from kernelprof.formats.cubin.elf import Cubin
from kernelprof.formats.source_text import SourceFolder
from kernelprof.hardware.sass import decode
from kernelprof.model.lines import Measured, base_name

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture(scope="module")
def path_of(data):
    return lambda name: next(data.glob(f"*/{name.partition('.')[0]}.ncu-rep*"))


@pytest.fixture(scope="module")
def load(path_of):
    return functools.cache(lambda name: kp.load(path_of(name)))


@pytest.fixture(scope="module")
def measured(load):
    return functools.cache(lambda name, launch: load(name).lines(launch=launch).kernels[0])


def test_samples_are_nsight_computes_on_every_row(data, measured):
    with (data / "fixes/top_lines.tsv").open() as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    assert len(rows) == 195
    for row in rows:
        kernel = measured(row["file"], int(row["launch"]))
        place = (row["source_file"], int(row["line"]))
        samples = sum(
            it.samples for it in kernel.lines if (base_name(it.file or ""), it.line) == place
        )
        assert (samples, kernel.samples) == (int(row["samples"]), int(row["total_samples"])), row
        assert sum(it.samples for it in kernel.lines) == kernel.samples
        assert sum(it.caused_share for it in kernel.lines) == pytest.approx(1)


def test_the_strided_store_causes_what_is_seen_at_the_brace(load, measured):
    kernel = measured("rtx4090-transpose", 0)
    cause, seen = kernel.by_cause()[0], max(kernel.lines, key=lambda it: it.samples)
    assert (cause.line, seen.text) == (18, "}")
    assert cause.caused_share > 0.9 and seen.caused_share < 0.01
    # A load of 4 sectors and a store of 32, where 4 each would do.
    assert cause.sectors / cause.ideal_sectors == (4 + 32) / 8
    finding = next(
        it for it in load("rtx4090-transpose").advice("naiveGmem") if it.change == "coalesce"
    )
    assert (finding.file, finding.line, finding.source) == (cause.file, 18, cause.text)


def test_a_routine_without_lines_is_caused_by_its_callers(measured):
    kernel = measured("v100-weather-divide", 2)
    routine = next(it for it in kernel.lines if "div_f64" in (it.function or ""))
    assert (routine.samples > kernel.samples / 4, routine.caused_share) == (True, 0)
    cause = kernel.by_cause()[0]
    assert cause.text.count("/12") == 4 and cause.caused_share > cause.samples / kernel.samples


def test_a_changed_line_is_among_the_top_three(data):
    printed = python(ROOT / "benchmarks/lines.py", data, "--no-times").stdout
    assert "In the top 3: 4 of 5 by cause" in printed


KERNEL = """extern "C" __global__ void k(const float* a, const float* b, float* out) {
  __shared__ float tile[256];
  tile[threadIdx.x] = a[threadIdx.x];
  __syncthreads();
  out[threadIdx.x] = tile[255 - threadIdx.x] * b[threadIdx.x];
}"""


@pytest.mark.parametrize("arch", ["sm_75", "sm_90", "sm_120"])
@pytest.mark.parametrize(
    ("victim", "reason", "cause"),
    [
        ("STS", "long_scoreboard", "LDG"),
        ("FMUL", "short_scoreboard", "LDS"),
        ("STG", "wait", "FMUL"),
        ("EXIT", "drain", "STG"),
        ("LDS", "barrier", "BAR"),
        ("LDS", "not_selected", "LDS"),
    ],
)
def test_each_kind_of_wait_goes_to_its_cause(arch, victim, reason, cause):
    cubin = Cubin(toolchain.nvrtc(KERNEL, Path("k.cu"), arch, (), ())[0])
    code = decode(cubin.code("k"), cubin.cc)
    names = [it.name for it in code]
    causes = blame(code, {names.index(victim): Measured(samples=100, stalls={reason: 100})}).causes
    assert {index: it[reason] for index, it in causes.items()} == {names.index(cause): 100}


def test_without_a_line_table_instructions_are_shown(path_of):
    printed = command("lines", path_of("rtx3080-reduce-v0")).stdout
    assert "The instructions that caused most" in printed and "-lineinfo" in printed


def test_a_file_with_nothing_per_instruction_says_how_to_get_it(data):
    result = command("lines", data / "traces/cupy_power_iteration.sqlite.gz")
    assert (result.returncode, "run --lines" in result.stderr) == (2, True)


def test_the_tables_are_stored_and_open_to_sql(load, path_of, tmp_path):
    load("rtx4090-transpose").save(saved := tmp_path / "it.kprof")
    direct, stored = (
        json.loads(command("lines", it, "--kernel", "naive*", "--format", "json").stdout)["kernels"]
        for it in (path_of("rtx4090-transpose"), saved)
    )
    assert direct == stored and stored[0]["samples"] == 145_479
    query = """SELECT sum(samples)::INT AS n FROM stalls JOIN launches USING (correlation)
        WHERE name = 'naiveGmem'"""
    assert kp.load(saved).sql(query).to_pylist() == [{"n": 145_479}]


@pytest.fixture
def textless(load, tmp_path):
    load("rtx4090-transpose").save(saved := tmp_path / "it.kprof")
    for file in saved.glob("processes/*.json"):
        facts = json.loads(file.read_text())
        facts["tables"].remove("source_files")
        file.write_text(json.dumps(facts))
    return kp.load(saved)


@pytest.mark.parametrize(
    ("ending", "encoding"), [("\n", "utf-8"), ("\r\n", "utf-8-sig"), ("\r\n", "utf-16")]
)
def test_text_comes_only_from_a_folder_that_is_named(textless, tmp_path, ending, encoding):
    bare = textless.lines(launch=0).kernels[0]
    assert (bare.by_cause()[0].line, bare.by_cause()[0].text) == (18, None)
    assert "--source" in bare.notes[0]
    for folder in ("csrc", "other"):
        (file := tmp_path / "tree" / folder / "smemTranspose.cu").parent.mkdir(parents=True)
        file.write_bytes("".join(f"{folder} \f{n}{ending}" for n in range(1, 30)).encode(encoding))
    found = textless.lines(launch=0, source=tmp_path / "tree").kernels[0]
    assert (found.by_cause()[0].text, found.notes) == ("csrc \f18", ())


def test_a_source_folder_is_never_left(tmp_path):
    (secret := tmp_path / "secret.cu").write_text("secret")
    (folder := tmp_path / "tree").mkdir()
    (folder / "secret.cu").symlink_to(secret)
    assert [SourceFolder(folder).candidates(it) for it in (str(secret), "../secret.cu")] == [[], []]
