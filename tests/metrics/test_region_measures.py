import pickle

import dask.array
import numpy as np
import pytest
import zarr
from hypothesis import given
from hypothesis import strategies as st
from oracles import small_maps, smooth_noise
from scipy.optimize import linear_sum_assignment
from skimage.metrics import adapted_rand_error, variation_of_information

import napari_ucm as ucm
from napari_ucm.metrics import overlap
from napari_ucm.metrics.figures import region_errors
from napari_ucm.metrics.measures import MEASURES, REGION_MEASURES
from napari_ucm.metrics.truth import Truth


def by_definition(labels, truth, ignore=None, iou=0.5):
    """Every region measure from pixel sets and pixel pairs."""
    counted = np.ravel(truth) != ignore
    ours, theirs = np.ravel(labels)[counted], np.ravel(truth)[counted]
    together, truly = ours[:, None] == ours, theirs[:, None] == theirs
    pairs = ~np.eye(len(ours), dtype=bool)
    one_way, other_way = (1 - (together & truly).sum(1) / side.sum(1) for side in (together, truly))
    regions, wanted = ({i: side == i for i in np.unique(side)} for side in (ours, theirs))
    ious = np.array([[(a & b).sum() / (a | b).sum() for b in wanted.values()] for a in regions.values()])
    close = ious[np.array(list(regions)) != 0][:, np.array(list(wanted)) != 0] >= iou
    joined = (together & pairs).sum() + (truly & pairs).sum()
    split, merge = -np.log2(1 - other_way).mean(), -np.log2(1 - one_way).mean()
    return {
        "covering": np.average(ious.max(axis=0), weights=[b.sum() for b in wanted.values()]),
        "pri": (together == truly)[pairs].mean() if len(ours) > 1 else 1,
        "vi": split + merge,
        "vi_split": split,
        "vi_merge": merge,
        "rand_error": 1 - 2 * (together & truly & pairs).sum() / joined if joined else 0,
        "gce": min(one_way.mean(), other_way.mean()),
        "lce": np.minimum(one_way, other_way).mean(),
        "size_variation": np.std([a.mean() for a in regions.values()]),
        "object_f1": 2 * close[linear_sum_assignment(~close)].sum() / sum(close.shape)
        if any(close.shape)
        else 1,
    }


def measured(scores):
    return {name: scores[name] for name in REGION_MEASURES}


def random_labels(shape, seed, count=5):
    """Runs of random length, so that some regions are large and some match."""
    random = np.random.default_rng(seed)
    size = int(np.prod(shape))
    labels = np.repeat(random.integers(0, count, size), random.integers(1, 6, size))[:size]
    labels[0] = 1
    return labels.reshape(shape)


@given(small_maps(), st.integers(0, 999), st.sampled_from([None, 0]), st.sampled_from([0.1, 0.5, 0.75]))
def test_measures_follow_their_definitions(values, seed, ignore, iou):
    truth = random_labels(values.shape, seed)
    labels = np.where(values % 3 == 1, random_labels(values.shape, seed + 1, 8), truth)
    scores = ucm.compare(labels, truth, ignore)
    assert measured(scores) == pytest.approx(by_definition(labels, truth, ignore), abs=1e-9)
    assert scores.objects(iou).f1 == pytest.approx(by_definition(labels, truth, ignore, iou)["object_f1"])
    assert scores.regions == len(np.unique(labels))


@given(small_maps(masked=True), st.integers(0, 999), st.sampled_from([None, 0]))
def test_a_sweep_gives_the_scores_of_each_cut(values, seed, ignore):
    tree = ucm.build(values, orient=False)
    people = [random_labels(values.shape, seed), tree.cut(regions=4) + (tree.leaves == 1)]
    levels = ucm.sweep(tree, people, ignore)
    for regions in np.unique(np.linspace(1, tree.n_leaves, 5).astype(int)):
        each = [by_definition(tree.cut(regions=regions), truth, ignore) for truth in people]
        expected = {name: np.mean([one[name] for one in each]) for name in REGION_MEASURES}
        assert measured(levels.at(regions=regions)) == pytest.approx(expected, abs=1e-9)
    for name in ("covering", "lce"):  # carried from level to level, or worked out afresh
        assert levels.values(name) == pytest.approx([level[name] for level in levels], abs=1e-9)
        assert levels.sampled(4).values(name) == pytest.approx(
            [level[name] for level in levels.sampled(4)], abs=1e-9
        )
    middle = len(levels) // 2
    of_cut = ucm.compare(tree.cut(levels.thresholds[middle]), people, ignore)
    assert {name: levels.values(name)[middle] for name in MEASURES} == pytest.approx(
        {name: of_cut[name] for name in MEASURES}, abs=1e-9
    )


@pytest.mark.parametrize("shape", [(300, 400), (20, 60, 70)])
def test_vi_and_rand_error_equal_scikit_image(shape):
    labels, truth = (
        ucm.build(smooth_noise(shape, 2, seed), orient=False).cut(regions=50) - 1 for seed in (0, 1)
    )
    for ignore, ignored in ((None, ()), (0, (0,))):
        scores = ucm.compare(labels, truth, ignore)
        assert scores.rand_error == pytest.approx(adapted_rand_error(truth, labels, ignore_labels=ignored)[0])
        counted = truth != ignore
        assert [scores.vi_split, scores.vi_merge] == pytest.approx(
            variation_of_information(truth[counted], labels[counted])
        )


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("measure", ["vi", "covering", "pri", "rand_error", "object_f1"])
def test_best_is_the_best_of_all_levels_on_any_scale(measure, seed):
    clean = smooth_noise((120, 120), 4, seed)
    tree = ucm.build(900 * (clean + 0.4 * smooth_noise(clean.shape, 0.8, 9)), orient=False)
    levels = ucm.sweep(tree, ucm.build(clean, orient=False).cut(regions=12))
    better = MEASURES[measure].better
    assert len(levels) == tree.n_leaves > 500
    best = levels.best(measure)
    assert better * best[measure] == pytest.approx((better * levels.values(measure)).max(), abs=1e-12)
    assert tree.count(best.threshold) == best.regions


def test_the_search_finds_a_perfect_boundary_level():
    tree = ucm.build(smooth_noise((120, 120), 1), orient=False)
    best = ucm.sweep(tree, tree.cut(regions=37)).best("boundary_f")
    assert (best.regions, best.boundary_f, best.vi) == (37, 1, 0)


def test_thresholds_can_be_listed_or_counted():
    tree = ucm.build(smooth_noise((40, 40)), orient=False)
    truth = tree.cut(0.5)
    assert ucm.sweep(tree, truth, thresholds=3).thresholds.tolist() == [0.25, 0.5, 0.75]
    table = ucm.sweep(tree, truth, thresholds=[0.5, 0.1]).to_table()
    assert table["regions"].tolist() == [tree.count(0.1), tree.count(0.5)]
    assert table["vi"].tolist() == [pytest.approx(ucm.compare(tree.cut(0.1), truth).vi), 0]
    few = ucm.sweep(tree, truth).sampled(10)
    assert len(few) <= 10
    assert few.regions[[0, -1]].tolist() == [tree.n_leaves, 1]


def test_zero_is_a_region_unless_ignored():
    assert ucm.compare([1, 2, 3], [1, 1, 0]).vi == pytest.approx(2 / 3)
    assert ucm.compare([1, 2, 3], [1, 1, 0], ignore=0).vi == pytest.approx(1)


def test_two_exact_halves_match_an_object_once():
    scores = ucm.compare([1, 2, 0, 0], [7, 7, 0, 0])
    assert scores.objects() == (1, 1, 0)
    assert scores.object_f1 == pytest.approx(2 / 3)


@pytest.mark.parametrize(
    "disguise",
    [
        lambda x: x.astype(">i2"),
        lambda x: x.astype(np.float32),
        lambda x: x * 2**40,
        lambda x: -x,
        lambda x: x.astype(np.uint64) * np.uint64(2**61 + 1),
        np.asfortranarray,
        lambda x: np.repeat(x, 2, axis=1)[:, ::2],
        lambda x: dask.array.from_array(x, chunks=(7, 11)),
        lambda x: zarr.array(x, chunks=(8, 8)),
        np.ndarray.tolist,
    ],
)
def test_how_labels_are_stored_changes_nothing(disguise):
    labels, truth = random_labels((20, 30), 0), random_labels((20, 30), 1)
    expected = pytest.approx(ucm.compare(labels, truth, 0).to_dict())
    assert ucm.compare(disguise(labels), truth, 0).to_dict() == expected
    assert ucm.compare(labels, disguise(truth), 0).to_dict() == expected


def test_scores_are_the_same_on_any_number_of_threads_and_blocks(monkeypatch):
    labels, truth = random_labels((500, 600), 0, 300), random_labels((500, 600), 1, 40)
    with ucm.limit_threads(1):
        alone = ucm.compare(labels, truth).to_dict()
    monkeypatch.setattr(overlap, "READ_PIXELS", 70_000)
    with ucm.limit_threads(3):
        assert ucm.compare(labels, truth).to_dict() == alone


def test_painting_after_compare_changes_no_score():
    labels = random_labels((20, 30), 0)
    truth = labels.copy()
    scores = ucm.compare(labels, truth)
    labels[:], truth[:10] = 1, 9
    assert pickle.loads(pickle.dumps(scores)).boundary_f == 1


def test_agreement_scores_each_person_against_the_rest():
    people = [random_labels((9, 9), seed) for seed in range(3)]
    each = [by_definition(one, other) for one in people for other in people if one is not other]
    expected = {name: np.mean([one[name] for one in each]) for name in REGION_MEASURES}
    assert measured(ucm.agreement(people)) == pytest.approx(expected)
    partial = np.where(np.arange(9) < 4, 0, people[0] + 1)
    assert ucm.agreement([people[0] + 1, partial], ignore=0).vi == 0


def test_scores_print_and_make_a_table():
    scores = ucm.compare([[1, 1, 2]], [[1, 2, 3]])
    assert "vi                  0.6667  lower is better" in repr(scores)
    assert scores.to_table().columns.tolist() == ["regions", *MEASURES]
    tree = ucm.build(smooth_noise((30, 30)), orient=False)
    assert f"{tree.threshold_for(5):.4g}" in repr(ucm.sweep(tree, tree.cut(regions=5)))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: ucm.compare(x, x[:2]), r"shape \(2, 4\), but the result has shape \(3, 4\)"),
        (lambda x: ucm.compare(x, [x, x.T]), "differ in shape"),
        (lambda x: ucm.compare(x, []), "empty"),
        (lambda x: ucm.compare(x[:0], x[:0]), "empty"),
        (lambda x: ucm.compare(x / 2, x), "whole numbers"),
        (lambda x: ucm.compare(x, x, ignore=1), "Nothing is left"),
        (lambda x: ucm.compare(x, x, ignore=[0, 1]), "one label"),
        (lambda x: ucm.agreement(x), "at least two"),
        (lambda x: ucm.sweep(ucm.build(x, orient=False), x).best("accuracy"), "Choose from covering"),
        (lambda x: ucm.sweep(ucm.build(x, orient=False), x).best("size_variation"), "neither direction"),
        (lambda x: ucm.sweep(ucm.build(x, orient=False), x, thresholds=0), "at least one threshold"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call(np.ones((3, 4), int))


def test_the_error_picture_marks_split_and_merged_parts():
    truth = np.array([[1, 1, 1, 2, 2, 2, 2, 3, 0, 0]]) * 2**40
    labels = np.array([[5, 5, 6, 6, 6, 6, 6, 6, 6, 7]])
    assert region_errors(labels, Truth(truth, 0)).tolist() == [[0, 0, 3, 0, 0, 0, 0, 2, 0, 0]]
    assert region_errors(np.array([[1, 1, 2]]), Truth([[4, 4, 4]])).tolist() == [[0, 0, 1]]
    assert not region_errors(labels, Truth([truth, labels, labels])).any()


def test_a_blockwise_hierarchy_scores_like_one_in_memory():
    values = smooth_noise((70, 90), 2)
    truth = ucm.build(values, orient=False).cut(regions=8)
    lazy, whole = (
        ucm.sweep(ucm.build(values, **options, orient=False), truth).at(regions=15)
        for options in ({"block": 32}, {})
    )
    assert lazy.scorer.tree.store is not None
    assert lazy.to_dict() == pytest.approx(whole.to_dict())
