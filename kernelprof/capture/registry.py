"""Which decorated kernels a profile may have seen, so that their code can be inspected later."""

import weakref
from typing import Any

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


class SeenKernels:
    """Keeps the kernels that exist at its start, and those made until it is stopped."""

    #: A program may decorate a new kernel for every launch.
    MOST_OF_A_NAME = 4

    def __init__(self) -> None:
        self.kernels: dict[str, list[Any]] = {}
        _watching.add(self)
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
