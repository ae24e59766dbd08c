import json
from pathlib import Path

import numpy as np
import pytest

from napari_ucm import Settings
from napari_ucm.io.settings_file import load_settings, save_settings

VERSION_1 = Path(__file__).with_name("settings_v1.json")
EXPECTED = Settings("canny", {"scale": 1.5}, "ZCYX", 1, True, (2.0, 0.5, 0.5), "mean", 20, 0.25)


def test_version_1_opens_and_survives_being_written(tmp_path):
    assert load_settings(VERSION_1) == EXPECTED
    save_settings(tmp_path / "a.json", EXPECTED)
    assert load_settings(tmp_path / "a.json") == EXPECTED


def test_numpy_numbers_keep_every_digit(tmp_path):
    save_settings(tmp_path / "a.json", Settings(threshold=np.float32(0.1), min_size=np.int64(3)))
    assert load_settings(tmp_path / "a.json") == Settings(threshold=float(np.float32(0.1)), min_size=3)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_as_notepad_saves_it(tmp_path, encoding):
    (tmp_path / "a.json").write_text(VERSION_1.read_text(), encoding, newline="\r\n")
    assert load_settings(tmp_path / "a.json") == EXPECTED


def test_a_learned_detector_moves_with_the_file(tmp_path):
    (tmp_path / "old").mkdir()
    save_settings(tmp_path / "old/a.json", Settings(str(tmp_path / "old/modèles/walls.ucmdetector")))
    moved = (tmp_path / "old").rename(tmp_path / "new").resolve()
    assert Path(load_settings(moved / "a.json").detector) == moved / "modèles/walls.ucmdetector"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 99}, "newer"),
        ({"format": "other"}, "does not say"),
        ({"treshold": 1}, "no setting 'treshold'"),
        ({"threshold": "0,25"}, 'threshold must be a number, not "0,25"'),
        ({"slices": "false"}, "true or false"),
        ({"spacing": [1, 0]}, "greater than 0"),
        ({"options": {"axes": "YX"}}, "detector's own"),
        ({"options": {"invert": "false"}}, "without quotes"),
        ({"regions": 3}, "not both"),
        ({"channel": -1}, "name, or its number"),
    ],
)
def test_a_wrong_setting_is_named(tmp_path, change, message):
    (tmp_path / "a.json").write_text(json.dumps(json.loads(VERSION_1.read_text()) | change))
    with pytest.raises(ValueError, match=rf"a\.json.*{message}"):
        load_settings(tmp_path / "a.json")
