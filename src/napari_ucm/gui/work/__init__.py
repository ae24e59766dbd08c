"""Background work, saving and folders."""
