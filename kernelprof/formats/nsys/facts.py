"""What an Nsight Systems export says of its devices, its processes and its own limits."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from kernelprof.common.columns import NULL
from kernelprof.common.input_limits import check_devices
from kernelprof.formats import documents
from kernelprof.formats.nsys import schema as names
from kernelprof.formats.nsys.sqlite_tables import Database
from kernelprof.formats.parts import Place
from kernelprof.model.device import UNNAMED, Device
from kernelprof.model.notice import Notice
from kernelprof.model.recording import Recording
from kernelprof.model.vocabulary import Timer

_GPU = ("name", "computeMajor", "computeMinor", "smCount", "l2CacheSize", "memoryBandwidth")
# Before 2021. Its bandwidth overflows 32 bits.
_OLD_GPU = ("name", "computeCapabilityMajor", "computeCapabilityMinor", "numMultiprocessors")
_OTHER_WORK = ("OPENGL_WORKLOAD", "VULKAN_WORKLOAD", "DX12_WORKLOAD")


@dataclass(frozen=True)
class _Notes:
    """What only our own exports say. Each field is a row of a table, with its value in JSON."""

    toolkit: Timer = "nsys"
    notices: tuple[Notice, ...] = ()
    dropped_records: int = 0
    complete: bool = True


def facts(database: Database) -> Recording:
    rows = database.rows(names.NOTES, ("name", "value"))
    stated = {name: documents.parse(value) for name, value in rows}
    ours = documents.convert(stated, _Notes, names.NOTES)
    origins = database.rows("TARGET_INFO_SESSION_START_TIME", ["utcEpochNs"])
    return Recording(
        toolkit=ours.toolkit,
        devices=tuple(sorted(set(_devices(database)), key=lambda device: device.index)),
        notices=tuple(dict.fromkeys([*ours.notices, *_notices(database)])),
        dropped_records=ours.dropped_records,
        complete=ours.complete,
        origin_ns=origins[0][0] if origins else None,
    )


def places(database: Database) -> Callable[[int], Place]:
    """Returns a function from the machine and process bits of a global id to their place."""
    ours = database.rows(names.PROCESSES, ("globalPid", *Place._fields))
    known = {identifier >> names.ID_BITS: Place(*place) for identifier, *place in ours}

    def place(key: int) -> Place:
        if key in known or key == NULL:
            return known.get(key, Place())
        machine = key >> names.ID_BITS
        return Place(f"machine {machine}" if machine > 1 else None, key & names.ID_MASK)

    return place


def _devices(database: Database) -> Iterator[Device]:
    for index, name, major, minor, count in database.rows(
        "TARGET_INFO_CUDA_GPU", ("deviceId", *_OLD_GPU)
    ):
        yield Device(
            index, str(name or UNNAMED), None if None in (major, minor) else (major, minor), count
        )
    # Records have CUDA's numbers, which CUDA_VISIBLE_DEVICES may have changed.
    seen_as: defaultdict[int, set[int]] = defaultdict(set)
    for gpu, ordinal in database.rows("TARGET_INFO_CUDA_DEVICE", ("gpuId", "cudaId")):
        if gpu is not None:
            seen_as[gpu].add(ordinal)
            check_devices(len(seen_as[gpu]))
    gpus = database.rows("TARGET_INFO_GPU", ("id", "cuDevice", *_GPU))
    check_devices(len(gpus))
    for gpu, ordinal, name, major, minor, *sizes in gpus:
        indices = seen_as.get(gpu, ()) if seen_as else [gpu if ordinal is None else ordinal]
        for index in indices if gpu is not None else ():
            capability = None if major is None or minor is None else (major, minor)
            yield Device(index, str(name or UNNAMED), capability, *(size or None for size in sizes))


def _notices(database: Database) -> Iterator[Notice]:
    if graphs := database.count(names.GRAPH_TRACE):
        yield (
            Notice(
                "missing_work",
                f"{graphs:,} graph launches were traced as wholes, so their kernels and copies are "
                "missing. Record with nsys's --cuda-graph-trace=node.",
            )
        )
    for table in _OTHER_WORK:
        if count := database.count(table):
            yield Notice(
                "missing_work",
                f"The GPU also did graphics work, not counted here: {count:,} rows of {table}.",
            )
    for (text,) in database.rows("DIAGNOSTIC_EVENT", ["text"]):
        if str(text).startswith(("Not all CUDA", "Not all NVTX")):
            yield Notice("missing_work", f"Nsight Systems noted: {text}")
