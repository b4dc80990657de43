"""The protobuf messages of an `.ncu-rep` file, with only the fields that we read."""

import functools
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

_Field = descriptor_pb2.FieldDescriptorProto

# Text is declared as bytes, as not every report's is UTF-8. "[]" marks a repeated field.
_MESSAGES = {
    "FileHeader": {1: "uint32 version"},
    "Strings": {1: "bytes[] strings"},
    "Process": {1: "uint32 pid"},
    "BlockHeader": {
        1: "uint32 sources",
        2: "uint32 kernels",
        4: "Strings table",
        5: "uint32 payload_size",
        6: "Process process",
        7: "uint32 ranges",
        8: "uint32 command_lists",
        9: "uint32 graphs",
    },
    "Extent": {1: "uint64 x", 2: "uint64 y", 3: "uint64 z"},
    "Value": {1: "bytes text", 2: "float f32", 3: "double f64", 4: "uint32 u32", 5: "uint64 u64"},
    "Instance": {1: "Value key", 2: "Value value"},
    "Metric": {1: "uint32 name", 2: "Value value", 3: "bytes[] instances"},
    "Source": {1: "uint64 id", 4: "bytes binary", 8: "Files files", 9: "Functions functions"},
    "Files": {1: "File[] files"},
    "File": {1: "bytes path", 2: "bytes text"},
    "Functions": {1: "Function[] functions"},
    "Function": {1: "bytes symbol", 2: "uint64 address"},
    "SourceReference": {1: "uint64 id"},
    # Declared as one message, a kernel's metrics are merged, which gathers each field in a list.
    "MergedKernel": {13: "MergedMetrics metrics"},
    "MergedMetrics": {1: "uint32[] name", 2: "MergedValues value"},
    "MergedValues": {
        1: "bytes[] text",
        2: "float[] f32",
        3: "double[] f64",
        4: "uint32[] u32",
        5: "uint64[] u64",
    },
    "MergedInstances": {3: "MergedInstance instances"},
    "MergedInstance": {1: "MergedValues key", 2: "MergedValues value"},
    "Kernel": {
        5: "bytes symbol",
        6: "bytes name",
        7: "bytes full_name",
        10: "Extent grid",
        11: "Extent block",
        13: "Metric[] metrics",
        15: "SourceReference source",
        23: "uint32 stream",
    },
}
# Parsing a launch takes a third of the time if its metrics are left as they are.
_MESSAGES["ShallowKernel"] = _MESSAGES["Kernel"] | {13: "bytes[] metrics"}


def _declare() -> descriptor_pool.DescriptorPool:
    file = descriptor_pb2.FileDescriptorProto(name="ncu.proto", syntax="proto2")
    for message_name, fields in _MESSAGES.items():
        message = file.message_type.add(name=message_name)
        for number, declaration in fields.items():
            kind, name = declaration.split()
            label = _Field.LABEL_REPEATED if kind.endswith("[]") else _Field.LABEL_OPTIONAL
            field = message.field.add(name=name, number=number, label=label)
            kind = kind.removesuffix("[]")
            if kind in _MESSAGES:
                field.type, field.type_name = _Field.TYPE_MESSAGE, kind
            else:
                field.type = _Field.Type.Value(f"TYPE_{kind.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return pool


_POOL = _declare()


@functools.cache
def message_class(name: str) -> Any:
    return message_factory.GetMessageClass(_POOL.FindMessageTypeByName(name))
