"""Controls the stand-in driver, if this process runs on it."""

import ctypes

_process = ctypes.CDLL(None)
LOADED = hasattr(_process, "standin_set")

#: Kinds of object that the running test leaves behind on purpose.
may_leak = set()


def set_option(name, value=1):
    """Under a function's name, `value` is the error code that it returns from now on."""
    _process.standin_set(name.encode(), ctypes.c_long(value))


def count(name):
    """Calls of a function so far, or live objects of a kind."""
    _process.standin_count.restype = ctypes.c_long
    return _process.standin_count(name.encode())


def reset():
    """Clears the options, and returns the misuses seen since the last reset."""
    _process.standin_reset.restype = ctypes.c_char_p
    return _process.standin_reset().decode()
