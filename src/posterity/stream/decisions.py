"""From posteriors to decisions."""

from posterity.stream.views import Views


class Decisions(Views):
    pass
