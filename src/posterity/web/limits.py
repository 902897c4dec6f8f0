"""How much one request may ask. docs/server.md states each of these."""

BODY_BYTES = 8 << 20
PAGE_ROWS, MOST_PAGE_ROWS = 1000, 10_000
PAGE_FIGURES = 1_000_000
"""A page of a wide model, such as a grid, has fewer rows, so as to hold no more parameters than this."""
HISTORY_ROWS = 1_000_000
"""A thinned or weighted history is worked out whole, whichever page is wanted."""
ARMS = 100
HDI_KEYS = 10_000
"""To rank by the shortest interval takes a search for every key."""
SECONDS = 30
"""For a query that reads through the log."""
QUERIES = 4
"""At once. Others wait their turn; writes don't wait for them."""
WRITES = 16
"""At once, besides posted observations, which share commits."""
GRACE_SECONDS = 2
"""For requests under way to finish in, once the server is told to stop."""
