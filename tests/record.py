"""Records a profile and raw counter images on this GPU, to be kept as fixtures: record.py FOLDER"""

import json
import sys
from dataclasses import asdict
from pathlib import Path

import pyarrow.parquet as pq
from support import US
from support.gpu import Gpu

import kernelprof as kp
from kernelprof import _core

METRICS = ["advice", "triage", "sm__ctas_launched.sum", "smsp__threads_launched.sum"]

folder = Path(sys.argv[1])
gpu = Gpu()


def work():
    gpu.launch("fp64_chain", (2112, 1, 1), (256, 1, 1))
    gpu.launch("tile", (5, 4, 3), (96, 2, 1))
    gpu.spin(100 * US)


with kp.profile("cupti", METRICS, metric_skip=1, metric_limit=1) as p, kp.region("work"):
    for _ in range(3):
        work()
pq.write_table(p.to_arrow(), folder / "launches.parquet")

chip = _core.chip_name(0)
options = _core.CounterOptions()
options.metrics = {chip: list(kp.metrics.plan(METRICS, chip).metrics)}
options.image_folder = str(folder)
profiler = _core.KernelProfiler()
profiler.set_profiler_toolkit("cupti")
profiler.reinit_with_metrics(options)
work()
profiler.close()

images = sorted(folder.glob("*.counters"), key=lambda path: int(path.stem))
for image, record in zip(images, profiler.get_traced_records(), strict=True):
    image.rename(folder / f"{record.name}.counters")
origin = {"device": asdict(p.devices[0]), "chip": chip, "cupti": _core.cupti_version()}
(folder / "origin.json").write_text(
    json.dumps(origin | {"metrics": options.metrics[chip]}, indent=1)
)
