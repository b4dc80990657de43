"""Python stacks, and which of their frames are the user's."""

import functools
import re
import sys
from collections.abc import Sequence
from typing import NamedTuple

#: Who wrote a file. The lower, the more likely the user can change it.
PROGRAM, PACKAGE, FRAMEWORK = range(3)

_FRAMEWORK = re.compile(r"torch$|cupy|numba|cuda$|triton$|jax")
#: Generated code, and frameworks that may have been built in place.
_NOT_WRITTEN = re.compile(
    r"<frozen |<eval_with_key>|/torchinductor_|/kernelprof/capture/|"
    r"/torch/(nn/|autograd/|optim/|cuda/|distributed/|utils/|amp/|functional|_[a-z])"
)
#: PyTorch's traces cut the folder of the packages from each path, so these are told by name.
_COMMON_PACKAGES = re.compile(
    r"torch(vision|audio|rec|metrics|ao)|transformers|diffusers|timm|accelerate|deepspeed|peft|"
    r"(pytorch_)?lightning|apex|flash_attn|xformers|einops|vllm|numpy|tqdm|_pytest|pluggy|"
    r"IPython|ipykernel|tornado"
)
_CALLER = re.compile(r"(.*):(\d{1,9}) \((.*)\)")


class Frame(NamedTuple):
    #: None for what has no source, such as a PyTorch module or a function in C++.
    file: str | None
    line: int | None
    function: str
    #: The trace knew only the function, and `line` is where it begins or some line in it.
    is_whole_function: bool = False

    @property
    def place(self) -> str:
        return self.function if self.file is None else f"{self.file}:{self.line}"

    def __str__(self) -> str:
        """As the `caller` of a record has it."""
        return self.function if self.file is None else f"{self.place} ({self.function})"


#: Outermost first.
Stack = tuple[Frame, ...]


def frame_of(caller: str) -> Frame:
    found = _CALLER.fullmatch(caller)
    return Frame(found[1], int(found[2]), found[3]) if found else Frame(None, None, caller)


def package_of(file: str) -> str | None:
    found = re.search(r"-packages[/\\](\w+)", file)
    return found and found[1]


@functools.lru_cache(maxsize=1 << 14)
def author_of(file: str | None) -> int:
    if file is None or _NOT_WRITTEN.search(file):
        return FRAMEWORK
    if package := package_of(file):
        return FRAMEWORK if _FRAMEWORK.match(package) else PACKAGE
    first, *rest = re.split(r"[/\\]", file)
    is_pythons = "/lib/python3" in file or first.removesuffix(".py") in sys.stdlib_module_names
    if is_pythons or (rest and first in ("torch", "cupy", "triton")):
        return FRAMEWORK
    return PACKAGE if rest and _COMMON_PACKAGES.fullmatch(first) else PROGRAM


def users_frame(stack: Sequence[Frame]) -> Frame | None:
    """The innermost of the program's own; or else of a package; or else of all."""
    return min(reversed(stack), key=lambda it: (author_of(it.file), not it.file), default=None)


def is_autograd(frame: Frame) -> bool:
    """Whether it asks PyTorch for a backward pass."""
    in_engine = (frame.file or "").replace("\\", "/").endswith("torch/autograd/__init__.py")
    return in_engine and frame.function in ("backward", "grad")
