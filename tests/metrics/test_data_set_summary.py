import numpy as np
import pytest
from oracles import smooth_noise

import napari_ucm as ucm
from napari_ucm.image.tissue import generate_tissue
from napari_ucm.metrics.dataset import ImageScores, score_contours, score_family, score_hierarchy
from napari_ucm.metrics.figures import consistency_figure, iso_f, precision_recall_figure
from napari_ucm.metrics.looks import labels_or_contours, role_of_zero
from napari_ucm.metrics.summary import summarise


def test_a_hierarchy_its_cuts_and_its_map_score_alike():
    tree = ucm.build(smooth_noise((60, 80), 2), orient=False)
    people = [ucm.build(smooth_noise((60, 80), sigma), orient=False).cut(regions=9) for sigma in (2.2, 2.5)]
    whole = score_hierarchy(tree, people, thresholds=7)
    cuts = score_family([tree.cut(threshold) for threshold in whole.thresholds], people)
    assert np.array_equal(whole.boundary_counts, cuts.boundary_counts)
    assert np.array_equal(
        whole.boundary_counts, score_contours(tree.ucm(), people, thresholds=7).boundary_counts
    )
    assert all(np.allclose(whole.curves[name], cuts.curves[name]) for name in whole.curves)
    assert whole.best_covering == pytest.approx(cuts.best_covering)
    assert whole.at_peoples_count["gce"] == pytest.approx(ucm.compare(tree.cut(regions=9), people).gce)


def test_covering_weighs_people_and_pri_does_not():
    halves, whole = np.array([[1, 1, 2, 2]]), np.ones((1, 4), int)
    summary = summarise([score_family([halves, whole], [halves] * 3), score_family([halves, whole], whole)])
    assert summary.covering == {"ods": (3 + 0.5) / 4, "ois": 1, "best": 1, "threshold": 1}
    assert summary.pri == pytest.approx({"ods": (1 + 1 / 3) / 2, "ois": 1, "threshold": 1})


def test_ods_lies_between_thresholds_and_ap_is_zero_outside_the_curve():
    counts = np.array([[80, 100, 40, 100], [40, 100, 80, 100]])
    boundary = summarise([ImageScores("", np.array([0.2, 0.4]), counts)]).boundary
    assert [boundary[key] for key in ("ods", "threshold", "ois", "ap")] == pytest.approx(
        [0.6, 0.3, 0.64 / 1.2, 0.41 * 0.6], abs=2e-3
    )


def test_unlike_results_are_refused():
    labels = np.array([[1, 2]])
    with pytest.raises(ValueError, match="'a' and 'b' are not alike"):
        summarise([score_family([labels], labels, name="a"), score_family([labels] * 2, labels, name="b")])


def test_figures_show_the_summary():
    labels = np.array([[1, 1, 2, 2]])
    summaries = {"$a_$": summarise([score_family([labels], labels)])}
    figure = precision_recall_figure(summaries)
    figure.draw_without_rendering()
    assert [text.get_text() for text in figure.axes[0].get_legend().get_texts()] == ["F = 1.000  $a_$"]
    assert consistency_figure(summaries).axes[0].patches[0].get_height() == 1
    recall, precision = iso_f(0.7)
    assert np.allclose(2 / (1 / recall + 1 / precision), 0.7)


def test_the_role_of_zero_is_told():
    _, cells = generate_tissue((200, 200))
    walls = (cells != np.roll(cells, 1, 0)) | (cells != np.roll(cells, 1, 1))
    truths = {
        "absent": cells,
        "region": np.where(cells == cells[100, 100], 0, cells),
        "membranes": cells * ~walls,
        "unlabelled": cells * (cells < 20),
    }
    assert [role_of_zero(truth) for truth in truths.values()] == list(truths)
    assert role_of_zero(cells * (cells % 7 == 0)) == "unlabelled"
    assert role_of_zero(cells < 20) == "region"


def test_labels_are_told_from_contours():
    image, cells = generate_tissue((200, 200))
    lines = (cells != np.roll(cells, 1, 0)) | (cells != np.roll(cells, 1, 1))
    for labels in (
        cells,
        cells * ~lines,
        cells * (cells % 7 == 0),
        cells % 7 == 0,
        ucm.build(image, orient=False).leaves,
    ):
        assert labels_or_contours(labels) == "labels"
    for contours in (image, lines, lines * cells, image / 255):
        assert labels_or_contours(contours) == "contours"
    assert (
        labels_or_contours(lines | np.roll(lines, (1, 1), (0, 1)) | np.roll(lines, (2, 2), (0, 1)))
        == "either"
    )
