"""Results find their truths under the names that other tools give them."""

import pytest

from napari_ucm.io.read.kinds import pair_files


def paired(tmp_path, results, truths):
    for folder, names in (("results", results), ("truth", truths)):
        (tmp_path / folder).mkdir()
        for name in names.split():
            (tmp_path / folder / name).touch()
    pairs = pair_files(tmp_path / "results", tmp_path / "truth")
    return [f"{pair.result.name}={'+'.join(path.name for path in pair.truths)}" for pair in pairs]


@pytest.mark.parametrize(
    ("results", "truths", "expected"),
    [
        ("a.tif", "a_masks.tif", "a.tif=a_masks.tif"),
        ("a.tif", "a_cp_masks.tif", "a.tif=a_cp_masks.tif"),
        ("a.ome.tif b.tif", "a_label.png b-GT.nii.gz", "a.ome.tif=a_label.png b.tif=b-GT.nii.gz"),
        ("a_cp_masks.png", "a_masks.tif", "a_cp_masks.png=a_masks.tif"),
        ("a.tif a_cp_masks.png a_seg.npy", "a.tif a_masks.tif", "a_cp_masks.png=a_masks.tif"),
        ("a.tif a_masks.tif", "a.png a_masks.png", "a.tif=a.png a_masks.tif=a_masks.png"),
        ("7.ucm", "7_1.seg 7_2.seg .DS_Store ._7_1.seg", "7.ucm=7_1.seg+7_2.seg"),
    ],
)
def test_pairs(tmp_path, results, truths, expected):
    assert paired(tmp_path, results, truths) == expected.split()


def test_two_candidates_are_not_chosen_between(tmp_path):
    with pytest.raises(ValueError, match=r"a_label\.png and a_mask\.png"):
        paired(tmp_path, "a.tif", "a_label.png a_mask.png")
