"""What is particular to PostgreSQL. The tests in engine/ run on it too."""

import os
import random
import socket
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from threading import Event

import numpy as np
import pytest
from servers import Postgres, dead_port, wait_until

import posterity as po
from posterity.engine.write.chain import CommitInfo
from posterity.engine.write.commit import CommitBuilder
from posterity.engine.write.outages import write_once
from posterity.storage import postgres


@pytest.fixture
def location(postgres_url):
    return postgres_url


def fill(store):
    coin = store.stream("coin", "bernoulli")
    coin.observe(1, key="a", id="first", note="by hand")
    coin.tag("start")
    coin.feed({"value": np.arange(5000) % 3 == 0, "key": np.arange(5000) % 7})
    coin.retract(key="3")
    return coin


def test_merge_moves_a_file_in_and_backup_moves_it_out(store, tmp_path):
    with po.Store(tmp_path / "old.db") as old:
        before = fill(old)
        assert store.merge(old).commit == 3
        assert store.merge(old).commit is None
        with po.Store(store.backup(tmp_path / "copy.db")) as copy:
            assert copy.verify() == store.verify()
            for after in (store["coin"], copy["coin"]):
                assert [entry[:-1] for entry in after.log()] == [entry[:-1] for entry in before.log()]
                for view in ({}, {"as_of": "start"}, {"as_of": 2}, {"at": 100}):
                    assert after.posteriors(**view).to_json() == before.posteriors(**view).to_json()
            copy.stream("next", "normal").observe(2.5)
    assert not list(tmp_path.glob("tmp*"))


def test_posteriors_are_readable_with_plain_sql(store, postgres_server, location, tmp_path):
    fill(store)
    query = "SELECT commit_number, observations, parameters->>'alpha' FROM current_posteriors WHERE key = 'a'"
    assert [(*row[:2], float(row[2])) for row in postgres_server.sql(query, location)] == [(1, 1, 2)]
    with closing(sqlite3.connect(store.backup(tmp_path / "copy.db"))) as copy:
        assert copy.execute(query).fetchall() == [(1, 1, 2)]


def test_writers_racing_to_make_a_store_lose_nothing(location):
    def write(_):
        with po.Store(location) as own:
            for _ in range(10):
                own.stream("coin", "bernoulli").observe(1)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(4)))
    with po.Store(location) as store:
        assert store["coin"].posterior().parameters == {"alpha": 41, "beta": 1}
        assert store.verify()[0].commits == 40


def test_a_writer_holds_up_only_its_own_streams_writers(store, postgres_server, location):
    busy, other = store.stream("busy", "bernoulli"), store.stream("other", "bernoulli")
    with ThreadPoolExecutor(2) as pool:
        with store._database.write() as session:
            busy._ledger.lock_for_write(session)
            waiting = pool.submit(busy.observe, 1)
            wait_until(lambda: postgres_server.sql("SELECT 1 FROM pg_locks WHERE NOT granted", location))
            assert pool.submit(other.observe, 1).result(30).observations == 1
            assert pool.submit(busy.posterior).result(30).observations == 0
        assert waiting.result(30).observations == 1


def test_a_reader_sees_one_snapshot(store, monkeypatch):
    monkeypatch.setattr(postgres, "_READERS_PATIENCE", "10ms")
    coin = store.stream("coin", "bernoulli")
    coin.observe(1)
    with coin._ledger.reading() as log:
        store.drop("coin")
        assert log.stored_one(0)["observations"].whole() == 1


def cut_off(server, url):
    others = "FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"
    assert server.sql(f"SELECT pg_terminate_backend(pid, 10000) {others}", url)


def test_a_dropped_connection_leaves_no_partial_commit(store, postgres_server, location, monkeypatch):
    coin, check = fill(store), CommitBuilder._check
    before = store.verify()
    with monkeypatch.context() as patch:  # by then the keys and blocks are written
        patch.setattr(CommitBuilder, "_check", lambda *given: (cut_off(postgres_server, location), check(*given)))
        with pytest.raises(po.StoreError, match=r"connection to the store .* was lost"):
            coin.feed({"value": np.ones(5000), "key": np.arange(5000)})
    assert store.verify() == before
    assert coin.observe(1, key="4999").observations == 1


def test_a_connection_that_was_closed_while_idle_is_replaced(store, postgres_server, location):
    coin = fill(store)
    cut_off(postgres_server, location)
    assert coin.observe(1, key="a").observations == 2


def test_commits_survive_a_crash_where_the_server_would_not_wait_for_the_disk(postgres_server):
    with Postgres(durable=False) as server:
        server.sql("ALTER DATABASE postgres SET synchronous_commit = off")
        with po.Store(server.url()) as store:
            coin = store.stream("coin", "bernoulli")
            coin.observe(1)
            server.stop()
            server.start()
            assert coin.posterior().observations == 1


def test_the_password_is_in_no_message_and_not_in_the_log(cli, postgres_server, location, store):
    postgres_server.sql("DROP ROLE IF EXISTS guarded")
    postgres_server.sql("CREATE ROLE guarded LOGIN PASSWORD 'hunter2@' IN ROLE postgres")
    guarded = location.replace("postgres@", "guarded:hunter2%40@")
    fill(store)
    said = [cli.text(f"merge {guarded} --db here.db"), cli.text("log coin --db here.db --format json")]
    said += [cli.text(f"observe coin 1 --db {guarded}"), cli.text(f"log coin --db {guarded} --format json")]
    said += [repr(po.Store(guarded)), cli.refused(f"list --db {guarded}x")]
    assert "password authentication failed" in (wrong := cli.refused(f"list --db {guarded.replace('%40', '')}"))
    assert "hunter2" not in "".join([*said, wrong])


@pytest.mark.parametrize(
    ("url", "complaint"),
    [
        ("postgresql://me:hunter2@{place}/db", "Can't connect"),
        ("postgres://me@{place}/db?password=hunter2", "Can't connect"),
        ("postgresql+psycopg://me:hunter2@{place}/db", "Can't connect"),
        ("postgresql://me:x@hunter2@{place}/db", "can't be read"),
        ("postgresql://me:hunter2/x@{place}/db", "can't be read"),
        ("postgresql://me:hunter2%zz@{place}/db", "can't be read"),
        ("postgresql://me:hunter2%ff@{place}/db", "can't be read"),
        ("postgresql://me@{place}/db?pasword=hunter2", "can't be read"),
        ("mysql://me:hunter2@{place}/db", "must begin with postgresql://"),
    ],
)
def test_a_bad_url_is_refused_without_its_password(cli, url, complaint):
    with dead_port() as port:
        message = cli.refused(f"list --db {url.format(place=f'127.0.0.1:{port}')}")
    assert complaint in message
    assert "hunter2" not in message


def test_another_applications_tables_are_left_alone(cli, postgres_server, location):
    postgres_server.sql("CREATE TABLE alembic_version (version_num text); CREATE SCHEMA beliefs", location)
    assert "is not a Posterity store" in cli.refused("new coin --model bernoulli")
    own = f"--db {location}?options=-csearch_path%3Dbeliefs"
    cli(f"new coin --model bernoulli {own}")
    assert cli(f"observe coin 1 {own}")[0]["observations"] == 1


def test_a_key_too_long_for_the_index_is_refused(store):
    coin, rng = store.stream("coin", "bernoulli"), random.Random(0)
    key = "".join(chr(rng.randrange(0x4E00, 0x9FA5)) for _ in range(1000))
    with pytest.raises(po.InputError, match="too long"):
        coin.observe(1, key=key)
    assert coin.observe(1, key=key[:866]).commit == 1


def test_stores_in_two_schemas_do_not_share_locks(postgres_server, location):
    postgres_server.sql('CREATE SCHEMA one; CREATE SCHEMA "Two"', location)
    one, two = (po.Store(f"{location}?options=-csearch_path%3D{name}") for name in ("one", "%22Two%22"))
    with one, two, ThreadPoolExecutor(1) as pool:
        busy = one.stream("coin", "bernoulli")
        with one._database.write() as session:
            busy._ledger.lock_for_write(session)
            assert pool.submit(lambda: two.stream("coin", "bernoulli").observe(1)).result(30).commit == 1


def test_a_feed_may_be_idle_in_its_transaction(postgres_server, location):
    with po.Store(f"{location}?options=-cidle_in_transaction_session_timeout%3D50") as store:
        store.stream("coin", "bernoulli")
        with store._database.write() as session:
            postgres_server.sql("SELECT pg_sleep(0.2)")
            assert session.cursor.execute("SELECT 1").fetchall() == [(1,)]


@pytest.mark.skipif(not hasattr(socket, "TCP_USER_TIMEOUT"), reason="this system has no such limit")
def test_data_that_is_never_acknowledged_ends_the_connection(store):
    with closing(store._database.connect()) as connection, socket.socket(fileno=os.dup(connection.fileno())) as ours:
        assert 0 < ours.getsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT) <= 30_000


def test_a_drop_gives_back_its_space(store, postgres_server, location):
    def size():
        return postgres_server.sql("SELECT pg_total_relation_size('blocks')", location)[0][0]

    store.feed("big", np.random.default_rng(0).normal(size=200_000), model="normal")
    fill(store)
    assert size() > 1_500_000
    store.drop("big")
    assert size() < 200_000
    store.verify()


@pytest.mark.parametrize("arrives", [True, False])
def test_a_commit_whose_answer_is_lost_counts_once(store, monkeypatch, arrives):
    coin, database, commit = store.stream("coin", "bernoulli"), store._database, postgres.Postgres.commit

    def lossy(_, session):
        monkeypatch.undo()
        commit(database, session) if arrives else session.connection.rollback()
        with po.Store(database.address()) as other:
            other["coin"].observe(0)  # so that the commit's number is taken either way
        raise database._driver.OperationalError("server closed the connection unexpectedly")

    piece = coin.prepare([{"value": 1}] * 3).close()
    monkeypatch.setattr(postgres.Postgres, "commit", lossy)
    change = write_once(coin._ledger, lambda writer: writer.commit(CommitInfo("test"), [piece]), Event())
    assert (change.added, change.commit) == (3, 1 if arrives else 2)
    assert coin.posterior().parameters == {"alpha": 4, "beta": 2}


def test_a_pipe_waits_out_an_outage(caplog):
    reader, writer = os.pipe()
    with Postgres(durable=False) as server, po.Store(server.url()) as store, ThreadPoolExecutor(1) as pool:
        coin, stop = store.stream("coin", "bernoulli"), Event()
        with open(reader, "rb") as pipe:
            try:
                with open(writer, "wb", buffering=0) as lines:
                    done = pool.submit(coin.feed, pipe, stop=stop)
                    lines.write(b"1\n")
                    wait_until(lambda: coin.posterior().observations)
                    server.stop()
                    try:
                        lines.write(b"0\n0\n")
                        wait_until(lambda: "Waiting for it to come back" in caplog.text or done.done())
                    finally:
                        server.start()
                assert done.result(60).added == coin.posterior().observations == 3
            finally:
                stop.set()
