"""The oriented watershed transform: each boundary element gets the strength along its own direction."""
