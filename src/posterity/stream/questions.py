"""What one asks of a posterior."""

from posterity.stream.views import Views


class Questions(Views):
    pass
