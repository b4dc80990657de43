"""Writes PyTorch traces and Nsight Systems exports from a few numbers."""

import contextlib
import json
import sqlite3


class TorchTrace:
    """A program on one stream. Times are microseconds; the host runs ahead until it waits."""

    def __init__(self, rank=None, multiprocessors=100):
        self.events, self.rank, self.multiprocessors = [], rank, multiprocessors
        self.host = self.gpu = 1000
        self.thread, self.device = 41, {"name": "Made-up GPU"}

    def _event(self, category, name, start, length, **args):
        event = {"ph": "X", "cat": category, "name": name, "pid": 40, "tid": self.thread}
        self.events.append(event | {"ts": start, "dur": length, "args": args})

    def call(self, name, length=5):
        self._event("cuda_runtime", name, self.host, length, correlation=len(self.events) + 1)
        self.host += length
        return len(self.events)

    def _work(self, category, name, length, call, **args):
        start = max(self.host, self.gpu)
        self._event(category, name, start, length, device=0, stream=7, correlation=call, **args)
        self.gpu = start + length

    def kernel(self, length, name="step", blocks=1000, launch=5):
        call = self.call("cudaLaunchKernel", launch)
        self._work("kernel", name, length, call, grid=[blocks, 1, 1], block=[256, 1, 1])

    def copy(self, direction, size, length, memory="Pinned"):
        ends = f"{memory} -> Device" if direction == "HtoD" else f"Device -> {memory}"
        call = self.call("cudaMemcpyAsync")
        self._work("gpu_memcpy", f"Memcpy {direction} ({ends})", length, call, bytes=size)

    def wait(self):
        self.call("cudaDeviceSynchronize", max(0, self.gpu - self.host) + 2)

    def pause(self, length):
        self.host += length

    def annotate(self, name, start, length):
        self._event("user_annotation", name, start, length)

    @contextlib.contextmanager
    def inside(self, category, name, **args):
        start, self.host = self.host, self.host + 1
        yield
        self.host += 1
        self._event(category, name, start, self.host - start, **args)

    def operator(self, name, shapes=None, types=None, **args):
        given = {"Input Dims": shapes, "Input type": types} if shapes else {}
        return self.inside("cpu_op", name, **given, **args)

    def function(self, file, line, name):
        return self.inside("python_function", f"{file}({line}): {name}")

    def document(self):
        device = {"id": 0, "numSms": self.multiprocessors, **self.device}
        header = {"schemaVersion": 1, "deviceProperties": [device]}
        if self.rank is not None:
            header["distributedInfo"] = {"rank": self.rank}
        return header | {"traceEvents": self.events}

    def save(self, path):
        path.write_text(json.dumps(self.document()))
        return path


def write_export(path, **tables):
    """Each table is a list of dicts; those in capitals are CUPTI's."""
    with sqlite3.connect(path) as connection:
        for name, rows in tables.items():
            name = f"CUPTI_ACTIVITY_KIND_{name}" if name.isupper() and "_" not in name else name
            fields = list(dict.fromkeys(field for row in rows for field in row))
            connection.execute(f"CREATE TABLE {name} ({', '.join(fields)})")
            values = [[row.get(field) for field in fields] for row in rows]
            connection.executemany(
                f"INSERT INTO {name} VALUES ({','.join('?' * len(fields))})", values
            )
    connection.close()
    return path


def strings(*texts):
    return [{"id": index, "value": text} for index, text in enumerate(texts)]
