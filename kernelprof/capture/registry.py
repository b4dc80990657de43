"""Which decorated kernels a profile may have seen, so that their code can be inspected later."""

import contextlib
import weakref
from typing import Any, NamedTuple

from kernelprof import _core
from kernelprof.model.layout import without_data


class Call(NamedTuple):
    """A launch's shape, and its arguments without their data."""

    grid: tuple[int, ...] | None
    block: tuple[int, ...] | None
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


#: By id, as decorated objects compare like what they wrap.
_alive: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
_watching: weakref.WeakSet["SeenKernels"] = weakref.WeakSet()


def register(decorated: Any) -> None:
    if decorated._kp_decoration.label.language:
        _alive[id(decorated)] = decorated
        for seen in list(_watching):
            seen.keep(decorated)


def decorated_kernels() -> list[Any]:
    return [decorated.__wrapped__ for decorated in list(_alive.values())]


def _show(decoration: Any, target: Any, /, *args: Any, **kwargs: Any) -> None:
    with contextlib.suppress(Exception):  # a wrong call is the framework's to refuse
        grid, block = decoration.adapter.launch_shape(target, args, kwargs)
        args, kwargs = decoration.adapter.kernel_arguments(target, args, kwargs)
        call = Call(
            grid, block, without_data(args), {k: without_data(v) for k, v in kwargs.items()}
        )
        for seen in list(_watching):
            calls = seen.calls.setdefault(decoration.label.name, [])
            calls[:] = [*calls, call][-SeenKernels.MOST_CALLS :]


class SeenKernels:
    """Keeps the kernels that exist at its start, and those made until it is stopped."""

    #: A program may decorate a new kernel for every launch.
    MOST_OF_A_NAME = 4
    MOST_CALLS = 64

    def __init__(self) -> None:
        self.kernels: dict[str, list[Any]] = {}
        #: A few of each name's.
        self.calls: dict[str, list[Call]] = {}
        _watching.add(self)
        _core.watch_calls(_show)
        for reference in _alive.valuerefs():
            if (decorated := reference()) is not None:
                self.keep(decorated)

    def keep(self, decorated: Any) -> None:
        kernel = getattr(decorated.__wrapped__, "dispatcher", decorated.__wrapped__)
        same_name = self.kernels.setdefault(decorated._kp_decoration.label.name, [])
        if not any(kernel is other for other in same_name):
            same_name[:] = [*same_name, kernel][-self.MOST_OF_A_NAME :]

    def stop(self) -> None:
        _watching.discard(self)
        _core.watch_calls(_show if _watching else None)
