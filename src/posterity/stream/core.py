"""What every verb of a stream stands on."""

from posterity.engine.ledger import Ledger
from posterity.models import Model


class Core:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger

    @property
    def name(self) -> str:
        return self._ledger.name

    @property
    def model(self) -> Model:
        return self._ledger.model

    @property
    def timezone(self) -> str:
        return self._ledger.timezone

    def __eq__(self, other: object) -> bool:
        """The same stream of the same `Store`. One that was dropped and made again is another."""
        return isinstance(other, Core) and other._ledger is self._ledger

    def __hash__(self) -> int:
        return id(self._ledger)

    def __repr__(self) -> str:
        return f"<Stream {self.name!r}: {self.model}>"
