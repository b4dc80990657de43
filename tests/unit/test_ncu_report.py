import csv
import json
import re
import struct

import pytest
from support import command, python

import kernelprof as kp
from kernelprof.formats.ncu import values
from kernelprof.formats.ncu.messages import message_class

ACTIVE = ".avg.pct_of_peak_sustained_active"
METRICS = {
    "gpu__time_duration.sum": 1500,
    "device__attribute_compute_capability_major": 8,
    "device__attribute_compute_capability_minor": 6,
    f"sm__pipe_fma_cycles_active{ACTIVE}": 90,
    f"sm__pipe_fp64_cycles_active{ACTIVE}": 0,
}


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, value):
    """Protobuf's wire format, written out so that the reader's own schema is not the oracle."""
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    return varint(number << 3 | 2) + varint(len(value)) + value


def sized(message):
    return struct.pack("<I", len(message)) + message


def report(name=b"gemm", version=7):
    kernel = (
        field(5, b"_Z4gemmv") + field(6, name) + field(10, field(1, 4) + field(2, 2) + field(3, 1))
    )
    for index, value in enumerate(METRICS.values()):
        kernel += field(13, field(1, index) + field(2, field(5, value)))
    names = b"".join(field(1, metric.encode()) for metric in METRICS)
    block = field(2, 1) + field(4, names) + field(5, len(sized(kernel)))
    return b"NVR\0" + sized(field(1, version)) + sized(block) + sized(kernel)


@pytest.fixture
def saved(tmp_path):
    def save(content):
        (tmp_path / "a.ncu-rep").write_bytes(content)
        return tmp_path / "a.ncu-rep"

    return save


def test_a_report_becomes_records(saved):
    p = kp.load(saved(report()))
    (record,) = p.records
    assert (record.name, record.symbol, record.grid, record.block) == (
        "gemm",
        "_Z4gemmv",
        (4, 2, 1),
        None,
    )
    assert (record.duration_ns, record.start_ns, record.replayed) == (1500, None, True)
    assert p["gemm"].metrics == METRICS
    assert p.devices[0].compute_capability == (8, 6)
    assert [(f.title, f.kernel, f.launch) for f in p.advice()] == [
        ("Very High Utilization", "gemm", 0)
    ]
    assert p.to_pandas()["gpu__time_duration.sum"].tolist() == [1500]


def test_a_report_cut_anywhere_is_refused(saved):
    whole = report()
    for length in range(4, len(whole)):
        with pytest.raises(kp.FormatError, match="cut off"):
            kp.load(saved(whole[:length]))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "not an Nsight Compute report"),
        (b"ID,Kernel Name\n0,gemm\n", "not an Nsight Compute report"),
        (report(version=99), "format 99"),
        (report() + bytes(64), "damaged"),
    ],
)
def test_a_foreign_file_gets_one_message(saved, content, cause):
    result = command("analyze", saved(content))
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert cause in result.stderr


def test_a_missing_file_or_a_folder(tmp_path):
    for path, cause in ((tmp_path / "none", "No such file"), (tmp_path, "holds no .* traces")):
        with pytest.raises(kp.FormatError, match=cause):
            kp.load(path)


def test_a_kernels_name_stays_text(saved):
    path = saved(report("[bold]k\x1b[2J:smile:é".encode()))
    shown = command("analyze", path, env={"PYTHONIOENCODING": "ascii"}).stdout
    assert r"[bold]k\x1b[2J:smile:\xe9: launch-bound" in shown
    document = json.loads(command("analyze", path, "--format", "json").stdout)
    assert document["findings"][0]["kernel"] == "[bold]k\x1b[2J:smile:é"


def test_reading_needs_no_native_core(saved, script):
    source = """
        import sys
        sys.modules["kernelprof._core"] = None
        from kernelprof.cli.app import main
        import kernelprof as kp
        kp.load(sys.argv[2]).summary()
        main()
    """
    result = python(script(source), "analyze", saved(report()))
    assert result.returncode == 0, result.stderr
    assert "Very High Utilization" in result.stdout


def test_values_are_those_of_nsights_own_export(data):
    with (data / "ncu/t4-wmma-gemm-full-raw.csv").open(newline="") as file:
        units, *rows = csv.DictReader(file)
    records = kp.load(data / "ncu/t4-wmma-gemm-full.ncu-rep").records
    scale = {"us": 1e3, "ms": 1e6}[units["gpu__time_duration.sum"]]
    percentages = [
        name for name, unit in units.items() if unit == "%" and not name.startswith("breakdown")
    ]
    for row, record in zip(rows, records, strict=True):
        assert row["Kernel Name"].startswith(record.name)
        assert (str(record.grid), str(record.block)) == (row["Grid Size"], row["Block Size"])
        assert record.registers_per_thread == int(row["launch__registers_per_thread"])
        assert record.duration_ns == pytest.approx(
            float(row["gpu__time_duration.sum"]) * scale, rel=1e-3
        )
        shared = [name for name in percentages if name in record.metrics]
        assert len(shared) > 100
        for name in shared:
            assert record.metrics[name] == pytest.approx(
                float(row[name].replace(",", "")), abs=0.01
            ), name


def test_no_metric_is_a_sum_of_rates_or_of_averages(data, monkeypatch):
    """The reports themselves tell which values are the sums of several instances."""
    summed, learn = set(), values.Values._learn

    def noting(self, metrics):
        for raw in metrics:
            metric, parts = message_class("Metric").FromString(raw), values.instances(raw)[1]
            own = max(metric.value.f64, metric.value.u64)
            if sum(map(bool, parts)) > 1 and own == pytest.approx(sum(parts)):
                summed.add(self._names[metric.name])
        return learn(self, metrics)

    monkeypatch.setattr(values.Values, "_learn", noting)
    kept = {
        name for file in data.glob("ncu/*.ncu-rep") for name in kp.load(file).records[0].metrics
    }
    wrong = {
        name for name in summed if re.search(r"per_second|per_cycle|ratio|pct|avg_|nway", name)
    }
    assert len(wrong) > 20 and not wrong & kept
    assert "pmsampling:lts__t_requests.sum" in kept
