"""The readers. Each `open_FORMAT(path, labels)` is a context manager for a file's `Contents`."""
