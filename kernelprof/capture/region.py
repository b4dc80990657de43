"""Named stretches of a program."""

import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any, Self, TypeVar, cast, overload

from kernelprof import _core
from kernelprof._core import ScopeKind
from kernelprof.capture import session
from kernelprof.capture.adapters import PLAIN
from kernelprof.capture.decorated import Decoration, check_callable, decorate
from kernelprof.capture.labels import checked_name, label_id
from kernelprof.model.label import Label

Function = TypeVar("Function", bound=Callable[..., Any])

_NVTX = _core.nvtx_has_listener()
_IS_GENERATOR = inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR

#: What ends an entry: in the profile, and for another tool.
Endings = tuple[Callable[[], None] | None, Callable[[], None] | None]


@functools.lru_cache(maxsize=1024)
def _label(name: str) -> Label:
    """Programs make a Region for every entry."""
    return Label(name)


class Region:
    """A context manager and a decorator. It may be reused, nested and shared between tasks."""

    def __init__(self, name: str) -> None:
        self._label = _label(checked_name(name))
        #: The open entries of each owner, innermost last.
        self._entries: dict[int, list[Endings]] = {}

    def __enter__(self) -> Self:
        generator = _calling_generator()
        end_range = self._open_range(generator is not None) if _NVTX else None
        leave = None
        if running := session.current:
            leave = running.scopes.enter(self._label, ScopeKind.REGION, hides_launches=True)
        self._entries.setdefault(generator or _core.task_id(), []).append((leave, end_range))
        return self

    def __exit__(self, *exception: object) -> None:
        owner = _calling_generator() or _core.task_id()
        if owner not in self._entries:  # it was entered by hand, somewhere else
            owner = next(reversed(list(self._entries)), owner)
        if entries := self._entries.get(owner):
            endings = entries.pop()
            if not entries:
                self._entries.pop(owner, None)
            for ending in filter(None, endings):
                ending()

    def _open_range(self, in_generator: bool) -> Callable[[], None]:
        """Pushed ranges must nest on their thread, which those of generators and tasks do not."""
        asyncio = sys.modules.get("asyncio")
        if in_generator or (asyncio and asyncio._get_running_loop()):
            return functools.partial(_core.nvtx_end, _core.nvtx_start(label_id(self._label)))
        _core.nvtx_push(label_id(self._label))
        return _core.nvtx_pop

    def __call__(self, function: Function) -> Function:
        if inspect.iscoroutinefunction(function):

            @functools.wraps(function)
            async def inside(*args: Any, **kwargs: Any) -> Any:
                with self:
                    return await function(*args, **kwargs)

            return cast(Function, inside)
        check_callable(function)
        if session.current:
            session.current.scopes.hooks.refresh()
        return cast(Function, decorate(function, Decoration(self._label, PLAIN, is_region=True)))


def _calling_generator() -> int | None:
    """A generator owns its entries: it takes turns with others in a task, and may move between."""
    caller = sys._getframe(1).f_back
    return id(caller) if caller and caller.f_code.co_flags & _IS_GENERATOR else None


@overload
def region(name: str) -> Region: ...
@overload
def region(name: Function) -> Function: ...
def region(name: Any) -> Any:
    """Time a block, and the GPU work that this thread or task launches inside it.

    Write `with region("step"):`, `@region("step")`, or `@region` for the function's own name.
    Nested regions are keyed by path, as in "step/fft".
    """
    return Region(PLAIN.name(name))(name) if callable(name) else Region(name)
