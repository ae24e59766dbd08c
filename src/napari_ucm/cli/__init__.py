"""The `napari-ucm` command: parse, call, print."""
