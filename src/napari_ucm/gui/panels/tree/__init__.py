"""The panels that show the tree itself, and work with its nodes."""
