"""Every image is done or named, names hold still, and results are never inputs."""

import os
import pickle
from pathlib import Path

import numpy as np
import pytest
import tifffile

import napari_ucm as ucm

SETTINGS = ucm.Settings("gradient", regions=5)


def statuses(inputs, out="out", **options):
    outcomes = ucm.segment_files(inputs, out, SETTINGS, **options)
    return {outcome.name: outcome.status for outcome in outcomes}


def written(folder="out"):
    return sorted(path.name for path in Path(folder).glob("[!.]*"))


def labels_of(image):
    return ucm.segment(image, "gradient").cut(regions=5)


class Loud:
    def __reduce__(self):
        return pytest.fail, ("A pickle was loaded.",)


def test_every_image_in_a_folder_is_done_or_named(save):
    h5py = pytest.importorskip("h5py")
    image = save("in/a.png")
    save("in/a_cp_masks.png")
    save("in/deeper/b.png")
    with h5py.File("in/c.h5", "w") as file:
        file["raw"] = image
    Path("in/a_seg.npy").write_bytes(pickle.dumps(Loud()))
    for name in ("d.nii.gz", "e.nrrd", "f.oib", "g.xyz", "notes.txt", ".DS_Store", "._a.png"):
        Path("in", name).write_text("junk")
    assert statuses("in") == {
        **dict.fromkeys(["a.png", "c.h5"], "written"),
        **dict.fromkeys(["d.nii.gz", "e.nrrd", "f.oib"], "failed"),
        **dict.fromkeys(["a_cp_masks.png", "deeper", "g.xyz"], "ignored"),
    }
    np.testing.assert_array_equal(tifffile.imread("out/c.tif"), labels_of(image))
    assert statuses(["in/a_cp_masks.png", "in/a_seg.npy"]) == {"a_cp_masks.png": "written"}


def test_every_scene_is_done_with_its_own_pixel_size(save):
    images = [save("x.png", 1), save("x.png", 2, (30, 20))]
    with tifffile.TiffWriter("a.ome.tif") as file:
        for image, name, size in zip(images, ("left", "right"), (0.65, 0.1625), strict=True):
            file.write(image, metadata={"Name": name, "PhysicalSizeX": size, "PhysicalSizeY": size})
    assert statuses("a.ome.tif", table="all.csv") == {f"a.ome.tif, scene {n}": "written" for n in (0, 1)}
    for scene, size in enumerate((0.65, 0.1625)):
        result = ucm.read_image(f"out/a_scene{scene}.tif")
        np.testing.assert_array_equal(result.data, labels_of(images[scene]))
        assert result.spacing == pytest.approx((size, size))
    assert Path("all.csv").read_text(encoding="utf-8-sig").count("a.ome.tif,1,right,") == 5
    assert statuses("a.ome.tif", scene="right") == {"a.ome.tif, scene 1": "skipped"}
    with pytest.raises(ValueError, match="has: left, right"):
        statuses("a.ome.tif", scene="middle")


def test_one_of_several_alike_positions(save):
    images = [save("x.png", seed) for seed in (1, 2)]
    with tifffile.TiffWriter("a.ome.tif") as file:
        for image in images:
            file.write(image)
    statuses("a.ome.tif")
    statuses("a.ome.tif", scene=1)
    np.testing.assert_array_equal(tifffile.imread("out/a.ome.tif"), [labels_of(image) for image in images])
    np.testing.assert_array_equal(tifffile.imread("out/a_scene1.tif"), labels_of(images[1]))


def test_a_folder_of_slices_as_one_volume(save):
    volume = np.stack([save(f"in/embryo/z{z}.png", z) for z in range(1, 12)])
    assert statuses("in/*", stacks=True) == {"embryo": "written"}
    np.testing.assert_array_equal(tifffile.imread("out/embryo.tif"), labels_of(volume))


def test_names_hold_still_when_images_come_and_go(save):
    first = save("in/a.tif", 1)
    statuses("in")
    save("in/a.png", 2)
    assert statuses("in") == {"a.png": "written", "a.tif": "skipped"}
    assert written() == ["a.tif", "a_png.tif"]
    np.testing.assert_array_equal(tifffile.imread("out/a.tif"), labels_of(first))
    assert statuses("in/a.png") == {"a.png": "skipped"}


@pytest.mark.parametrize("pattern", ["**", "**/*.tif", "**/*"])
def test_results_are_never_inputs(save, pattern):
    save("plate/a.tif")
    statuses("plate", "plate/first", exports=["zarr", "png", "ucm", "csv"], store="plate/work")
    ucm.export("plate/a labels.tif", np.ones((24, 32), int))
    for status in ("written", "skipped"):
        assert statuses(pattern, "plate/second") == {"a labels.tif": "ignored", "a.tif": status}
    assert written("plate/second") == ["a.tif"]


def test_an_edited_result_is_named_and_a_named_result_is_read(save):
    save("in/a.png")
    statuses("in", "in")
    assert statuses("in/a.tif") == {"a.tif": "written"}
    save("in/a.tif", 1)
    assert statuses("in", "other") == {"a.tif": "ignored", "a.png": "written"}


def test_masks_beside_the_images(save):
    image, mask = save("in/a.png"), np.tri(24, 32, dtype=np.uint8)
    tifffile.imwrite("in/a_mask.tif", mask)
    assert statuses("in", mask="in")["a.png"] == "written"
    np.testing.assert_array_equal(
        tifffile.imread("out/a.tif"), ucm.segment(image, "gradient", mask=mask).cut(regions=5)
    )


def test_a_drive_whose_files_all_have_the_number_0(save, monkeypatch):
    def stat(*arguments, real=os.stat, **options):
        status = real(*arguments, **options)
        return os.stat_result((status[0], 0, *status[2:]), {"st_mtime_ns": status.st_mtime_ns})

    save("in/a.tif")
    monkeypatch.setattr(os, "stat", stat)
    assert Path("in/a.tif").stat().st_ino == 0
    assert [statuses("in")["a.tif"] for _ in range(2)] == ["written", "skipped"]
    (outcome,) = ucm.segment_files("in", "in", SETTINGS, overwrite=True)
    assert "would replace the input" in outcome.error
