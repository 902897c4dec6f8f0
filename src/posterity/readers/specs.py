"""Models from TOML and JSON files."""

import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from posterity.core.sqlite_files import in_use
from posterity.errors import ModelError, caller, quoted
from posterity.models import REGISTRY, Model, from_spec
from posterity.models.registry import LONGEST_SPEC, from_json

Spec = Model | Mapping[str, Any] | str | Path
"""A model, its fields, its one-line spec, or a TOML or JSON file."""


def load_model(spec: Spec) -> Model:
    """A model from a spec in any form. Text names a file unless it is a kind, alone or with its fields."""
    if isinstance(spec, Path) or (isinstance(spec, str) and _names_a_file(spec)):
        try:
            return from_spec(_read(Path(spec)))
        except ModelError as error:
            raise error.reworded(before=f"{quoted(spec)}:") from None
    return from_spec(spec)


def _names_a_file(text: str) -> bool:
    if caller.get() == "http" or text.strip().lower() in REGISTRY:  # a request never opens the server's files
        return False
    return os.path.isfile(text) or ("=" not in text and text.lower().endswith((".toml", ".json")))


def _read(path: Path) -> Any:
    if in_use(path):
        raise ModelError("This is a database, and not a model's TOML or JSON file.")
    try:
        with path.open("rb") as file:
            raw = file.read(LONGEST_SPEC + 1)
        if len(raw) > LONGEST_SPEC:
            raise ModelError(f"A model's file holds at most {LONGEST_SPEC >> 20} MiB.")
        text = raw.decode("utf-8-sig")
        return from_json(text) if path.suffix.lower() == ".json" or text.lstrip()[:1] == "{" else tomllib.loads(text)
    except ModelError:
        raise
    except OSError as error:
        raise ModelError(f"The model's file can't be read: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise ModelError("The model's file is not UTF-8 text. Save it as UTF-8.") from None
    except (ValueError, RecursionError) as error:
        curly = " Make its curly quotes straight." * any(mark in text for mark in "“”‘’")
        raise ModelError(f"The model's file is not valid TOML: {error}.{curly}") from None
