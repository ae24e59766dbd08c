"""The only part that imports napari, magicgui or Qt."""
