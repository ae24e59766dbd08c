"""The `.ucm` file."""
