"""Damages files, by their bytes or by their structure. Each function takes a seeded generator."""

import contextlib
import csv
import io
import json
import re
import sqlite3
import struct

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from kernelprof.formats.spool.layout import _SECTIONS, RECORDS

ESCAPES = "\x1b]0;x\x07\x1b[2J\x9b1m\r"
INTEGERS = [0, 0, 1, -1, -2, 2, 7, 255, 10**6]
INTEGERS += [
    sign * 2**bits - less for bits in (15, 31, 40, 59, 62, 63) for sign, less in ((1, 1), (-1, 0))
]
FLOATS = [0.5, -0.5, 1e-320, 1e-20, 1e29, 1e300, -1e300, float("nan"), float("inf")]
TEXTS = ["", " ", "?", "XtoY", "host", "memset", "Mark", "nccl", "../../x", "/", "a\nb", '"', "\0"]
TEXTS += [ESCAPES, "=1+1", "@x;-1", "[/bold]", "²", "é" * 300, "9" * 30, "1,5", "cudaGraphLaunch"]
VALUES = [
    *INTEGERS,
    *FLOATS,
    *TEXTS,
    None,
    None,
    True,
    10**30,
    "\ud800",
    [],
    {},
    [[]],
    [1],
    {"a": 1},
]


def of_bytes(random, data):
    data = bytearray(data)
    for _ in range(random.choice((1, 1, 2, 8))):
        at, size = random.randrange(len(data) + 1), random.choice((1, 1, 4, 8, 64))
        other = random.randrange(len(data) + 1)
        new = random.choice(
            (random.randbytes(size), bytes(size), b"\xff" * size, data[other : other + size])
        )
        data[at : at + random.choice((len(new),) * 6 + (0, 2 * size, len(data)))] = new
    return bytes(data)


def of_tree(random, tree):
    """Replaces, drops or repeats one node of lists and dicts."""
    if not isinstance(tree, list | dict) or not tree:
        kind = {int: INTEGERS, float: FLOATS, str: TEXTS}.get(type(tree), VALUES)
        return random.choice(random.choice((kind, kind, VALUES)))
    tree = tree.copy()
    keys = list(tree) if isinstance(tree, dict) else range(len(tree))
    (key,) = random.choices(keys, [len(repr(tree[key])) ** 0.7 for key in keys])
    roll = random.random()
    if roll < 0.08:
        del tree[key]
    elif roll < 0.14:
        tree[key] = random.choice(VALUES)
    elif roll < 0.2 and isinstance(tree, list):
        tree.append(tree[key])
    else:
        tree[key] = of_tree(random, tree[key])
    return tree


def of_json(random, data):
    return json.dumps(of_tree(random, json.loads(data))).encode()


def of_csv(random, data):
    rows = list(csv.reader(io.StringIO(data.decode(errors="replace"), newline="")))
    row = random.choice(random.choice((rows[:2], rows, rows)))
    column, value = (
        random.randrange(len(row) or 1),
        str(random.choice([*INTEGERS, *FLOATS, *TEXTS])),
    )
    for each in random.choice(([row], [row], rows[2:])):
        each[column : column + 1] = random.choice(([value],) * 12 + ([], [value, value]))
    rows.insert(random.randrange(len(rows)), random.choice([[]] * 4 + [row]))
    text = io.StringIO()
    csv.writer(text, quoting=random.choice((csv.QUOTE_ALL, csv.QUOTE_MINIMAL))).writerows(rows)
    return text.getvalue().encode()


def of_sqlite(random, data):
    with contextlib.closing(sqlite3.connect(":memory:", isolation_level=None)) as database:
        database.deserialize(data)
        listed = database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
        read = ("CUPTI_", "NVTX", "String", "KERNELPROF", "TARGET_INFO_", "CUDA_")
        table = random.choice([name for (name,) in listed.fetchall() if name.startswith(read)])
        column = random.choice(database.execute(f"PRAGMA table_info({table})").fetchall())[1]
        value = random.choice([*INTEGERS, *INTEGERS, *FLOATS, *TEXTS, b"\xff", *[None] * 8])
        some = f"rowid % {random.choice((1, 2, 7))} = {random.choice((0, 1))}"
        change = random.choice(
            [f'UPDATE OR IGNORE {table} SET "{column}" = :value WHERE {some}'] * 8
            + [
                f"DELETE FROM {table} WHERE {some}",
                f"DROP TABLE {table}",
                f'ALTER TABLE {table} RENAME "{column}" TO {random.choice(("x", "_rowid_"))}',
                f"INSERT OR IGNORE INTO {table} SELECT * FROM {table}",
            ]
        )
        with contextlib.suppress(sqlite3.Error):
            database.execute(change, {"value": value})
        return database.serialize()


def of_parquet(random, data):
    table = pq.read_table(pa.BufferReader(data))
    index = random.randrange(table.num_columns)
    field, values = table.field(index), table[index].to_pylist()
    for _ in range(20):
        value = (
            of_tree(random, random.choice(values or [0]) or 0) if random.random() < 0.8 else None
        )
        step = random.choice((1, 2, 99))
        first = random.randrange(min(step, len(values)) or 1)
        changed = [value if row % step == first else old for row, old in enumerate(values)]
        with contextlib.suppress(pa.ArrowException, ValueError, TypeError, OverflowError):
            column = pa.array(changed, random.choice((field.type, field.type, None)))
            table = random.choice(
                [table.set_column(index, field.name, column)] * 8
                + [table.remove_column(index), table.slice(1), pa.concat_tables([table, table])]
            )
            pq.write_table(table, sink := pa.BufferOutputStream())
            return sink.getvalue().to_pybytes()
    return data


def of_zip(random, data):
    """Changes a byte of a member's header, or of its entry in the directory."""
    header = random.choice(list(re.finditer(b"PK(\1\2|\3\4)", data)))
    at = header.end() + random.randrange(50)
    return data[:at] + bytes([random.choice((0, 1, 12, 14, 47, 255))]) + data[at + 1 :]


def spool_sections(data):
    sections, at = [], 16
    while at < len(data):
        tag, size = struct.unpack_from("<QQ", data, at)
        sections.append([tag, data[at + 16 : at + 16 + size]])
        at += 16 + size
    return sections


def spool_of(sections):
    return b"KPSPOOL1" + bytes(8) + b"".join(struct.pack("<QQ", t, len(b)) + b for t, b in sections)


def of_spool(random, data):
    sections = spool_sections(data)
    section = random.choice([section for section in sections if section[1]])
    name = _SECTIONS[section[0] - 1]
    if random.random() < 0.15:
        sections.remove(section)
        sections.insert(random.randrange(len(sections)), random.choice(sections))
    elif name in RECORDS:
        records = np.frombuffer(section[1], RECORDS[name]).copy()
        column = records[random.choice(records.dtype.names)]
        value = random.choice(FLOATS if column.dtype.kind == "f" else INTEGERS)
        column[random.choice((random.randrange(len(column)), slice(None)))] = np.array(
            value
        ).astype(column.dtype)
        section[1] = records.tobytes()
    else:
        texts = section[1].split(b"\0")
        at = random.randrange(len(texts) - 1)
        if name == "labels" and texts[at]:
            texts[at] = of_json(random, texts[at])
        else:
            cells = texts[at].split(b"\t")
            cells[random.randrange(len(cells))] = str(random.choice(INTEGERS + TEXTS)).encode()
            texts[at] = b"\t".join(cells)
        section[1] = b"\0".join(texts)
    return spool_of(sections)


def of_ncu_report(random, data):
    """Changes one field of one header or kernel result, and keeps the sizes right."""
    from kernelprof.formats.ncu.messages import message_class

    def sized(message):
        return struct.pack("<I", len(message)) + message

    def item():
        return file.read(int.from_bytes(file.read(4), "little"))

    file, blocks = io.BytesIO(data), []
    start = file.read(4) + sized(item())
    while raw := item():
        header = message_class("BlockHeader").FromString(raw)
        end = file.tell() + header.payload_size
        items = [item() for _ in range(header.sources + header.kernels)]
        blocks.append((header, items, file.read(end - file.tell())))
    header, items, rest = random.choice([block for block in blocks if block[0].kernels])
    at = random.randrange(header.sources, len(items))
    kernel = message_class("Kernel").FromString(items[at])
    for _ in range(random.choice((1, 10, 100))):
        _change_field(random, random.choice(kernel.metrics).value)
    _change_field(random, kernel)
    items[at] = kernel.SerializeToString()
    header.payload_size = sum(len(sized(each)) for each in items) + len(rest)
    if random.random() < 0.3:
        _change_field(random, header)
    return start + b"".join(
        sized(header.SerializeToString()) + b"".join(map(sized, items)) + rest
        for header, items, rest in blocks
    )


def _change_field(random, message):
    present = [field for field, _ in message.ListFields()]
    field = random.choice(
        present if present and random.random() < 0.99 else message.DESCRIPTOR.fields
    )
    value = getattr(message, field.name)
    if random.random() < 0.1:
        message.ClearField(field.name)
    elif hasattr(value, "ListFields"):
        _change_field(random, value)
    elif isinstance(value, bytes):
        setattr(message, field.name, random.choice(TEXTS).encode())
    elif isinstance(value, int | float):
        choices = INTEGERS if isinstance(value, int) else INTEGERS[:9] + FLOATS
        with contextlib.suppress(ValueError):
            setattr(message, field.name, random.choice(choices))
    elif value and field.message_type:
        _change_field(random, random.choice(value))
    elif value:
        value[random.randrange(len(value))] = random.choice(TEXTS).encode()


BY_SUFFIX = {
    ".json": of_json,
    ".csv": of_csv,
    ".sqlite": of_sqlite,
    ".parquet": of_parquet,
    ".spool": of_spool,
    ".zip": of_zip,
    ".ncu-rep": of_ncu_report,
}
