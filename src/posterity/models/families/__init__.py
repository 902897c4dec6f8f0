"""One file for each kind of model, with all of its mathematics. `bernoulli.py` is the one to imitate."""
