"""What a caller should hear of, though the work goes on."""

import logging

from posterity.errors import in_callers_terms


def warn(message: str) -> None:
    logging.getLogger("posterity").warning(in_callers_terms(message))
