"""The `.kprof` format. Every version's fixture must open, whole, for good."""

import json
import shutil
import zipfile
from pathlib import Path

import duckdb
import pandas as pd
import pytest
from support import command, stats

import kernelprof as kp
from kernelprof.formats.kprof.layout import FORMAT_VERSION

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
@pytest.mark.parametrize("rank", [0, 1], ids=["tables", "spool"])
def test_every_version_opens_whole(version, rank):
    """The values are those that fixtures/write_profile.py asks for."""
    p = kp.load(FIXTURES / f"version-{version}.kprof.zip", rank=rank)
    assert (p.toolkit, p.complete, p.devices[0].multiprocessors) == ("cupti", rank == 0, 132)
    assert [r.name for r in p.records[:6]] == ["spin", "spin", "spin", "tile", "abs", "spin_other"]
    in_tasks = [("a", 500), ("b", 500), ("second", 700)] * (version >= 2)
    assert [(r.region, r.duration_ns) for r in p.records[6:]] == in_tasks
    assert [(r.duration_ns, r.bytes) for r in p.records[:3]] == [(1000, 10), (2000, 20), (6000, 60)]
    tile = p.records[3]
    assert (tile.grid, tile.block, tile.region, tile.rank) == ((5, 4, 3), (96, 2, 1), "step", rank)
    assert (tile.replayed, tile.metrics["sm__ctas_launched.sum"]) == (True, 60)
    assert "gpu.py" in tile.caller
    assert (p["call"].count, p["call"].total_ns, p["call"].source[1]) == (3, 9000, 19)
    assert (p["abs"].timer, p.copies["HtoD"].bytes, p.memory[0].peak_bytes) == ("host", 4096, 4096)
    assert p.regions["library:range"].gpu.total_ns == 9000
    assert p.api["cuLaunchKernel"].count == 4 + len(in_tasks)


@pytest.fixture
def folder(tmp_path):
    zipfile.ZipFile(FIXTURES / "version-1.kprof.zip").extractall(tmp_path / "job.kprof")
    return tmp_path / "job.kprof"


def test_duckdb_and_pandas_open_it_as_it_is(folder):
    sql = f"""SELECT sum(duration_ns), max(grid[1]) FROM '{folder}/launches/*.parquet'
        WHERE name = 'spin'"""
    assert duckdb.sql(sql).fetchall() == [(9000, 1)]
    assert list(pd.read_parquet(folder / "copies")["bytes"]) == [4096]


def test_a_field_that_an_older_file_lacks_is_printed_as_null(folder):
    assert [device["clock_hz"] for device in stats(folder, "--rank", 0)["devices"]] == [None, None]


def test_a_spool_cut_anywhere_opens(folder):
    (spool,) = folder.glob("spool/*/*.spool")
    whole, counts = spool.read_bytes(), []
    for size in [*range(0, 40), *range(40, len(whole), len(whole) // 40), len(whole)]:
        spool.write_bytes(whole[:size])
        p = kp.load(folder)
        assert not p.complete
        counts.append(len(p.records))
    assert (counts == sorted(counts), counts[0], counts[-1]) == (True, 6, 12)


def test_saving_splits_by_process_and_loses_nothing(folder, tmp_path):
    p = kp.load(folder)
    p.save(again := tmp_path / "new/again.kprof")
    assert len(list(again.glob("launches/*"))) == 2
    assert list(kp.load(again).records) == list(p.records)
    assert stats(again, "--callers") == stats(folder, "--callers")
    zipped = shutil.make_archive(tmp_path / "by hand", "zip", again.parent)
    assert stats(zipped) == stats(again)


def test_a_report_keeps_its_advice(data, tmp_path):
    report = kp.load(data / "ncu/rtx4090-transpose.ncu-rep")
    report.save(tmp_path / "r.kprof.zip")
    assert kp.load(tmp_path / "r.kprof.zip").advice().to_dict() == report.advice().to_dict()


@pytest.mark.parametrize("name", ["p.kprof", "p.kprof.zip"])
def test_saving_is_atomic_and_overwrites_only_if_asked(folder, tmp_path, name, monkeypatch):
    first, second, path = kp.load(folder, rank=0), kp.load(folder), tmp_path / name
    first.save(path)
    with pytest.raises(kp.UsageError, match="overwrite=True"):
        second.save(path)

    def full(*arguments, **options):
        raise OSError(28, "")

    with monkeypatch.context() as patch, pytest.raises(kp.UsageError, match="No space left"):
        patch.setattr("kernelprof.formats.kprof.layout.write_manifest", full)
        second.save(path, overwrite=True)
    assert len(kp.load(path).records) == 6
    second.save(path, overwrite=True)
    assert len(kp.load(path).records) == 12
    assert {file.name for file in tmp_path.iterdir()} == {"job.kprof", name}


def test_the_environment_is_not_stored(tmp_path):
    source = tmp_path / "s.py"
    source.write_text("import kernelprof as kp; kp.kernel(abs)(1)")
    command("run", "-o", tmp_path / "p", source, env={"TOKEN": "s3cr3t"})
    files = [file for file in (tmp_path / "p.kprof").rglob("*") if file.is_file()]
    assert len(files) == 11
    assert not any(b"s3cr3t" in file.read_bytes() for file in files)


@pytest.mark.parametrize(
    ("file", "content", "cause"),
    [
        ("manifest.json", json.dumps({"format": "kernelprof", "format_version": 99}), "Upgrade"),
        ("manifest.json", None, "manifest.json: No such file"),
        ("launches/*", "PAR1", "cut off or damaged"),
        ("api/*", None, "No such file"),
        ("processes/*", "{}", "cut off or damaged"),
    ],
)
def test_damage_is_named(folder, file, content, cause):
    (target,) = folder.glob(file)
    target.unlink() if content is None else target.write_text(content)
    with pytest.raises(kp.FormatError, match=cause):
        kp.load(folder)


def test_odd_stored_code_is_shown_or_refused(tmp_path):
    kp.load(FIXTURES / "version-1.kprof.zip").save(path := tmp_path / "p.kprof")
    facts = min(path.glob("processes/*.json"))
    stated = json.loads(facts.read_text())
    name = next(kernel.name for kernel in kp.load(path).kernels if kernel.timer != "host")
    lines = [{"file": "k.py", "line": 1, "text": "a\nb\x1b"}, {"file": "k.py", "line": None}]
    code = {"name": name, "symbol": name, "arch": "sm_90", "language": "cuda", "lines": lines}
    code |= {"file": None, "line": None, "shared_bytes": 0, "local_bytes": 0}
    for registers, status in ((8, 0), ("8", 2), (10**400, 2)):
        stated["compiled"] = {name: code | {"registers_per_thread": registers}}
        facts.write_text(json.dumps(stated))
        result = command("analyze", "--all", path)
        assert (result.returncode, r"a b\x1b" in result.stdout) == (status, not status)
