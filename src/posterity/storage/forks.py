"""Forking. A connection that crosses a fork shares its locks or its socket with the parent, and can lose commits."""

from __future__ import annotations

import os
import threading
import time
import weakref
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from posterity.storage.database import Database, Session

_PATIENCE = 1  # seconds that a fork waits for other threads' transactions

GATE = threading.RLock()
"""Held to begin a transaction, and through a fork."""
OPEN: weakref.WeakSet[Database] = weakref.WeakSet()
CROSSED: list[Session] = []
"""Transactions that were under way when this process was forked. They are the parent's, and are never ended here."""


def _before() -> None:
    GATE.acquire()
    deadline = time.monotonic() + _PATIENCE
    for database in list(OPEN):
        while database.sessions and time.monotonic() < deadline:
            time.sleep(0.001)
        database.close()


def _in_child() -> None:
    GATE.release()
    for database in list(OPEN):
        CROSSED.extend(database.sessions)
        database.forked()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before, after_in_parent=GATE.release, after_in_child=_in_child)
