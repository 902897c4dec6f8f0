"""Storing what a stream is for, and reading it back."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from posterity.core.lists import as_list
from posterity.core.names import as_name, checked_text
from posterity.core.results import Result
from posterity.engine.ledger import Ledger
from posterity.engine.read import views
from posterity.engine.write.writer import Writer
from posterity.errors import InputError, printable, quoted
from posterity.options.settings import DIRECTION, ConfigureOptions, SettingOptions, described


@dataclass(frozen=True)
class Settings(Result):
    """A stream's settings as of a commit. Where no direction was stated, both of its fields are false."""

    stream: str
    commit: int
    lower_is_better: bool
    higher_is_better: bool
    control: str | None
    split: dict[str, float] | list[float] | None
    margin: float | str | None
    label: str | None

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        lines = [f"  {printable(line)}" for line in self.in_words()]
        title = f"Stream {quoted(self.stream)} has {'these' if lines else 'no'} settings as of commit {self.commit}"
        return "\n".join([title + (":" if lines else "."), *lines])

    def in_words(self) -> list[str]:
        stored = asdict(self) | {DIRECTION: self.lower_is_better or (False if self.higher_is_better else None)}
        names = DIRECTION, "control", "split", "margin", "label"
        return [described(name, stored[name]) for name in names if stored[name] is not None]


def configure(ledger: Ledger, options: ConfigureOptions) -> Settings:
    changes = stated(options)
    for name in as_list(options.get("clear") or []):
        if changes.setdefault(DIRECTION if name == "direction" else name, None) is not None:
            raise InputError(f"The {name} is both given and named by --clear. Choose one.")
    if not changes:
        with ledger.reading() as log:
            commit = views.resolve(log, {"as_of": options.get("as_of")}).commit
            return _settings(ledger, commit, log.settings(commit))
    if options.get("as_of") is not None:
        raise InputError("--as-of shows earlier settings, which can't be changed. Leave it out to change today's.")
    return change(ledger, changes, options.get("note"))


def stated(options: SettingOptions) -> dict[str, object]:
    """The settings among some validated options, as they are stored."""
    found: dict[str, object] = {}
    lower, higher = options.get("lower_is_better"), options.get("higher_is_better")
    if lower is not None and lower == higher:
        raise InputError("Give only one of --lower-is-better and --higher-is-better.")
    if lower is not None or higher is not None:
        found[DIRECTION] = not higher if lower is None else lower
    for name, value in options.items():
        if name in ("control", "split", "margin", "label"):
            found[name] = as_name(value, name) if name in ("control", "label") else value
    return found


def change(ledger: Ledger, changes: Mapping[str, object], note: str | None = None) -> Settings:
    """A new stream is made in the same transaction."""
    with Writer(ledger) as writer:
        writer.configure(changes, checked_text(note or "", "note"))
        return _settings(ledger, writer.log.head.number, writer.log.settings())


def _settings(ledger: Ledger, commit: int, stored: Mapping[str, Any]) -> Settings:
    lower = stored.get(DIRECTION)
    return Settings(
        ledger.name, commit, lower is True, lower is False, *map(stored.get, ("control", "split", "margin", "label"))
    )
