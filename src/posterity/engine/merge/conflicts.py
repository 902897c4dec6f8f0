"""What two stores can't both be right about. Each refusal's advice leaves them able to merge, with nothing lost."""

from collections.abc import Callable, Collection, Iterator

import numpy as np

from posterity.core.rows import Rows
from posterity.core.totals import distinct
from posterity.core.types import Ints, Mask
from posterity.engine.ingest.feed_records import as_spans, numbers_in, rows_in
from posterity.engine.merge.pairing import Pairing, added_span, is_live
from posterity.engine.read.block_index import Selection
from posterity.engine.read.log import Log
from posterity.engine.write.dedupe import has_id
from posterity.errors import ConflictError, quoted
from posterity.storage import ids
from posterity.storage.commits import Commit
from posterity.storage.runs import NUMBERS


def check(pairing: Pairing) -> None:
    if pairing.our_commits:
        for commit in pairing.their_commits:
            if commit.added and commit.retracted and commit.number not in pairing.held:
                gone = pairing.local[retracted_by(pairing.theirs, commit)]
                _check_rivals(pairing, commit, np.sort(gone[gone > 0]))
                _check_direction(pairing, commit, gone[gone > 0])
        _check_consumers(pairing)


def retracted_by(log: Log, commit: Commit) -> Ints:
    upto = Selection(commit.number, commit.last_number)
    blocks = log.block_index.touched(upto, commit.number - 1) if commit.retracted else np.empty(0, np.int64)
    return np.concatenate([np.empty(0, np.int64), *(rows.numbers for rows in log.read(blocks, upto, [NUMBERS]))])


def _corrections_of(log: Log, numbers: Ints) -> Iterator[Commit]:
    """The commits that retracted any of these rows, and added others."""
    if len(numbers):
        wanted = log.whole()._replace(numbers=numbers)
        blocks = log.block_index.touched(wanted, retracted_after=0)
        for number in distinct(log.block_index.commit[blocks]).tolist():
            own = blocks[log.block_index.commit[blocks] == number]
            if (commit := log.commit(number)).added and any(log.read(own, wanted, ())):
                yield commit


def _stands_alone(log: Log, commit: Commit, unpaired: Callable[[Ints], Mask], later: bool = True) -> bool:
    """Whether a commit, or a correction of it, has a live row with no id that the other store lacks."""
    waiting, seen = [commit], {commit.number}
    while waiting:
        spans = added_span(waiting.pop())
        if any((unpaired(r.numbers) & ~has_id(r) & is_live(log, r.numbers)).any() for r in rows_in(log, spans)):
            return True
        heirs = [each for each in _corrections_of(log, numbers_in(spans)) if each.number not in seen] if later else []
        seen.update(each.number for each in heirs)
        waiting += heirs
    return False


def _check_rivals(pairing: Pairing, commit: Commit, gone: Ints) -> None:
    """Refuse their correction of rows that one of ours has put other rows in the place of."""
    theirs, ours, held = pairing.theirs, pairing.ours, set(pairing.held.values())
    for rival in _corrections_of(ours, gone):
        ours_alone = rival.number not in held and _stands_alone(ours, rival, lambda numbers: ~pairing.paired[numbers])
        if ours_alone and _stands_alone(theirs, commit, lambda numbers: pairing.local[numbers] == 0):
            raise ConflictError(
                f"The stores corrected the same rows of stream {quoted(ours.ledger.name)} in different ways: this one "
                f"in commit {rival.number}, the other in its commit {commit.number}. First feed the right rows to the "
                "store that lacks them, with --overlap=replace."
            )


def _check_direction(pairing: Pairing, commit: Commit, gone: Ints) -> None:
    """Refuse their going from one set of rows to another, if we went from the other to the one: neither would stay."""
    theirs, ours = pairing.theirs, pairing.ours
    added = numbers_in(added_span(commit))
    added = pairing.local[added[(pairing.local[added] > 0) & is_live(theirs, added)]]
    lost, leaving = added[~is_live(ours, added)], gone[is_live(ours, gone)]
    if (
        len(lost)
        and len(leaving)
        and lost.min() < leaving.max()
        and not _ids(ours, lost).isdisjoint(_ids(ours, leaving))
    ):
        raise ConflictError(
            f"In stream {quoted(ours.ledger.name)}, the other store's commit {commit.number} replaces rows that count "
            "here with rows that were retracted here. First feed the right rows to the store where they don't count, "
            "with --overlap=replace and --again."
        )


def _ids(log: Log, numbers: Ints) -> set[int]:
    """The hashes of some rows' ids, with 0 for none."""

    def hashes(rows: Rows) -> Collection[int]:
        return [0] if rows.ids is None else ids.hashes_of(rows.ids.fill_null("")).tolist()

    return {each for rows in rows_in(log, as_spans(numbers)) for each in hashes(rows)}


def _check_consumers(pairing: Pairing) -> None:
    """Refuse entries that each store read for itself from one broker, unless their ids can tell them apart."""
    theirs, ours, held = pairing.theirs, pairing.ours, set(pairing.held.values())
    names = theirs.tables.metadata_of("position").keys()
    urls = tuple(f"{at['url']} " for name, at in ours.tables.metadata_of("position").items() if name in names)
    own = (each for each in pairing.our_commits if each.number not in held and each.source.startswith(urls))
    sources = {each.source for each in own if is_live(ours, numbers_in(added_span(each))).any()}
    for commit in pairing.their_commits:
        lacked = commit.source in sources and commit.number not in pairing.held
        if lacked and _stands_alone(theirs, commit, lambda numbers: numbers > 0, later=False):
            raise ConflictError(
                f"Both stores have consumed {quoted(commit.source)}, so entries would count twice. If they are "
                f"the same entries, first drop stream {quoted(ours.ledger.name)} from the store that has fewer; "
                "if not, export it there and feed it here."
            )
