"""The catalogue, planning and evaluation, on NVIDIA's real CUPTI."""

import csv
import json
import math
import os
import subprocess
from importlib import metadata
from pathlib import Path

import pytest
import support
from support import command

import kernelprof as kp
from kernelprof import _core, native


@pytest.mark.parametrize("preset", kp.metrics.PRESETS)
def test_every_preset_is_valid_on_every_chip(preset):
    assert {"TU104", "GA100", "AD102", "GH100", "GB202"} <= set(kp.metrics.chips())
    for chip in kp.metrics.chips():
        planned = kp.metrics.plan(preset, chip)
        assert planned.metrics and planned.passes >= 1, chip


@pytest.mark.parametrize(
    ("request_", "chip", "passes"),
    [
        ("global_access", "gh100", 1),
        ("cache_hit_rate", "ga102", 2),
        ("triage", "gh100", 1),
        ("triage", "tu104", 2),
        (["sm__throughput.avg.pct_of_peak_sustained_elapsed"], "gh100", 8),
    ],
)
def test_passes(request_, chip, passes):
    assert kp.metrics.plan(request_, chip=chip).passes == passes


def test_a_preset_takes_the_chips_own_spelling():
    assert "dram__bytes_op_read.sum" in kp.metrics.plan("global_access", "gb202").metrics


def test_the_catalogue():
    catalog = kp.metrics.catalog("gh100")
    assert len(catalog) == 3389 + 205 + 56
    assert "DRAM" in catalog["dram__bytes.sum"].description
    assert "dram__bytes.nonsense" not in catalog
    with pytest.raises(KeyError, match="GH100"):
        kp.metrics.catalog("h100")


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("dram__byte.sum", "'dram__bytes.sum'"),
        ("dram__bytes", "needs a suffix"),
        ("traige", "'triage'"),
        ("LaunchStats", "section, not a metric"),
        ("launch__grid_size", "computed by Nsight Compute"),
    ],
)
def test_a_wrong_name_is_explained_and_spoils_nothing(name, advice):
    for attempt in (lambda: kp.metrics.plan([name], "gh100"), kp.profile(metrics=[name]).start):
        with pytest.raises(kp.KernelprofError, match=advice) as raised:
            attempt()
        assert isinstance(raised.value, KeyError)
    assert kp.metrics.plan("dram__bytes.sum", "gh100").passes == 1


def test_link_metrics_cannot_join_others():
    with pytest.raises(kp.UsageError, match="whole device"):
        kp.metrics.plan("pcie__read_bytes.sum,dram__bytes.sum", "gh100")


def test_the_command():
    def run(*arguments):
        return command("metrics", "--chip", "gh100", *arguments).stdout

    listed = json.loads(run("dram__bytes*", "--format", "json"))["metrics"]
    assert [m["name"] for m in listed] == ["dram__bytes", "dram__bytes_read", "dram__bytes_write"]
    assert list(csv.DictReader(run("dram__bytes*", "--format", "csv").splitlines())) == listed
    assert (
        json.loads(run("--plan", "cache_hit_rate,dram__bytes.sum", "--format", "json"))["passes"]
        == 2
    )
    assert "in 1 pass." in run("--plan", "triage")


def test_evaluation_of_an_image_built_offline(tmp_path):
    cuda = Path(str(metadata.distribution("nvidia-cuda-cupti").locate_file("nvidia/cu13")))
    source, program = Path(support.__file__).with_name("counter_image.cpp"), tmp_path / "image"
    libraries = [cuda / "lib/libcupti.so.13", cuda / "lib/libnvperf_host.so"]
    subprocess.run(
        ["c++", "-std=c++17", "-w", f"-isystem{cuda}/include", source, *libraries, "-o", program],
        check=True,
    )
    names = ["sm__ctas_launched.sum", "smsp__threads_launched.sum"]
    image = subprocess.check_output(
        [program, "GH100", *names], env=os.environ | {"LD_LIBRARY_PATH": str(cuda / "lib")}
    )

    native.load_cupti()
    metrics = _core.MetricSet("GH100", [*names, "dram__bytes.sum"])
    for index in (0, 1):
        assert [math.isnan(value) for value in metrics.evaluate(image, index)] == [True] * 3
    with pytest.raises(kp.ToolkitError, match="has 2 ranges, so no range 2"):
        metrics.evaluate(image, 2)
    with pytest.raises(kp.ToolkitError, match="GetCounterDataInfo failed"):
        metrics.evaluate(bytes(len(image)), 0)
