"""What must hold for any profile, tried on seeded random ones."""

import csv
import json
import math
import re
import statistics
from dataclasses import replace
from random import Random

import numpy as np
import pyarrow as pa
import pytest
from support import fuzz, samples
from support.counters import DURATION
from support.recordings import profile_of, read

import kernelprof as kp
from kernelprof.common.outline import as_text
from kernelprof.export import files as export
from kernelprof.hardware import derived
from kernelprof.model.counters import CounterTable
from kernelprof.model.device import Device
from kernelprof.model.notice import Notice
from kernelprof.model.recording import BYTES, SCHEMAS, Recording
from kernelprof.model.vocabulary import COPY_KINDS, MEMORY_KINDS, MEMSET, STYLES
from kernelprof.rules.outline import brief_outline
from kernelprof.rules.registry import all_rules, wanted_metrics

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

ORIGIN = 1_800_000_000 * 10**9
NAMES = ("gemm", "k<'a', \"b\">(c, d)", "naïve 核", "a\nb", "x'); DROP TABLE StringIds --", "7")
WORDS = {"kind": (*COPY_KINDS, MEMSET), "style": STYLES, "timer": ("cupti", "host")}
WORDS |= dict.fromkeys(("memory", "source_memory", "target_memory"), MEMORY_KINDS)
ALWAYS = ("name", "full_name", "symbol", "path", "kind", "style", "timer", "start_ns", "host_ns")
ALWAYS += ("replayed", "freed", "thread", "function", "pc_offset", "reason", "samples", "module")
ALWAYS += ("file", "operator", "stack")


def cell(random, field):
    if field.name not in ALWAYS and random.random() < 0.15:
        return None
    if field.name == "start_ns":
        return ORIGIN + random.randrange(10**6)
    if field.name in ("thread", "end_thread", "correlation", "device"):
        return random.randint(1, 3)
    if field.type == BYTES:
        return random.randbytes(random.randrange(40))
    if pa.types.is_dictionary(field.type):
        return random.choice(WORDS.get(field.name, NAMES))
    if pa.types.is_list(field.type):
        return [random.randint(1, 2**31 - 1), random.randint(1, 65535), 1]
    if pa.types.is_integer(field.type):
        return random.getrandbits(random.randrange(min(field.type.bit_width - 1, 54))) + 1
    return random.random() < 0.3 if field.type == pa.bool_() else random.random() * 1e12


def any_recording(seed):
    """Its rows are in order of rank, and then of time."""
    random, tables = Random(seed), {}
    ranks = random.choice((1, 3))
    for name, schema in SCHEMAS.items():
        rows = [
            {field.name: cell(random, field) for field in schema}
            | {"host": "node", "pid": 50 + rank, "rank": rank, "window": None}
            for rank in range(ranks)
            for _ in range(random.choice((0, 1, 2, 25)))
        ]
        rows.sort(key=lambda row: (row["rank"], row.get("start_ns", 0)))
        tables[name] = pa.Table.from_pylist(rows, schema)
    replayed = np.flatnonzero(tables["launches"]["replayed"].to_pylist())
    values = np.random.default_rng(seed).lognormal(0, 9, (len(replayed), 2))
    values[::3, 1] = np.nan
    return Recording(
        "cupti",
        counters=CounterTable(("a__b.sum", "c__d.pct"), replayed, values),
        devices=(Device(1, random.choice(NAMES), (9, 0), 132, 50 << 20, 3e12),),
        notices=(Notice("suspect", random.choice(NAMES)),),
        dropped_records=random.choice((0, 7)),
        complete=random.random() < 0.5,
        origin_ns=ORIGIN,
        **tables,
    )


def facts(recording):
    names = ("toolkit", "devices", "notices", "dropped_records", "complete", "origin_ns")
    return [getattr(recording, name) for name in names]


@pytest.mark.parametrize("name", ["p.kprof", "p.kprof.zip"])
def test_a_profile_keeps_everything(tmp_path, name):
    for seed in range(12):
        before = any_recording(seed)
        export.write(before, tmp_path / name, "kprof", "")
        after = read(tmp_path / name)
        assert facts(after) == facts(before)
        for table in SCHEMAS:  # reading names each launch's region after the range around it
            kept = [c for c in SCHEMAS[table].names if c != "region" or not len(before.ranges)]
            assert after.table(table, kept).to_pylist() == before.table(table, kept).to_pylist()
        for row in range(len(before.launches)):
            assert after.counters.of(row) == before.counters.of(row)


IN_SQLITE = {
    "launches": "name full_name symbol timer duration_ns context stream graph_node grid block "
    "registers_per_thread shared_bytes dynamic_shared_bytes",
    "copies": "kind duration_ns bytes target_memory context stream graph_node",
    "allocations": "freed bytes address memory",
}


@pytest.mark.parametrize("name", ["p.sqlite", "p.sqlite.gz"])
def test_sqlite_keeps_the_work_and_the_calls(tmp_path, name):
    common = " start_ns correlation host pid rank"
    kept = {table: f"{own} device caller library{common}" for table, own in IN_SQLITE.items()}
    kept["api"] = f"name duration_ns thread result{common}"
    for seed in range(12):
        before = any_recording(seed)
        export.write(before, tmp_path / name, "sqlite", "")
        after = read(tmp_path / name)
        assert facts(after) == facts(before)
        for table, names in kept.items():
            ours, theirs = (r.table(table, names.split()).to_pylist() for r in (after, before))
            assert ours == theirs


def test_csv_has_every_cell(tmp_path):
    def text(value):
        return (
            "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
        )

    for seed in range(8):
        recording = any_recording(seed)
        for table in ("launches", "copies", "ranges", "api", "allocations"):
            export.write(recording, tmp_path / "t.csv", "csv", table)
            with (tmp_path / "t.csv").open(newline="", encoding="utf-8") as file:
                found = list(csv.DictReader(file))
            for row, cells in zip(recording.table(table).to_pylist(), found, strict=True):
                for name, value in row.items():
                    if name in ("grid", "block"):
                        assert [cells[f"{name}_{a}"] for a in "xyz"] == [
                            *map(text, value or [None] * 3)
                        ]
                    elif isinstance(value, float):
                        assert float(cells[name]) == value
                    else:
                        assert cells[name] == text(value)


def test_nsight_computes_formats_give_the_values_that_were_written(tmp_path):
    for seed in range(10):
        random = Random(seed)
        launches = [
            (
                random.choice(("gemm", "fft")),
                {
                    f"unit__m{i}.sum": random.randrange(10**9) / random.choice((1, 4))
                    for i in range(9)
                }
                | {DURATION: random.randrange(1, 10**9)},
            )
            for _ in range(random.randint(1, 6))
        ]
        for path in (
            samples.write_report(tmp_path / "r.ncu-rep", launches),
            samples.write_csv(tmp_path / "raw.csv", launches),
            samples.write_csv(tmp_path / "details.csv", launches, details=True),
        ):
            assert [(r.name, r.metrics) for r in kp.load(path).records] == launches


def check_statistics(found, values):
    """Against exact arithmetic, which is what the statistics module does with integers."""
    exact = len(values), sum(values), min(values), max(values)
    assert (found["count"], found["total_ns"], found["min_ns"], found["max_ns"]) == exact
    assert found["median_ns"] == pytest.approx(statistics.median(values), rel=1e-15)
    assert found["mean_ns"] == pytest.approx(statistics.mean(values), rel=1e-14)
    deviation = statistics.stdev(values) if values[1:] else 0
    assert found["std_ns"] == pytest.approx(deviation, rel=1e-9, abs=1e-15 * max(values))


def test_statistics_are_exact_whether_ranks_are_merged_or_loaded(tmp_path):
    for seed in range(12):
        recording = any_recording(seed)
        export.write(recording, tmp_path / "p.kprof", "kprof", "")
        merged = json.loads(fuzz.run("stats", tmp_path / "p.kprof", "--format", "json")[1])
        loaded = kp.load(tmp_path / "p.kprof")
        times = {}
        for table, key in (("copies", "kind"), ("api", "name"), ("launches", "full_name")):
            for row in recording.table(table).to_pylist():
                if row["duration_ns"] is not None:
                    how = row.get("timer"), row.get("replayed")
                    times.setdefault((table, row[key], *how), []).append(row["duration_ns"])
        for table, key in (("copies", "kind"), ("api", "name")):
            for rows in (merged[table], map(vars, getattr(loaded, table))):
                timed = {row[key]: row for row in rows if row["count"]}
                assert timed.keys() == {name for of, name, *_ in times if of == table}
                for name, row in timed.items():
                    check_statistics(row, times[table, name, None, None])
        assert {k["name"] for k in merged["kernels"]} == {
            n for of, n, *_ in times if of == "launches"
        }
        for k in merged["kernels"]:
            check_statistics(k, times["launches", k["name"], k["timer"], k["replayed"]])


def check_advice(advice):
    json.dumps(advice.to_dict(), allow_nan=False)
    prose = " ".join(paragraph.text for paragraph in advice.outline(everything=True))
    assert not re.search(r"\b(nan|inf)\b", prose), prose
    for item in (*advice, *advice.diagnoses):
        for percent in (item.expected_gain_percent, getattr(item, "speedup_percent", None)):
            assert percent is None or 0 <= percent <= 100, item
    for finding in advice:
        low, high = finding.gain_range_percent or (0, 100)
        assert 0 <= low <= (finding.expected_gain_percent or 0) <= high <= 100, finding
        assert (finding.change is None) == (finding.fix is None), finding
    assert not re.search(r"\b(nan|inf)\b", as_text(brief_outline(advice)))
    assert all((finding.saving_ns or 0) >= 0 for finding in advice)
    return {finding.rule for finding in advice}


PLAUSIBLE = (0, 0, 0.01, 0.3, 1, 1, 2, 7, 31, 32, 50, 85, 100, 140, 1e4, 1e9)
ABSURD = (-1, 5e-324, 1e-300, 1e-30, 2**63, 9e29, 1e300, 1.7e308, math.inf, -math.inf, math.nan)
CHIPS = [(7, 0), (7, 5), (8, 0), (8, 6), (8, 9), (9, 0), (10, 0), (12, 0), (0, 0), (99, 9)]


def any_counters(random, names):
    share, absurd = random.choice((0.5, 0.95, 1)), random.choice((0, 0.05, 0.5))
    return {
        name: random.choice(ABSURD if random.random() < absurd else PLAUSIBLE)
        for name in names
        if random.random() < share
    }


def test_the_rules_on_any_counters(rounds=600):
    random, rules = Random(0), set()
    for _ in range(rounds):
        chip = random.choice(CHIPS)
        metrics = any_counters(random, [*wanted_metrics(chip), *derived.INPUTS])
        rules |= check_advice(kp.rules.evaluate(metrics, chip))
    assert len(rules) == 27


def test_the_rules_on_any_launches(rounds=40):
    rules = set()
    for seed in range(rounds):
        random, recording = Random(seed), any_recording(seed)
        names, rows = wanted_metrics((9, 0)), recording.counters.launches
        each = [any_counters(random, names) for _ in rows]
        values = np.array([[m.get(n, np.nan) for n in names] for m in each]).reshape(-1, len(names))
        rules |= check_advice(
            profile_of(
                replace(recording, counters=CounterTable(tuple(names), rows, values))
            ).advice()
        )
    assert len(rules) >= 15


def test_the_rules_on_any_timeline(tmp_path, rounds=40):
    rules = set()
    for seed in range(rounds):
        random = Random(seed)
        for rank in range(2):
            trace = samples.program(random, rank, steps=40)
            for event in random.sample(trace.events, random.choice((0, 0, 20))):
                event[random.choice(("ts", "dur"))] = random.choice((0, -1, 1, 10**9, None))
            trace.save(tmp_path / f"{rank}.json")
        rules |= check_advice(kp.load(tmp_path).advice())
    assert rules >= {rule.name for rule in all_rules("timeline", "job")}
