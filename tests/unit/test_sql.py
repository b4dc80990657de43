"""`p.sql` and `kernelprof query`."""

import csv
import gzip
import io
import json
import sqlite3

import pyarrow as pa
import pytest
from support import command, python, samples
from support.traces import TorchTrace

import kernelprof as kp


@pytest.fixture
def trace(tmp_path):
    trace = TorchTrace(rank=3)
    trace.annotate("step", 999, 12)
    for length, name in ((10, "a"), (30, "a"), (7, "=b\x1b")):
        trace.kernel(length, name)
    trace.copy("HtoD", 4096, 2)
    return trace.save(tmp_path / "t[1]*.json")


def query(path, sql, *options):
    result = command("query", path, sql, *options)
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_totals_are_sqlites_own(data, tmp_path):
    packed = data / "traces/pytorch_nccl_2gpu.sqlite.gz"
    (plain := tmp_path / "t.sqlite").write_bytes(gzip.decompress(packed.read_bytes()))
    connection = sqlite3.connect(plain)
    expected = connection.execute(
        """SELECT value, count(*), sum(k.end - k.start), max(k.start - r.start)
        FROM CUPTI_ACTIVITY_KIND_KERNEL k JOIN StringIds ON id = demangledName
        JOIN CUPTI_ACTIVITY_KIND_RUNTIME r
            ON r.correlationId = k.correlationId AND r.globalTid >> 24 = k.globalPid >> 24
        GROUP BY value"""
    ).fetchall()
    connection.close()
    found = kp.load(packed).sql(
        """SELECT full_name, count(*), sum(l.duration_ns), max(l.start_ns - a.start_ns)
        FROM launches l JOIN api a USING (pid, correlation) GROUP BY ALL"""
    )
    assert len(expected) > 20
    assert sorted(tuple(row.values()) for row in found.to_pylist()) == sorted(expected)


@pytest.mark.parametrize("stored", [None, "p[0]?.kprof", "p.kprof.zip"])
def test_the_tables_are_those_of_to_arrow(trace, tmp_path, stored, monkeypatch):
    p = kp.load(trace)
    if stored:
        p.save(tmp_path / stored)
        monkeypatch.setattr("kernelprof.analysis.executors.MOST_ROWS_HELD", 0)
    queried = kp.load(tmp_path / stored) if stored else p
    for table in ("launches", "copies", "api", "regions", "ranges", "allocations"):
        expected = p.to_arrow(table)
        names = [name for name in expected.column_names if name != "metrics"]
        found = queried.sql(f"FROM {table}")
        assert found.select(names).to_pylist() == expected.select(names).to_pylist()
    twice = "SELECT count(*) AS n FROM launches a, launches b WHERE a.launch < b.launch"
    assert queried.sql(twice).to_pylist() == [{"n": 3}]
    inside = queried.sql(
        "SELECT launch FROM launches WHERE region = 'step' ORDER BY launch DESC LIMIT 5"
    )
    assert inside["launch"].to_pylist() == [1, 0]


def test_counters_join_launches_across_files(tmp_path):
    for number, name in enumerate(("first", "second")):
        launches = [(name, {"dram__bytes.sum": 10 * number + index}) for index in (1, 2)]
        samples.write_report(tmp_path / f"{number}.ncu-rep", launches)
    found = kp.load(tmp_path).sql(
        """SELECT name, sum(value) AS bytes FROM launches JOIN counters USING (launch)
        WHERE metric = 'dram__bytes.sum' GROUP BY ALL ORDER BY name"""
    )
    assert isinstance(found, pa.Table)
    assert found.to_pydict() == {"name": ["first", "second"], "bytes": [3, 23]}


def test_a_running_profile():
    work = kp.kernel(lambda: None, name="work")
    with kp.profile("host") as p:
        work(), work()
        assert p.sql("SELECT count(*) AS n FROM launches")["n"].to_pylist() == [2]


def test_each_format_of_the_command(trace):
    sql = "SELECT name, sum(duration_ns) AS ns, grid FROM launches GROUP BY ALL ORDER BY ns"
    assert json.loads(query(trace, sql, "--format", "json"))["rows"] == [
        {"name": "=b\x1b", "ns": 7000, "grid": [1000, 1, 1]},
        {"name": "a", "ns": 40000, "grid": [1000, 1, 1]},
    ]
    rows = list(csv.reader(io.StringIO(query(trace, sql, "--format", "csv"))))
    assert rows[:2] == [["name", "ns", "grid"], ["'=b\\x1b", "7000", "[1000, 1, 1]"]]
    table = query(trace, sql, "--top", "1")
    assert "\x1b" not in table and "7000" in table and "40000" not in table
    assert "These are the first 1" in table and "whole microseconds" in table


@pytest.mark.parametrize(
    "sql",
    [
        "COPY launches TO 'out.csv'",
        "SELECT 1; COPY launches TO 'out.csv'",
        "FROM 'secret.csv'",
        "FROM read_text('secret.csv')",
        "FROM glob('*')",
        "ATTACH 'out.db'",
        "LOAD httpfs",
        "SET enable_external_access = true",
        "DROP VIEW launches",
        "IMPORT DATABASE '.'",
        "EXPLAIN ANALYZE COPY launches TO 'out.csv'",
        "FROM sqlite_scan('out.db', 't')",
        "FROM secret",
        "",
    ],
)
def test_a_query_reads_the_profile_and_does_nothing_else(trace, sql, monkeypatch):
    monkeypatch.chdir(trace.parent)
    trace.with_name("secret.csv").write_text("word\nswordfish\n")
    secret = pa.table({"word": ["swordfish"]})
    with pytest.raises(kp.UsageError) as raised:
        kp.load(trace).sql(sql)
    assert secret["word"][0].as_py() not in str(raised.value)
    assert {file.name for file in trace.parent.iterdir()} == {trace.name, "secret.csv"}


@pytest.mark.parametrize(
    ("sql", "cause"),
    [
        ("FROM kernels", "There is launches, copies"),
        ("SELECT duration FROM launches", "duration_ns"),
        ("SELEC 1", "syntax error"),
        ("SELECT name::INT FROM launches", "Could not convert"),
    ],
)
def test_a_mistake_gets_one_line(trace, sql, cause):
    result = command("query", trace, sql)
    assert result.returncode == 2 and cause in result.stderr
    assert len(result.stderr.splitlines()) == 1


def test_a_signals_handler_ends_a_long_query_with_its_own_exception(trace, script):
    source = """
        import signal, sys
        import kernelprof as kp
        (p := kp.load(sys.argv[1])).sql("SELECT 1")
        signal.signal(signal.SIGALRM, lambda *_: sys.exit(5))
        signal.alarm(1)
        p.sql("SELECT sum(hash(range)) FROM range(1000000000000)")
    """
    result = python(script(source), trace)
    assert (result.returncode, result.stderr) == (5, "")
