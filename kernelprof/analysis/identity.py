"""A kernel is its full name. It is shown by as little of that as tells it from the others."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from kernelprof.common import columns
from kernelprof.common.errors import unknown_name
from kernelprof.common.lookup import matches
from kernelprof.formats.signatures import parse
from kernelprof.model.vocabulary import TRIALS

#: The part of a signature that a word is from, and the word.
Word = tuple[str, str]

_PARTS = ("scope", "arguments", "parameters")
_CAST = re.compile(r"\([\w: ]+\)(?=-?\d)")
_WORD = re.compile(
    r"(?:(?:un)?signed |long )+(?:char|short|int|long|double)\**|#\d+|-?\w++(?!::)(?: const)?\**"
)
_NOISE = ("const", "operator", "lambda", "anonymous", "namespace", "unnamed")


class Identity(NamedTuple):
    """A kernel's names. `name` is the one that its records have."""

    shown: str
    name: str
    full_name: str
    symbols: tuple[str, ...]

    def matches(self, glob: str) -> bool:
        return matches(glob, (self.shown, self.name, self.full_name, *self.symbols))


def _words(full_name: str) -> list[Word]:
    """Splits a signature into words, leaving out namespaces, which seldom tell much."""
    signature = parse(full_name.removesuffix(TRIALS))
    texts = signature.scope.replace("::", " "), signature.arguments, signature.parameters
    return [
        (part, word.replace(" const", ""))
        for part, text in zip(_PARTS, texts, strict=True)
        for word in _WORD.findall(_CAST.sub("", text))
        if word not in _NOISE
    ]


def _telling(words: Mapping[str, list[Word]]) -> Iterator[tuple[str, list[Word]]]:
    """Yields each full name with the words at which it first differs from similar ones."""
    pending: list[tuple[list[str], int, list[Word]]] = [(list(words), 0, [])]
    while pending:
        alike, place, chosen = pending.pop()
        branches: dict[tuple[Word, ...], list[str]] = {}
        for full_name in alike:
            branches.setdefault(tuple(words[full_name][place : place + 1]), []).append(full_name)
        for word, names in branches.items():
            path = [*chosen, *word] if len(branches) > 1 else chosen
            if word and len(names) > 1:
                pending.append((names, place + 1, path))
            else:
                yield from ((full_name, path) for full_name in names)


def _spelt(name: str, words: list[Word]) -> str:
    scope, arguments, parameters = ([w for part, w in words if part == it] for it in _PARTS)
    return "".join(
        (
            "::".join([*scope, name.removesuffix(TRIALS)]),
            f"<{', '.join(arguments)}>" * bool(arguments),
            f"({', '.join(parameters)})" * bool(parameters),
            TRIALS * name.endswith(TRIALS),
        )
    )


def shown_names(names: Mapping[str, str]) -> dict[str, str]:
    """Given the short name of each full name, returns the name to show for each."""
    namesakes: dict[str, list[str]] = {}
    for full_name, name in names.items():
        namesakes.setdefault(name, []).append(full_name)
    shown = dict(names)
    for name, full_names in namesakes.items():
        if len(full_names) > 1:
            for full_name, words in _telling({it: _words(it) for it in full_names}):
                shown[full_name] = _spelt(name, words) if words else full_name
    counts = Counter(shown.values())
    # No name that is shown may be mistaken for another kernel's full name.
    return {
        full_name: text if counts[text] == 1 and text not in names else full_name
        for full_name, text in shown.items()
    }


def identities(names: Iterable[tuple[Any, ...]]) -> list[Identity]:
    """Lists the kernels of some (name, full name, symbol) rows, by first appearance."""
    short: dict[str, str] = {}
    symbols: dict[str, dict[str, None]] = {}
    for name, full_name, symbol in names:
        short[full_name or name] = name
        symbols.setdefault(full_name or name, {}).update({symbol: None} if symbol else {})
    shown = shown_names(short)
    return [Identity(shown[full], name, full, tuple(symbols[full])) for full, name in short.items()]


def matching(kernels: Sequence[Identity], globs: Sequence[str]) -> list[Identity]:
    """Returns the kernels that match any glob, or all. A glob that matches none is refused."""
    for glob in globs:
        if not any(kernel.matches(glob) for kernel in kernels):
            raise unknown_name("kernel", glob, [kernel.shown for kernel in kernels])
    return [kernel for kernel in kernels if not globs or any(map(kernel.matches, globs))]


def with_shown_names(launches: pa.Table, shown: Mapping[str, str]) -> pa.Table:
    """Replaces each launch's `name` with the one `shown` for its full name."""
    codes, keys = columns.read_keys(launches["name"], launches["full_name"])
    names = columns.texts(codes, [shown[full_name or name] for name, full_name in keys])
    return columns.with_column(launches, "name", names)
