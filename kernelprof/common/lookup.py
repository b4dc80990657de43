"""Collections whose failed look-ups list near matches."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any, Generic, TypeVar

from kernelprof.common.errors import unknown_name

Item = TypeVar("Item")


def matches(glob: str, names: Iterable[str]) -> bool:
    """A name matches itself too, though it may hold a glob's own marks, as `tile[4]` does."""
    return any(name == glob or fnmatchcase(name, glob) for name in names)


class NameMap(Mapping[str, Item]):
    """A read-only mapping of things called `what`."""

    def __init__(self, what: str, items: Mapping[str, Item]) -> None:
        self._what = what
        self._items = items

    def __getitem__(self, name: str) -> Item:
        if name not in self._items:
            raise unknown_name(self._what, str(name), self._items)
        return self._items[name]

    def __contains__(self, name: object) -> bool:
        return name in self._items

    def __iter__(self) -> Iterator[str]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    def __repr__(self) -> str:
        return repr(self._items)


class NamedList(Sequence[Item], Generic[Item]):
    """A read-only list whose items can also be found by name."""

    def __init__(
        self,
        what: str,
        items: Mapping[str, Item],
        find: Callable[[str], Item | None] | None = None,
    ) -> None:
        """`find` is for items that have more names than their keys."""
        self._by_name, self._find = NameMap(what, items), find or items.get
        self._items = list(items.values())

    def __getitem__(self, key: Any) -> Any:
        return (self._find(key) or self._by_name[key]) if isinstance(key, str) else self._items[key]

    def __contains__(self, key: object) -> bool:
        return self._find(key) is not None if isinstance(key, str) else key in self._items

    def __len__(self) -> int:
        return len(self._items)

    def __repr__(self) -> str:
        return repr(self._items)
