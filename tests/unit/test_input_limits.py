"""Small files that ask for much are refused quickly, within 1 GB of memory."""

import gzip
import json
import os
import sqlite3
import struct
import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import command, mutations, python, samples
from support.traces import TorchTrace, strings, write_export

import kernelprof as kp
from kernelprof.common import input_limits

HEADER = b'"ID","Kernel Name","a__b.sum"\n'
KERNEL = [{"start": 1, "end": 2, "shortName": 0}]
FOR_EVER = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n)"


def gzipped(start, filler):
    """It unpacks to 4 GB."""
    block = gzip.compress(filler * ((1 << 20) // len(filler)))
    return lambda path: path.write_bytes(gzip.compress(start) + block * 4096)


def written(*parts):
    return lambda path: path.write_bytes(b"".join(parts))


def sparse(start, size):
    def write(path):
        path.write_bytes(start)
        os.truncate(path, size)

    return write


def in_profile(pattern, write):
    def make(path):
        zipfile.ZipFile(samples.FIXTURE).extractall(path)
        (file,) = path.glob(pattern)
        file.unlink()
        write(file)

    return make


def launches(**columns):
    return in_profile("launches/*", lambda path: pq.write_table(pa.table(columns), path))


def optional(table, write):
    """For a table that a process has only if it says so."""

    def listed(file):
        (facts,) = file.parents[1].glob("processes/*")
        facts.write_text(json.dumps(json.loads(facts.read_text()) | {"tables": [table]}))
        (file.parents[1] / table).mkdir()
        write(file.parents[1] / table / file.name)

    return in_profile("launches/*", listed)


def many_rows(path):
    nulls = pa.table({"x": pa.nulls(1 << 24, pa.bool_())})
    pq.write_table(nulls, path, 1 << 24, max_rows_per_page=1 << 24)


def long_texts(path):
    long_values(path, name=["k" * (1 << 24)])


def long_cubins(path):
    long_values(path, module=["m"], cubin=[bytes(1 << 24)])


def one_cubin_in_every_row(path):
    """It would be 100 GB if each row had a copy."""
    rows = np.zeros(100_000, np.int32)
    values = {"module": ["m"], "cubin": [bytes(1_000_000)]}
    table = pa.table(
        {name: pa.DictionaryArray.from_arrays(rows, it) for name, it in values.items()}
    )
    pq.write_table(table, path, store_schema=False, write_statistics=False)


def long_values(path, **columns):
    table = pa.table(columns)
    with pq.ParquetWriter(path, table.schema, compression="zstd") as writer:
        for _ in range(9):
            writer.write_table(table)


def zipped(name, content=b"", method=zipfile.ZIP_DEFLATED, stated_size=None):
    def write(path):
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr(name, content, method)
            archive.filelist[0].file_size = stated_size or len(content)

    return write


def database(script):
    def write(path):
        write_export(path, StringIds=strings("k"), KERNEL=KERNEL)
        with sqlite3.connect(path) as connection:
            connection.executescript(script)
        connection.close()

    return write


def nested_ranges(depth, name):
    def write(path):
        trace = TorchTrace()
        for level in range(depth):
            trace.annotate(name, level + 1, 2 * (depth - level))
        trace.save(path)

    return write


def test_ranges_that_were_never_popped_still_open(tmp_path):
    nested_ranges(20_000, "step")(tmp_path / "leak.json")
    regions = kp.load(tmp_path / "leak.json").regions
    assert (len(regions), sum(region.host.count for region in regions.values())) == (64, 20_000)


def spool(*sections):
    return in_profile("spool/*/*", written(mutations.spool_of([*sections, (14, b"")])))


def doubling_symbol():
    """f(P<A, A>, P<P<A, A>, P<A, A>>, ...), whose full name has 2^35 letters."""
    levels = (f"S_IS{np.base_repr(i, 36)}_S{np.base_repr(i, 36)}_E" for i in range(1, 35))
    return ("_Z1f1PI1AS0_E" + "".join(levels)).encode()


def sparse_counters(path):
    samples.write_report(path, [("k", {f"m{i}": 1}) for i in range(16_400)])


def many_gpus(path):
    sizes = range(1, 2000)
    samples.write_report(path, [("k", {"device__attribute_l2_cache_size": n}) for n in sizes])


ONE_ROW = {"name": ["k"], "full_name": ["k"], "timer": ["cupti"]}
EVENT = b'{"traceEvents": [{"name": "'
NCU = b"NVR\0\2\0\0\0\x08\7"

#: How to write each, and the cause that the refusal names.
REFUSED = {
    "zeros.sqlite.gz": (gzipped(b"SQLite format 3\0", b"\0"), "unpacks to over 250 times"),
    "zeros.ncu-rep.gz": (gzipped(NCU, b"\0"), "unpacks to over 250 times"),
    "line.csv.gz": (gzipped(HEADER, b"1"), "a line is over 64 MB"),
    "name.json.gz": (gzipped(EVENT, b"a"), "no event ends within 64 MB"),
    "events.json.gz": (gzipped(b'{"traceEvents": [', b'{"x": "%b"},' % (b"a" * 500)), "unpacks to"),
    "deep.json": (written(b'{"traceEvents": [{"args": ', b"[" * 10**5), "nests too deep"),
    "deep header.json": (written(b'{"a": ', b"[" * 10**5, b'"traceEvents": ['), "nests too deep"),
    "unclosed names.json": (written(EVENT, b'"name": ""CallFrom": ""traceName": "' * 10**5), "cut"),
    "long paths.json": (nested_ranges(64, "r" * 50_000), "their paths take over"),
    "spaces.csv": (written(b"Kernel Name,", b" " * 10**6, b"x\n"), "is not an Nsight"),
    "columns.csv": (written(HEADER[:-1], b"," * 10**6, b"\n"), "over 100,000 columns"),
    "gpus.ncu-rep": (many_gpus, "over 1,024 GPUs"),
    "long result.ncu-rep": (written(NCU, b"\xff" * 8), "past the end"),
    "huge result.ncu-rep": (sparse(NCU + struct.pack("<I", 3 << 30), 4 << 30), "over 1 GB"),
    "many results.ncu-rep": (written(NCU, b"\6\0\0\0\x10\xff\xff\xff\xff\x0f"), "past the end"),
    "sparse.ncu-rep": (sparse_counters, "16,400 launches of 16,400 metrics"),
    "large.kprof.zip": (zipped("manifest.json", b"{}", stated_size=1 << 31), "unpacks to over"),
    "bzip2.kprof.zip": (zipped("manifest.json", b"{}", zipfile.ZIP_BZIP2), "another method"),
    "deep.kprof.zip": (zipped("a/" * 30_000 + "manifest.json"), "nest over 32 deep"),
    "rows.kprof": (in_profile("launches/*", many_rows), "claims 16,777,216 rows"),
    "texts.kprof": (in_profile("launches/*", long_texts), "a table unpacks to over"),
    "stalls.kprof": (optional("stalls", many_rows), "claims 16,777,216 rows"),
    "cubins.kprof": (optional("modules", long_cubins), "a table unpacks to over"),
    "grid.kprof": (launches(**ONE_ROW, grid=[[1] * 10**5]), "too many values"),
    "deep.kprof": (in_profile("processes/*", written(b"[" * 10**5)), "nests too deep"),
    "long.kprof": (in_profile("manifest.json", sparse(b"{", 4 << 30)), "over 64 MB"),
    "pipe.kprof": (in_profile("launches/*", os.mkfifo), "not a plain file"),
    "symbol.kprof": (spool((1, b"\0" + doubling_symbol() + b"\0")), "demangles to over"),
    "slow.sqlite": (
        database(
            "ALTER TABLE CUPTI_ACTIVITY_KIND_KERNEL ADD _rowid_;"
            f"{FOR_EVER} INSERT INTO CUPTI_ACTIVITY_KIND_KERNEL "
            "SELECT 1, 2, 0, i << 22 FROM n LIMIT 20000"
        ),
        "more work than their size explains",
    ),
    "device": (lambda path: path.symlink_to("/dev/zero"), "is a device"),
    "pipe": (os.mkfifo, "is empty"),
}

#: These have one launch, beside something that must be left alone.
READ = {
    "view.sqlite": database(f"CREATE VIEW NVTX_EVENTS AS {FOR_EVER} SELECT i start FROM n"),
    "virtual.sqlite": database(
        f"CREATE VIEW v AS {FOR_EVER} SELECT i rowid, i start FROM n;"
        "CREATE VIRTUAL TABLE NVTX_EVENTS USING fts5(start, content=v)"
    ),
    "generated.sqlite": database(
        "ALTER TABLE CUPTI_ACTIVITY_KIND_KERNEL ADD streamId AS (hex(zeroblob(400000000)))"
    ),
    "default.sqlite": database(
        f"CREATE TABLE DIAGNOSTIC_EVENT AS {FOR_EVER} SELECT i FROM n LIMIT 10000;"
        f"ALTER TABLE DIAGNOSTIC_EVENT ADD text DEFAULT '{'x' * 500_000}'"
    ),
    "journal.sqlite": lambda path: (database("")(path), os.mkfifo(f"{path}-journal")),
}

# Processor time, which other work on the machine does not lengthen, ends a reader that spins.
CAPPED = """
import json, resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (10**9, 10**9))
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
from kernelprof.common import input_limits
input_limits.PIPE_SECONDS = 0.1
import kernelprof as kp
for name in sys.argv[1:]:
    try:
        (p := kp.load(name)).regions
        outcome = len(p.records)
    except kp.FormatError as error:
        outcome = str(error)
    print(json.dumps([name, outcome]), flush=True)
"""


def test_each_is_refused_for_its_own_cause(tmp_path):
    writers = {name: write for name, (write, _) in REFUSED.items()} | READ
    for name, write in writers.items():
        write(tmp_path / name)
    result = python("-c", CAPPED, *writers, cwd=tmp_path)
    assert (result.returncode, result.stderr) == (0, ""), result.stdout
    outcomes = dict(map(json.loads, result.stdout.splitlines()))
    assert {
        n: outcomes[n] for n, (_, cause) in REFUSED.items() if cause not in str(outcomes[n])
    } == {}
    assert {name: outcomes[name] for name in READ} == dict.fromkeys(READ, 1)


def test_a_long_value_is_held_once_however_many_rows_have_it(tmp_path):
    optional("modules", one_cubin_in_every_row)(tmp_path / "p.kprof")
    source = CAPPED.replace("len(p.records)", "p.to_arrow('modules').nbytes")
    result = python("-c", source, "p.kprof", cwd=tmp_path)
    assert 1_000_000 < json.loads(result.stdout)[1] < 10_000_000, result.stderr


def test_what_shrinks_as_real_traces_do_is_read_at_any_size(data, monkeypatch):
    for limit in ("ALWAYS_UNPACKED_BYTES", "ALWAYS_SQL_STEPS"):
        monkeypatch.setattr(input_limits, limit, 0)
    for name in ("kineto_cuda_graph_replay.json.gz", "cuda_graph_jacobi.sqlite.gz"):
        assert kp.load(data / "traces" / name).kernels


@pytest.mark.parametrize("write", [samples.write_report, samples.write_csv])
def test_a_file_may_be_gzipped_and_piped(tmp_path, write):
    path = write(tmp_path / "file", [("gemm", {"gpu__time_duration.sum": 1500})])
    reader, writer = os.pipe()
    os.write(writer, gzip.compress(path.read_bytes()))
    os.close(writer)
    with open(reader) as pipe:
        result = command("stats", "/dev/stdin", "--format", "json", stdin=pipe)
    assert json.loads(result.stdout)["kernels"][0]["total_ns"] == 1500
