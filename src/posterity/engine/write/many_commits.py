"""Many small commits at once. Each is an ordinary commit, but their posteriors come from one running sum."""

import hashlib
from collections.abc import Sequence

import numpy as np

from posterity.core.keyed import Keyed
from posterity.core.rows import NO_TIME, Rows
from posterity.core.totals import starts_of
from posterity.core.types import Ints
from posterity.engine.read.log import Log
from posterity.engine.write import chain, erased, keys
from posterity.engine.write.chain import MOST_OBSERVATIONS, CommitInfo
from posterity.engine.write.commit import Change, Piece
from posterity.storage import ids
from posterity.storage.commits import joint_digest, key_bytes

_NO_RUNS = hashlib.sha256().digest()


def commit_all(log: Log, info: CommitInfo, pieces: Sequence[Piece], every: int) -> Change | None:
    """Commit each `every` rows, of a whole number of such. None, and nothing done, if some need a closer look."""
    base, model, time = log.head, log.model, chain.next_time(log, info)
    tail, log.cache.head = log.tail(), None  # the cache is not to be trusted unless this comes to an end
    parts, new = keys.coded(log, [piece.rows for piece in pieces])
    rows = Rows.join(parts)
    rows.keys, rows.numbers = rows.full(rows.keys), base.last_number + 1 + np.arange(rows.size)
    rows.times = rows.full(np.where(rows.full(rows.times) == NO_TIME, time, rows.times))
    after, positions = _running(log, rows, every)
    too_many = after.totals["observations"].rounded().max() > MOST_OBSERVATIONS
    if too_many or np.any(model.impossible(after.totals)) or not _index_new_ids(log, rows):
        log.cache.head, log.cache.arrow_names = base, None
        return None

    key_counts = np.maximum(np.maximum.accumulate(rows.keys)[every - 1 :: every] + 1, base.key_count)
    digests = _digests(new, key_counts - base.key_count)
    if new:
        log.tables.add_keys(new, base.key_count)
    chain.append_many(log, info, time, every, key_counts, digests, log.ledger.format.pack_each(rows, every))
    chain.store_posteriors(log, base, after, base.number + 1 + positions)
    log.cache.tail = base.packed_commit, log.head.number, Rows.join([tail, rows])
    return Change(log.head.number, rows.size, notes=keys.lookalikes(log, new) if new else [])


def _running(log: Log, rows: Rows, every: int) -> tuple[Keyed, Ints]:
    """Each key's totals after each commit that touches it, and that commit's position among these."""
    rows = rows.by_key()
    positions = (rows.numbers - log.head.last_number - 1) // every
    starts = starts_of(rows.keys, positions)
    codes = rows.keys[starts]
    firsts = starts_of(codes)
    sums = log.model.total(rows, starts).running(firsts)
    return Keyed(codes, sums + log.stored(log.head, codes[firsts]).at(codes)), positions[starts]


def _index_new_ids(log: Log, rows: Rows) -> bool:
    """Index the rows' ids, unless one may have been seen before."""
    if rows.ids is None or not (present := np.asarray(rows.ids.is_valid())).any():
        return True
    order = np.argsort(hashes := ids.hashes_of(rows.ids)[present])
    hashes = hashes[order]
    if erased.is_erased(log, rows).any() or (hashes[1:] == hashes[:-1]).any():
        return False
    if len(ids.find(log.tables, hashes)[1]):
        return False
    ids.add(log.tables, hashes, rows.numbers[present][order])
    return True


def _digests(new: list[str], counts: Ints) -> list[bytes] | None:
    """Each commit's digest, given how many of the new keys have come by its end."""
    if not new:
        return None
    digests, starts = [b""] * len(counts), np.append(0, counts[:-1])
    for at in np.flatnonzero(counts > starts).tolist():
        digests[at] = joint_digest(hashlib.sha256(key_bytes(new[starts[at] : counts[at]])).digest(), _NO_RUNS)
    return digests
