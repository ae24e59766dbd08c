"""Many images with one recipe: an image's result is its file, the recipe and its own marks."""
