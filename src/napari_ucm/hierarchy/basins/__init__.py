"""From a contour map to its leaves: the watershed, and the other ways to a finest partition."""
