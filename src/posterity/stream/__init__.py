"""A stream's verbs, a file for each kind."""

from posterity.stream.decisions import Decisions
from posterity.stream.pictures import Pictures
from posterity.stream.questions import Questions
from posterity.stream.records import Records
from posterity.stream.sources import Sources
from posterity.stream.writes import Writes


class Stream(Writes, Sources, Pictures, Records, Questions, Decisions):
    """A named log of observations with one model. A `Store` gives them out; threads may share one."""
