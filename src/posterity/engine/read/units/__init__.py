"""Streams that count units: the log keeps events, and each unit's live events make one observation."""
