"""How long work tells its caller how far it has come."""

from collections.abc import Callable

#: It is told how many parts are done, of how many.
Progress = Callable[[int, int], None]
