"""Results as people and other programs read them: text for a terminal, and files of tables."""
