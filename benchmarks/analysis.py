"""How long `kernelprof analyze` takes. Usage: analysis.py FOLDER_OF_REPORTS

The large files repeat the launches of a real full-set report, with about 1,300 metrics each.
"""

import csv
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from overhead import Result

from kernelprof.formats.ncu.messages import message_class

ROUNDS = 15
LAUNCHES = 10_000
LIMIT_SECONDS = 5

# As after `pip install`, modules are compiled once.
ENVIRONMENT = {name: v for name, v in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}


def seconds(*arguments: object) -> float:
    start = time.perf_counter()
    command = [sys.executable, *map(str, arguments)]
    subprocess.run(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, env=ENVIRONMENT, check=True
    )
    return time.perf_counter() - start


def analyze(*arguments: object) -> float:
    return seconds("-m", "kernelprof", "analyze", *arguments)


def write_csv(source: Path, target: Path) -> None:
    """The measured values are jittered, so that no cache can serve them."""
    with source.open(newline="") as file:
        header, units, *rows = csv.reader(file)
    generator = random.Random(0)

    def jittered(cell: str) -> str:
        whole, point, decimals = cell.partition(".")
        if not (whole.isdecimal() and decimals.isdecimal() and int(whole)):
            return cell
        return f"{whole}{point}{generator.randrange(100):02}"

    with target.open("w", newline="") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_ALL, lineterminator="\n")
        writer.writerows([header, units])
        first_metric = header.index("CC") + 1
        for index in range(LAUNCHES):
            row = rows[index % len(rows)]
            writer.writerow([index, *row[1:first_metric], *map(jittered, row[first_metric:])])


def sized(message: bytes) -> bytes:
    return len(message).to_bytes(4, "little") + message


def write_report(source: Path, target: Path) -> None:
    """Without per-instruction values, which would make it tens of gigabytes."""
    kernels, names = [], []
    with source.open("rb") as file:

        def item() -> bytes:
            return file.read(int.from_bytes(file.read(4), "little"))

        start = file.read(4) + sized(item())
        while raw := item():
            block = message_class("BlockHeader").FromString(raw)
            end = file.tell() + block.payload_size
            names += block.table.strings
            results = [item() for _ in range(block.sources + block.kernels)][block.sources :]
            kernels += map(message_class("Kernel").FromString, results)
            file.seek(end)
    for kernel in kernels:
        kernel.DiscardUnknownFields()
        for metric in kernel.metrics:
            if names[metric.name] != b"sass__inst_executed_per_opcode":
                metric.ClearField("instances")
    payloads = [sized(kernel.SerializeToString()) for kernel in kernels]
    with target.open("wb") as file:
        file.write(start)
        for index in range(LAUNCHES):
            payload = payloads[index % len(payloads)]
            block = message_class("BlockHeader")(kernels=1, payload_size=len(payload))
            block.table.strings.extend([] if index else names)
            file.write(sized(block.SerializeToString()) + payload)


def main() -> None:
    folder = Path(sys.argv[1])
    with tempfile.TemporaryDirectory() as scratch:
        ENVIRONMENT["PYTHONPYCACHEPREFIX"] = scratch
        report = folder / "rtx5090-flash-attention-full.ncu-rep"
        rounds = [(analyze(report), seconds("-c", "import numpy, pyarrow")) for _ in range(ROUNDS)]
        ours, peer = (1e3 * statistics.median(times) for times in zip(*rounds, strict=True))
        about = "about a second", ours < 1200
        print(Result("one kernel", ours, "ms", "import numpy, pyarrow", peer, *about), flush=True)

        export, report = Path(scratch, "many.csv"), Path(scratch, "many.ncu-rep")
        write_csv(folder / "t4-wmma-gemm-full-raw.csv", export)
        write_report(folder / "t4-wmma-gemm-full.ncu-rep", report)
        reading = "import csv, sys; sum(1 for _ in csv.reader(open(sys.argv[1])))"
        for path, output in (
            (export, "table"),
            (export, "json"),
            (report, "table"),
            (report, "json"),
        ):
            rounds = [
                (analyze(path, "--format", output), seconds("-c", reading, export))
                for _ in range(3)
            ]
            ours, peer = map(statistics.median, zip(*rounds, strict=True))
            megabytes = path.stat().st_size // 10**6
            what = f"{LAUNCHES:,} launches, {path.suffix} of {megabytes} MB, {output}"
            target = f"under {LIMIT_SECONDS} s"
            print(
                Result(what, ours, "s", "a bare csv.reader", peer, target, ours < LIMIT_SECONDS),
                flush=True,
            )


if __name__ == "__main__":
    main()
