"""The options of `watch`."""

from typing import Annotated, TypedDict

from posterity.options.base import AS_GIVEN, Help, Number, Probability
from posterity.options.settings import ControlOption, Direction, MarginOption, SplitOption
from posterity.options.view import Time


class TestOptions(ControlOption, Direction, MarginOption, SplitOption, total=False):
    """For --verdict, in place of the stream's settings."""


class AlertOptions(TypedDict, total=False):
    above: Annotated[Number, Help("X", "Raise a key once its parameter is surely above X.")]
    below: Annotated[Number, Help("X", "Raise a key once it is surely below X.")]
    confidence: Annotated[Probability, Help("C", "How sure a threshold or a verdict must be (0.95).")]
    changed: Annotated[bool, Help("", "Raise a key of a changepoint stream when it starts a new regime.", bool)]
    verdict: Annotated[bool, Help("", "Raise when the test is decided.", bool)]


class Conditions(AlertOptions, TestOptions, total=False):
    """What makes an event. With none, each new posterior does."""


class ListenOptions(Conditions, total=False):
    """Those that a client of the server may give."""

    after: Annotated[int | Time | None, AS_GIVEN, Help("COMMIT|TAG|TIME", "Begin after this commit, and not now.")]
    once: Annotated[bool, Help("", "Stop on catching up.", bool)]


class WatchOptions(ListenOptions, total=False):
    name: Annotated[str | None, AS_GIVEN, Help("NAME", "Keep its place in the store, so a restart misses nothing.")]
    reset: Annotated[bool, Help("", "Begin that name anew, whatever its place and conditions were.", bool)]
    # A refusal by `validated` would quote the URL.
    post: Annotated[str | None, AS_GIVEN, Help("URL", "Post each event there, at least once and in order.")]
