"""A stream's verbs, a file for each kind."""

from posterity.stream.decisions import Decisions
from posterity.stream.questions import Questions
from posterity.stream.records import Records
from posterity.stream.writes import Writes


class Stream(Writes, Records, Questions, Decisions):
    """A named log of observations with one model. A `Store` gives them out; threads may share one."""
