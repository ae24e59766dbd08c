"""Run the tests at either end of what pyproject.toml allows, in an environment of its own.

    python scripts/versions.py newest [ARGS]    the newest Python, with the newest libraries
    python scripts/versions.py lowest [ARGS]    the oldest Python, with each dependency at its lower bound

The arguments go to pytest.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import environment
import system_packages

ENDS = {"newest": ("3.14", "highest"), "lowest": ("3.11", "lowest-direct")}


def python_for(version: str, uv: str) -> str:
    """One that is installed, or else conda-forge's if there is micromamba, or else one for uv to fetch."""
    own = environment.VENV / f"python-{version}"
    is_found = (
        subprocess.run([uv, "python", "find", "--no-project", version], capture_output=True).returncode == 0
    )
    if is_found or not shutil.which("micromamba"):
        return version
    if not own.exists():
        subprocess.check_call(
            ["micromamba", "create", "-qy", "-p", own, "-c", "conda-forge", f"python={version}"]
        )
    return str(own)


def prepare(end: str) -> Path:
    (version, resolution), folder, uv = ENDS[end], environment.VENV / end, environment.find_uv()
    python = folder / environment.PYTHON.relative_to(environment.VENV)
    if not python.exists():
        environment.check([uv, "venv", "--python", python_for(version, uv), folder])
    install = [uv, "pip", "install", "--python", python, "--upgrade", "--resolution", resolution]
    environment.check([*install, "--editable", ".[pyqt6]", "--group", "test"], environment.index_of_pip())
    return python


if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[1] not in ENDS:
        sys.exit(__doc__)
    headless = not system_packages.has_display()
    if not system_packages.install(system_packages.missing(virtual_screen=headless)):
        sys.exit(1)
    python = prepare(sys.argv[1])
    if data := os.environ.get("NAPARI_UCM_DATA"):
        os.environ["NAPARI_UCM_DATA"] = os.path.realpath(data)
    os.environ["NUMBA_CACHE_DIR"] = str(python.parent.parent / "kernels")
    os.chdir(environment.ROOT)
    screen = ["xvfb-run", "--auto-servernum", "--server-args=-screen 0 1920x1200x24"] if headless else []
    environment.become([*screen, python, "-m", "pytest", *sys.argv[2:]])
