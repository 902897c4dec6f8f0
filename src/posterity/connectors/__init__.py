"""Other systems as sources of observations, and as workers. Each needs an extra."""
