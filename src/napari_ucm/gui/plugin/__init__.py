"""What the manifest offers napari besides widgets: readers, writers and samples."""
