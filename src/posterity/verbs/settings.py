"""Storing what a stream is for, and reading it back."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from posterity.core.names import as_name, checked_text
from posterity.core.rows import several
from posterity.engine.ledger import Ledger
from posterity.engine.read import views
from posterity.engine.write.chain import CommitInfo, now
from posterity.engine.write.writer import Writer
from posterity.errors import InputError
from posterity.options.settings import ConfigureOptions, SettingOptions
from posterity.storage import settings

_DIRECTION = "lower_is_better"  # as it is stored: true, false, or not at all


class Settings(NamedTuple):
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
        return self._asdict()

    def in_words(self) -> list[str]:
        stored = self._asdict() | {_DIRECTION: self.lower_is_better or (False if self.higher_is_better else None)}
        names = _DIRECTION, "control", "split", "margin", "label"
        return [_described(name, stored[name]) for name in names if stored[name] is not None]


def configure(ledger: Ledger, options: ConfigureOptions) -> Settings:
    changes = stated(options)
    for name in several(options.get("clear") or []):
        if changes.setdefault(_DIRECTION if name == "direction" else name, None) is not None:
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
        found[_DIRECTION] = not higher if lower is None else lower
    for name, value in options.items():
        if name in ("control", "split", "margin", "label"):
            found[name] = as_name(value, name) if name in ("control", "label") else value
    return found


def change(ledger: Ledger, changes: Mapping[str, object], note: str | None = None) -> Settings:
    """Commit those that differ from what is stored; None clears one. A new stream is made in the same transaction."""
    notes = [checked_text(note, "note")] if note else []
    with Writer(ledger) as writer:
        log, held = writer.log, writer.log.settings()
        if changes := {name: value for name, value in changes.items() if held.get(name) != value}:
            words = "; ".join([*map(_described, changes, changes.values()), *notes])
            writer.begin(CommitInfo("configure", words, settings=settings.encoded(log.tables, changes, now()))).finish()
        return _settings(ledger, log.head.number, log.settings())


def _settings(ledger: Ledger, commit: int, stored: Mapping[str, Any]) -> Settings:
    lower = stored.get(_DIRECTION)
    return Settings(
        ledger.name, commit, lower is True, lower is False, *map(stored.get, ("control", "split", "margin", "label"))
    )


def _described(name: str, value: object) -> str:
    if name == _DIRECTION:
        return "no direction" if value is None else f"{'lower' if value else 'higher'} is better"
    if isinstance(value, dict):
        value = ",".join(f"{arm}={share:g}" for arm, share in value.items())
    elif isinstance(value, list):
        value = "/".join(f"{share:g}" for share in value)
    return f"no {name}" if value is None else f"{name}: {value}"
