"""Many files with one set of settings."""
