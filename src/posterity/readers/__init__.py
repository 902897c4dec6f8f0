"""Files, frames and pipes, as checked columns of observations."""
