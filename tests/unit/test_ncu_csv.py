import csv
import io

import pandas as pd
import pytest
from support.counters import DURATION, ELAPSED

import kernelprof as kp

KERNEL = "void ns::gemm<float, (int)4>(const float *, int)"
RATE, BYTES, BUSY = "dram__bytes.sum.per_second", "dram__bytes.sum", f"sm__throughput{ELAPSED}"
FACTS = ["ID", "Kernel Name", "Block Size", "Grid Size", "CC"]
LAUNCH = ["0", KERNEL, "(32, 4, 1)", "(224, 1, 1)", "8.6"]
CELLS = [
    (DURATION, "usecond", "1,234.50"),
    (RATE, "Gbyte/s", "2.25"),
    (BYTES, "byte", "7,654,321"),
    (BUSY, "%", "n/a"),
]
VALUES = {DURATION: 1_234_500, RATE: 2.25e9, BYTES: 7_654_321}

NAMES, UNITS, NUMBERS = map(list, zip(*CELLS, strict=True))
LAYOUTS = {
    "raw": [FACTS + NAMES, [""] * len(FACTS) + UNITS, LAUNCH + NUMBERS],
    "gui": [FACTS + [f"{name} [{unit}]" for name, unit, _ in CELLS], LAUNCH + NUMBERS],
    "details": [
        [*FACTS, "Section Name", "Metric Name", "Metric Unit", "Metric Value"],
        *([*LAUNCH, "Command line profiler metrics", *cells] for cells in CELLS),
    ],
}


def written(rows, marks=",.", **dialect):
    text = io.StringIO()
    local = str.maketrans(",.", marks)
    rows = [[cell.translate(local) if cell in NUMBERS else cell for cell in row] for row in rows]
    csv.writer(text, **{"quoting": csv.QUOTE_ALL, "lineterminator": "\n"} | dialect).writerows(rows)
    return text.getvalue()


def respread(rows, marks, delimiter):
    padded = [["#NAME?"] + [""] * 8, *rows, [""] * 9]
    return written(
        padded, marks, delimiter=delimiter, quoting=csv.QUOTE_MINIMAL, lineterminator="\r\n"
    )


SAVED_AS = {
    "written": lambda rows: written(rows).encode(),
    "under output": lambda rows: (
        b'==PROF== On\nSaid "\xff, 3\n' + written(rows).encode() + b"==PROF== Off\n"
    ),
    "after an unfinished line": lambda rows: b"done" + written(rows).encode(),
    "amid output": lambda rows: (
        b"| ID | Kernel Name | ms |\n"
        + b'1024,0.53\n"open\n'.join(written([row]).encode() for row in [*rows, []])
    ),
    "with output, by a spreadsheet": lambda rows: respread(
        [*rows, ["1024"] + [""] * 8], ",.", ";"
    ).encode(),
    "by a French one on Windows": lambda rows: respread(rows, "\xa0,", ";").encode("cp1252"),
    "by PowerShell": lambda rows: written(rows, lineterminator="\r\n").encode("utf-16"),
    "in a German locale": lambda rows: written(rows, ".,").encode(),
    "by a spreadsheet": lambda rows: respread(rows, ",.", ",").encode("utf-8-sig"),
    "by a German one": lambda rows: respread(rows, ".,", ";").encode("cp1252"),
    "by a French one": lambda rows: respread(rows, "\u202f,", "\t").encode(),
}


@pytest.fixture
def load(tmp_path):
    def load(content):
        (tmp_path / "a.csv").write_bytes(
            content if isinstance(content, bytes) else content.encode()
        )
        return kp.load(tmp_path / "a.csv")

    return load


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("way", SAVED_AS)
def test_every_layout_however_it_was_saved(load, layout, way):
    p = load(SAVED_AS[way](LAYOUTS[layout]))
    (record,) = p.records
    assert (record.name, record.symbol, record.block) == ("gemm", KERNEL, (32, 4, 1))
    assert (record.metrics, record.duration_ns) == (VALUES, 1_234_500)
    assert p.devices[0].compute_capability == (8, 6)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_file_cut_within_a_row_is_refused(load, layout):
    whole = written(LAYOUTS[layout])
    for length in range(len(whole)):
        if "\n" not in whole[max(length - 1, 0) : length + 1]:
            with pytest.raises(kp.FormatError, match=r"cut off|not an Nsight"):
                load(whole[:length])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("name,age\nAda,36\n", "not an Nsight Compute report"),
        ("ID,Kernel Name,Colour\n0,k,red\n", "no metrics"),
        (f"ID;Kernel Name;{BYTES}\n;;Kbyte\n0;k;1,234\n", "'1,234' could have a decimal mark"),
        (f"ID;Kernel Name;{BYTES}\n;;Kbyte\n0;k;1.5\n1;k;2,5\n", "'2,5' is not a number"),
        (f"ID,Kernel Name,{DURATION}\n0,k,5\n", "no unit of time"),
        (written(LAYOUTS["raw"]) * 2, "several exports"),
    ],
)
def test_what_cannot_be_read_is_named(load, content, cause):
    with pytest.raises(kp.FormatError, match=cause):
        load(content)


def test_a_raw_page_that_pandas_saved_again(load):
    table = pd.read_csv(io.StringIO(written(LAYOUTS["raw"])))
    (record,) = load(table.to_csv()).records
    assert (record.name, record.metrics) == ("gemm", VALUES)


def test_a_last_number_that_may_be_cut_gets_a_warning(load):
    whole = f"ID,Kernel Name,{BYTES}\n,,byte\n0,k,1070\n"
    assert [any("cut off" in w for w in load(text).warnings) for text in (whole, whole[:-2])] == [
        False,
        True,
    ]


def test_a_value_rounded_to_zero_is_not_measured(load):
    p = load(f"ID,Kernel Name,{BYTES}\n,,Gbyte\n0,k,0.00\n1,k,0\n2,k,1.50\n")
    assert [record.metrics.get(BYTES) for record in p.records] == [None, 0, 1.5e9]
    assert "--print-units base" in p.warnings[0]


def test_the_raw_page_gives_the_reports_values_and_findings(data):
    export, report = (
        kp.load(data / f"ncu/t4-wmma-gemm-full{end}") for end in ("-raw.csv", ".ncu-rep")
    )
    ours, true = export.records[2].metrics, report.records[2].metrics
    assert len(ours) > 1200
    assert ours == pytest.approx({name: true[name] for name in ours}, rel=1e-3, abs=0.01)
    titles = [sorted((f.launch, f.title) for f in p.advice()) for p in (export, report)]
    assert titles[0] == titles[1]


def test_the_details_page_gives_the_speedups_of_its_own_rule_rows(data):
    path = data / "ncu/cc120-gemv-details-rules.csv"
    with path.open(newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["Estimated Speedup"]]
    expected = {
        r["Rule Name"]: (r["Estimated Speedup Type"], float(r["Estimated Speedup"])) for r in rows
    }
    p = kp.load(path)
    assert {
        f.rule: (f.speedup_type, round(f.speedup_percent, 2)) for f in p.advice() if f.speedup_type
    } == expected
    assert p["kernel"].metrics[RATE] == pytest.approx(345.14e9)


@pytest.mark.parametrize(
    ("name", "launches", "kernel", "duration_ns"),
    [
        ("gui-summary-decimal-comma", 2604, "rgb_to_ycbcr_kernel", 50_460),
        ("cc86-sgemm-details-thousands", None, "basic", 10_776_576),
        ("cc89-reduce-details-metrics", None, "reduceNeighbored", 814_048),
        ("b200-flashinfer-raw", 16, "PersistentVariableLengthMergeStatesKernel", None),
    ],
)
def test_real_exports(data, name, launches, kernel, duration_ns):
    records = kp.load(data / f"ncu/{name}.csv").records
    assert records[0].name == kernel
    assert launches in (None, len(records)) and duration_ns in (None, records[0].duration_ns)
