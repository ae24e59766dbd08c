import imageio.v3 as iio
import numpy as np
import pytest
from skimage import data

import napari_ucm as ucm
from napari_ucm.cli import commands
from napari_ucm.cli.main import main


def test_without_a_display_the_sample_goes_to_files_that_are_never_overwritten(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(commands, "has_display", lambda: False)
    monkeypatch.chdir(tmp_path)
    for name in ("astronaut", "astronaut-2"):
        with pytest.raises(SystemExit, match="0"):
            main([])
        assert f"{name}-steps.png" in capsys.readouterr().out
        assert np.array_equal(iio.imread(f"output/{name}-labels.tif"), ucm.segment(data.astronaut()).cut())
        assert iio.imread(f"output/{name}-steps.png").std() > 10
