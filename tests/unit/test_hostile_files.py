"""A damaged or hostile file gives a result or a clear error, and nothing else."""

import csv
import json
import os
import stat
import zipfile
from random import Random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import fuzz, mutations, samples
from support.traces import TorchTrace, strings, write_export

import kernelprof as kp
from kernelprof.common.text import not_a_formula
from kernelprof.formats.spool import callers

KINDS = ("tables", "facts", "spool", "zip", "sqlite", "json", "folder", "ncu-rep")
KINDS += ("raw csv", "details csv")
HOSTILE = f"=cmd|'/c calc'!A0;@SUM(1){mutations.ESCAPES}[red]"


@pytest.fixture(scope="module")
def wholes(tmp_path_factory):
    return samples.write_all(tmp_path_factory.mktemp("wholes"), Random(0))


@pytest.mark.parametrize("kind", KINDS)
def test_damaged_files_through_every_command(wholes, kind, tmp_path):
    assert kp.load(wholes[kind]).kernels
    kept = sum(fuzz.fuzz(wholes[kind], seed, tmp_path, changes=12, share=0.2) for seed in range(2))
    assert 0 < kept < 24, "some damage must be refused, and some must reach the commands"


@pytest.fixture
def job(tmp_path):
    zipfile.ZipFile(samples.FIXTURE).extractall(tmp_path / "job.kprof")
    return tmp_path / "job.kprof"


def test_no_output_has_an_escape_code_or_a_formula(job):
    """Every free text of a profile is hostile, and so is its own name."""
    for file in job.glob("*/*.parquet"):
        table = pq.read_table(file)
        for index, field in enumerate(table.schema):
            if pa.types.is_dictionary(field.type) and field.name not in ("timer", "kind", "style"):
                texts = [HOSTILE + (text or "") for text in table[index].to_pylist()]
                table = table.set_column(index, field.name, pa.array(texts, field.type))
        pq.write_table(table, file)
    (file,) = job.glob("processes/*")
    facts = json.loads(file.read_text())
    facts["devices"] = [device | {"name": HOSTILE} for device in facts["devices"]]
    facts |= {"host": HOSTILE, "warnings": [HOSTILE, "\ud800"]}
    file.write_text(json.dumps(facts | {"metrics": [HOSTILE + name for name in facts["metrics"]]}))
    path = job.rename(job.with_name("=\x1b[2J.kprof"))
    for arguments in fuzz.commands(path, samples.FIXTURE):
        assert fuzz.check_command(arguments) == 0 or "--fail-above" in arguments
    assert "\\x1b[2J\\x9b1m\\r[red]spin" in fuzz.run("stats", path)[1]
    names = [
        row["Name"] for row in csv.DictReader(fuzz.run("stats", path, "-f", "csv")[1].split("\n"))
    ]
    assert any(name.startswith("'=cmd|'/c calc'!A0;'@SUM") for name in names)
    assert any(
        HOSTILE in k["name"]
        for k in json.loads(fuzz.run("stats", path, "-f", "json")[1])["kernels"]
    )


@pytest.mark.parametrize(
    ("text", "cell"),
    [
        ("-x", "'-x"),
        (" =1", "' =1"),
        ("a\n+1", "a\n'+1"),
        ("\r=1", "\\r=1"),
        ("f<a-b>(é)", "f<a-b>(é)"),
    ],
)
def test_cells(text, cell):
    assert not_a_formula(text) == cell


@pytest.mark.parametrize(
    "linked", ["manifest.json", "launches", "launches/*", "runs/*0*", "spool/*"]
)
def test_a_profile_may_not_link_to_outside_itself(job, tmp_path, linked):
    (entry,) = job.glob(linked)
    entry.symlink_to(entry.rename(tmp_path / "outside"))
    with pytest.raises(kp.FormatError, match="links to outside its profile"):
        kp.load(job)


def test_a_link_to_a_profile_is_followed(job, tmp_path):
    (tmp_path / "latest").symlink_to(job)
    assert len(kp.load(tmp_path / "latest").records) == 12


def test_a_folder_passes_over_links_out_of_it_and_pipes(job, tmp_path):
    (folder := tmp_path / "traces").mkdir()
    trace = TorchTrace()
    trace.kernel(5)
    trace.save(folder / "own.json")
    (folder / "other.json").symlink_to(trace.save(tmp_path / "other.json"))
    (folder / "job.kprof").symlink_to(job)
    (folder / "loop.json").symlink_to("loop.json")
    (folder / "zero.json").symlink_to("/dev/zero")
    os.mkfifo(folder / "pipe.json")
    p = kp.load(folder)
    assert (len(p.records), sum("was passed over" in warning for warning in p.warnings)) == (1, 5)


@pytest.mark.parametrize(
    ("name", "mode", "cause"),
    [
        ("../runs/x.json", stat.S_IFREG, "leads out"),
        ("/runs/x.json", stat.S_IFREG, "leads out"),
        ("//x", stat.S_IFREG, "leads out"),
        ("runs/x.json", stat.S_IFLNK, "is a link"),
    ],
)
def test_a_zip_may_not_name_what_is_outside_it(tmp_path, name, mode, cause):
    (path := tmp_path / "p.kprof.zip").write_bytes(samples.FIXTURE.read_bytes())
    with zipfile.ZipFile(path, "a") as archive:
        (member := zipfile.ZipInfo(name)).external_attr = mode << 16
        archive.writestr(member, "{}")
    with pytest.raises(kp.FormatError, match=cause):
        kp.load(path)
    assert list(tmp_path.iterdir()) == [path]


def test_an_extension_type_is_not_unpickled(job, tmp_path):
    pickled = f"cos\nmkdir\n(V{tmp_path / 'ran'}\ntR."
    about = {"ARROW:extension:name": "arrow.py_extension_type", "ARROW:extension:metadata": pickled}
    (file,) = job.glob("launches/*")
    table = pq.read_table(file)
    index = table.schema.get_field_index("stream")
    pq.write_table(
        table.set_column(index, table.field(index).with_metadata(about), table[index]), file
    )
    assert len(kp.load(job).records) == 12
    assert not (tmp_path / "ran").exists()


def test_the_programs_that_a_stored_spool_names_are_not_looked_into(job, monkeypatch):
    """binutils would parse any file, and take a name that starts with @ for a file of options."""
    (file,) = job.glob("spool/*/*.spool")
    sections = mutations.spool_sections(file.read_bytes())
    for section in (section for section in sections if section[0] == 1):
        texts = (text.split(b"\n") for text in section[1].split(b"\0"))
        # A caller keeps only its native stack, and each stack becomes one frame.
        section[1] = b"\0".join(
            lines[0] if lines[0].isdigit() or not lines[1:] else b"16 */bin/sh" for lines in texts
        )
    file.write_bytes(mutations.spool_of(sections))
    monkeypatch.setattr(callers, "_functions", pytest.fail)
    assert {r.caller for r in kp.load(job, rank=1).records} == {"sh+0x10", None}


def test_times_that_run_backwards_are_left_out_and_counted(job):
    (file,) = job.glob("launches/*")
    table = pq.read_table(file)
    times = pa.array([-5, *table["duration_ns"].to_pylist()[1:]])
    pq.write_table(
        table.set_column(table.column_names.index("duration_ns"), "duration_ns", times), file
    )
    p = kp.load(job, rank=0)
    assert (p["spin"].count, p["spin"].total_ns) == (2, 2000 + 6000)
    assert any(warning.startswith("1 of the records have no time") for warning in p.warnings)


def test_a_database_that_is_still_being_written_is_not_read_in_part(tmp_path):
    path = write_export(tmp_path / "t.sqlite", StringIds=strings("k"))
    (tmp_path / "t.sqlite-wal").write_bytes(b"rows")
    with pytest.raises(kp.FormatError, match="close the program that has it open"):
        kp.load(path)


def test_a_csv_with_capitals_and_ids_as_floats(tmp_path):
    (path := tmp_path / "t.csv").write_text(
        '"ID","KERNEL NAME","MEMORY_L1_WAVEFRONTS_SHARED"\n"","",""\n"0.0","k","8"\n'
    )
    assert kp.load(path)["k"].metrics == {"memory_l1_wavefronts_shared": 8}
