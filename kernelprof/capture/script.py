"""Runs a Python file as `python FILE` would.

Not through runpy, which takes `__main__` away when the file's last line has run: its threads,
exit handlers and pickles may still need it.
"""

import builtins
import contextlib
import os
import sys
import types
from importlib.machinery import SourceFileLoader

from kernelprof.model.errors import UsageError


class Script:
    def __init__(self, path: str, arguments: list[str]) -> None:
        self._argv = [path, *arguments]
        self._file = os.path.abspath(path)
        self._interrupted = False
        self._folder = os.path.dirname(os.path.realpath(path))
        try:
            with open(path, "rb") as file:
                self._source = file.read()
        except OSError as error:
            raise UsageError(f"cannot read the Python script {path}: {error.strerror}") from None
        if b"\0" in self._source:
            raise UsageError(f"{path} is not a Python script: it is binary, or saved as UTF-16")

    def execute(self) -> None:
        """Whatever the script raises, this raises."""
        module = types.ModuleType("__main__")
        vars(module).update(
            __file__=self._file,
            __cached__=None,
            __builtins__=builtins,
            __loader__=SourceFileLoader("__main__", self._file),
        )
        sys.modules["__main__"] = module
        sys.argv = self._argv
        if not sys.flags.safe_path:
            sys.path[0] = self._folder
        try:
            exec(compile(self._source, self._file, "exec", dont_inherit=True), vars(module))
        except BaseException as error:
            self._interrupted = type(error) is KeyboardInterrupt
            _hide_our_frames(error)
            raise

    def restore_exit_status(self) -> None:
        """Call this after any work that follows the script.

        Python dies of SIGINT if the last source text that it evaluated was interrupted, and
        importing a module may evaluate more.
        """
        if self._interrupted:
            with contextlib.suppress(KeyboardInterrupt):
                exec("raise KeyboardInterrupt")


def _hide_our_frames(error: BaseException) -> None:
    assert error.__traceback__ is not None
    theirs, hook = error.__traceback__.tb_next, sys.excepthook
    sys.excepthook = lambda kind, value, _: hook(kind, value.with_traceback(theirs), theirs)
