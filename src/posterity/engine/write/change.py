"""What a write did."""

from dataclasses import dataclass, field
from typing import Any

from posterity.core.results import Result
from posterity.errors import counted
from posterity.render.text.grid import grid


@dataclass
class Change(Result):
    """`commit` is None where nothing changed."""

    commit: int | None = None
    added: int = 0
    retracted: int = 0
    duplicates: int = 0
    missing: int = 0
    rejected: int = 0
    notes: list[str] = field(default_factory=list)
    """Sentences for the user, such as which options were reused."""
    columns: list[dict[str, str]] | None = None
    """In a dry run, how each column was read."""
    noun: str = field(default="observation", repr=False, compare=False)
    """What its sentence calls a row."""

    def absorb(self, other: Change) -> None:
        for name in ("added", "retracted", "duplicates", "missing", "rejected"):
            setattr(self, name, getattr(self, name) + getattr(other, name))
        self.notes += [note for note in other.notes if note not in self.notes[-3:]]
        self.commit, self.columns = other.commit or self.commit, other.columns or self.columns

    def to_json(self) -> dict[str, Any]:
        fields = {name: value for name, value in vars(self).items() if name not in ("notes", "columns", "noun")}
        return fields if self.columns is None else fields | {"columns": self.columns}

    def __str__(self) -> str:
        counts = {
            f"added {counted(self.added, self.noun)}": self.added,
            f"retracted {self.retracted:,}": self.retracted,
            f"skipped {counted(self.duplicates, 'duplicate')}": self.duplicates,
            f"left out {counted(self.missing, 'row')} without a value": self.missing,
            f"set aside {counted(self.rejected, 'bad row')}": self.rejected,
        }
        what = ", ".join(text for text, count in counts.items() if count)
        if self.columns is not None:
            columns = grid(["input", "column", "read as"], [list(each.values()) for each in self.columns])
            return f"{columns}\n\nA dry run. A feed would have {what or 'changed nothing'}."
        return f"Commit {self.commit}: {what}." if self.commit else f"Nothing changed{': ' * bool(what)}{what}."
