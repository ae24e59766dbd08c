"""One module for each format. Each has `contents(path, labels)`, a context manager for its `Contents`."""
