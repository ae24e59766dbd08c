"""Make the checkout's own environment, `.venv`, on a machine that has only Python.

`python scripts/environment.py test lint` installs those dependency groups of pyproject.toml too.
An extra, such as `sam`, can be named in the same way.
"""

import hashlib
import importlib.util
import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path
from typing import NoReturn

import system_packages

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
PROGRAMS = VENV / ("Scripts" if os.name == "nt" else "bin")
PYTHON = PROGRAMS / ("python.exe" if os.name == "nt" else "python")


def prepare(*groups: str) -> None:
    """Install the checkout, editable, with Qt and these groups or extras, unless that is done already."""
    version, project, manifest = (
        (ROOT / name).read_text("utf-8").strip()
        for name in (".python-version", "pyproject.toml", "napari.yaml")
    )
    state = hashlib.sha256(f"{ROOT}{project}{manifest}".encode()).hexdigest()
    record = VENV / "installed.txt"
    done = record.read_text().split() if record.exists() and PYTHON.exists() else []
    if {version, state, *groups} <= set(done):
        return
    print(f"Installing napari-ucm in {VENV}. The first time takes a few minutes.", file=sys.stderr)
    uv = find_uv()
    if version not in done:  # uv fetches that Python if the machine has none
        check([uv, "venv", "--clear", "--python", version, VENV])
        done = []
    tables = tomllib.loads(project)
    packages = tables["project"]["optional-dependencies"] | tables["dependency-groups"]
    wanted = [package for group in groups for package in packages[group]]
    install = [uv, "pip", "install", "--python", PYTHON, "--reinstall-package", "napari-ucm"]
    check([*install, "--editable", ".[pyqt6]", *wanted], index_of_pip())
    record.write_text("\n".join([*(done if state in done else [version, state]), *groups]))


def find_uv() -> str:
    """The system's uv, or else one in a small environment beside the checkout's."""
    programs = ROOT / ".venv-uv" / PROGRAMS.name
    if uv := shutil.which("uv") or shutil.which("uv", path=programs):
        return uv
    # Debian and Ubuntu leave this part of Python out.
    venv = system_packages.Need(f"python3.{sys.version_info.minor}-venv", "python3-pip", "python-pip")
    if importlib.util.find_spec("ensurepip") is None and not system_packages.install([venv]):
        sys.exit(1)
    check([sys.executable, "-m", "venv", programs.parent])
    check([programs / PYTHON.name, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "uv"])
    return shutil.which("uv", path=programs)


def index_of_pip() -> dict[str, str]:
    """uv does not read pip's settings, which is where an institute's mirror is usually named."""
    asked = subprocess.run(
        [sys.executable, "-m", "pip", "config", "get", "global.index-url"], capture_output=True, text=True
    )
    index = os.environ.get("PIP_INDEX_URL") or asked.stdout.strip()
    return {"UV_DEFAULT_INDEX": index} if index and "UV_INDEX_URL" not in os.environ else {}


def check(command: list, defaults: dict[str, str] | None = None) -> None:
    if subprocess.call(command, cwd=ROOT, env={**(defaults or {}), **os.environ}, stdout=sys.stderr):
        sys.exit(f"Set-up stopped, because this failed: {' '.join(map(str, command))}")


def become(command: list) -> NoReturn:
    """Run a command as if the environment were activated, with its exit status and its Ctrl+C."""
    os.environ["PATH"] = os.pathsep.join([str(PROGRAMS), os.environ.get("PATH", "")])
    if os.name == "nt":
        sys.exit(subprocess.call(command))
    os.execvp(command[0], command)


if __name__ == "__main__":
    prepare(*sys.argv[1:])
