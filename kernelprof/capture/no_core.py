"""What the public names are without the native core, so that a library can ship decorated."""

from collections.abc import Callable
from typing import Any, NoReturn, Self

from kernelprof.common.errors import NoCoreError


class Region:
    """A context manager and a decorator that do nothing."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        pass

    def __call__(self, function: Any) -> Any:
        return function


def kernel(
    obj: Any = None, /, name: str | None = None, *, bytes: Any = None, flops: Any = None
) -> Any:
    return kernel if obj is None else obj


def region(name: Any) -> Any:
    return name if callable(name) else Region()


class _Missing:
    """Stands for a function, class or module that needs the core, and raises when called."""

    def __init__(self, reason: str) -> None:
        self._reason = reason

    def __call__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise NoCoreError(self._reason)

    def __getattr__(self, name: str) -> Self:
        if name.startswith("_"):
            raise AttributeError(name)
        return self


def substitute(name: str, error: NoCoreError) -> Callable[..., Any]:
    """Importing any name works. One that must record raises when it is called."""

    harmless: dict[str, Callable[..., Any]] = {"kernel": kernel, "region": region}
    return harmless.get(name, _Missing(str(error)))
