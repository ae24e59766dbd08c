"""Images, labels and objects from files."""
