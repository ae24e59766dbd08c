"""From contours to a hierarchy of regions, and everything that is read off that hierarchy."""
