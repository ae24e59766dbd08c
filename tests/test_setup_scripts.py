import os
import runpy
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux lacks system packages")

SCRIPT = Path(__file__).parents[1] / "scripts/system_packages.py"
LINE = "sudo apt-get update && sudo apt-get install -y --no-install-recommends libabsent1 xvfb xauth"


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Run the installer on a system whose only programs are the stand-ins given."""
    script = runpy.run_path(SCRIPT)
    script["LIBRARIES"].clear()
    script["LIBRARIES"]["libabsent.so.1"] = script["Need"]("libabsent1", "absent", "absent")
    monkeypatch.setenv("PATH", str(tmp_path))

    def run(user, programs):
        monkeypatch.setattr(os, "geteuid", lambda: user)
        for name, body in programs.items():
            (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
            (tmp_path / name).chmod(0o755)
        return script["install"](script["missing"](virtual_screen=True))

    return run


def test_root_installs_what_is_missing(install, tmp_path):
    assert install(0, {"apt-get": f'echo "$@" >> "{tmp_path}/calls"'})
    calls = (tmp_path / "calls").read_text().splitlines()
    assert calls == ["update", "install -y --no-install-recommends libabsent1 xvfb xauth"]


@pytest.mark.parametrize("sudo", [{}, {"sudo": "exit 1"}])
def test_anyone_else_gets_the_line_to_run(install, capsys, sudo):
    assert not install(1000, {"apt-get": "exit 0"} | sudo)
    assert f"\n    {LINE}\n" in capsys.readouterr().err
