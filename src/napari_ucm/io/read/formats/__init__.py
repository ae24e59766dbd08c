"""One module for each file format. Each has `contents(path, labels)`, a context manager for its `Contents`."""
