import numpy as np
import pytest
from PIL import Image


@pytest.fixture
def save(tmp_path, monkeypatch):
    """Write an image of noise into a fresh working folder, and return its pixels."""
    monkeypatch.chdir(tmp_path)

    def write(name, seed=0, shape=(24, 32)):
        pixels = np.random.default_rng(seed).integers(0, 256, shape).astype(np.uint8)
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(name)
        return pixels

    return write
