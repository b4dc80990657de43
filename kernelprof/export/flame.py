"""GPU time by Python stack, for speedscope and as folded stacks. Weights are nanoseconds."""

from collections import Counter
from collections.abc import Mapping
from typing import IO

import msgspec

from kernelprof import __version__
from kernelprof.common.text import printable
from kernelprof.model.attribution import Level

Stacks = Mapping[tuple[Level, ...], int]


def write_folded(stacks: Stacks, file: IO[bytes]) -> None:
    """The format has no way to escape its semicolons, so those in a name become commas."""
    lines: Counter[str] = Counter()
    for stack, time in stacks.items():
        lines[";".join(printable(str(level)).replace(";", ",") for level in stack)] += time
    file.writelines(f"{line} {time}\n".encode() for line, time in lines.items() if time)


def write_speedscope(stacks: Stacks, file: IO[bytes]) -> None:
    frames: dict[Level, int] = {}
    weights = {stack: time for stack, time in stacks.items() if time}
    samples = [[frames.setdefault(level, len(frames)) for level in stack] for stack in weights]
    profile = {
        "type": "sampled",
        "name": "GPU time",
        "unit": "nanoseconds",
        "startValue": 0,
        "endValue": sum(weights.values()),
        "samples": samples,
        "weights": list(weights.values()),
    }
    described = [
        {"name": printable(str(level))}
        | ({"file": printable(level.file), "line": level.line or 0} if level.file else {})
        for level in frames
    ]
    document = {
        "$schema": "https://www.speedscope.app/file-format-schema.json",
        "exporter": f"kernelprof {__version__}",
        "shared": {"frames": described},
        "profiles": [profile],
    }
    file.write(msgspec.json.encode(document))
