"""The papers' rival methods and experiments."""
