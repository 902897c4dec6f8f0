"""A store in a program that forks, or is interrupted, and goes on."""

import multiprocessing
import os
import pickle
import sys
import threading
import time
from types import SimpleNamespace

import pytest
from servers import wait_until

import posterity as po
from posterity.storage import sqlite

forking = pytest.mark.skipif(not hasattr(os, "fork"), reason="this system doesn't fork")
pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")


def in_a_child(location):
    """How many observations a forked process is told of, or why it is refused."""
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe()

    def work():
        try:
            theirs.send(po.Store(location)["c"].observe(1, key="child").observations)
        except po.StoreError as error:
            theirs.send(str(error))

    (child := context.Process(target=work)).start()
    child.join(30)
    assert ours.poll()
    return ours.recv()


@forking
def test_a_child_forked_during_a_read_is_refused_rather_than_losing_its_commits(store, location):
    coin = store.stream("c", "bernoulli")
    coin.observe(0)
    next(reading := coin.observations())
    assert "forked during a read" in in_a_child(location)
    reading.close()
    assert in_a_child(location) == 1


@forking
def test_a_fork_waits_for_other_threads(store, location):
    coin, stop, written = store.stream("c", "bernoulli"), threading.Event(), []

    def busy():
        while not stop.is_set():
            written.append(coin.observe(0, key="parent"))
            coin.posteriors()

    (thread := threading.Thread(target=busy)).start()
    try:
        wait_until(lambda: len(written) > 1)  # a child that is forked during another thread's import hangs
        assert [in_a_child(location) for _ in range(5)] == [1, 2, 3, 4, 5]
    finally:
        stop.set()
        thread.join()
    assert store.verify()[0].observations == len(written) + 5


@forking
def test_a_fork_does_not_wait_for_a_long_transaction_or_for_its_own(store, location, monkeypatch):
    coin = store.stream("c", "bernoulli")
    coin.observe(0)
    next(own := coin.observations())
    (thread := threading.Thread(target=next, args=[others := coin.observations()])).start()
    thread.join()
    for session in store._database.sessions:
        session.began -= 60 * (session.thread == thread.ident)
    pauses = []
    monkeypatch.setattr(sqlite, "time", SimpleNamespace(monotonic=time.monotonic, sleep=pauses.append))
    assert "forked during a read" in in_a_child(location)
    assert not pauses
    own.close()
    others.close()


@forking
def test_a_child_makes_its_own_connections_to_a_server(postgres_url):
    with po.Store(postgres_url) as store:
        coin = store.stream("c", "bernoulli")
        coin.observe(0)
        (child := multiprocessing.get_context("fork").Process(target=lambda: (coin.observe(1), store.close()))).start()
        child.join(30)
        assert coin.observe(1).observations == 3


def test_an_interrupt_at_any_step_of_a_write_leaves_the_store_usable(store, location):
    coin, acknowledged, kept = store.stream("c", "bernoulli"), 1, []
    coin.observe(1)

    def interrupter(steps):
        def profile(frame, event, called):
            # Python looks for signals on entering a function, and on returning from C, unless that begins a `with`.
            if (event == "call" or (event == "c_return" and called.__name__ != "__enter__")) and next(steps):
                sys.setprofile(None)
                raise KeyboardInterrupt

        return profile

    for step in range(10_000):
        try:
            sys.setprofile(interrupter(iter([False] * step + [True] * 2)))
            coin.observe(1)
            sys.setprofile(None)
            break
        except KeyboardInterrupt as interrupt:
            kept.append(interrupt)  # as a notebook keeps it, with all that its frames refer to
        with po.Store(location) as other:
            writer = threading.Thread(target=lambda: (coin.observe(0), other["c"].observe(0)), daemon=True)
            writer.start()
            writer.join(30)
        assert not writer.is_alive()
        coin.observe(1)
        acknowledged += 3
    assert 50 < step < 9_999
    assert acknowledged < store.verify()[0].observations <= acknowledged + step


def test_a_comparison_can_be_pickled(store):
    store.feed("ab", {"key": ["a", "b"], "value": [10, 90], "trials": [100, 100]}, model="bernoulli")
    found = store["ab"].compare(split="50/50")
    assert pickle.loads(pickle.dumps(found)).to_json() == found.to_json()


def test_a_batch_prepared_for_another_model_is_refused(store):
    (refusal,) = store.stream("coin", "bernoulli").append(store.stream("calls", "poisson").prepare([{"value": 7}]))
    assert "prepared for" in str(refusal)
