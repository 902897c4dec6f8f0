"""`consume`, against a real Redis."""

import json
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event

import pytest
from examples import DRAWER
from servers import Postgres, Redis, dead_port, free_port, wait_until

import posterity as po
from posterity.connectors.redis.broker import Broker
from posterity.storage.tables import Tables


@pytest.fixture
def redis(redis_server):
    redis_server.client.flushall()
    return redis_server


@pytest.fixture
def coin(store):
    return store.stream("coin", "bernoulli")


def add(redis, *entries, key="coin", ids=None):
    """Each entry is a value, or its fields' names and values in turn."""
    with redis.client.pipeline() as pipeline:
        for at, entry in enumerate(entries):
            fields = entry if isinstance(entry, tuple) else ("value", entry)
            pipeline.execute_command("XADD", key, ids[at] if ids else "*", *fields)
        return pipeline.execute()


def count(stream):
    return stream.posterior().observations


@contextmanager
def following(stream, url, **options):
    stop = Event()
    with ThreadPoolExecutor(1) as pool:
        done = pool.submit(stream.consume, url, stop=stop, **options)
        try:
            yield done
        finally:
            stop.set()
    done.result()


def test_entries_give_what_a_feed_gives_and_count_once(store, redis, cli):
    rows = [
        {"ms": n / 7, "host": f"h{n % 5}", "at": f"2026-03-01T10:{n % 60:02}", "count": 1 + n % 2} for n in range(2500)
    ]
    ids = add(redis, *(sum(row.items(), ()) for row in rows), key="events")
    line = f"consume speed {redis.url} --model normal --source events --value ms --key host --time at --once"
    counts = {"retracted": 0, "duplicates": 0, "missing": 0, "rejected": 0, "trimmed": 0, "position": ids[-1]}
    assert cli(f"{line} --commit-every 1200") == {"commit": 3, "added": 2500, **counts}
    assert cli(line) == {"commit": None, "added": 0, **counts}
    store.feed("fed", rows, model="normal", value="ms", key="host", time="at")
    for view in ({}, {"at": 1300}, {"until": "2026-03-01T10:20"}):
        ours, theirs = (store[name].posteriors(**view).to_json() for name in ("speed", "fed"))
        assert [(each["key"], each["parameters"]) for each in ours] == [(e["key"], e["parameters"]) for e in theirs]


def test_the_position_is_committed_with_the_observations(coin, redis, monkeypatch):
    add(redis, 1, 0, 1)

    def full(*_):
        raise po.StoreError("The disk is full.")

    for step in ("remember", "add_commit"):
        with monkeypatch.context() as patch, pytest.raises(po.StoreError):
            patch.setattr(Tables, step, full)
            coin.consume(redis.url, once=True)
        assert count(coin) == 0
    assert coin.consume(redis.url, once=True).added == 3


def test_a_kill_and_restart_count_each_entry_once(store, coin, redis, location):
    add(redis, *[1, 0, 0] * 2000)
    command = [sys.executable, "-m", "posterity", "consume", "coin", redis.url, "--db", location, "--format", "json"]
    with subprocess.Popen([*command, "--commit-every", "2"]) as first:
        try:
            wait_until(lambda: count(coin))
        finally:
            first.kill()
    assert (before := count(coin)) < 6000
    with subprocess.Popen(command, stdout=subprocess.PIPE) as second:
        try:
            wait_until(lambda: count(coin) >= 6000)
        finally:
            second.terminate()
        assert json.load(second.stdout)["added"] == 6000 - before
    assert second.returncode == 128 + signal.SIGTERM
    assert coin.posterior().parameters == {"alpha": 2001, "beta": 4001}
    store.verify()


@pytest.mark.parametrize("backend", ["location", "postgres_url"])
def test_two_consumers_count_each_entry_once(redis, request, backend, monkeypatch):
    add(redis, *[1, 0, "maybe"] * 20)
    with po.Store(place := request.getfixturevalue(backend)) as store, po.Store(place) as second:
        coin, read = store.stream("coin", "bernoulli"), Broker.read
        rival = []

        def overtaken(*given):  # the other commits between this one's read and its write
            arrival = read(*given)
            if not rival:
                rival.append(None)
                rival[0] = second["coin"].consume(redis.url, once=True, commit_every=7)
                add(redis, 1)
            return arrival

        with monkeypatch.context() as patch:
            patch.setattr(Broker, "read", overtaken)
            assert (coin.consume(redis.url, once=True).added, rival[0].added) == (1, 40)
        with following(coin, redis.url, commit_every=3) as one, following(second["coin"], redis.url) as other:
            for _ in range(30):
                add(redis, 1, 0)
            wait_until(lambda: count(coin) >= 101)
        assert one.result().added + other.result().added == 60
        assert (coin.posterior().parameters, len(coin.rejects())) == ({"alpha": 52, "beta": 51}, 20)


BAD = {
    ("value", "maybe"): '"maybe"',
    ("value", 3, "trials", 2): '"3"',
    ("valeu", 1): 'no field "value"',
    ("value", 1, "value", 0): "a field twice",
    ("value", 1, "time", "noon"): '"noon"',
    ("value", 1, "time", "01/02/2026"): "--date-format",
    ("value", 1, "key", b"\xff"): "no key may hold",
    ("value", 0, "id", "e1"): '"e1"',
}


@pytest.mark.parametrize("every", [1, 4, 1000])
def test_bad_entries_are_set_aside_however_they_are_batched(coin, redis, cli, every, caplog):
    ids = add(redis, ("value", 1, "id", "e1"), *BAD, ("Value", 0), "NA", ("value", 1, "id", "e1"))
    done = coin.consume(redis.url, once=True, id="id", commit_every=every)
    assert (done.added, done.rejected, done.missing, done.duplicates) == (2, len(BAD), 1, 1)
    listed = cli("rejects coin")
    assert [each["entry"] for each in listed] == ids[1:-3]
    for each, complaint in zip(listed, BAD.values(), strict=True):
        assert complaint in each["reason"]
        assert "record" not in each["reason"]
    assert listed[0]["fields"] == ["value", "maybe"]
    assert f"Entry {ids[1]} was set aside" in caplog.text
    assert all("maybe" in cli.text(f"rejects coin --format {form}") for form in ("table", "csv", "jsonl"))


def test_an_impossible_entry_is_set_aside(store, redis):
    urn = store.stream("coin", "urn size=3 colors=B,W replace=false")
    add(redis, *"BWBB")
    assert urn.consume(redis.url, once=True).added == 3
    assert "rules out every hypothesis" in urn.rejects()[0].reason


def test_weights_and_features_are_fields(store, redis):
    add(redis, "H", ("value", "T", "count", 2))
    assert store.stream("coin", po.from_spec(DRAWER)).consume(redis.url, once=True).added == 2
    add(redis, ("value", 1), ("value", 2, "m2", 3), key="price")
    done = store.stream("price", "regression features=area").consume(redis.url, once=True, column=["area=m2"])
    assert (done.added, done.rejected) == (1, 1)


def test_entries_set_aside_by_a_wrong_option_can_be_read_again(coin, redis):
    add(redis, ("won", 1, "n", 1), ("won", 0, "n", 2), ("won", "?!", "n", 3))
    assert coin.consume(redis.url, once=True).rejected == 3
    for added in (2, 0):
        assert coin.consume(redis.url, once=True, retry=True, value="won").added == added
        assert [each.fields[1] for each in coin.rejects()] == ["?!"]


def test_filters_and_labels_hold_from_batch_to_batch(coin, redis):
    add(redis, ("other", 1), *(("kind", "sale", "value", label) for label in ("won", "lost", "wno", "lost")))
    done = coin.consume(redis.url, once=True, where="kind=sale", success="won", commit_every=1)
    assert (done.added, done.rejected, coin.posterior().parameters) == (3, 1, {"alpha": 2, "beta": 3})


def test_an_id_may_correct_an_earlier_entry(coin, redis):
    add(redis, ("value", 1, "id", "a"), ("value", 0, "id", "a"))
    assert coin.consume(redis.url, once=True, id="id", overlap="replace").retracted == 1
    assert coin.posterior().parameters == {"alpha": 1, "beta": 2}


@pytest.mark.parametrize("every", [2, 1000])
@pytest.mark.parametrize(("kept", "lost"), [(12, 0), (10, 0), (6, 4), (0, 10)])
def test_trimmed_entries_are_counted(coin, redis, kept, lost, every, caplog):
    last = add(redis, *[1] * 5)[-1]
    coin.consume(redis.url, once=True)
    add(redis, *[0] * 10)
    redis.client.xtrim("coin", kept, approximate=False)
    done = coin.consume(redis.url, once=True, commit_every=every)
    assert (done.added, done.trimmed) == (10 - lost, lost)
    assert ("trimmed" in caplog.text, [each.entry for each in coin.rejects()]) == (bool(lost), [last] * bool(lost))
    add(redis, 1)
    assert coin.consume(redis.url, once=True).trimmed == 0


def test_only_deletions_of_unread_entries_are_losses(coin, redis):
    read = add(redis, 1, 1, 1)
    coin.consume(redis.url, once=True)
    unread = add(redis, 0, 0, 0)
    redis.client.xdel("coin", read[2], unread[1])
    done = coin.consume(redis.url, once=True, commit_every=1)
    assert (done.added, done.trimmed) == (2, 1)


def test_a_restart_is_waited_out_with_or_without_the_data(coin, redis, caplog):
    with following(coin, redis.url):
        wait_until(lambda: "no key" in caplog.text)
        add(redis, 1, 1)
        wait_until(lambda: count(coin) == 2)
        redis.stop()
        try:
            wait_until(lambda: "Waiting for it to come back" in caplog.text)
        finally:
            redis.start()
        add(redis, 0)
        wait_until(lambda: count(coin) == 3)
        assert not coin.rejects()
        redis.client.flushall()
        add(redis, 0)
        wait_until(lambda: count(coin) == 4)
    assert "the broker has lost entries" in coin.rejects()[0].reason


def test_a_stream_is_known_at_a_new_address_and_another_is_not_taken_for_it(coin, redis):
    add(redis, 1, 1, ids=["1-0", "2-0"])
    coin.consume(redis.url, once=True)
    add(redis, 1, ids=["3-0"])
    assert coin.consume(redis.url.replace("127.0.0.1", "localhost"), once=True).added == 1
    for ids in (["1-0"], ["1-0", "3-0"], ["7-0"]):
        redis.client.delete("coin")
        add(redis, *[0] * len(ids), ids=ids)
        with pytest.raises(po.ConflictError, match="is not the stream that was read up to entry 3-0"):
            coin.consume(redis.url, once=True)
    assert coin.consume(redis.url, once=True, name="second").added == 1
    add(redis, 0, ids=["8-0"])
    done = coin.consume(redis.url, once=True, after="7")
    assert (done.added, done.trimmed, count(coin)) == (1, 0, 5)


def test_a_merge_carries_the_position(store, coin, redis, tmp_path):
    with po.Store(tmp_path / "next.db") as other:
        for _ in range(2):
            add(redis, 1, "bad")
            coin.consume(redis.url, once=True)
            other.merge(store)
        assert other["coin"].consume(redis.url, once=True).added == 0
        assert other["coin"].rejects() == coin.rejects()


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ("{url} --source nothing", 'no key "nothing"'),
        ("{url} --source text", "is not a stream"),
        ("{url}/coin", "--source"),
        ("{url}?colour=red", "can't be read"),
        ("{url} --column sigma=s", 'takes no "sigma"'),
        ("{url} --missing maybe", '"maybe"'),
        ("{url} --after yesterday", '"yesterday"'),
        ("{url} --commit-every 0", "--commit-every"),
        ("{url} --overlap add", "--overlap"),
        ("kafka://127.0.0.1:{dead}", "must begin with redis://"),
        ("redis://127.0.0.1:{dead}", "Can't reach"),
    ],
)
def test_a_wrong_request_consumes_nothing(coin, redis, cli, words, complaint):
    add(redis, 1)
    redis.client.set("text", "x")
    with dead_port() as dead:
        assert complaint in cli.refused(f"consume coin --once {words.format(url=redis.url, dead=dead)}")
    assert coin.consume(redis.url, once=True).added == 1


def test_the_password_is_in_no_message_and_not_in_the_store(coin, redis_server, cli, tmp_path, monkeypatch):
    with Redis() as redis:
        add(redis, 1, "bad")
        redis.client.config_set("requirepass", "hunter2")
        for password in ("", ":hunter2x@"):
            message = cli.refused(f"consume coin {redis.url.replace('//', '//' + password)}")
            assert "refused the user or password" in message
            assert "hunter2" not in message
        assert cli(f"consume coin {redis.url.replace('//', '//:hunter2@')} --once")["added"] == 1
        monkeypatch.setenv("REDISCLI_AUTH", "hunter2")
        assert cli(f"consume coin {redis.url} --once")["added"] == 0
    assert coin.log()[0].source == f"{redis.url} coin"
    assert b"hunter2" not in b"".join(file.read_bytes() for file in tmp_path.iterdir())


def test_a_mistyped_field_sets_entries_aside_and_a_restart_keeps_the_options(redis, coin):
    add(redis, *[("value", 1, "arm", "a", "eid", 1)] * 2)
    assert coin.consume(redis.url, once=True, key="arm", id="ied").rejected == 2
    assert 'no field "ied"' in coin.rejects()[0].reason
    assert coin.consume(redis.url, once=True, key="arm", id="eid", retry=True).duplicates == 1
    add(redis, ("value", 1, "arm", "a", "eid", 1), ("value", 0, "arm", "b", "eid", 2))
    coin.consume(redis.url, once=True)
    for options, arm in ({"as_key": "z"}, "c"), ({}, "d"):
        add(redis, ("value", 0, "arm", arm, "eid", arm))
        coin.consume(redis.url, once=True, **options)
    assert coin.export()["key"].to_pylist() == ["a", "b", "z", "d"]


def test_stores_that_both_consumed_the_same_entries_do_not_merge(redis, store, coin, tmp_path):
    add(redis, 1, 0, 1)
    coin.consume(redis.url, once=True)
    with po.Store(tmp_path / "other.db") as other:
        other.stream("coin", "bernoulli").consume(redis.url, once=True)
        with pytest.raises(po.ConflictError, match="Both stores have consumed"):
            other.merge(store.location)
        other.drop("coin")
        other.merge(store.location)
        add(redis, 0)
        other["coin"].consume(redis.url, once=True)
        assert store.merge(other.location).added == 1


def test_each_spelling_of_an_address_is_one_source(coin, redis):
    for url in (redis.url, f"{redis.url}/0", f"{redis.url}/".replace("redis", "valkey"), f"{redis.url}?db=0"):
        redis.client.flushall()  # at another address, this would be refused as another stream
        add(redis, 1)
        coin.consume(url, once=True)
    assert ({entry.source for entry in coin.log()}, count(coin)) == ({f"{redis.url} coin"}, 4)


def test_a_reader_without_other_rights_and_a_full_broker_are_read(coin):
    with Redis() as redis:
        add(redis, 1, 0)
        redis.client.execute_command("ACL", "SETUSER", "reader", "on", ">secret", "~*", "+@read")
        assert coin.consume(redis.url.replace("//", "//reader:secret@"), once=True).added == 2
        add(redis, 1)
        redis.client.config_set("maxmemory", 1)
        assert coin.consume(redis.url, once=True).added == 1


def test_a_failover_is_waited_out(coin, caplog):
    with Redis() as redis, dead_port() as port, following(coin, redis.url):
        add(redis, 1)
        wait_until(lambda: count(coin) == 1)
        redis.client.config_set("replica-serve-stale-data", "no")
        redis.client.replicaof("127.0.0.1", port)
        wait_until(lambda: "Waiting for it to come back" in caplog.text)
        redis.client.replicaof("NO", "ONE")
        add(redis, 0)
        wait_until(lambda: count(coin) == 2)
    assert not coin.rejects()


def test_a_key_on_another_node_of_a_cluster_names_that_node(coin, cli):
    buses = free_port(), free_port()
    one, other = (Redis(**{"cluster-enabled": "yes", "cluster-port": bus}) for bus in buses)
    with one, other:
        other.client.execute_command("CLUSTER", "ADDSLOTSRANGE", 0, 16383)
        one.client.execute_command("CLUSTER", "MEET", "127.0.0.1", other.port, buses[1])
        wait_until(lambda: f'that node, "127.0.0.1:{other.port}"' in cli.refused(f"consume coin {one.url} --once"))


@pytest.mark.parametrize(
    ("added", "kept", "trimmed", "said"),
    [(5, 5, 0, "has lost entries"), (9, 5, 4, "Since then, 4 of"), (15, 5, 0, "if not, 10"), (18, 5, 3, "if not, 13")],
)
def test_entries_lost_after_a_restart_without_data_are_told(coin, added, kept, trimmed, said):
    with Redis(appendonly="no") as redis:
        add(redis, *[1] * 10)
        coin.consume(redis.url, once=True)
        redis.stop()
        redis.start()
        add(redis, *[0] * added)
        redis.client.xtrim("coin", kept, approximate=False)
        done = coin.consume(redis.url, once=True)
        assert (done.added, done.trimmed, coin.consume(redis.url, once=True).trimmed) == (kept, trimmed, 0)
    (gap,) = coin.rejects()
    assert said in gap.reason


def test_a_key_that_was_seen_to_vanish_has_its_trimmed_entries_counted_from_none(coin, redis, caplog):
    add(redis, *[1] * 10)
    with following(coin, redis.url) as done:
        wait_until(lambda: count(coin) == 10)
        redis.client.flushall()
        wait_until(lambda: "no key" in caplog.text)
        with redis.client.pipeline() as together:
            for _ in range(15):
                together.xadd("coin", {"value": 0}, maxlen=5, approximate=False)
            together.execute()
        wait_until(lambda: count(coin) == 15)
    assert done.result().trimmed == 10


@pytest.mark.parametrize("added", [2, 3, 4])
def test_a_new_stream_with_earlier_ids_is_not_skipped_in_silence(coin, redis, added, caplog):
    add(redis, 1, 1, 1)
    coin.consume(redis.url, once=True)
    redis.client.flushall()
    add(redis, *[0] * added, ids=[f"{10**12 + n}-0" for n in range(added)])
    if added < 3:  # as an earlier copy of the same stream would be
        assert coin.consume(redis.url, once=True).added == 0
        assert "pass after=0" in caplog.text
    else:
        with pytest.raises(po.ConflictError, match="is not the stream"):
            coin.consume(redis.url, once=True)
    assert coin.consume(redis.url, once=True, after=0).added == added


def test_a_retry_reads_the_rejects_once(coin, redis, monkeypatch):
    add(redis, ("value", 1, "id", "a"), *[("value", 0, "id", "a")] * 30)
    assert coin.consume(redis.url, once=True, id="id").rejected == 30
    kinds, metadata_of = [], Tables.metadata_of
    monkeypatch.setattr(Tables, "metadata_of", lambda self, kind: kinds.append(kind) or metadata_of(self, kind))
    assert coin.consume(redis.url, once=True, retry=True).rejected == 30
    assert kinds.count("rejected") == 1


def test_an_outage_of_the_store_is_waited_out(redis, caplog):
    with Postgres(durable=False) as server, po.Store(server.url()) as store:
        coin = store.stream("coin", "bernoulli")
        add(redis, 1)
        with following(coin, redis.url) as done:
            wait_until(lambda: count(coin) == 1)
            server.stop()
            add(redis, 0, 0)
            wait_until(lambda: "Waiting for it to come back" in caplog.text)
            server.start()
            wait_until(lambda: count(coin) == 3)
        assert done.result().added == 3


@pytest.mark.parametrize(
    ("model", "entry", "options", "parameters"),
    [
        ("bernoulli", ("value", 2, "lost", 3), {"failures": "lost"}, {"alpha": 5, "beta": 7}),
        ("bernoulli", ("value", 2), {"as_trials": 5}, {"alpha": 5, "beta": 7}),
        ("bernoulli", ("value", "gone"), {"na": ["gone"], "missing": 0}, {"alpha": 1, "beta": 3}),
        ("bernoulli", ("value", 2, "n", 5, "a", "b"), {"column": "trials=n", "where": "a=b"}, {"alpha": 5, "beta": 7}),
        ("exponential shape=1 rate=1", ("value", 2, "status", "x"), {"event": "none"}, {"shape": 3, "rate": 5}),
    ],
)
def test_a_files_options_hold_for_entries_and_for_the_next_run(store, redis, model, entry, options, parameters):
    stream = store.stream("coin", model)
    for given in (options, {}):
        add(redis, entry)
        assert stream.consume(redis.url, once=True, **given).added == 1
    assert stream.posterior().parameters == parameters


def test_events_find_their_units(store, redis):
    add(redis, ("user", "x", "key", "a", "value", 0), ("user", "y", "key", "a", "value", 0), key="events")
    add(redis, ("user", "x", "value", 1), ("value", 1), key="events")
    stream = store.new("events", "bernoulli", per_unit="max")
    consumed = stream.consume(redis.url, unit="user", once=True)
    assert (consumed.added, consumed.rejected) == (3, 1)
    assert stream.posterior("a") == po.Bernoulli().update([1, 0])
