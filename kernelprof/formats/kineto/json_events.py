"""Reads the events of a Chrome-style trace a block at a time, as files run to gigabytes."""

import json
import re
from collections import deque
from collections.abc import Iterator
from typing import IO, Any

import msgspec

from kernelprof.common.input_limits import MOST_ITEM_BYTES, LimitError
from kernelprof.formats.source import ForeignFileError

BLOCK_CHARACTERS = 8 << 20

_EVENTS = re.compile(r'"traceEvents"\s*:\s*\[')
_BOUNDARY = re.compile(r'\}\s*,\s*(?=\{\s*")')
# PyTorch has written names as they are, with their quotes, backslashes and line ends.
# Each also matches to the end of the text, or every later start would search as far again.
_RAW_NAME = re.compile(r'("name": ")(.*?)(",\s*"pid": |\Z)', re.DOTALL)
_RAW_STACK = re.compile(
    r'("(?:Call stack|CallFrom)": ")(.*?)("\s*(?:,\s*"[\w ]+": |\})|\Z)', re.DOTALL
)
_RAW_FILE = re.compile(r'("traceName": ")(.*?)("\s*[,}]|$)', re.MULTILINE)
_NOT_FINITE = re.compile(r'(?<=": )-?(inf|Infinity|nan|NaN)(?=\s*[,}])')
# Under some locales PyTorch writes 8,25 for 8.25. After a comma, an object has a key and no digit.
_DECIMAL_COMMA = re.compile(r'((?<!\\)": ?-?\d+),(?=\d+(?:[eE][-+]?\d+)?\s*(?:\}|,\s*"))')
_CUTS_TRIED = 4


class Event(msgspec.Struct, gc=False):
    """Times stay text, as a double cannot hold a Unix time to the nanosecond."""

    ph: str | None = None
    cat: str | None = None
    name: str | None = None
    pid: int | str | None = None
    tid: int | str | None = None
    ts: msgspec.Raw = msgspec.Raw(b"null")
    dur: msgspec.Raw = msgspec.Raw(b"null")
    args: msgspec.Raw = msgspec.Raw(b"{}")


_decode_events = msgspec.json.Decoder(list[Event]).decode


def _escaped(match: re.Match[str]) -> str:
    if not match[3]:
        return match[0]
    try:
        msgspec.json.decode(f'"{match[2]}"')
    except msgspec.DecodeError:
        return match[1] + json.dumps(match[2])[1:-1] + match[3]
    return match[0]


def _repaired(text: str) -> str:
    text = _NOT_FINITE.sub("null", text)  # the rate of a copy that took no time
    text = _DECIMAL_COMMA.sub(r"\1.", text)
    # Other objects have names too; a name ends before the next event begins.
    events = re.split(r'(?=\{\s*"(?:ph|name)": ")', text)
    return "".join(_RAW_STACK.sub(_escaped, _RAW_NAME.sub(_escaped, e, 1)) for e in events)


class Trace:
    """`header` holds the keys beside the events, all of them once `blocks` has ended."""

    def __init__(self, stream: IO[str], name: str) -> None:
        self._stream = stream
        text = stream.read(BLOCK_CHARACTERS).lstrip()
        self._bare = text.startswith("[")
        self.header: dict[str, Any] = {}
        if self._bare:
            self._pending = text[1:]
            return
        if not (found := _EVENTS.search(text)):
            raise ForeignFileError(
                f"{name} is JSON, but not a PyTorch trace: it has no traceEvents"
            )
        self.header = json.loads(text[: found.end()] + "]}", strict=False)
        self._pending = text[found.end() :]

    def blocks(self) -> Iterator[list[Event]]:
        """Raises ValueError or msgspec.DecodeError for what is not JSON."""
        while more := self._stream.read(BLOCK_CHARACTERS):
            yield self._whole_events()
            self._pending += more
            if len(self._pending) > MOST_ITEM_BYTES:
                raise LimitError(
                    f"no event ends within {MOST_ITEM_BYTES >> 20} MB; it may be damaged"
                )
        try:
            yield self._last_events(self._pending)
        except (ValueError, msgspec.DecodeError):
            yield self._last_events(_repaired(self._pending))

    def _whole_events(self) -> list[Event]:
        """Takes those up to a late boundary. One inside an event is known by not parsing."""
        text = self._pending
        cuts = deque(_BOUNDARY.finditer(text, max(0, len(text) - (64 << 10))), _CUTS_TRIED)
        cuts = cuts or deque(_BOUNDARY.finditer(text), _CUTS_TRIED)
        for prepare in (str, _repaired):
            for cut in reversed(cuts):
                try:
                    events = _decode_events(f"[{prepare(text[: cut.start() + 1])}]")
                except msgspec.ValidationError:
                    raise
                except msgspec.DecodeError:
                    continue
                self._pending = text[cut.end() :]
                return events
        return []

    def _last_events(self, text: str) -> list[Event]:
        if self._bare:
            return _decode_events(f"[{text}")
        # The file's own name follows the events, and on Windows has raw backslashes.
        text = _RAW_FILE.sub(_escaped, text)
        rest = msgspec.json.decode(f'{{"traceEvents":[{text}', type=dict[str, msgspec.Raw])
        events = _decode_events(rest.pop("traceEvents"))
        self.header |= {key: msgspec.json.decode(value) for key, value in rest.items()}
        return events
