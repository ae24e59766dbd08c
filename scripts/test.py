"""Set everything up if need be, and run pytest with the arguments given."""

import os
import sys

import environment
import system_packages

if __name__ == "__main__":
    headless = not system_packages.has_display()
    if not system_packages.install(system_packages.missing(virtual_screen=headless)):
        sys.exit(1)
    environment.prepare("test")
    if data := os.environ.get("NAPARI_UCM_DATA"):
        os.environ["NAPARI_UCM_DATA"] = os.path.realpath(data)
    # A kernel that strays outside an array then raises. Kernels compiled so must not reach users.
    os.environ["NUMBA_BOUNDSCHECK"] = "1"
    os.environ["NUMBA_CACHE_DIR"] = str(environment.ROOT / ".venv" / "checked-kernels")
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or each process that a test starts compiles napari anew
    os.chdir(environment.ROOT)
    workers = ["--numprocesses=auto", "--maxprocesses=4"]  # each one compiles the kernels for itself
    # Without a display each worker gets a screen of its own. For a shared one, see tests/conftest.py.
    workers += ["--dist=loadfile"] if headless else ["--dist=loadgroup", "--no-xvfb"]
    environment.become([environment.PYTHON, "-m", "pytest", *workers, *sys.argv[1:]])
