"""Which table each result of `models` and `analysis` prints as. They are below `render`, so they can't name it."""

from functools import singledispatch

from posterity.analysis.comparison import Comparison
from posterity.analysis.results import Simulation
from posterity.models import Posterior, Posteriors
from posterity.models.draws import Draws, Samples
from posterity.models.explanation import Explanation
from posterity.models.predictions import Predictions
from posterity.models.replays import Replays
from posterity.render.text import decisions, explanation, posteriors, questions


@singledispatch
def table(result: object) -> str:
    return repr(result)


table.register(Posterior, lambda one: posteriors.table(one.many))
table.register(Posteriors, lambda many: (many.table or posteriors.table)(many))
table.register(Replays, posteriors.table)
table.register(Explanation, explanation.text)
table.register(Predictions, questions.predictions)
table.register(Draws, questions.drawn)
table.register(Samples, questions.samples)
table.register(Comparison, decisions.comparison)
table.register(Simulation, decisions.simulation)
