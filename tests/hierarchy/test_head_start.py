import os
import subprocess
import sys

FIRST_USE = """
import napari_ucm as ucm
from napari_ucm.hierarchy import head_start
from napari_ucm.hierarchy.merging.mean_merging import merge_in_order

heights = ucm.build([[0, 2, 0, 7, 0]] * 2).heights.tolist()
helper = head_start.compile_elsewhere(head_start.__name__, merge_in_order)
print(heights, len(merge_in_order.stats.cache_hits), helper is not None)
"""


def test_only_the_first_use_has_a_second_process_compile_for_it(tmp_path):
    (tmp_path / "numpy.py").write_text("raise SystemExit('the folder of the user was imported from')")
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache"), "NUMBA_NUM_THREADS": "2"}
    command = [sys.executable, "-P", "-c", FIRST_USE]
    printed = [subprocess.check_output(command, cwd=tmp_path, env=environment, text=True) for _ in range(2)]
    assert [line.strip() for line in printed] == ["[2.0, 7.0] 1 True", "[2.0, 7.0] 1 False"]


AFTER_REHEARSAL = """
from skimage import data

import napari_ucm as ucm
from napari_ucm.detectors.cells.parting import _drift
from napari_ucm.gui.work import warm_up

helper = warm_up.compile_elsewhere(warm_up.__name__, warm_up._rehearsed)
assert helper is None or helper.wait() == 0
ucm.segment(data.coins(), "cells")
print(len(_drift.stats.cache_hits), len(_drift.stats.cache_misses), helper is not None)
"""


def test_a_rehearsal_compiles_the_first_job_once(tmp_path):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache"), "NUMBA_NUM_THREADS": "2"}
    command = [sys.executable, "-c", AFTER_REHEARSAL]
    printed = [subprocess.check_output(command, env=environment, text=True) for _ in range(2)]
    assert [line.strip() for line in printed] == ["1 0 True", "1 0 False"]
