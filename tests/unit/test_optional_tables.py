"""The tables that a part has only if they have rows, and the rule on what a part lacks."""

import json
import re
import zipfile
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import command, samples
from support.recordings import profile_of, read

import kernelprof as kp
from kernelprof.analysis.analysis import Analysis
from kernelprof.analysis.selection import select
from kernelprof.formats.kprof.layout import BASIC_TABLES, OPTIONAL_TABLES
from kernelprof.formats.parts import concatenate
from kernelprof.model.recording import PLACE, SCHEMAS, Recording


def of_rank(rank):
    return Recording("cupti", **samples.optional_tables(host="node", pid=50 + rank, rank=rank))


@pytest.fixture
def folder(tmp_path):
    profile_of(of_rank(0)).save(tmp_path / "p.kprof")
    return tmp_path / "p.kprof"


def test_the_layout_and_the_manual_know_every_table():
    assert {*BASIC_TABLES, *OPTIONAL_TABLES} == {*SCHEMAS, "counters"}
    manual = (Path(__file__).parents[2] / "docs/format.md").read_text()
    for name in OPTIONAL_TABLES:
        row = re.search(rf"(?m)^\| `{name}` \|.*\|(.*)\|$", manual)[1]
        assert [*re.findall(r"\w+", row), *PLACE] == SCHEMAS[name].names


@pytest.mark.parametrize("name", ["p.kprof", "p.kprof.zip"])
def test_they_are_merged_split_by_process_and_read_back(tmp_path, name):
    profile_of(both := concatenate([of_rank(0), of_rank(1)])).save(tmp_path / name)
    whole, second = kp.load(tmp_path / name), kp.load(tmp_path / name, rank=1)
    for table in OPTIONAL_TABLES:
        assert whole.to_arrow(table).to_pylist() == both.table(table).to_pylist() != []
        assert second.to_arrow(table).to_pylist() == of_rank(1).table(table).to_pylist()


def test_they_join_by_their_keys_and_no_column_needs_quotes(folder):
    p = kp.load(folder)
    joined = p.sql("""SELECT o.name, s.line, reason, cubin FROM stalls JOIN modules USING (module)
        JOIN origins g USING (correlation) JOIN operators o USING (operator)
        JOIN stacks s ON s.stack = g.stack""")
    assert [tuple(row.values()) for row in joined.to_pylist()] == [
        ("aten::div", 20, "long_scoreboard", b"\x7fELF\0\xff")
    ]
    for table in OPTIONAL_TABLES:
        names = [name for name in SCHEMAS[table].names if name not in PLACE]
        assert p.sql(f"SELECT {', '.join(names)} FROM {table}").column_names == names


def test_narrowing_a_profile_keeps_what_has_no_time():
    recording = replace(read(samples.FIXTURE), **samples.optional_tables())
    narrowed = select(Analysis.of(recording), ["tile"], 0, 1e6)
    assert (len(narrowed.modules), len(narrowed.stacks)) == (1, 2)


@pytest.mark.parametrize("name", ["p.kprof", "p.kprof.zip"])
def test_replacing_removes_them_and_an_empty_one_has_no_file(tmp_path, name):
    def folders():
        names = zipfile.ZipFile(path).namelist() if path.is_file() else [*map(str, path.iterdir())]
        return {Path(it).name for it in names} & {*SCHEMAS, "counters"}

    profile_of(of_rank(0)).save(path := tmp_path / name)
    assert folders() == {*BASIC_TABLES, *OPTIONAL_TABLES}
    kp.load(samples.FIXTURE).save(path, overwrite=True)
    assert folders() == set(BASIC_TABLES)
    assert kp.load(path).to_arrow("stalls") == SCHEMAS["stalls"].empty_table()


def test_what_a_part_lacks_is_empty_and_what_is_unknown_is_ignored(folder):
    (facts,), (stacks,) = folder.glob("processes/*"), folder.glob("stacks/*")
    later = {"tables": ["stacks", "heat_maps"], "humidity": 0.4}
    facts.write_text(json.dumps(json.loads(facts.read_text()) | later))
    pq.write_table(pa.table({"stack": [4], "column": [[1.5]]}), stacks)
    p = kp.load(folder)
    assert p.to_arrow("stacks").to_pylist() == [
        dict.fromkeys(SCHEMAS["stacks"].names) | {"stack": 4}
    ]
    assert len(p.to_arrow("modules")) == len(p.records) == 0


@pytest.mark.parametrize(
    ("table", "columns", "cause"),
    [
        ("instructions", {"function": ["f"], "pc_offset": [0], "samples": [-1]}, "a samples among"),
        ("instructions", {"function": ["f"]}, "a pc_offset among its instructions is missing"),
        ("modules", {"module": ["m"], "cubin": [[1, 2]]}, "the column cubin has the type"),
        ("stalls", None, "No such file"),
    ],
)
def test_damage_is_named(folder, table, columns, cause):
    (file,) = folder.glob(f"{table}/*")
    pq.write_table(pa.table(columns), file) if columns else file.unlink()
    with pytest.raises(kp.FormatError, match=cause):
        kp.load(folder).to_arrow(table)


@pytest.mark.parametrize("form", ["table", "json", "csv"])
def test_the_query_command_prints_a_cubin(folder, form):
    result = command("query", folder, "SELECT * FROM modules", "--format", form)
    assert (result.returncode, "sm_90" in result.stdout) == (0, True), result.stderr
