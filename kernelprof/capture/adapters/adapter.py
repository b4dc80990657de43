"""What kernelprof needs to know about a kind of kernel. The defaults suit any callable."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

from kernelprof._core import ScopeKind
from kernelprof.capture.events import EventTimer
from kernelprof.capture.hooks import Function
from kernelprof.model.language import Language

Args = tuple[Any, ...]
Kwargs = dict[str, Any]


class Adapter:
    #: The classes that it adapts, as "module:Class".
    classes: ClassVar[tuple[str, ...]] = ()
    language: ClassVar[Language | None] = None
    #: None if it depends on the arguments; see `kind_of_call`.
    kind: ClassVar[ScopeKind | None] = ScopeKind.FUNCTION
    #: Whether a call may launch work that the event toolkit does not see.
    hides_launches: ClassVar[bool] = True
    #: Methods that return something to call, which is decorated in turn.
    launcher_methods: ClassVar[tuple[str, ...]] = ()
    #: The framework's functions that compile, as `Hooks` targets.
    compilers: ClassVar[tuple[str, ...]] = ()
    #: Those that launch trials of a kernel, to choose its configuration.
    tuners: ClassVar[tuple[str, ...]] = ()
    #: `Hooks` targets that let the event toolkit time the framework's launches.
    event_hooks: ClassVar[Mapping[str, Callable[[EventTimer, Function], Function]]] = {}

    def name(self, obj: Any) -> str:
        obj = getattr(obj, "func", obj) if not hasattr(obj, "__name__") else obj
        return str(getattr(obj, "__name__", type(obj).__name__))

    def source(self, obj: Any) -> tuple[str, int] | None:
        function = getattr(obj, "func", None) or getattr(obj, "_func", obj)
        code = getattr(inspect.unwrap(function), "__code__", None)
        return (code.co_filename, code.co_firstlineno) if inspect.iscode(code) else None

    def kind_of_call(self, args: Args) -> ScopeKind:
        assert self.kind is not None
        return self.kind

    def launch_shape(self, target: Any, args: Args, kwargs: Kwargs) -> tuple[Any, Any]:
        """The grid and the block of a call, each None if the call does not say."""
        return None, None

    def kernel_arguments(self, target: Any, args: Args, kwargs: Kwargs) -> tuple[Args, Kwargs]:
        """What the `bytes` and `flops` functions are given."""
        return args, kwargs

    def call_kernel(self, events: EventTimer, target: Any, args: Args, kwargs: Kwargs) -> Any:
        """Make a call of kind KERNEL under the event toolkit."""
        return target(*args, **kwargs)
