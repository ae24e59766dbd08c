"""Following objects through a movie."""
