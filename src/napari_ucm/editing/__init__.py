"""A user's work on a hierarchy: seeds, corrections and their history."""
