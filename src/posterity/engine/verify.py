"""Checking a stream: the hash chain, every block, and every stored posterior against the log."""

import hashlib
import json
import math
from collections.abc import Iterator
from itertools import chain
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from posterity.core import progress
from posterity.core.keyed import Keyed
from posterity.core.rows import Rows
from posterity.core.totals import Totals, starts_of
from posterity.core.types import Ints
from posterity.engine.ledger import Ledger
from posterity.engine.read import states
from posterity.engine.read.log import Cache, Log
from posterity.engine.read.units import checking
from posterity.errors import DamageError, quoted
from posterity.models.updater import Updater
from posterity.storage import checksums, ids, settings, snapshots
from posterity.storage.commits import Commit, joint_digest, key_bytes, origin
from posterity.storage.runs import COLUMNS, IDS, NUMBERS, Run, digest_of
from posterity.storage.streams import StreamRow
from posterity.storage.tables import Tables

_KEYS_AT_ONCE = 100_000


class Verified(NamedTuple):
    stream: str
    commits: int
    observations: int
    """Rows in the log, retracted ones included."""
    posteriors: int
    hash: str
    """Of the latest commit. Kept elsewhere, it shows later that no commit up to it was altered or removed."""


def verify(ledger: Ledger, tables: Tables, row: StreamRow) -> Verified:
    """Everything is read afresh, and the log is trusted only as far as its chain holds."""
    log = Log(ledger, tables, origin(row.id, row.model, row.timezone), Cache())
    ends, changes, damage = [0], {}, None
    try:
        for commit in _chain(log):
            log.head = commit
            ends.append(commit.last_number)
            if commit.settings:
                changes[str(commit.number)] = json.loads(commit.settings)
    except DamageError as error:
        damage = log.head.number + 1, error.message
    wrong, count = _first_wrong_posterior(log, np.array(ends), everything=not damage)
    if wrong is not None:
        damage = wrong, "A stored posterior is not what the log gives."
    if damage:
        sound = f"--as-of {damage[0] - 1} is sound" if damage[0] > 1 else "no earlier one exists"
        raise DamageError(f"Stream {quoted(row.name)} is first damaged at commit {damage[0]}; {sound}. {damage[1]}")
    for kind in tables.metadata_kinds():
        tables.metadata_of(kind)
    if tables.metadata_of(settings.KIND) != changes:
        raise checksums.damaged(f"the index of the settings of stream {quoted(row.name)}")
    return Verified(row.name, log.head.number, log.head.last_number, count, log.head.hash.hex())


def _chain(log: Log) -> Iterator[Commit]:
    """Each commit, once its own hash, its link, and the keys and runs that it wrote have been checked."""
    tables, before = log.tables, log.head
    last = tables.last_commit()
    try:
        names = tables.key_names(0, head.key_count) if (head := tables.head()) else []
    except DamageError:
        names = None  # asking commit by commit is slower, but tells which
    for commit in tables.commits(1, last):
        if commit.parent != before.hash:
            raise checksums.damaged("its link to the commit before")
        if commit.digest:
            span = before.key_count, commit.key_count
            keys = hashlib.sha256(key_bytes(tables.key_names(*span) if names is None else names[slice(*span)]))
            runs = hashlib.sha256()
            for number, data in enumerate(tables.runs(before.run_count + 1, commit.run_count), before.run_count + 1):
                runs.update(data + digest_of(_blocks(log, tables, number, Run.from_bytes(log.model.layout, data))))
                progress.advance(
                    f"Checking {log.ledger.name}", number / max(commit.run_count, 1) * commit.number / last
                )
            if joint_digest(keys.digest(), runs.digest()) != commit.digest:
                raise checksums.damaged("a key or a block")
        yield (before := commit)


def _blocks(log: Log, tables: Tables, number: int, run: Run) -> Iterator[memoryview]:
    for field in range(COLUMNS + len(log.model.columns)):
        for data in tables.blocks(number, field, 0, len(run.directory), "a block").values():
            yield memoryview(data)[:-4]


def _recomputed(log: Log, ends: Ints, check_ids: bool) -> tuple[Keyed, Ints]:
    """Each key's totals after each commit that touched it, and those commits, from the rows alone."""
    whole, block_index = log.whole(), log.block_index
    changes: list[tuple[Keyed, Ints]] = []
    indexed = 0

    def note(rows: Rows, commits: Ints, sign: int) -> None:
        starts = starts_of(rows.full(rows.keys), commits)
        part = Keyed(rows.keys_at(starts), log.model.total(rows, starts))
        changes.append((part if sign > 0 else -part, commits[starts]))

    for rows in log.added(whole, [NUMBERS, IDS, COLUMNS]):
        low, high = ends.searchsorted([rows.numbers.min(), rows.numbers.max()])
        note(rows, np.broadcast_to(low, rows.size) if low == high else ends.searchsorted(rows.numbers), 1)
        if rows.ids is not None:
            valid = np.asarray(rows.ids.is_valid())
            indexed += _mixed(ids.hashes_of(rows.ids)[valid], rows.numbers[valid])
    index = block_index.touched(whole, retracted_after=0)
    for blocks in np.split(index, starts_of(block_index.commit[index])[1:]):
        for rows in log.read(blocks, whole, [COLUMNS]):
            note(rows, np.broadcast_to(block_index.commit[blocks[0]], rows.size), -1)
    if check_ids and (indexed - sum(_mixed(*entries) for entries in ids.everything(log.tables))) % 2**64:
        raise checksums.damaged(f"the index of ids of stream {quoted(log.ledger.name)}")

    if log.model.per_unit and log.head.key_count:  # its commits also store posteriors of keys that they gave no row
        stored_by, (codes, _) = log.stored_between(1, log.head.number)
        changes.append((Keyed(codes, Totals(log.model.layout, len(codes))), stored_by))

    keyed = Keyed.join(log.model.layout, [part for part, _ in changes])
    commits = np.concatenate([np.empty(0, np.int64), *(each for _, each in changes)])
    order = np.argsort(keyed.codes * len(ends) + commits, kind="stable")
    keyed, commits = keyed.take(order), commits[order]
    starts = starts_of(keyed.codes, commits)
    codes = keyed.codes[starts]
    return Keyed(codes, keyed.totals.grouped(starts).running(starts_of(codes))), commits[starts]


def _mixed(hashes: ids.Hashes, numbers: Ints) -> int:
    return int((hashes * (2 * numbers + 1).view(np.uint64)).sum())


def _first_wrong_posterior(log: Log, ends: Ints, everything: bool) -> tuple[int | None, int]:
    """The first commit with a stored posterior that is wrong, missing or unaccounted for; and how many there are."""
    expected, commits = _recomputed(log, ends, everything)
    through = 2**62 if everything else log.head.number
    eras = np.array(snapshots.eras_between(log.tables, 1, through), np.int64)
    wrong: list[int] = []
    for first in range(0, log.head.key_count + 1, _KEYS_AT_ONCE):
        part = slice(*expected.codes.searchsorted([first, first + _KEYS_AT_ONCE]).tolist())
        stored = snapshots.rows(log.tables, first, first + _KEYS_AT_ONCE - 1, through)
        wrong += _wrong(log, *_with_copies(expected.take(part), commits[part], eras), stored)
    if everything and not wrong and log.model.per_unit:
        return checking.first_wrong(log), len(commits)
    if everything and not wrong and isinstance(log.model, Updater):
        return states.first_wrong(log, log.model), len(commits)
    return min(wrong, default=None), len(commits)


def _with_copies(expected: Keyed, commits: Ints, eras: Ints) -> tuple[Keyed, Ints, Ints]:
    """Each posterior, with its commit, in its own era and in each later one that begins before its key's next."""
    eras = np.append(0, eras)  # so that a commit before any era has one, in which nothing will be found
    same_key = np.diff(expected.codes, append=-1) == 0
    own = eras.searchsorted(commits, "right") - 1
    counts = eras.searchsorted(np.where(same_key, np.roll(commits, -1), 2**62)) - own
    index = np.repeat(np.arange(len(commits)), counts)
    later = np.arange(len(index)) - (np.cumsum(counts) - counts)[index]
    return expected.take(index), commits[index], eras[own[index] + later]


def _wrong(log: Log, expected: Keyed, commits: Ints, eras: Ints, stored: list[tuple[Any, ...]]) -> Iterator[int]:
    *placed, counts, blobs, texts = (list(map(itemgetter(at), stored)) for at in range(6))
    stream, wanted = log.tables.stream, [expected.codes.tolist(), commits.tolist(), eras.tolist()]
    if not (placed == wanted and snapshots.are_sound(stream, expected.codes, commits, blobs)):
        places = list(zip(*wanted, strict=True))
        found = {row[:3]: row for row in stored if snapshots.is_sound(stream, row[0], row[1], row[4])}
        odd = (set(places) - found.keys()) or ({row[:3] for row in stored} - set(places))
        yield from (max(commit, era) if type(commit) is type(era) is int else 1 for _, commit, era in odd)
        kept = np.array([place in found for place in places], bool)
        yield from _wrong(
            log, expected.take(kept), commits[kept], eras[kept], [found[at] for at in places if at in found]
        )
        return
    if not stored:
        return
    bad = expected.totals.differs(Totals.from_blobs(log.model.layout, blobs))
    if not log.model.per_unit:
        bad |= np.array(counts, object) != expected.totals["observations"].whole()
    if not (log.model.per_unit or isinstance(log.model, Updater)):
        bad |= [a != b and not _agree(a, b) for a, b in zip(texts, log.model.stored(expected.totals), strict=True)]
    yield from np.maximum(commits, eras)[bad].tolist()


def _agree(stored: Any, fresh: str) -> bool:
    """Whether two JSON texts differ at most as a logarithm's last bits may between machines."""

    def leaves(node: Any) -> Iterator[Any]:
        if isinstance(node, dict | list):
            yield len(node)
            for child in chain(node, node.values()) if isinstance(node, dict) else node:
                yield from leaves(child)
        else:
            yield node

    try:
        pairs = zip(leaves(json.loads(stored)), leaves(json.loads(fresh)), strict=True)
        return all(a == b or math.isclose(a, b, rel_tol=1e-9, abs_tol=1e-300) for a, b in pairs)
    except ValueError, TypeError:
        return False
