"""`Store(":memory:")`.

SQLite's own in-memory databases have no WAL, so an unfinished read would block every write. This is a temporary file
that is never synced, and otherwise behaves as any other store does.
"""

from posterity.core.files import temporary_folder
from posterity.errors import StoreError
from posterity.storage.sqlite import SQLite

MEMORY = ":memory:"


class Scratch(SQLite):
    synchronous = "OFF"

    def __init__(self) -> None:
        super().__init__(temporary_folder(self) / "store.db")
        self.name = MEMORY

    def address(self) -> str:
        raise StoreError(f'A store in "{MEMORY}" belongs to one process. Give it a file to share it with another.')

    def exists(self) -> bool:
        if not super().exists():
            self._migrate()
        return True
