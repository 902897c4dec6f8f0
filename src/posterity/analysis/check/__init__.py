"""Whether a stream's model fits its rows, and which would fit better."""
