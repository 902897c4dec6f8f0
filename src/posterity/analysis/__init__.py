"""From posteriors to decisions. These are pure functions: nothing here reads a store."""
