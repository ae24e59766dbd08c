import numpy as np
import pytest

import napari_ucm as ucm

CELLS = np.zeros((60, 120), int)
CELLS[10:20, 10:20], CELLS[30:50, 80:100], CELLS[30:50, 101:119] = 1, 2, 3
NUCLEI = np.zeros_like(CELLS)
NUCLEI[12:16, 12:16] = NUCLEI[35:45, 85:95] = 1
GROUND = np.where(np.arange(120) < 50, 100.0, 300.0) * np.ones((60, 1))
IMAGE = GROUND + np.array([0, 10, 20, 900])[CELLS] + 30 * NUCLEI


def test_expressions_equal_the_same_arithmetic_on_the_table():
    columns = {
        "ratio": "`nucleus_mean_intensity_Alexa 488` / `cytoplasm_mean_intensity_Alexa 488`",
        "radius": "sqrt(area / pi)",
        "mixed": "-2e-1 * log2(ratio) ** 2 + max(radius, 7) - (`bbox-0` > 20)",
        "never": "area / (pixels - pixels)",
    }
    table = ucm.region_table(CELLS, image={"Alexa 488": IMAGE}, nuclei=NUCLEI, columns=columns)
    ratio, radius = np.array([140 / 110, 350 / 320, np.nan]), np.sqrt(np.array([100, 400, 360]) / np.pi)
    np.testing.assert_allclose(table["ratio"], ratio)
    np.testing.assert_allclose(table["mixed"], -0.2 * np.log2(ratio) ** 2 + radius.clip(7) - [0, 1, 1])
    assert table["never"].isna().all()
    assert "bbox-0" not in table


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("ratio = aera / 2", "Did you mean area"),
        ("ratio = area.real", "Cannot read"),
        ("ratio = print(area)", "Cannot read"),
        ("ratio = area[0]", "Cannot read"),
        ("ratio = area /", "Cannot read"),
        ("ratio = min(area)", "Cannot read"),
        ("ratio = 'area'", "Cannot read"),
        ("ratio = 2", "has no column"),
        ("ratio = ratio + 1", "no column 'ratio'"),
        ("area = 2 * pixels", "another name"),
        ("area / 2", "NAME = EXPRESSION"),
    ],
)
def test_a_wrong_formula_is_named(text, message):
    with pytest.raises(ValueError, match=message):
        ucm.Settings.of({"columns": [text]})


def test_a_formula_filters_is_undone_and_is_saved(tmp_path):
    editor = ucm.Editor(tree := ucm.from_labels(CELLS, IMAGE, "gradient"))
    editor.set_column("area_share", "area / 400")
    editor.filter([ucm.Keep("area_share", 0.5, 0.95)])
    assert np.array_equal(editor.labels(), 3 * (CELLS == 3))
    editor.set_column("area_share", "area / 200")
    tree.save(tmp_path / "a.ucm")
    assert ucm.region_table(tmp_path / "a.ucm")[["index", "area_share"]].values.tolist() == [[1, 0.5]]
    ucm.save_settings(tmp_path / "a.json", tree.document.settings)
    assert ucm.load_settings(tmp_path / "a.json").columns == ("area_share = area / 200",)

    with pytest.raises(ValueError, match="no column 'mean_intensity_GFP'"):
        editor.set_column("green", "mean_intensity_GFP")
    editor.set_column("area_share", None)
    assert editor.count() == 3
    editor.undo()
    assert editor.count() == 1
    with pytest.raises(ValueError, match="no column 'share'"):
        ucm.Settings(keep=[ucm.Keep("share", 1)])


def test_intensities_less_the_local_background():
    wanted = ["background_intensity", "net_mean_intensity", "net_intensity_sum"]
    table = ucm.region_table(CELLS, image=IMAGE, nuclei=NUCLEI, properties=wanted)
    assert table["background_intensity"].tolist() == [100, 300, 300]
    assert table["cytoplasm_net_mean_intensity"].tolist() == [10, 20, 900]
    assert table["net_intensity_sum"].tolist() == [1000 + 30 * 16, 8000 + 3000, 900 * 360]
    assert ucm.region_table(CELLS + 1, image=IMAGE, properties=wanted)["net_mean_intensity"].isna().all()


def test_a_region_that_is_filtered_out_is_no_background():
    cells = np.zeros((40, 60), int)
    cells[:, :50], cells[15:25, 35:45] = 2, 1
    editor = ucm.Editor(ucm.from_labels(cells, np.array([5.0, 50, 1000])[cells], "gradient"))
    editor.filter([ucm.Keep("net_mean_intensity", 45, 45)])
    table = ucm.region_table(editor, properties=["background_intensity"])
    assert table[["index", "background_intensity"]].values.tolist() == [[1, 5]]
