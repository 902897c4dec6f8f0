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

    def __repr__(self) -> str:
        return f"<Stream {self.name!r}: {self.model}>"
