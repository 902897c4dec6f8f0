"""Ctrl-C and SIGTERM. Either ends a command by way of its `with` blocks, so that the store is closed."""

import _thread
import os
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Event

_TO_FINISH, _TO_CLOSE = 5, 3  # seconds after SIGTERM


class Terminated(KeyboardInterrupt):
    """SIGTERM, which is handled as Ctrl-C is."""


class Stop(Event):
    signal = 0
    """The one that asked."""


def status_of(interrupt: KeyboardInterrupt) -> int:
    return 128 + (signal.SIGTERM if isinstance(interrupt, Terminated) else signal.SIGINT)


class _Termination:
    """SIGTERM's handler. Nobody is there to send it again, so a command that is stuck is interrupted, then ended."""

    def __init__(self) -> None:
        self._counting = False

    def count_down(self) -> None:
        if not self._counting:
            self._counting = True
            _thread.start_new_thread(self._insist, ())

    def _insist(self) -> None:
        time.sleep(_TO_FINISH)
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(_TO_CLOSE)
        os._exit(128 + signal.SIGTERM)

    def __call__(self, *_: object) -> None:
        self.count_down()
        raise Terminated


def handle_sigterm() -> None:
    """For the rest of this process."""
    signal.signal(signal.SIGTERM, _Termination())


@contextmanager
def stopping(live: bool = True) -> Iterator[Stop]:
    """Ctrl-C and SIGTERM ask live work to stop, so that it commits what it has received. A second one insists."""
    stop = Stop()

    def ask(number: int, _: object) -> None:
        if stop.signal:
            raise Terminated if number == signal.SIGTERM else KeyboardInterrupt
        stop.signal = number
        # A handler runs in the main thread, which may be inside `stop.wait`, holding the lock that `set` needs.
        # `threading.Thread.start` takes locks too.
        _thread.start_new_thread(stop.set, ())
        if isinstance(termination := before.get(signal.Signals(number)), _Termination):
            termination.count_down()

    before = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM) if live}
    try:
        for number in before:
            signal.signal(number, ask)
        yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
