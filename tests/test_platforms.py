"""The requirements can be met with wheels on each platform."""

import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement


@pytest.mark.parametrize(("machine", "expected"), [("x86_64", ["0.62.1"]), ("arm64", ["0.62.1", "0.63.0"])])
def test_an_intel_mac_gets_the_last_numba_that_has_wheels_for_it(machine, expected):
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    mac, versions = {"sys_platform": "darwin", "platform_machine": machine}, ["0.62.1", "0.63.0"]
    for needed in map(Requirement, project["dependencies"]):
        if needed.name == "numba" and (needed.marker is None or needed.marker.evaluate(mac)):
            versions = list(needed.specifier.filter(versions))
    assert versions == expected
