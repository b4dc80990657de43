"""The core beside the oldest and the newest CUDA that it supports, fetched with pip.

We are built with one version's headers and load another's libraries, so all that crosses between
them must be laid out alike in both.
"""

import json
import re
import subprocess
import sys

import pytest
from support import python
from support.native import CORE, core_units, standin_folder

import kernelprof as kp

WHEELS = {
    "oldest": "cuda-cupti-cu12==12.6.80 cuda-runtime-cu12==12.6.77 cuda-nvcc-cu12==12.6.85 "
    "nvtx-cu12==12.6.77",
    "newest": "cuda-cupti==13.5.76 cuda-runtime==13.5.76 cuda-crt==13.5.79 nvtx==13.5.76",
}
PRELUDE = """
#include <cstdio>
#include <string_view>
#include "cuda/cupti_api.h"
#include "cuda/driver.h"
#define EXPORTED_NAME(name) std::string_view(KP_QUOTE(name))
"""
# Those that callbacks read. Of the activity records, the fields are found in the reader's source.
CALLBACK_FIELDS = {
    "CUpti_CallbackData": "callbackSite functionParams functionReturnValue symbolName context "
    "correlationId",
    "CUpti_ResourceData": "context resourceHandle.stream resourceDescriptor",
    "CUpti_ModuleResourceData": "cubinSize pCubin",
    "CUpti_GraphData": "node originalNode",
    "CUlaunchAttribute": "id value.clusterDim",
    "CUpti_StateData": "notification.message",
    "cuCtxDestroy_v2_params": "ctx",
    "cuLaunchKernel_params": "f gridDimX blockDimX sharedMemBytes hStream",
    "cuLaunchCooperativeKernel_params": "f gridDimX blockDimX sharedMemBytes hStream",
    "cuLaunchKernelEx_params": "config f",
    "CUlaunchConfig": "gridDimX blockDimX sharedMemBytes hStream attrs numAttrs",
}

SOURCE = "".join(file.read_text() for file in sorted(CORE.rglob("*")) if file.is_file())


def used(pattern, text=SOURCE):
    found = sorted(set(re.findall(pattern, text)))
    assert found, pattern
    return found


@pytest.fixture(scope="module")
def wheels(tmp_path_factory):
    folders = {name: tmp_path_factory.mktemp(name) for name in WHEELS}
    for name, folder in folders.items():
        install = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", folder]
        subprocess.run([*install, *(f"nvidia-{w}" for w in WHEELS[name].split())], check=True)
    return folders


def compiler(folder):
    includes = [f"-isystem{include}" for include in folder.glob("nvidia/*/include")]
    return ["c++", "-std=c++17", "-Wall", "-Wextra", "-Werror", f"-I{CORE}", *includes]


def header(folder, pattern):
    return "".join(file.read_text() for file in folder.glob(f"nvidia/*/include/{pattern}"))


def placement(struct, field):
    return f"offsetof({struct}, {field}) * 1000 + sizeof({struct}::{field})"


def record_fields(folder):
    """Each struct that the reader casts records to, with each field of it that it uses."""
    reader = (CORE / "toolkits/activity_reader.cpp").read_text()
    declarations = header(folder, "cupti_activity*.h")
    for struct in used(r"reinterpret_cast<(?:const )?(\w+)&>", reader):
        end = re.search(rf"\}}\s*{struct};", declarations).start()
        body = declarations[declarations.rindex("typedef struct", 0, end) : end]
        for field in used(r"\b(?:activity|from|copy|set)\.(\w+)", reader):
            if re.search(rf"^  \w[\w ]*[ *]{field};", body, re.M):
                yield struct, field


def current_version_of(struct, folder):
    """The struct that this version's CUPTI fills in, such as CUpti_ActivityKernel13."""
    stem = struct.rstrip("0123456789")
    numbers = used(rf"\}}\s*{stem}(\d*);", header(folder, "cupti_activity*.h"))
    return stem + max(numbers, key=lambda number: int(number or 0))


@pytest.fixture(scope="module")
def oldest_values(wheels, tmp_path_factory):
    """What expressions come to with the oldest headers."""
    fields = [*record_fields(wheels["oldest"])]
    assert len(fields) > 60
    expressions = [placement(*pair) for pair in fields]
    expressions += [f"offsetof({s}, {f})" for s, fs in CALLBACK_FIELDS.items() for f in fs.split()]
    expressions += [f"{struct}_STRUCT_SIZE" for struct in used(r"KP_PARAMS\((CUpti\w+)")]
    expressions += [
        f"CUPTI_PROFILER_STRUCT_SIZE({struct}, {last})"
        for last, struct in used(r"KP_PARAMS_UP_TO\((\w+),\s*(CUpti\w+)")
    ]
    expressions += used(r"\b(CUPTI_(?:ACTIVITY|CB|CBID|DRIVER|ERROR)_\w+)")
    # Records are stored with these numbers.
    kinds = r"\b(CUPTI_ACTIVITY_MEM(?:CPY|ORY)_KIND_\w+)\s*="
    expressions += used(kinds, header(wheels["oldest"], "cupti_activity.h"))
    lines = [f'std::printf("%zu\\n", size_t({each}));' for each in expressions]
    # A header may rename a function to one that only newer libraries export.
    for name in used(r"KP_BIND\((cu\w+)\)"):
        expressions.append(f"EXPORTED_NAME({name})")
        lines.append(f'std::printf("\\"%s\\"\\n", {expressions[-1]}.data());')

    program = tmp_path_factory.mktemp("values") / "print"
    source = f"{PRELUDE}int main() {{ {''.join(lines)} }}"
    command = [*compiler(wheels["oldest"]), "-xc++", "-", "-o", program]
    subprocess.run(command, input=source, text=True, check=True)
    return dict(zip(expressions, subprocess.check_output(program, text=True).split(), strict=True))


@pytest.mark.parametrize("version", WHEELS)
def test_the_core_compiles_and_its_layouts_hold(wheels, oldest_values, version, tmp_path):
    folder = wheels[version]
    facts = [f"{expression} == {value}" for expression, value in oldest_values.items()]
    for struct, field in record_fields(wheels["oldest"]):
        written = placement(current_version_of(struct, folder), field)
        facts.append(f"{written} == {placement(struct, field)}")
    # Waiting for the GPU would break a capture whose beginning we had missed.
    for name in used(r"CBID_(cuStreamBegin\w+)", header(folder, "cupti_driver_cbid.h")):
        facts.append(f'kernelprof::classify("{name}") == kernelprof::CallKind::kBeginCapture')

    core, *_ = core_units(tmp_path)
    with core.open("a") as file:
        file.write(PRELUDE + "".join(f"static_assert({fact});\n" for fact in facts))
    subprocess.run([*compiler(folder), "-fsyntax-only", core], check=True)


def test_the_newest_cupti_exports_what_we_bind_and_is_known(wheels):
    (library,) = wheels["newest"].glob("nvidia/*/lib/libcupti.so.*")
    exported = subprocess.check_output(["nm", "-D", "--defined-only", library], text=True)
    assert set(used(r"KP_BIND\((cupti\w+)\)")) <= set(re.findall(r"cupti\w+", exported))
    (version,) = used(
        r"define CUPTI_API_VERSION (\d+)", header(wheels["newest"], "cupti_version.h")
    )
    assert int(version) < int(*used(r"kUnknownVersion = (\d+)"))


def test_a_cuda_12_driver_gets_cupti_12_and_the_same_metrics(wheels, tmp_path):
    """Both CUPTIs are installed, as they are beside a framework that brings its own."""
    program = """if True:
        import json, kernelprof as kp
        from kernelprof import _core
        known = kp.metrics.catalog("gh100")
        described = [known[name].unit for name in ("dram__bytes", "sm__throughput")]
        plans = [kp.metrics.plan(name, "gh100") for name in ("triage", "cache_hit_rate", "advice")]
        print(json.dumps([_core.cupti_version(), described, [p.metrics for p in plans]]))
    """
    (tmp_path / "libcuda.so.1").symlink_to(standin_folder() / "libcuda.so.1")
    on_old_driver = {
        "PYTHONPATH": str(wheels["oldest"]),
        "LD_LIBRARY_PATH": str(tmp_path),
        "STANDIN_OPTIONS": "driver_version=12060",
    }
    result = python("-c", program, env=on_old_driver)
    assert result.returncode == 0, result.stderr
    version, units, (triage, hit_rates, advice) = json.loads(result.stdout)
    assert (version, units) == (24, ["byte", "percent"])
    assert tuple(triage) == kp.metrics.plan("triage", "gh100").metrics
    assert tuple(hit_rates) == kp.metrics.plan("cache_hit_rate", "gh100").metrics
    assert len(advice) > 0.9 * len(kp.metrics.plan("advice", "gh100").metrics)
