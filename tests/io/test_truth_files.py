import numpy as np
import pytest
from scipy.io import savemat

from napari_ucm.io.read.kinds import pair_files
from napari_ucm.io.read.labels import read_mat, read_truth

SEG = "format ascii cr\r\n# a comment\r\nwidth 3\r\nheight 2\r\ndata\r\n1 1 0 2\r\n0 0 0 1\r\n1 0 2 2\r\n"


def test_a_seg_file_is_read_in_any_order_of_runs(tmp_path):
    (tmp_path / "a.SEG").write_bytes(SEG.encode())
    assert read_truth(tmp_path / "a.SEG")[0].tolist() == [[1, 1, 2], [2, 2, 2]]


@pytest.mark.parametrize(
    "text",
    [
        SEG[:-9],
        SEG[:-4],
        SEG.replace("0 0 0 1", "0 0 0 2"),
        SEG.replace("height 2", "height 99999999"),
        "",
        "data",
    ],
)
def test_a_damaged_seg_file_is_named(tmp_path, text):
    (tmp_path / "a.seg").write_text(text)
    with pytest.raises(ValueError, match=r"a\.seg is not a readable"):
        read_truth(tmp_path / "a.seg")


def test_seg_files_equal_the_mat_file(data):
    people = [read_truth(path)[0] for path in sorted((data / "bsds300_seg").glob("42049_*.seg"))]
    assert np.array_equal(people, read_truth(data / "bsds500/groundTruth/val/42049.mat"))


def test_mat_files_hold_cells_of_structs_or_of_images(tmp_path):
    labels = np.arange(6).reshape(2, 3)
    cells = np.empty((1, 2), object)
    cells[0] = [{"Segmentation": labels}, {"Segmentation": labels + 1.0}]
    savemat(tmp_path / "a.mat", {"groundTruth": cells})
    assert np.array_equal(read_truth(tmp_path / "a.mat"), [labels, labels + 1])
    cells[0, 0], cells[0, 1] = labels, 2 * labels
    savemat(tmp_path / "b.mat", {"segs": cells})
    assert np.array_equal(read_mat(tmp_path / "b.mat")[1], [labels, 2 * labels])


def test_other_mat_files_are_named(tmp_path):
    path = tmp_path / "a.mat"
    for content, message in [({"x": 1}, "none of the variables"), ({"ucm2": np.zeros((3, 3))}, "swapped")]:
        savemat(path, content)
        with pytest.raises(ValueError, match=message):
            read_truth(path)
    path.write_bytes(path.read_bytes()[:150])
    with pytest.raises(ValueError, match=r"a\.mat is not a readable"):
        read_truth(path)


def paired(folder, results, truths):
    for part, names in (("results", results), ("truth", truths)):
        (folder / part).mkdir()
        for name in names.split():
            (folder / part / name).touch()
    pairs = pair_files(folder / "results", folder / "truth")
    return {pair.result.name: [path.name for path in pair.truths] for pair in pairs}


def test_files_pair_by_name_and_junk_is_skipped(tmp_path):
    results = "a_1.PNG b.ucm b.tif b.csv ç.ome.tif Thumbs.db .DS_Store ._b.png"
    assert paired(tmp_path, results, "a_1_7.seg a_1_8.seg a_1.jpg b.mat ç.png SOURCE.md") == {
        "a_1.PNG": ["a_1_7.seg", "a_1_8.seg"],
        "b.ucm": ["b.mat"],
        "ç.ome.tif": ["ç.png"],
    }


@pytest.mark.parametrize(
    ("results", "truths", "message"),
    [
        ("a.png b.png", "a.mat", r"no truth in .* for b\.png"),
        ("a.png", "a.mat b.mat", r"no result in .* for b\.mat"),
        ("a.png a.tif", "a.mat", r"a\.png and a\.tif"),
        ("a.png", "a.mat a.png", r"a\.mat and a\.png"),
        ("notes.txt", "a.mat", "has no images"),
    ],
)
def test_a_missing_or_doubtful_partner_is_named(tmp_path, results, truths, message):
    with pytest.raises((ValueError, FileNotFoundError), match=message):
        paired(tmp_path, results, truths)
