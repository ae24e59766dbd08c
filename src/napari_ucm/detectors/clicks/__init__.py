"""From clicks to one object: our own small network, or SAM 2.1."""
