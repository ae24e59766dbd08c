"""Hierarchies on disk: the `.ucm` file, and leaves kept block by block in Zarr."""
