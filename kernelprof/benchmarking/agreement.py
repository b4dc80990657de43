"""Checks that a sweep's implementations compute the same.

Each starts from the same inputs. A buffer may hold the right answer already, from another
implementation or an earlier run, so each is called again with wrong values in what it returned.
"""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kernelprof.benchmarking import closeness
from kernelprof.benchmarking.case import Case
from kernelprof.benchmarking.inputs import Inputs, restorer
from kernelprof.benchmarking.memory import Memory, memory_of
from kernelprof.common.columns import Array
from kernelprof.common.errors import MismatchError, UsageError

Check = bool | Callable[[Any, Any], Any] | None
#: The indices and keys that lead to a part of a result.
Path = tuple[Any, ...]


@contextlib.contextmanager
def naming(title: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        error.add_note(f"in the sweep's {title}")
        raise


def _mapped(value: Any, change: Callable[[Path, Any], Any], path: Path = ()) -> Any:
    if isinstance(value, tuple | list):
        return [_mapped(item, change, (*path, index)) for index, item in enumerate(value)]
    if isinstance(value, Mapping):
        return {key: _mapped(item, change, (*path, key)) for key, item in value.items()}
    return change(path, value)


def _parts(value: Any) -> dict[Path, Any]:
    parts: dict[Path, Any] = {}
    _mapped(value, parts.__setitem__)
    return parts


def on_host(value: Any) -> Any:
    """Copies a result to the host, as implementations may share one output buffer."""
    if hasattr(value, "detach"):
        value = value.detach().cpu()
        return (value.double() if value.is_floating_point() else value).numpy().copy()
    if hasattr(value, "copy_to_host"):
        return value.copy_to_host()
    if hasattr(value, "__cuda_array_interface__") and hasattr(value, "get"):
        return value.get()
    if not isinstance(value, np.ndarray) and (memory := memory_of(value)):
        return memory.values()
    return value.copy() if isinstance(value, np.ndarray) else value


def _poison(values: Array) -> Array:
    """Makes wrong values that are finite, and for integers in range, as they may be indices."""
    if values.dtype.kind in "fc":
        size = np.abs(values.real[np.isfinite(values.real)]).max(initial=1)
        return np.asarray(np.where(values.real > 0, -size, size), values.dtype)
    low, high = values.min(), values.max()
    poison = np.where(values == high, low, high) if low != high else values == 0
    return np.asarray(poison).astype(values.dtype)


@dataclass
class _Output:
    """An array that a call returned, and those of its elements that it does not write."""

    memory: Memory
    poison: Array
    #: Whether the call was seen to leave it as it was before any call.
    is_untouched: bool
    unwritten: Array | None = None


@dataclass
class _Result:
    name: str
    value: Any
    types: dict[Path, str]
    outputs: dict[Path, _Output] = field(default_factory=dict)


def _result_of(case: Case, inputs: Inputs) -> _Result:
    case.prepare()
    returned = case.call()
    parts, changed = _parts(returned), inputs.changed()
    types = {path: closeness.type_name(part) for path, part in parts.items()}
    result = _Result(case.name, _mapped(returned, lambda _, part: on_host(part)), types)
    known = {kept.memory: kept in changed for used in inputs.used for kept in used if kept.memory}
    for path, part in parts.items():
        if memory := memory_of(part):
            written = [has_changed for it, has_changed in known.items() if it.overlaps(memory)]
            is_untouched = bool(written) and not any(written)
            result.outputs[path] = _Output(memory, _poison(memory.values()), is_untouched)
    if result.outputs:
        _call_with_poison(case, result.outputs, restorer(changed))
        changed = inputs.changed()
    restorer(changed)()
    return result


def _call_with_poison(
    case: Case, outputs: dict[Path, _Output], restore: Callable[[], None]
) -> None:
    contents = {it.memory: it.memory.read() for it in outputs.values()}
    restore()
    for output in outputs.values():
        output.memory.assign(output.poison)
    try:
        case.prepare()
        again = _parts(case.call())
    except Exception:  # it reads what it returns, and refuses such values
        again = {}
    for path, output in outputs.items():
        memory = memory_of(again.get(path))
        if memory == output.memory:
            output.unwritten = output.memory.values() == output.poison
        elif memory and memory.shape == output.memory.shape:
            # It allocates its results, and the next call may be handed this memory.
            memory.assign(output.poison)
            contents.pop(output.memory, None)
    for memory, content in contents.items():
        memory.write(content)


def _revealed(first: _Result, other: _Result) -> tuple[Any, int]:
    """The other's result, with the poison where it owes its values to what was there before."""
    expected, count = _parts(first.value), 0

    def reveal(path: Path, values: Any) -> Any:
        nonlocal count
        ours, theirs = other.outputs.get(path), first.outputs.get(path)
        if (
            ours is None
            or ours.unwritten is None
            or np.shape(expected.get(path, ())) != values.shape
        ):
            return values
        # In a buffer of its own, which it is seen to write to, it may work in place.
        if not (ours.is_untouched or (theirs and theirs.memory.overlaps(ours.memory))):
            return values
        owed = ours.unwritten & (expected[path] != 0)  # it may count on a cleared buffer
        if theirs and theirs.unwritten is not None:
            owed &= ~theirs.unwritten
        count += int(np.count_nonzero(owed))
        return np.where(owed, ours.poison, values)

    return _mapped(other.value, reveal), count


def _difference(first: _Result, value: Any, types: dict[Path, str], check: Check) -> str | None:
    if callable(check):
        verdict = check(first.value, value)  # an assertion gives None
        return None if verdict is None or np.all(verdict) else "the check returned false"
    expected, found = _parts(first.value), _parts(value)
    if any(part is None for part in (*expected.values(), *found.values())):
        raise UsageError("check=True compares what the calls return, but one returns None")
    if expected.keys() != found.keys():
        return "its result has other parts"
    for path, part in expected.items():
        if how := closeness.difference(part, found[path], (first.types[path], types[path])):
            return f"in result{''.join(f'[{step!r}]' for step in path)}, " * bool(path) + how
    return None


def check_agreement(cases: list[Case], check: Check) -> None:
    inputs = Inputs(case.call for case in cases)
    results = []
    for case in cases:
        with naming(case.name):
            results.append(_result_of(case, inputs))
    first, *others = results
    for other in others:
        with naming(other.name):
            how = _difference(first, other.value, other.types, check)
            revealed, count = _revealed(first, other)
            if not how and count and _difference(first, revealed, other.types, check):
                how = f"it leaves {count:,} of the values in its result unwritten"
        if how:
            raise MismatchError(f"{other.name} does not agree with {first.name}: {how}")
