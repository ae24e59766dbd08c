"""Scores of segmentations and hierarchies against ground truth."""
