"""Files: images, ground truth, settings and exports."""
