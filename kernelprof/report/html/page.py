"""Makes a page one file, or one output of a notebook. Neither fetches anything."""

import base64
import functools
import gzip
import hashlib
import importlib.util
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import msgspec
from markupsafe import Markup

from kernelprof import __version__
from kernelprof.common.errors import UsageError
from kernelprof.common.text import printable
from kernelprof.formats.writing import explaining, replacing
from kernelprof.report.html.filters import FILTERS

_HERE = Path(__file__).parent
_SCRIPTS = (
    "text",
    "address",
    "charts",
    "tables",
    "kernel",
    "roofline",
    "timeline_bars",
    "timeline_choice",
    "timeline",
    "flame",
    "results",
    "main",
)
_BOKEH_BUNDLES = ("bokeh.min.js", "bokeh-api.min.js")
_MOST_TEXT = 8000


class Budget(NamedTuple):
    """The most that a page holds. It says what it leaves out."""

    kernels: int
    #: Of each other table.
    rows: int
    counter_values: int
    intervals: int
    tracks: int
    #: Those whose measured lines are shown.
    measured_kernels: int
    #: Those that have tables of their own.
    ranks: int
    in_notebook: bool


FILE = Budget(500, 500, 500_000, 400_000, 64, 20, 16, in_notebook=False)
NOTEBOOK = Budget(100, 50, 15_000, 30_000, 24, 3, 4, in_notebook=True)


class Page(NamedTuple):
    template: str
    title: str
    #: For the template.
    context: dict[str, Any]
    #: For the scripts.
    data: dict[str, Any]
    has_charts: bool


def _printable(value: Any) -> Any:
    """Control characters would reorder or hide text, and a lone surrogate cannot be written."""
    return printable(value) if type(value) is str else value


@functools.cache
def templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_HERE / "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_printable,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters.update(FILTERS)
    return environment


def _packed(content: bytes) -> str:
    """Compresses content into text that is free of anything that HTML reads as markup."""
    return base64.b64encode(gzip.compress(content, 5, mtime=0)).decode()


@functools.cache
def _bokeh() -> str:
    """Returns BokehJS. Its package is found but not imported, which would take a second."""
    spec = importlib.util.find_spec("bokeh")
    if spec is None or spec.origin is None:
        raise UsageError("a report's charts need the bokeh package: install it")
    folder = Path(spec.origin).parent / "server" / "static" / "js"
    return _packed(b"\n".join((folder / name).read_bytes() for name in _BOKEH_BUNDLES))


def _static(name: str) -> str:
    return (_HERE / "static" / name).read_text("utf-8")


def render(page: Page, in_notebook: bool = False) -> str:
    script = "\n".join(_static(f"{name}.js") for name in _SCRIPTS)
    return (
        templates()
        .get_template(page.template)
        .render(
            page.context,
            title=page.title,
            version=__version__,
            in_notebook=in_notebook,
            style=Markup(_static("report.css")),
            script=Markup(script),
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
            data=_packed(msgspec.json.encode(page.data)),
            library=_bokeh() if page.has_charts else "",
        )
    )


def framed(page: Page, text: str) -> str:
    """Puts a page in a frame, so that no style, script or id reaches the notebook.

    `text` is for viewers that strip frames, as GitHub does.
    """
    document = Markup.escape(render(page, in_notebook=True))
    start = text if len(text) <= _MOST_TEXT else text[:_MOST_TEXT].rpartition("\n")[0] + "\n..."
    frame = templates().get_template("frame.html")
    return frame.render(document=document, title=page.title, text=Markup.escape(start))


def write(page: Page, path: Path) -> None:
    with explaining(path), replacing(path) as draft:
        draft.write_bytes(render(page).encode())
