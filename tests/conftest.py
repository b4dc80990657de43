import os
import signal
from pathlib import Path

import pytest
import support
from support import standin

from kernelprof.rules import registry

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"

# A shell starts background jobs with Ctrl-C ignored, which the tests' programs would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def data():
    """The folder of other people's recordings, which lies beside the checkout."""
    if not DATA.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{DATA} is missing")
    return DATA


@pytest.fixture(scope="session")
def gpu():
    from support.gpu import Gpu

    return Gpu()


@pytest.fixture(params=["cupti", "event"])
def toolkit(request):
    return request.param


@pytest.fixture
def script(tmp_path):
    """Writes a Python file, and returns its path."""
    return lambda source, name="script.py": support.write_script(tmp_path / name, source)


@pytest.fixture
def own_rules():
    """Forgets the rules that the test defines."""
    yield
    for name in registry.users_rules():
        del registry.RULES[name, False]


@pytest.fixture
def in_tmp_path(tmp_path, monkeypatch):
    """For commands that write where they run."""
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def _nothing_misused_or_leaked():
    """On the stand-in, every test also checks how the product treated the driver and CUPTI."""
    if not standin.LOADED:
        yield
        return
    kinds = ("events", "subscribers", "buffers", "range profilers", "samplers", "patchers")
    before = {kind: standin.count(kind) for kind in kinds}
    standin.may_leak.clear()
    yield
    assert standin.reset() == ""
    for kind in set(kinds) - standin.may_leak:
        assert standin.count(kind) == before[kind], f"{kind} leaked"
