"""Forking. A connection that crosses a fork shares its locks or its socket with the parent, and can lose commits.

Comparing process ids would do for a socket. But SQLite notes in the process's memory which locks it holds on a file, so
a child that inherits any connection, even an idle one, takes no locks on its new ones. Idle connections are therefore
closed before a fork, and other threads' brief transactions are given time to end.
"""

import atexit
import os
import threading
import weakref
from typing import Protocol


class Connected(Protocol):
    def before_fork(self) -> None: ...
    def after_fork(self) -> None: ...
    def close(self) -> None: ...


GATE = threading.RLock()
"""Held to begin a transaction, and through a fork."""
OPEN: weakref.WeakSet[Connected] = weakref.WeakSet()
INHERITED: list[object] = []
"""The parent's connections. They are kept so that the garbage collector doesn't close them."""


def _before() -> None:
    GATE.acquire()
    for database in list(OPEN):
        database.before_fork()


def _in_child() -> None:
    GATE.release()
    for database in list(OPEN):
        database.after_fork()


@atexit.register
def _close_all() -> None:
    for database in list(OPEN):
        database.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before, after_in_parent=GATE.release, after_in_child=_in_child)
