"""From an image to `Contours`. A new detector is one file here, and one entry in `registry.py`."""
