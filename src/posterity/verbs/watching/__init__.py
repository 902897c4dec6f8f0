"""`watch`: events that follow from the log, and their delivery."""
