"""Arrays, runs, threads and files: what every other package uses."""
