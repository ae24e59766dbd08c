"""Set everything up if need be, and run `napari-ucm` with the arguments given."""

import sys

import environment
import system_packages

if __name__ == "__main__":
    environment.prepare()
    if system_packages.has_display():  # with none, nothing loads Qt
        system_packages.install(system_packages.missing())
    environment.become([environment.PROGRAMS / "napari-ucm", *sys.argv[1:]])
