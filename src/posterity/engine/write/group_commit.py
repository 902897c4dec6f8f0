"""Group commit: the threads that observe while a transaction is under way share the next one, and so its sync."""

import os
import threading
from collections.abc import Sequence
from copy import copy
from functools import partial
from weakref import WeakKeyDictionary

from posterity.engine.ledger import Ledger
from posterity.engine.write.writer import KeyAfterCommit, Observation, Writer, by_halves
from posterity.errors import StoreError


class _Request:
    def __init__(self, observation: Observation) -> None:
        self.observation = observation
        self.outcome: KeyAfterCommit | BaseException | None = None
        self.woken = threading.Lock()
        """Released when there is an outcome, or else when it is this thread's turn to write for the others."""
        self.woken.acquire()


class _Queue:
    """The thread whose request is first writes all that are waiting."""

    def __init__(self) -> None:
        self._guard = threading.Lock()
        self._requests: list[_Request] = []

    def submit(self, ledger: Ledger, observation: Observation) -> KeyAfterCommit:
        request = _Request(observation)
        with self._guard:
            self._requests.append(request)
            waits = len(self._requests) > 1
        if waits:
            request.woken.acquire()
        if request.outcome is None:
            self._serve(ledger, self._requests.copy())
        if isinstance(request.outcome, BaseException):
            raise request.outcome
        assert request.outcome
        return request.outcome

    def _serve(self, ledger: Ledger, requests: list[_Request]) -> None:
        try:
            _settle(ledger, requests)
        finally:
            with self._guard:
                del self._requests[: len(requests)]
                successor = self._requests[:1]
            for request in requests:
                request.outcome = request.outcome or StoreError("The thread that was writing this was stopped.")
            for request in requests[1:] + successor:
                request.woken.release()


def _settle(ledger: Ledger, requests: Sequence[_Request]) -> None:
    """Give each request its outcome. One that is refused, or that a model's own code fails on, fails alone."""
    try:
        for some, outcome in by_halves([request.observation for request in requests], partial(_write, ledger)):
            outcomes: Sequence[KeyAfterCommit | BaseException] = outcome if isinstance(outcome, list) else [outcome]
            for request, each in zip(requests, outcomes, strict=False):
                request.outcome = each
            requests = requests[len(some) :]
    except Exception as error:
        if len(requests) > 1 and not isinstance(error, StoreError):  # after that, the commit may be in doubt
            for request in requests:
                _settle(ledger, [request])
            return
        for request in requests:
            request.outcome = error if request is requests[0] else copy(error)


def _write(ledger: Ledger, observations: Sequence[Observation]) -> list[KeyAfterCommit]:
    writer = Writer(ledger)
    try:
        with writer:
            return [writer.observe(each) for each in observations]
    except KeyboardInterrupt as interrupt:  # in a loop of these, Ctrl-C now and then lands before `__exit__` begins
        writer.session.end(interrupt)
        raise


_QUEUES: WeakKeyDictionary[Ledger, _Queue] = WeakKeyDictionary()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_QUEUES.clear)


def commit_observation(ledger: Ledger, observation: Observation) -> KeyAfterCommit:
    """Commit an observation durably, in a commit of its own."""
    thread = threading.get_ident()
    # The main thread writes alone, since Ctrl-C there would leave the others in doubt. One that is already writing
    # must be refused by the store, and not wait for its own transaction.
    if thread == threading.main_thread().ident or thread in ledger.database.writers:
        return _write(ledger, [observation])[0]
    return (_QUEUES.get(ledger) or _QUEUES.setdefault(ledger, _Queue())).submit(ledger, observation)
